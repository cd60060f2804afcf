// SPDX-License-Identifier: GPL-2.0

//! Shared mode: perf holds one pinned counter for each CPU and event, and pmccount reads them.

use super::{
    audit::{self, Expected},
    counters::Counters,
    driver::Driver,
    escort::Escort,
    hal::Hal,
    slot::SharedReader,
    slots::SlotSet,
    Core,
};
use crate::{
    abi::{event::Event, flaw::Flaw, limits::SLOTS, refusal::Refusal},
    os::{
        cpu::{self, Local, PerCpu},
        perf::{Counter, View},
    },
    sync::try_lock::TryLock,
};
use kernel::{cpu::CpuId, prelude::*, sync::Arc};

/// The driver of shared mode.
pub(super) struct Shared {
    _escort: Escort,
    counters: Arc<Counters>,
    /// `None` on a CPU whose PMU only perf knows.
    cores: PerCpu<TryLock<Option<Core>>>,
    fast_read: bool,
}

impl Shared {
    /// Without `fast_read`, every read goes through perf's callback.
    pub(super) fn new(counters: Arc<Counters>, fast_read: bool) -> Result<Self, Refusal> {
        Ok(Self {
            _escort: Escort::new(counters.clone())?,
            counters,
            cores: PerCpu::new(TryLock::default)?,
            fast_read,
        })
    }

    fn core(&self, local: &Local) -> Option<Core> {
        self.cores.local(local).try_with(|core| *core).flatten()
    }

    fn core_of(&self, cpu: CpuId) -> Option<Core> {
        cpu::run_on(cpu, |local| self.core(local)).flatten()
    }

    /// Whether reading the register gives what perf's callback gives, just before and after.
    fn reads_directly(&self, local: &Local, slot: usize, event: &View) -> bool {
        self.fast_read && self.core(local).is_some_and(|core| core.is_plain(event)) && {
            let before = event.read_by_callback();
            let direct = self
                .counters
                .cpus
                .local(local)
                .total::<SharedReader>(local, slot);
            (before..=event.read_by_callback()).contains(&direct)
        }
    }

    fn start_as(&self, cpu: CpuId, slot: usize, event: Event) -> Result<(), Refusal> {
        let counter =
            Counter::start(cpu, event).map_err(|error| self.explain(error, cpu, event))?;
        let place = &self.counters.cpus.of(cpu).slots[slot].place;
        place.replace(Some(counter));
        let activated = cpu::run_on(cpu, |local| {
            let event = place.get(local).filter(|event| event.is_active())?;
            let activate = || {
                self.counters
                    .activate(local, slot, self.reads_directly(local, slot, event))
            };
            self.counters.editing(local, activate);
            Some(())
        });
        activated.flatten().ok_or_else(|| {
            place.replace(None);
            Refusal::CountersTaken(event, cpu.as_u32())
        })
    }

    fn explain(&self, error: Error, cpu: CpuId, event: Event) -> Refusal {
        let number = cpu.as_u32();
        if error == ENOMEM {
            Refusal::NoMemory
        } else if error == EBUSY {
            Refusal::CountersTaken(event, number)
        } else if error != ENOENT {
            Refusal::PerfRefused(event, number, error.to_errno())
        } else if Counter::trial(cpu).is_ok() {
            Refusal::Unsupported(event, number)
        } else if self.core_of(cpu).is_some() {
            Refusal::NoPerfDriver(number)
        } else {
            Refusal::PmuAbsent(number)
        }
    }
}

impl Driver for Shared {
    fn enter(&self, cpu: CpuId) -> Result<(), Refusal> {
        cpu::run_on(cpu, |local| {
            if let Ok(core) = Core::discover(local) {
                self.counters.cpus.local(local).set_width(core.width());
                self.cores
                    .local(local)
                    .try_with(|known| *known = Some(core));
            }
        });
        Ok(())
    }

    fn leave(&self, _: CpuId) {}

    fn slots_for(&self, cpu: CpuId, event: Event) -> Result<SlotSet, Refusal> {
        // perf takes raw events that a core says it lacks, and counts zero.
        if let Some(core) = self.core_of(cpu) {
            core.selector(event, cpu.as_u32())?;
        }
        Ok((0..SLOTS).collect())
    }

    fn start(&self, cpu: CpuId, slot: usize, event: Event) -> Result<(), Refusal> {
        let synonym = self.core_of(cpu).and_then(|core| core.perf_synonym(event));
        if synonym.is_some_and(|synonym| self.start_as(cpu, slot, synonym).is_ok()) {
            return Ok(());
        }
        self.start_as(cpu, slot, event)
    }

    fn stop(&self, cpu: CpuId, slot: usize) {
        cpu::run_on(cpu, |local| {
            self.counters
                .editing(local, || self.counters.deactivate(local, slot))
        });
        self.counters.cpus.of(cpu).slots[slot].place.replace(None);
    }

    fn audit(&self, local: &Local) -> Result<(), Flaw> {
        let counters = self.counters.cpus.local(local);
        let core = self.core(local);
        counters.active().iter().try_for_each(|slot| {
            let event = counters.slots[slot].place.get(local);
            let event = event
                .filter(|event| event.is_active())
                .ok_or(Flaw::Evicted(local.number()))?;
            if let Some(core) = core.as_ref().filter(|core| core.is_plain(event)) {
                let expected = Expected {
                    slot,
                    counter: event.index(),
                    selector: Core::perf_selector(event),
                    read: || Core::read_any(local, Core::table(), Core::perf_counter(event)),
                };
                audit::check(&self.counters, core, local, expected)?;
            }
            // This carries the counter on a board where perf gets no overflow interrupt.
            self.counters.editing(local, || event.read_by_callback());
            Ok(())
        })
    }
}
