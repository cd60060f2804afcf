// SPDX-License-Identifier: GPL-2.0

//! The pool of counters, kept running on every online CPU.

use super::{
    counters::Counters,
    driver::Driver,
    slots::{Pool, SlotSet},
    watch::Watch,
};
use crate::{
    abi::{
        columns::Columns,
        event::{Event, EventList, Kind, Named},
        flaw::Flaw,
        limits::SLOTS,
        refusal::Refusal,
    },
    os::{
        clock::{Tick, Ticker},
        cpu::{self, PerCpu},
        failed_to,
        hotplug::Hotplug,
    },
};
use kernel::{
    cpu::CpuId,
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
};

struct State {
    pool: Pool,
    /// A CPU has one from when it is entered until it is left, and stays online in between: going
    /// offline waits for this lock.
    tickers: PerCpu<Option<Ticker<Watch>>>,
    /// Why a CPU could not be entered. Once the machine is open, that is a flaw instead.
    opening: Option<Result<(), Refusal>>,
}

impl State {
    fn cpus(&self) -> impl Iterator<Item = CpuId> + '_ {
        self.tickers
            .iter()
            .filter(|(_, ticker)| ticker.is_some())
            .map(|(cpu, _)| cpu)
    }
}

#[pin_data]
pub(super) struct Machine {
    pub(super) watch: Arc<Watch>,
    #[pin]
    state: Mutex<State>,
}

impl Machine {
    #[inline(never)]
    pub(super) fn new(
        counters: Arc<Counters>,
        driver: Arc<dyn Driver>,
    ) -> Result<Arc<Self>, Refusal> {
        let watch = Arc::new(Watch::new(driver, counters), GFP_KERNEL)?;
        let state = State {
            pool: Pool::default(),
            tickers: PerCpu::new(|| None)?,
            opening: Some(Ok(())),
        };
        let machine = pin_init!(Self { watch, state <- new_mutex!(state) });
        Arc::pin_init(machine, GFP_KERNEL).map_err(|_| Refusal::NoMemory)
    }

    /// Tells whether all the CPUs that were online at first could be entered.
    pub(super) fn finish_opening(&self) -> Result<(), Refusal> {
        self.state.lock().opening.take().unwrap_or(Ok(()))
    }

    pub(super) fn pool(&self) -> Pool {
        self.state.lock().pool
    }

    /// Has each of `events` counted on every CPU, or none of them.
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

    pub(super) fn release(&self, columns: &Columns) {
        let slots = columns.iter().map(|(_, slot)| slot).collect();
        let state = &mut *self.state.lock();
        state.cpus().for_each(|cpu| self.check(cpu));
        self.leave_slots(state, slots);
    }

    /// Checks the counters of `cpu` before a start or a stop, which could hide what had been done to
    /// them: perf programs all its counters afresh when one comes or goes.
    fn check(&self, cpu: CpuId) {
        cpu::run_on(cpu, |local| self.watch.tick(local));
    }

    /// Starts `event` in a free slot that suits every CPU.
    fn fill(&self, state: &mut State, event: Event) -> Result<usize, Refusal> {
        let mut candidates = state.pool.free();
        let mut slot = candidates.iter().next().ok_or(Refusal::PoolFull(event))?;
        for cpu in state.cpus() {
            candidates.0 &= self.watch.driver.slots_for(cpu, event)?.0;
            slot = candidates
                .iter()
                .next()
                .ok_or(Refusal::CountersTaken(event, cpu.as_u32()))?;
        }
        state.pool.fill(slot, event);
        let started = state
            .cpus()
            .try_for_each(|cpu| self.start(cpu, slot, event));
        started.inspect_err(|_| self.leave_slots(state, SlotSet(1 << slot)))?;
        Ok(slot)
    }

    fn start(&self, cpu: CpuId, slot: usize, event: Event) -> Result<(), Refusal> {
        self.check(cpu);
        self.watch.driver.start(cpu, slot, event)?;
        let advances = |local: &_| {
            let first = self.watch.counters.now(local, slot);
            (0..1000).any(|_| self.watch.counters.now(local, slot) != first)
        };
        if event.must_advance() && cpu::run_on(cpu, advances) != Some(true) {
            return Err(Refusal::NeverCounts(event, cpu.as_u32()));
        }
        Ok(())
    }

    fn leave_slots(&self, state: &mut State, slots: SlotSet) {
        for slot in slots.iter() {
            if state.pool.leave(slot) {
                state
                    .cpus()
                    .for_each(|cpu| self.watch.driver.stop(cpu, slot));
            }
        }
    }

    fn enter(&self, state: &mut State, cpu: CpuId) -> Result<(), Refusal> {
        let driver = &self.watch.driver;
        driver.enter(cpu)?;
        let ticker = Ticker::start(cpu, self.watch.clone()).inspect_err(|_| driver.leave(cpu));
        *state.tickers.of_mut(cpu) = Some(ticker.map_err(failed_to("start a timer"))?);
        state.pool.iter().try_for_each(|(slot, event, _)| {
            driver.slots_for(cpu, event)?;
            self.start(cpu, slot, event)
        })
    }
}

impl Hotplug for Machine {
    fn online(&self, cpu: CpuId) {
        let state = &mut *self.state.lock();
        let entered = self.enter(state, cpu);
        match (&mut state.opening, entered) {
            (Some(opening), _) => *opening = opening.and(entered),
            (None, Err(refusal)) => self.watch.spoil(Flaw::CannotCount(refusal)),
            (None, Ok(())) => {}
        }
    }

    fn offline(&self, cpu: CpuId) {
        let state = &mut *self.state.lock();
        if state.tickers.of_mut(cpu).take().is_some() {
            self.check(cpu);
            state
                .pool
                .iter()
                .for_each(|(slot, ..)| self.watch.driver.stop(cpu, slot));
            self.watch.driver.leave(cpu);
        }
    }
}
