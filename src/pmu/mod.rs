// SPDX-License-Identifier: GPL-2.0

//! Counters that run on every CPU, in raw or shared mode.

mod arch;
mod audit;
pub(crate) mod carry;
pub(crate) mod counters;
mod driver;
mod escort;
pub(crate) mod event_reader;
mod hal;
mod machine;
mod raw;
mod shared;
pub(crate) mod slot;
pub(crate) mod slots;
mod watch;

use arch::{Claimed, Core};

use crate::{
    abi::{
        columns::Columns,
        event::EventList,
        flaw::Flaw,
        mode::{Decision, Mode, ModeChoice},
        refusal::{Errno, Refusal},
    },
    os::{
        clock::Tick,
        cpu::{self, Local},
        failed_to, hotplug, power,
        text::Text,
    },
    pmu::slots::Pool,
};
use counters::Counters;
use driver::Driver;
use hal::Hal;
use kernel::{prelude::*, sync::Arc};
use machine::Machine;
use watch::Watch;

/// The module's parameters that concern the counters.
#[derive(Clone, Copy)]
pub(crate) struct Settings {
    pub(crate) period: u64,
    pub(crate) fast_read: bool,
}

/// The use of the PMU. Dropping it stops the counters and leaves the registers as they were found.
pub(crate) struct Pmu {
    // Dropped in this order.
    _hotplug: hotplug::Registration<Machine>,
    _power: power::Registration<Watch>,
    machine: Arc<Machine>,
    decision: Decision,
}

impl Pmu {
    /// Takes the PMU in the mode that `choice` leads to, and acquires `events`.
    pub(crate) fn open(
        settings: Settings,
        choice: ModeChoice,
        events: &EventList,
    ) -> Result<(Self, Columns), Refusal> {
        let open = |decision| Self::open_as(settings, decision, events);
        let raw = match choice {
            ModeChoice::Only(mode) => return open(Decision::Asked(mode)),
            ModeChoice::Auto => match open(Decision::Free) {
                Err(refusal) if refusal != Refusal::NoMemory => refusal,
                opened => return opened,
            },
        };
        // When both fail, the one to hear from is the mode that got further.
        open(Decision::FellBack(raw)).map_err(|shared| match shared {
            Refusal::NoPerfDriver(_) => raw,
            _ if raw.errno() == Errno::Busy || matches!(raw, Refusal::NeedsPerf(_)) => shared,
            _ => raw,
        })
    }

    fn open_as(
        settings: Settings,
        decision: Decision,
        events: &EventList,
    ) -> Result<(Self, Columns), Refusal> {
        let counters = Arc::new(Counters::new(decision.mode())?, GFP_KERNEL)?;
        let driver: Arc<dyn Driver> = match decision.mode() {
            Mode::Raw => Arc::new(
                raw::Raw::new(counters.clone(), settings.period)?,
                GFP_KERNEL,
            )?,
            Mode::Shared => Arc::new(
                shared::Shared::new(counters.clone(), settings.fast_read)?,
                GFP_KERNEL,
            )?,
        };
        let machine = Machine::new(counters, driver)?;
        let power = power::Registration::new(machine.watch.clone())?;
        let hotplug = hotplug::Registration::new(machine.clone())
            .map_err(failed_to("tell of CPU hotplug"))?;
        machine.finish_opening()?;
        // A zero from any other event could be the truth, so first see that this PMU counts at all.
        if !events.iter().any(|event| event.must_advance()) {
            match machine.acquire(&EventList::default()) {
                Ok(cycles) => machine.release(&cycles),
                Err(refusal @ (Refusal::NeverCounts(..) | Refusal::NoMemory)) => {
                    return Err(refusal)
                }
                Err(_) => {}
            }
        }
        let columns = machine.acquire(events)?;
        let pmu = Self {
            _hotplug: hotplug,
            _power: power,
            machine,
            decision,
        };
        Ok((pmu, columns))
    }

    /// The mode, and why.
    pub(crate) fn decision(&self) -> Decision {
        self.decision
    }

    /// What a context switch reads.
    pub(crate) fn counters(&self) -> &Arc<Counters> {
        &self.machine.watch.counters
    }

    /// Has each of `events` counted on every CPU, or none of them.
    pub(crate) fn acquire(&self, events: &EventList) -> Result<Columns, Refusal> {
        self.machine.acquire(events)
    }

    /// Undoes [`Self::acquire`].
    pub(crate) fn release(&self, columns: &Columns) {
        self.machine.release(columns);
    }

    /// The events being counted.
    pub(crate) fn pool(&self) -> Pool {
        self.machine.pool()
    }

    /// What checks the counters of the CPU that it is called on.
    pub(crate) fn auditor(&self) -> impl Fn(&Local) + Sync + '_ {
        let watch = &self.machine.watch;
        |local| watch.tick(local)
    }

    /// The first thing that any check has found wrong.
    pub(crate) fn flaw(&self) -> Option<Flaw> {
        self.machine.watch.flaw()
    }

    /// The longest period that throttling has given `slot`.
    pub(crate) fn throttled(&self, slot: usize) -> Option<u32> {
        self.machine.watch.driver.throttled(slot)
    }
}

/// Describes each online CPU's PMU and its registers, whoever is using them.
#[inline(never)]
pub(crate) fn describe(text: &mut Text) -> Result {
    // Enough for 31 counters with their selectors, and the global registers.
    let mut registers = KVec::with_capacity(72, GFP_KERNEL)?;
    for cpu in cpu::all() {
        registers.clear();
        let core = cpu::run_on(cpu, |local| {
            let core = Core::discover(local).ok()?;
            core.decode(local, &mut |register| {
                _ = registers.push_within_capacity(register)
            });
            Some(core)
        });
        let number = cpu.as_u32();
        match core {
            None => writeln!(text, "cpu{number} offline")?,
            Some(None) => writeln!(text, "cpu{number} pmu unknown")?,
            Some(Some(core)) => writeln!(text, "cpu{number} pmu {core}")?,
        }
        for register in &registers {
            writeln!(text, "cpu{number} {register}")?;
        }
    }
    Ok(())
}
