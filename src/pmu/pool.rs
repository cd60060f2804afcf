// SPDX-License-Identifier: GPL-2.0

//! The counter pool: keeps each event that some target wants running on every online CPU.

use super::{
    core_map::CoreMap,
    driver::Order,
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
        cpu::{self, PerCpu},
        hotplug::Hotplug,
        reboot::BeforeReboot,
    },
};
use kernel::{
    cpu::CpuId,
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex, UniqueArc},
};

/// The pool's fields that its mutex protects.
struct Locked {
    pool: KBox<Pool>,
    /// The CPUs that have been added. They stay online while the mutex is held, because the hotplug
    /// callback that removes a CPU takes the mutex too.
    is_added: PerCpu<bool>,
    /// While the PMU is being opened, the first reason for which a CPU could not be added. Later
    /// that is a flaw, since there is no caller to refuse.
    opening: Option<Result<(), Refusal>>,
    /// The kernel is shutting down, so no CPU is added any more.
    is_shut_down: bool,
}

impl Locked {
    fn cpus(&self) -> impl Iterator<Item = CpuId> + '_ {
        let cpus = self.is_added.iter();
        cpus.filter_map(|(cpu, is_added)| is_added.then_some(cpu))
    }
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
            is_added: PerCpu::new(|| false)?,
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

    /// Runs `change`, which starts or stops counters of `cpu`, with that CPU checked and not
    /// parked.
    fn changing<R>(&self, cpu: CpuId, change: impl FnOnce() -> R) -> R {
        self.monitor.hold(cpu);
        let result = change();
        self.monitor.release(cpu);
        result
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
        let on = |cpu| Some((cpu, self.encoding_on(&kinds, cpu, event)?));
        let mut candidates = state.pool.free();
        let full = Refusal::PoolFull(event.first_encoding());
        let mut slot = candidates.iter().next().ok_or(full)?;
        for (cpu, encoding) in state.cpus().filter_map(on) {
            candidates.0 &= self.monitor.driver.slots_for(cpu, encoding)?.0;
            let taken = Refusal::CountersTaken(encoding, cpu.as_u32());
            slot = candidates.iter().next().ok_or(taken)?;
        }
        state.pool.fill(slot, event);
        let started = state.cpus().filter_map(on).try_for_each(|(cpu, event)| {
            self.changing(cpu, || self.start(cpu, slot, event, is_alone))
        });
        started.inspect_err(|_| self.leave_slots(state, SlotSet(1 << slot)))?;
        Ok(slot)
    }

    /// Starts one counter, and records what its proof has shown.
    fn start(
        &self,
        cpu: CpuId,
        slot: usize,
        event: Encoding,
        is_alone: bool,
    ) -> Result<(), Refusal> {
        let order = Order {
            slot,
            event,
            is_alone,
        };
        let proved = self.monitor.driver.start(cpu, order)?;
        let kind = self.monitor.counters.of(cpu).kind();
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
            for cpu in state.cpus() {
                self.changing(cpu, || self.stop(cpu, unused));
            }
            self.monitor.evidence.forget(unused);
        }
    }

    fn stop(&self, cpu: CpuId, slots: SlotSet) {
        for slot in slots.iter() {
            self.monitor.driver.stop(cpu, slot);
        }
    }

    /// Takes the PMU of `cpu`, and starts on it every event of the pool that exists there.
    fn add_cpu(&self, state: &mut Locked, cpu: CpuId) -> Result<(), Refusal> {
        let kind = self.cores.kind_of(cpu)?;
        let kind = kind.ok_or(Refusal::PmuAbsent(cpu.as_u32()))?;
        self.monitor.counters.of(cpu).set_kind(kind);
        let driver = &self.monitor.driver;
        driver.add_cpu(cpu)?;
        Monitor::add_cpu(&self.monitor, cpu)
            .inspect_err(|_| driver.remove_cpu(cpu))
            .map_err(failed_to("start a timer"))?;
        *state.is_added.of_mut(cpu) = true;
        let kinds = self.cores.kinds();
        let events = state.pool.iter().map(|(slot, event, _)| (slot, event));
        let is_alone = events.clone().count() == 1;
        self.changing(cpu, || {
            for (slot, event) in in_order_of_choice(events) {
                // The CPU may be the first of a kind on which a raw code means something else.
                kinds.vet(event, is_architectural)?;
                if let Some(event) = self.encoding_on(&kinds, cpu, event) {
                    driver.slots_for(cpu, event)?;
                    self.start(cpu, slot, event, is_alone)?;
                }
            }
            Ok(())
        })
    }

    /// Stops the counters of `cpu` and gives its PMU back, if the CPU has been added.
    fn remove_cpu(&self, state: &mut Locked, cpu: CpuId) {
        if core::mem::take(state.is_added.of_mut(cpu)) {
            self.monitor.hold(cpu);
            self.stop(cpu, state.pool.iter().map(|(slot, ..)| slot).collect());
            self.monitor.remove_cpu(cpu);
            self.monitor.driver.remove_cpu(cpu);
        }
    }
}

impl Hotplug for CounterPool {
    fn online(&self, cpu: CpuId) {
        let state = &mut *self.state.lock();
        if state.is_shut_down {
            return;
        }
        let added = self.add_cpu(state, cpu);
        match (&mut state.opening, added) {
            (Some(opening), _) => *opening = opening.and(added),
            (None, Err(refusal)) => self.monitor.verdict.spoil(Flaw::CannotCount(refusal)),
            (None, Ok(())) => {}
        }
    }

    fn offline(&self, cpu: CpuId) {
        self.remove_cpu(&mut self.state.lock(), cpu);
    }
}

impl BeforeReboot for CounterPool {
    /// A kernel that finds a counter running at boot takes it for the firmware's, and may leave the
    /// whole PMU alone. So after a kexec, perf would not work.
    fn shutting_down(&self) {
        let state = &mut *self.state.lock();
        state.is_shut_down = true;
        self.monitor.verdict.spoil(Flaw::ShutDown);
        for cpu in cpu::all() {
            self.remove_cpu(state, cpu);
        }
    }
}
