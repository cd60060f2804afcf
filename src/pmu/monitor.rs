// SPDX-License-Identifier: GPL-2.0

//! Decides when each CPU's counters are checked, and parks the CPUs that nobody needs counted.
//!
//! ```text
//!              a tracked thread is switched in               irq_work: check, unmask the
//!              (`Counters::unpark`, software only)           overflows, start the supervision
//!     parked ------------------------------------> just unparked ---------------------> active
//!        ^                                                                                |
//!        +--------------------------------------------------------------------------------+
//!              no tracked thread has run for one interval: check, mask the overflows
//! ```
//!
//! A CPU is parked only by itself, straight after a check and with interrupts still off. So every
//! slice is followed by a check before its CPU is parked, and a parked CPU has nothing left to
//! prove.
//!
//! An active CPU is supervised in one of two ways. Most have a *tick*, a timer that checks the
//! counters ten times a second. A `nohz_full` CPU has a *poller* instead, which runs on a
//! housekeeping CPU and only reads memory. The poller sends an IPI when the CPU can be parked, or
//! when a CPU with 32-bit counters could lose a wrap: it has stayed in the kernel for so long that
//! its interrupts might be off, or an overflow interrupt is overdue.

use super::{
    driver::Driver,
    integrity::{
        checks::Phase,
        evidence::Evidence,
        proof::Effort,
        stall::{Sample, StallBound, POLL_MS},
        thresholds::patience_ms,
        verdict::Verdict,
    },
    reading::counters::{AfterUnpark, Counters},
};
use crate::{
    abi::limits::SLOTS,
    os::{
        clock::{self, Tick, Ticker},
        cpu::{self, Local, PerCpu},
        log, nohz,
        release::SetOnce,
        rounds,
        worker::{Job, Worker},
    },
    sync::try_lock::TryLock,
};
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use kernel::{cpu::CpuId, prelude::*, sync::Arc, time::Delta};

/// The time between checks. It is short enough for a 32-bit counter that has no overflow interrupt,
/// up to 40 events a nanosecond.
const INTERVAL_MS: u32 = 100;

/// Tells which CPUs are running a tracked thread.
pub(crate) trait Occupancy: Send + Sync + 'static {
    /// Whether a tracked thread is running on `cpu`. Any CPU may ask, in any context.
    fn is_occupied(&self, cpu: CpuId) -> bool;
}

/// What has to be counted, which decides the CPUs that may be parked.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Coverage {
    /// Only the slices of tracked threads. A CPU that runs none is parked.
    TrackedThreads,
    /// Every slice, including idle. No CPU is parked, but `nohz_full` CPUs still have no tick.
    AllTasks,
    /// Other modules may read any CPU's counters at any time. No CPU is parked, and all have a
    /// tick.
    AllCpus,
}

/// What makes the periodic checks of a CPU.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Supervision {
    None,
    Tick,
    Poller,
}

/// The fields of an online CPU that only that CPU uses.
struct OnlineCpu {
    ticker: Ticker<Monitor>,
    /// Only a `nohz_full` CPU has one.
    poller: Option<Worker>,
    supervision: Supervision,
    /// The overflow interrupts are masked: the CPU is parked, or has only just been unparked.
    is_masked: bool,
    /// The pool is starting or stopping a counter, so the CPU must not be parked.
    is_held: bool,
    /// `Counters::sum_of_deltas` at the last tick.
    deltas: u64,
}

#[derive(Default)]
struct MonitoredCpu {
    /// Only the CPU itself takes this lock, with interrupts off, so it is never contended.
    online: TryLock<Option<OnlineCpu>>,
    /// That state on its way to or from the CPU. It is made and dropped where sleeping is allowed.
    parcel: TryLock<Option<OnlineCpu>>,
    /// Nonzero while the poller is to go on.
    is_polled: AtomicU32,
    stall: StallBound,
    /// How many milliseconds the poller waits for a carry before it asks for a check.
    patience_ms: AtomicU32,
}

/// Checks and parks the counters of all CPUs.
pub(super) struct Monitor {
    pub(super) driver: Arc<dyn Driver>,
    pub(super) counters: Arc<Counters>,
    pub(super) verdict: Verdict,
    pub(super) evidence: Evidence,
    /// Until this is set, no CPU counts as occupied.
    pub(super) occupancy: SetOnce<Arc<dyn Occupancy>>,
    coverage: AtomicU32,
    cpus: PerCpu<MonitoredCpu>,
    throttling_logged: AtomicU32,
}

fn sample(cpu: CpuId) -> Sample {
    let (now, outside_kernel) = nohz::times(cpu);
    Sample {
        now,
        outside_kernel,
    }
}

/// The methods that can sleep. The pool's mutex serializes them, and keeps their CPU online.
impl Monitor {
    #[inline(never)]
    pub(super) fn new(driver: Arc<dyn Driver>, counters: Arc<Counters>) -> Result<Arc<Self>> {
        let monitor = Self {
            driver,
            verdict: Verdict::new(counters.clone()),
            evidence: Evidence::default(),
            counters,
            occupancy: SetOnce::new(),
            coverage: AtomicU32::new(Coverage::TrackedThreads as u32),
            cpus: PerCpu::new(MonitoredCpu::default)?,
            throttling_logged: AtomicU32::new(0),
        };
        Ok(Arc::new(monitor, GFP_KERNEL)?)
    }

    /// Makes the timers of `cpu`. They refer to the monitor until [`Self::drop_timers`].
    #[inline(never)]
    pub(super) fn make_timers(this: &Arc<Self>, cpu: CpuId) -> Result {
        let poller = nohz::is_full(cpu).then(|| {
            let watch = RemoteWatch {
                monitor: this.clone(),
                cpu,
                last_poll: TryLock::default(),
            };
            let watch = Arc::new(watch, GFP_KERNEL)?;
            Worker::new(kernel::new_delayed_work!("pmccount watch"), POLL_MS, watch)
        });
        let online = Some(OnlineCpu {
            ticker: Ticker::new(this.clone())?,
            poller: poller.transpose()?,
            supervision: Supervision::None,
            is_masked: false,
            is_held: false,
            deltas: 0,
        });
        this.cpus.of(cpu).parcel.try_with(|parcel| *parcel = online);
        Ok(())
    }

    /// Cancels the timers that `cpu` has given up or never taken, and waits for them.
    pub(super) fn drop_timers(&self, cpu: CpuId) {
        drop(self.cpus.of(cpu).parcel.try_with(Option::take));
    }

    /// Changes the coverage, and parks or unparks each CPU to suit.
    pub(super) fn cover(&self, coverage: Coverage) {
        if self.coverage.swap(coverage as u32, Relaxed) != coverage as u32 {
            rounds::run_on_each(&|local| self.reconsider_here(local));
        }
    }
}

/// The methods that a CPU calls for itself, with interrupts off.
impl Monitor {
    /// Takes the timers that have been made for this CPU.
    pub(super) fn take_timers(this: &Arc<Self>, local: &Local) {
        let MonitoredCpu { online, parcel, .. } = this.cpus.local(local);
        online.try_with(|online| *online = parcel.try_with(Option::take).flatten());
        this.counters.set_after_unpark(local, Some(this.clone()));
    }

    /// Gives them up, if this CPU has them.
    pub(super) fn give_up_timers(&self, local: &Local) {
        let own = self.cpus.local(local);
        own.is_polled.store(0, Relaxed);
        if let Some(online) = own.online.try_with(Option::take).flatten() {
            own.parcel.try_with(|parcel| *parcel = Some(online));
        }
        self.counters.set_after_unpark(local, None);
    }

    /// Keeps this CPU active and checks it, or with `false` parks it again unless it is needed. Starting or
    /// stopping a counter could hide a disturbance, because perf reprograms all its counters when one comes or goes.
    pub(super) fn hold(&self, local: &Local, is_held: bool) {
        self.with_online(local, |online| {
            online.is_held = is_held;
            self.reconsider(local, online);
        });
    }

    fn reconsider_here(&self, local: &Local) {
        self.with_online(local, |online| self.reconsider(local, online));
    }

    /// Checks this CPU's counters, without parking or unparking it.
    pub(super) fn check_here(&self, local: &Local, effort: Effort) {
        self.with_online(local, |online| self.check(local, online, effort));
    }

    /// Checks this CPU before an idle state, unless it has counted nothing for anyone since the last
    /// such check. Waking up reprograms the counters, so a disturbance can then have done no harm.
    ///
    /// A CPU can enter such a state thousands of times a second, under a lock that all CPUs share.
    pub(super) fn check_before_idle(&self, local: &Local) {
        if self.counters.has_charged_since_pause(local) || self.is_needed(local.cpu()) {
            self.check_here(local, Effort::None);
        }
    }

    fn with_online<R>(&self, local: &Local, action: impl FnOnce(&mut OnlineCpu) -> R) -> Option<R> {
        let lock = &self.cpus.local(local).online;
        lock.try_with(|online| online.as_mut().map(action))?
    }

    fn covers(&self, coverage: Coverage) -> bool {
        self.coverage.load(Relaxed) == coverage as u32
    }

    /// Whether the present slice of `cpu` has to be counted. Any CPU may ask.
    fn is_needed(&self, cpu: CpuId) -> bool {
        let occupancy = self.occupancy.as_ref();
        !self.covers(Coverage::TrackedThreads)
            || occupancy.is_some_and(|occupancy| occupancy.is_occupied(cpu))
    }

    /// Whether the counters of `cpu` can wrap within seconds. Any CPU may ask.
    fn is_narrow(&self, cpu: CpuId) -> bool {
        self.counters.of(cpu).is_narrow()
    }

    /// Checks this CPU's counters, and finishes unparking the CPU if that has been begun.
    fn check(&self, local: &Local, online: &mut OnlineCpu, effort: Effort) {
        let (cpu, counters) = (local.cpu(), self.counters.local(local));
        // Only a switch of a tracked thread would lower the flag otherwise.
        counters.nmis.lower();
        let phase = if self.counters.is_parked(cpu) {
            Phase::Parked
        } else {
            let stall = (online.poller.is_some() && self.is_narrow(cpu) && nohz::has_times())
                .then(|| self.cpus.of(cpu).stall.restart(sample(cpu)));
            let longest_stall = stall.filter(|_| online.supervision == Supervision::Poller);
            match online.is_masked {
                true => Phase::JustUnparked,
                false => Phase::Active { longest_stall },
            }
        };
        if let Err(flaw) = self.driver.check(local, phase) {
            self.verdict.spoil(flaw);
        }
        if phase == Phase::Parked {
            return;
        }
        if core::mem::take(&mut online.is_masked) {
            self.driver.unmask_overflows(local);
        }
        if effort != Effort::None {
            if let Err(flaw) = self.driver.check_progress(local, effort) {
                self.verdict.spoil(flaw);
            }
        }
        let patience = counters.counting().iter().map(|slot| {
            let last = self.counters.last_checkpoint(local, slot);
            let events = self
                .counters
                .save_checkpoint(local, slot)
                .wrapping_sub(last.total);
            if events != 0 {
                self.evidence.saw(counters.kind(), slot);
            }
            patience_ms(events, clock::now(local).saturating_sub(last.time))
        });
        let patience = patience.min().unwrap_or(u32::MAX);
        self.cpus.of(cpu).patience_ms.store(patience, Relaxed);
        self.log_throttling();
    }

    /// Checks this CPU, and then leaves it either active and supervised, or parked.
    fn reconsider(&self, local: &Local, online: &mut OnlineCpu) {
        if online.is_held || self.is_needed(local.cpu()) {
            self.counters.leave_parked_state(local);
            self.check(local, online, Effort::Routine);
            self.supervise(local, online);
        } else if !self.counters.is_parked(local.cpu()) {
            self.check(local, online, Effort::Final);
            online.ticker.stop();
            self.park(local, online);
        }
    }

    /// Starts the tick or the poller of this active CPU, and stops the other.
    fn supervise(&self, local: &Local, online: &mut OnlineCpu) {
        let needs_tick = self.covers(Coverage::AllCpus)
            || self.is_narrow(local.cpu()) && !self.driver.has_overflow_interrupt(local);
        let poller = online.poller.as_ref().filter(|_| !needs_tick);
        let is_polled = &self.cpus.local(local).is_polled;
        is_polled.store(poller.is_some().into(), Relaxed);
        if let Some(poller) = poller {
            online.ticker.stop();
            poller.trigger().schedule();
            online.supervision = Supervision::Poller;
        } else if online.supervision != Supervision::Tick {
            online.ticker.start(local);
            online.supervision = Supervision::Tick;
        }
    }

    /// Parks this CPU. The caller has just checked it, and sees to it that the tick stops.
    fn park(&self, local: &Local, online: &mut OnlineCpu) {
        self.driver.mask_overflows(local);
        online.is_masked = true;
        online.supervision = Supervision::None;
        self.cpus.local(local).is_polled.store(0, Relaxed);
        self.counters.enter_parked_state(local);
    }

    /// Whether `cpu` runs no tracked thread, and has run none since the last call with these
    /// `deltas`.
    ///
    /// The fast path leaves no record of a thread but the deltas that it takes. If the events have
    /// counted nothing, the CPU is parked one interval early, which costs time but no accuracy.
    fn has_been_unused(&self, cpu: CpuId, deltas: &mut u64) -> bool {
        let before = core::mem::replace(deltas, self.counters.sum_of_deltas(cpu));
        before == *deltas && !self.is_needed(cpu)
    }

    fn log_throttling(&self) {
        let periods = (0..SLOTS).filter_map(|slot| self.driver.throttled(slot));
        if let Some(period) = periods.max() {
            if self.throttling_logged.swap(1, Relaxed) == 0 && log::is_allowed() {
                log::info(format_args!(
                    "period is too short for the overflow handler, and was throttled to {period}; \
                     the totals are still exact"
                ));
            }
        }
    }
}

impl AfterUnpark for Monitor {
    fn unparked(&self, local: &Local) {
        self.with_online(local, |online| {
            if !self.counters.is_parked(local.cpu()) {
                self.check(local, online, Effort::Least);
                self.supervise(local, online);
            }
        });
    }
}

impl Tick for Monitor {
    const INTERVAL: Delta = Delta::from_millis(INTERVAL_MS as i64);

    fn tick(&self, local: &Local) -> bool {
        let goes_on = self.with_online(local, |online| {
            self.check(local, online, Effort::Routine);
            if self.has_been_unused(local.cpu(), &mut online.deltas) && !online.is_held {
                self.park(local, online);
            }
            online.supervision == Supervision::Tick
        });
        goes_on == Some(true)
    }
}

/// What the poller saw last time.
#[derive(Default)]
struct LastPoll {
    /// `Counters::sum_of_deltas`.
    deltas: u64,
    /// `Counters::sum_of_carries`, and how many milliseconds it has had that value.
    carries: u64,
    uncarried_ms: u32,
    /// The CPU's time accounting.
    sample: Sample,
}

/// The poller's job: watching one active `nohz_full` CPU from a housekeeping CPU.
struct RemoteWatch {
    monitor: Arc<Monitor>,
    cpu: CpuId,
    /// A work item never runs twice at once, so this lock is never contended.
    last_poll: TryLock<LastPoll>,
}

impl RemoteWatch {
    /// Whether the CPU's 32-bit counters could lose a wrap unless they are checked now.
    fn could_lose_a_wrap(&self, last: &mut LastPoll) -> bool {
        let watched = self.monitor.cpus.of(self.cpu);
        let earlier = core::mem::replace(&mut last.sample, sample(self.cpu));
        let may_be_stalled = watched.stall.observe(earlier, last.sample);

        let carries = cpu::run_here(|local| self.monitor.counters.sum_of_carries(local, self.cpu));
        let was_carried = core::mem::replace(&mut last.carries, carries) != carries;
        let waited = last.uncarried_ms.saturating_add(POLL_MS);
        let is_overdue = !was_carried && waited >= watched.patience_ms.load(Relaxed);
        last.uncarried_ms = if was_carried || is_overdue { 0 } else { waited };
        may_be_stalled || is_overdue
    }
}

impl Job for RemoteWatch {
    fn run(&self) {
        let (monitor, cpu) = (&*self.monitor, self.cpu);
        if !self.repeats() {
            return;
        }
        let needs_check = self.last_poll.try_with(|last| {
            let is_at_risk = monitor.is_narrow(cpu) && self.could_lose_a_wrap(last);
            monitor.has_been_unused(cpu, &mut last.deltas) || is_at_risk
        });
        if needs_check == Some(true) {
            cpu::run_on(cpu, |local| monitor.reconsider_here(local));
        }
    }

    fn repeats(&self) -> bool {
        self.monitor.cpus.of(self.cpu).is_polled.load(Relaxed) != 0
    }
}
