// SPDX-License-Identifier: GPL-2.0

//! Counters that run on every CPU, in raw or shared mode.
//!
//! The layers above hold a [`Pmu`] while any target is live. They ask it for events, and get each
//! event's *slot*, a number that is the same on every CPU. From then on the counters never stop. A
//! context switch reads them through [`Counters`], and charges the *deltas* since the last switch.
//!
//! ```text
//!   Pmu
//!    |-- pool       which event is in which slot; starts and stops counters; CPU hotplug
//!    |-- core_map   which CPU is of which kind; `kinds` says what an event means on each
//!    |-- forecast   what would be refused; `checker` gives readers the checks
//!    |-- power      notifiers for the idle states and suspends that reset the PMU
//!    `-- monitor    when each CPU is checked, and whether it is parked
//!         |-- driver      raw/ programs the registers; shared/ asks perf for counters
//!         |-- integrity   the proof that a counter counts, the checks, and the first flaw found
//!         `-- reading     the hot path, and the only part that a context switch calls
//!              |-- carry       extends a register to 64 bits
//!              `-- hal, arch   the registers of Intel, AMD, arm64 and ARMv7
//! ```
//!
//! Each part uses only those below it. They work together like this:
//!
//! 1. [`Pmu::open`] chooses a mode and makes its driver. The pool adds each online CPU, and later
//!    each CPU that comes online.
//! 2. [`Pmu::acquire`] gives an event a slot. If the event is new, the driver starts a counter for
//!    it on every CPU whose kind of core has the event, and proves that the counter counts.
//! 3. A CPU that runs no tracked thread is *parked*. Its counters run, but it has no timer and its
//!    overflow interrupts are masked, so pmccount leaves it alone. Nobody needs its counts, so it
//!    doesn't matter that they wrap.
//! 4. The first switch to a tracked thread finds the CPU parked, takes the slow path, and calls
//!    [`Counters::unpark`]. The monitor then makes the CPU *active*.
//! 5. On an active CPU, each overflow interrupt *carries* its counter: it adds the register's
//!    progress to a 64-bit count. In raw mode the handler is pmccount's, and in shared mode it is
//!    perf's.
//! 6. The monitor checks an active CPU's counters, and checks them once more before it parks the
//!    CPU. The first failure becomes [`Checker::flaw`], which makes every live result invalid.
//! 7. Dropping the [`Pmu`] stops the counters, and puts the registers back as they were found.
//!
//! The pool's mutex is the only lock that anything here waits for, and it nests inside the CPU
//! hotplug lock. Per-CPU state is changed by its own CPU, with interrupts off. On x86 the overflow
//! handler is an NMI, which can still interrupt that code: `raw/driver.rs` and `carry.rs` say how
//! they cope.

mod arch;
mod carry;
mod checker;
mod core_map;
mod describe;
mod driver;
mod first_refusal;
mod forecast;
mod hal;
mod integrity;
mod kinds;
mod monitor;
mod pool;
mod power;
mod raw;
mod reading;
mod shared;
mod slots;

pub(crate) use checker::Checker;
pub(crate) use core_map::CoreMap;
pub(crate) use describe::describe;
pub(crate) use forecast::{check_spare, Forecast};
pub(crate) use monitor::{Coverage, Occupancy};
pub(crate) use reading::{
    counters::Counters,
    cpu_counters::{CpuCounters, FastCounters},
    event_reader::EventReader,
    slot::{RawReader, Reader, SharedReader},
};
pub(crate) use slots::{Pool, SlotCodes};

use crate::{
    abi::{
        code::Errno,
        columns::Columns,
        event::EventList,
        mode::Mode,
        mode_choice::{Decision, ModeChoice},
        refusal::Refusal,
    },
    errors::failed_to,
    os::{
        hotplug,
        notifier::{Notice, Notifier},
    },
};
use driver::Driver;
use kernel::{
    alloc::AllocError,
    prelude::*,
    sync::{Arc, UniqueArc},
};
use monitor::Monitor;
use pool::CounterPool;
use power::PowerNotifiers;

/// The module's parameters that concern the counters.
#[derive(Clone, Copy)]
pub(crate) struct Settings {
    pub(crate) mode: ModeChoice,
    /// The mode that `auto` tries first, unless there is a period.
    pub(crate) prefer: Mode,
    pub(crate) period: u64,
    pub(crate) fast_read: bool,
}

/// pmccount's hold on the PMU. Dropping it stops the counters and leaves the registers as they were
/// found.
pub(crate) struct Pmu {
    // The fields are dropped in this order. Dropping the first removes every CPU, which stops its
    // counters and timers, and ends their references to the monitor.
    _hotplug: hotplug::Registration<CounterPool>,
    _notifiers: [Notifier<CounterPool>; 2],
    power: PowerNotifiers,
    pool: Arc<CounterPool>,
    pub(crate) checker: Checker,
    decision: Decision,
}

/// What is left of a [`Pmu`] that has been closed. It does nothing, but dropping it can be slow.
pub(crate) struct Remains {
    _power: Option<PowerNotifiers>,
}

/// When both modes have been refused: the refusal of the one that got further.
fn most_telling(raw: Refusal, shared: Refusal) -> Refusal {
    match shared {
        Refusal::NoMemory => shared,
        Refusal::NoPerfDriver(_) => raw,
        _ if raw.errno() == Errno::Busy || matches!(raw, Refusal::NeedsPerf(_)) => shared,
        _ => raw,
    }
}

impl Pmu {
    /// Takes the PMU in the mode that `settings` lead to, and acquires `events`.
    pub(crate) fn open(
        settings: Settings,
        cores: &Arc<CoreMap>,
        events: &EventList,
    ) -> Result<(Self, UniqueArc<Columns>), Refusal> {
        let open = |decision| Self::open_as(settings, cores, decision, events);
        if let ModeChoice::Only(mode) = settings.mode {
            return open(Decision::Asked(mode));
        }
        let try_out = |decision: Decision| match decision.mode() {
            Mode::Raw => arch::objection_to_raw_mode().map_or_else(|| open(decision), Err),
            Mode::Shared => open(decision),
        };
        // Only raw mode can keep to a period.
        let preferred = if settings.period == 0 {
            settings.prefer
        } else {
            Mode::Raw
        };
        let first = match try_out(Decision::Preferred(preferred)) {
            Err(refusal) if refusal != Refusal::NoMemory => refusal,
            opened => return opened,
        };
        try_out(Decision::FellBack(preferred.other(), first)).map_err(|second| match preferred {
            Mode::Raw => most_telling(first, second),
            Mode::Shared => most_telling(second, first),
        })
    }

    fn open_as(
        settings: Settings,
        cores: &Arc<CoreMap>,
        decision: Decision,
        events: &EventList,
    ) -> Result<(Self, UniqueArc<Columns>), Refusal> {
        let counters = Arc::new(Counters::new(decision.mode())?, GFP_KERNEL)?;
        let driver: Arc<dyn Driver> = match decision.mode() {
            Mode::Raw => Arc::new(
                raw::RawDriver::new(counters.clone(), settings.period)?,
                GFP_KERNEL,
            )?,
            Mode::Shared => Arc::new(
                shared::SharedDriver::new(counters.clone(), settings.fast_read)?,
                GFP_KERNEL,
            )?,
        };
        let monitor = Monitor::new(driver, counters).map_err(|_| Refusal::NoMemory)?;
        let power = PowerNotifiers::new(&monitor)?;
        let pool = CounterPool::new(monitor, cores.clone())?;
        let notifiers = [
            Notifier::new(Notice::Reboot, pool.clone())?,
            Notifier::new(Notice::KvmLoaded, pool.clone())?,
        ];
        // KVM may have been loaded since the driver looked.
        pool.check_for_guests(false);
        let hotplug =
            hotplug::Registration::new(pool.clone()).map_err(failed_to("tell of CPU hotplug"))?;
        pool.finish_opening()?;
        let columns = pool.acquire(events)?;
        let pmu = Self {
            _hotplug: hotplug,
            _notifiers: notifiers,
            power,
            checker: Checker(pool.monitor.clone()),
            pool,
            decision,
        };
        Ok((pmu, columns))
    }

    /// Stops the counters as a drop does, but leaves the slow part of that for the caller to drop.
    pub(crate) fn close(self) -> Remains {
        // On Arm, unregistering each power notifier waits for a grace period. The notifiers keep the
        // driver, so they can be left only if that holds nothing which the next driver will need.
        let can_wait = cfg!(any(CONFIG_ARM64, CONFIG_ARM)) && self.decision.mode() == Mode::Shared;
        drop(self._hotplug);
        Remains {
            _power: can_wait.then_some(self.power),
        }
    }

    /// The mode, and why it was chosen.
    pub(crate) fn decision(&self) -> Decision {
        self.decision
    }

    /// The counters that a context switch reads.
    pub(crate) fn counters(&self) -> &Arc<Counters> {
        &self.pool.monitor.counters
    }

    /// Has all of `events` counted on every CPU, or none of them. If they are all being counted
    /// already, no CPU is interrupted.
    pub(crate) fn acquire(&self, events: &EventList) -> Result<UniqueArc<Columns>, Refusal> {
        self.pool.acquire(events)
    }

    /// Undoes [`Self::acquire`]. If each event has another user, no CPU is interrupted or checked.
    pub(crate) fn release(&self, columns: &Columns) {
        self.pool.release(columns);
    }

    /// A copy of the events being counted.
    #[inline(never)]
    pub(crate) fn pool(&self) -> Result<KBox<Pool>, AllocError> {
        let room = KBox::new_uninit(GFP_KERNEL)?;
        Ok(self.pool.with_slots(|pool| room.write(*pool)))
    }

    /// The codes of the events being counted.
    pub(crate) fn codes(&self) -> SlotCodes {
        self.pool.with_slots(Pool::codes)
    }

    /// Says where tracked threads are running. It is called once, before any thread is tracked.
    pub(crate) fn monitor(&self, occupancy: Arc<dyn Occupancy>) -> Result<(), Refusal> {
        if !self.pool.monitor.occupancy.populate(occupancy) {
            return Err(failed_to("monitor the CPUs")(EBUSY));
        }
        Ok(())
    }

    pub(crate) fn forecast(&self) -> Forecast<'_> {
        Forecast(&self.pool)
    }

    /// Says what has to be counted. A change interrupts every CPU, and this can sleep.
    pub(crate) fn cover(&self, coverage: Coverage) {
        self.pool.cover(coverage);
    }
}
