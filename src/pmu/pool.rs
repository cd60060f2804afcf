// SPDX-License-Identifier: GPL-2.0

//! The counter pool: keeps each event that some target wants running on every online CPU.

use super::{
    monitor::{Coverage, Monitor},
    slots::{Pool, SlotSet},
};
use crate::{
    abi::{
        columns::Columns,
        event::{Event, EventList, Kind, Named},
        flaw::Flaw,
        limits::SLOTS,
        refusal::Refusal,
    },
    errors::failed_to,
    os::{
        cpu::{self, PerCpu},
        hotplug::Hotplug,
    },
};
use kernel::{
    cpu::CpuId,
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
};

/// The pool's fields that its mutex protects.
struct Locked {
    pool: Pool,
    /// The CPUs that have been added. They stay online while the mutex is held, because the hotplug
    /// callback that removes a CPU takes the mutex too.
    is_added: PerCpu<bool>,
    /// While the PMU is being opened, the first reason for which a CPU could not be added. Later
    /// that is a flaw, since there is no caller to refuse.
    opening: Option<Result<(), Refusal>>,
}

impl Locked {
    fn cpus(&self) -> impl Iterator<Item = CpuId> + '_ {
        let cpus = self.is_added.iter();
        cpus.filter_map(|(cpu, is_added)| is_added.then_some(cpu))
    }
}

/// Starts and stops counters as events gain and lose their users, and as CPUs come and go.
#[pin_data]
pub(super) struct CounterPool {
    pub(super) monitor: Arc<Monitor>,
    #[pin]
    state: Mutex<Locked>,
}

impl CounterPool {
    #[inline(never)]
    pub(super) fn new(monitor: Arc<Monitor>) -> Result<Arc<Self>, Refusal> {
        let state = Locked {
            pool: Pool::default(),
            is_added: PerCpu::new(|| false)?,
            opening: Some(Ok(())),
        };
        let pool = pin_init!(Self { monitor, state <- new_mutex!(state) });
        Arc::pin_init(pool, GFP_KERNEL).map_err(|_| Refusal::NoMemory)
    }

    /// Tells whether all the CPUs that were online at first could be added.
    pub(super) fn finish_opening(&self) -> Result<(), Refusal> {
        self.state.lock().opening.take().unwrap_or(Ok(()))
    }

    /// A copy of the slots' events and users.
    pub(super) fn slots(&self) -> Pool {
        self.state.lock().pool
    }

    /// Changes the coverage, while no CPU is being added or removed.
    pub(super) fn cover(&self, coverage: Coverage) {
        let _state = self.state.lock();
        self.monitor.cover(coverage);
    }

    /// Adds a user to each of `events`, or to none. Only an event that is new interrupts the CPUs.
    pub(super) fn acquire(&self, events: &EventList) -> Result<Columns, Refusal> {
        // The events that fit the fewest counters choose first.
        let rank = |event: Event| match event.kind {
            Kind::Named(Named::Cycles) => 0,
            Kind::Raw(_) => 1,
            Kind::Named(_) => 2,
        };
        let ranked = |wanted| {
            events
                .iter()
                .enumerate()
                .filter(move |&(_, &event)| rank(event) == wanted)
        };
        let state = &mut *self.state.lock();
        let mut slots = [0; SLOTS];
        let mut acquired = SlotSet::default();
        for (position, &event) in (0..3).flat_map(ranked) {
            let slot = state
                .pool
                .share(event)
                .map_or_else(|| self.fill(state, event), Ok);
            let slot = slot.inspect_err(|_| self.leave_slots(state, acquired))?;
            slots[position] = slot as u8;
            acquired.0 |= 1 << slot;
        }
        Ok(Columns {
            events: *events,
            slots,
        })
    }

    /// Undoes [`Self::acquire`]. Only an event that loses its last user interrupts the CPUs.
    pub(super) fn release(&self, columns: &Columns) {
        let slots = columns.iter().map(|(_, slot)| slot).collect();
        self.leave_slots(&mut self.state.lock(), slots);
    }

    /// Runs `change`, which starts or stops counters of `cpu`, with that CPU checked and not
    /// parked.
    fn changing<R>(&self, cpu: CpuId, change: impl FnOnce() -> R) -> R {
        self.monitor.hold(cpu);
        let result = change();
        self.monitor.release(cpu);
        result
    }

    /// Starts `event` in a free slot that suits every CPU.
    fn fill(&self, state: &mut Locked, event: Event) -> Result<usize, Refusal> {
        let mut candidates = state.pool.free();
        let mut slot = candidates.iter().next().ok_or(Refusal::PoolFull(event))?;
        for cpu in state.cpus() {
            candidates.0 &= self.monitor.driver.slots_for(cpu, event)?.0;
            slot = candidates
                .iter()
                .next()
                .ok_or(Refusal::CountersTaken(event, cpu.as_u32()))?;
        }
        state.pool.fill(slot, event);
        let started = state
            .cpus()
            .try_for_each(|cpu| self.changing(cpu, || self.start(cpu, slot, event)));
        started.inspect_err(|_| self.leave_slots(state, SlotSet(1 << slot)))?;
        Ok(slot)
    }

    /// Starts one counter, and refuses it if it stands still for an event that can't be zero.
    fn start(&self, cpu: CpuId, slot: usize, event: Event) -> Result<(), Refusal> {
        self.monitor.driver.start(cpu, slot, event)?;
        let advances = |local: &_| {
            let first = self.monitor.counters.now(local, slot);
            (0..1000).any(|_| self.monitor.counters.now(local, slot) != first)
        };
        if event.must_advance() && cpu::run_on(cpu, advances) != Some(true) {
            return Err(Refusal::NeverCounts(event, cpu.as_u32()));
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
        }
    }

    fn stop(&self, cpu: CpuId, slots: SlotSet) {
        for slot in slots.iter() {
            self.monitor.driver.stop(cpu, slot);
        }
    }

    /// Takes the PMU of `cpu`, and starts every event of the pool on it.
    fn add_cpu(&self, state: &mut Locked, cpu: CpuId) -> Result<(), Refusal> {
        let driver = &self.monitor.driver;
        driver.add_cpu(cpu)?;
        Monitor::add_cpu(&self.monitor, cpu)
            .inspect_err(|_| driver.remove_cpu(cpu))
            .map_err(failed_to("start a timer"))?;
        *state.is_added.of_mut(cpu) = true;
        self.changing(cpu, || {
            state.pool.iter().try_for_each(|(slot, event, _)| {
                driver.slots_for(cpu, event)?;
                self.start(cpu, slot, event)
            })
        })
    }
}

impl Hotplug for CounterPool {
    fn online(&self, cpu: CpuId) {
        let state = &mut *self.state.lock();
        let added = self.add_cpu(state, cpu);
        match (&mut state.opening, added) {
            (Some(opening), _) => *opening = opening.and(added),
            (None, Err(refusal)) => self.monitor.verdict.spoil(Flaw::CannotCount(refusal)),
            (None, Ok(())) => {}
        }
    }

    fn offline(&self, cpu: CpuId) {
        let state = &mut *self.state.lock();
        if core::mem::take(state.is_added.of_mut(cpu)) {
            self.monitor.hold(cpu);
            self.stop(cpu, state.pool.iter().map(|(slot, ..)| slot).collect());
            self.monitor.remove_cpu(cpu);
            self.monitor.driver.remove_cpu(cpu);
        }
    }
}
