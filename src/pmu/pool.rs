// SPDX-License-Identifier: GPL-2.0

//! The counter pool: keeps each event that some target wants running on every online CPU.

use super::{
    core_map::CoreMap,
    driver::Order,
    first_refusal::try_round,
    integrity::proof::Proved,
    kinds::Kinds,
    monitor::{Coverage, Monitor},
    slots::Pool,
};
use crate::{
    abi::{
        code::Code,
        columns::{Columns, SlotSet},
        encoding::{Encoding, Kind, Named},
        event::{Event, EventList},
        flaw::Flaw,
        refusal::Refusal,
        terms::is_architectural,
    },
    errors::failed_to,
    os::{
        cpu::Local,
        hotplug::Hotplug,
        notifier::{Listener, Notice},
        rounds::{CpuSet, HasCpu},
    },
};
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use kernel::{
    cpu::CpuId,
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex, UniqueArc},
};

/// The pool's fields that its mutex protects.
struct Locked {
    pool: KBox<Pool>,
    /// Whether each CPU has been added. Those stay online while the mutex is held, because the hotplug
    /// callback that removes a CPU takes the mutex too.
    cpus: KVec<bool>,
    /// While the PMU is being opened, the first reason for which a CPU could not be added. Later
    /// that is a flaw, since there is no caller to refuse.
    opening: Option<Result<(), Refusal>>,
    /// The kernel is shutting down, so no CPU is added any more.
    is_shut_down: bool,
}

/// Puts `events` in the order in which they choose their counters: those that fit the fewest first.
fn in_order_of_choice<'a>(
    events: impl Iterator<Item = (usize, &'a Event)> + Clone,
) -> impl Iterator<Item = (usize, &'a Event)> {
    let rank = |event: &Event| match event.first_encoding().kind {
        Kind::Named(Named::Cycles) => 0,
        Kind::Raw(_) | Kind::Cache(_) => 1,
        Kind::Named(_) => 2,
    };
    (0..3).flat_map(move |turn| {
        events
            .clone()
            .filter(move |&(_, event)| rank(event) == turn)
    })
}

/// Starts and stops counters as events gain and lose their users, and as CPUs come and go.
#[pin_data]
pub(super) struct CounterPool {
    pub(super) monitor: Arc<Monitor>,
    pub(super) cores: Arc<CoreMap>,
    #[pin]
    state: Mutex<Locked>,
}

impl CounterPool {
    #[inline(never)]
    pub(super) fn new(monitor: Arc<Monitor>, cores: Arc<CoreMap>) -> Result<Arc<Self>, Refusal> {
        let state = Locked {
            pool: KBox::new_uninit(GFP_KERNEL)?.write(Pool::EMPTY),
            cpus: KVec::from_elem(false, kernel::cpu::nr_cpu_ids() as usize, GFP_KERNEL)?,
            opening: Some(Ok(())),
            is_shut_down: false,
        };
        let pool = pin_init!(Self { monitor, cores, state <- new_mutex!(state) });
        Arc::pin_init(pool, GFP_KERNEL).map_err(|_| Refusal::NoMemory)
    }

    /// Tells whether all the CPUs that were online at first could be added.
    pub(super) fn finish_opening(&self) -> Result<(), Refusal> {
        self.state.lock().opening.take().unwrap_or(Ok(()))
    }

    /// Spoils the counts if they leave out KVM's guests for no reason. This can sleep.
    pub(super) fn check_for_guests(&self, has_kvm: bool) {
        if self.monitor.driver.misses_guests(has_kvm) {
            self.monitor.verdict.spoil(Flaw::GuestsLeftOut);
        }
    }

    /// Passes `read` the slots' events and users.
    pub(super) fn with_slots<R>(&self, read: impl FnOnce(&Pool) -> R) -> R {
        read(&self.state.lock().pool)
    }

    /// Changes the coverage, while no CPU is being added or removed.
    pub(super) fn cover(&self, coverage: Coverage) {
        let _state = self.state.lock();
        self.monitor.cover(coverage);
    }

    /// Adds a user to each of `events`, or to none. Only an event that is new interrupts the CPUs.
    pub(super) fn acquire(&self, events: &EventList) -> Result<UniqueArc<Columns>, Refusal> {
        let mut columns = UniqueArc::new_uninit(GFP_KERNEL)?.write(Columns::EMPTY);
        columns.events = *events;
        let state = &mut *self.state.lock();
        let mut acquired = SlotSet::default();
        for (position, event) in in_order_of_choice(events.iter().enumerate()) {
            let slot = self.share_or_fill(state, event, events.len() == 1);
            let slot = slot.inspect_err(|_| self.leave_slots(state, acquired))?;
            columns.slots[position] = slot as u8;
            acquired.0 |= 1 << slot;
        }
        Ok(columns)
    }

    /// Which of the `evictable` slots would have to be given up for `events` to fit, if that would be
    /// enough. Each event that finds no counter needs a `general` slot, or one of an event of its own kind.
    pub(super) fn room_for(
        &self,
        events: &EventList,
        evictable: SlotSet,
        general: SlotSet,
    ) -> Option<SlotSet> {
        let state = &mut *self.state.lock();
        let (mut acquired, mut needed) = (SlotSet::default(), Some(SlotSet::default()));
        for (_, event) in in_order_of_choice(events.iter().enumerate()) {
            let Some(victims) = &mut needed else {
                break;
            };
            match self.share_or_fill(state, event, false) {
                Ok(slot) => acquired.0 |= 1 << slot,
                Err(refusal) if refusal.code() == Code::CountersTaken => {
                    let candidates = state.pool.iter().filter(|&(slot, held, _)| {
                        let suits = general.contains(slot)
                            || held.first_encoding().kind == event.first_encoding().kind;
                        suits
                            && evictable.contains(slot)
                            && !victims.contains(slot)
                            && !events.contains(held)
                    });
                    match candidates.min_by_key(|&(slot, ..)| general.contains(slot)) {
                        Some((slot, ..)) => victims.0 |= 1 << slot,
                        None => needed = None,
                    }
                }
                Err(_) => needed = None,
            }
        }
        self.leave_slots(state, acquired);
        needed
    }

    /// Undoes [`Self::acquire`]. Only an event that loses its last user interrupts the CPUs.
    pub(super) fn release(&self, columns: &Columns) {
        self.leave_slots(&mut self.state.lock(), columns.slot_set());
    }

    /// How `cpu` counts `event`, or `None` if the event doesn't exist on its kind of core.
    fn encoding_on(&self, kinds: &Kinds, cpu: CpuId, event: &Event) -> Option<Encoding> {
        kinds
            .get(self.cores.known_kind_of(cpu)?)?
            .encoding_of(event)
    }

    /// Adds a user to the slot of `event`. If it has none, starts it in a free slot that suits every CPU
    /// on which the event exists.
    fn share_or_fill(
        &self,
        state: &mut Locked,
        event: &Event,
        is_alone: bool,
    ) -> Result<usize, Refusal> {
        if let Some(slot) = state.pool.share(event) {
            return Ok(slot);
        }
        let kinds = self.cores.kinds();
        kinds.vet(event, is_architectural)?;
        let full = Refusal::PoolFull(event.first_encoding());
        state.pool.free().iter().next().ok_or(full)?;
        let slot = self.choose_slot(&state.cpus, &kinds, event, state.pool.free())?;
        state.pool.fill(slot, event);
        let started = self.start(&state.cpus, &kinds, (slot, event), is_alone);
        started.inspect_err(|_| self.leave_slots(state, SlotSet(1 << slot)))?;
        Ok(slot)
    }

    /// The first of the `free` slots in which each of `cpus` could count `event`. They are then held for
    /// [`Self::start`].
    #[inline(never)]
    fn choose_slot(
        &self,
        cpus: &CpuSet<'_>,
        kinds: &Kinds,
        event: &Event,
        free: SlotSet,
    ) -> Result<usize, Refusal> {
        let (monitor, candidates) = (&*self.monitor, AtomicU32::new(free.0));
        let outcome = try_round(cpus, &|local| {
            monitor.hold(local, true);
            let Some(encoding) = self.encoding_on(kinds, local.cpu(), event) else {
                return Ok(());
            };
            let own = monitor.driver.slots_for(local, encoding)?.0 & free.0;
            let others = candidates.fetch_and(own, Relaxed);
            if own == 0 || others != 0 && others & own == 0 {
                return Err(Refusal::CountersTaken(encoding, local.number()));
            }
            Ok(())
        });
        outcome.inspect_err(|_| cpus.run(&|local| monitor.hold(local, false)))?;
        Ok(candidates.into_inner().trailing_zeros() as usize)
    }

    /// Starts `event` in its slot on `cpus`, which are held, and lets go of them.
    #[inline(never)]
    fn start(
        &self,
        cpus: &CpuSet<'_>,
        kinds: &Kinds,
        (slot, event): (usize, &Event),
        is_alone: bool,
    ) -> Result<(), Refusal> {
        let order_of = |cpu| {
            let event = self.encoding_on(kinds, cpu, event)?;
            Some(Order {
                slot,
                event,
                is_alone,
            })
        };
        let opened = self.monitor.driver.open(cpus, &order_of);
        let started = try_round(cpus, &|local| {
            let outcome = match order_of(local.cpu()) {
                Some(order) if opened.is_ok() => self.start_here(local, order),
                _ => Ok(()),
            };
            self.monitor.hold(local, false);
            outcome
        });
        opened.and(started)
    }

    /// Starts one counter, and records what its proof has shown.
    fn start_here(&self, local: &Local, order: Order) -> Result<(), Refusal> {
        let proved = self.monitor.driver.start(local, order)?;
        let kind = self.monitor.counters.local(local).kind();
        self.monitor.evidence.started(kind, order.slot);
        if proved == Proved::Event {
            self.monitor.evidence.saw(kind, order.slot);
        }
        Ok(())
    }

    /// Takes a user from each of `slots`, and stops the counters of those that have none left.
    fn leave_slots(&self, state: &mut Locked, slots: SlotSet) {
        let unused: SlotSet = slots
            .iter()
            .filter(|&slot| state.pool.leave(slot))
            .collect();
        if unused != SlotSet::default() {
            self.stop(&state.cpus, unused);
            CpuSet::run(&state.cpus, &|local| self.monitor.hold(local, false));
            self.monitor.evidence.forget(unused);
        }
    }

    /// Stops the counters of `slots` on `cpus`, and leaves those held.
    fn stop(&self, cpus: &CpuSet<'_>, slots: SlotSet) {
        cpus.run(&|local| {
            self.monitor.hold(local, true);
            for slot in slots.iter() {
                self.monitor.driver.stop(local, slot);
            }
        });
        self.monitor.driver.close(cpus, slots);
    }

    /// Takes the PMUs of `cpus`, and starts on each every event of the pool that exists there. After a refusal
    /// they still have to be removed.
    fn add_cpus(&self, state: &mut Locked, cpus: &CpuSet<'_>) -> Result<(), Refusal> {
        let (monitor, driver) = (&self.monitor, &self.monitor.driver);
        self.cores.identify(cpus)?;
        for cpu in cpus.iter() {
            let kind = self.cores.known_kind_of(cpu);
            monitor
                .counters
                .of(cpu)
                .set_kind(kind.ok_or(Refusal::PmuAbsent(cpu.as_u32()))?);
        }
        try_round(cpus, &|local| driver.take(local))?;
        for cpu in cpus.iter() {
            driver.attach(cpu)?;
            Monitor::make_timers(monitor, cpu).map_err(failed_to("start a timer"))?;
        }
        try_round(cpus, &|local| {
            driver.listen(local)?;
            Monitor::take_timers(monitor, local);
            monitor.hold(local, false);
            Ok(())
        })?;
        let kinds = self.cores.kinds();
        let events = state.pool.iter().map(|(slot, event, _)| (slot, event));
        let is_alone = events.clone().count() == 1;
        for (slot, event) in in_order_of_choice(events) {
            // A CPU may be the first of a kind on which a raw code means something else.
            kinds.vet(event, is_architectural)?;
            self.choose_slot(cpus, &kinds, event, SlotSet(1 << slot))?;
            self.start(cpus, &kinds, (slot, event), is_alone)?;
        }
        Ok(())
    }

    /// Stops the counters of `cpus`, and gives back as much of their PMUs as has been taken.
    fn remove_cpus(&self, state: &Locked, cpus: &CpuSet<'_>) {
        let monitor = &*self.monitor;
        let slots: SlotSet = state.pool.iter().map(|(slot, ..)| slot).collect();
        if slots != SlotSet::default() {
            self.stop(cpus, slots);
        }
        for cpu in cpus.iter() {
            monitor.driver.detach(cpu);
        }
        cpus.run(&|local| {
            monitor.hold(local, true);
            monitor.give_up_timers(local);
            monitor.driver.give_back(local);
        });
        for cpu in cpus.iter() {
            monitor.drop_timers(cpu);
        }
    }
}

impl Hotplug for CounterPool {
    fn online(&self, cpus: &CpuSet<'_>) {
        let state = &mut *self.state.lock();
        if state.is_shut_down {
            return;
        }
        let added = self.add_cpus(state, cpus);
        if added.is_ok() {
            for cpu in cpus.iter() {
                state.cpus[cpu.as_u32() as usize] = true;
            }
        } else {
            self.remove_cpus(state, cpus);
        }
        match (&mut state.opening, added) {
            (Some(opening), _) => *opening = opening.and(added),
            (None, Err(refusal)) => self.monitor.verdict.spoil(Flaw::CannotCount(refusal)),
            (None, Ok(())) => {}
        }
    }

    fn offline(&self, cpus: &CpuSet<'_>) {
        let state = &mut *self.state.lock();
        self.remove_cpus(state, &|cpu| cpus.has(cpu) && state.cpus.has(cpu));
        for cpu in cpus.iter() {
            state.cpus[cpu.as_u32() as usize] = false;
        }
    }
}

impl Listener for CounterPool {
    fn notified(&self, notice: Notice) {
        match notice {
            // A kernel that finds a counter running at boot takes it for the firmware's, and may leave
            // the whole PMU alone. So after a kexec, perf would not work.
            Notice::Reboot => {
                let state = &mut *self.state.lock();
                state.is_shut_down = true;
                self.monitor.verdict.spoil(Flaw::ShutDown);
                self.remove_cpus(state, &state.cpus);
                state.cpus.fill(false);
            }
            Notice::KvmLoaded => self.check_for_guests(true),
        }
    }
}
