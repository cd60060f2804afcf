// SPDX-License-Identifier: GPL-2.0

//! The switch path: charging each slice of a CPU's time to the thread that had it.
//!
//! Nothing that a switch calls takes a lock, allocates, writes a PMU register or can panic.

use super::{
    log::Log,
    snapshot::{Snapshot, Unfollowed},
    thread::Thread,
};
use crate::{
    abi::{record::Why, refusal::Refusal, tally::SWITCHES},
    os::{
        cpu::{self, HotplugLock, Lent, Local, PerCpu},
        task,
        tracepoint::{OnSwitch, Switch},
    },
    pmu::{
        counters::{Counters, CpuCounters, FastCounters},
        slot::Reader,
        slots::Pool,
        Occupancy,
    },
    sync::{
        live_tally::Charge,
        projection::Projection,
        published::Published,
        task_table::{Found, TaskTable},
    },
};
use core::{
    marker::PhantomData,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};
use kernel::{cpu::CpuId, prelude::*, sync::Arc, task::Task};

/// In [`Slices::extras`]: the slices of tasks that are not in the table are charged too.
const EVERYONE: u32 = 1;
/// Switches are logged.
const LOG: u32 = 2;

/// All that a switch touches.
#[repr(C)]
pub(super) struct Slices {
    /// While this is zero, the extras cost one test and branch.
    extras: AtomicU32,
    pub(super) counters: Arc<Counters>,
    pub(super) threads: TaskTable<Thread, Projection<Counters, CpuCounters>>,
    pub(super) unfollowed: PerCpu<Unfollowed>,
    pub(super) snapshot: Published<Snapshot>,
    log: Published<Log>,
}

/// The `sched_switch` hook of the mode that `R` reads for.
pub(super) struct Hook<R>(PhantomData<R>);

impl<R: Reader> OnSwitch<Slices> for Hook<R> {
    #[inline(always)]
    fn is_plain(slices: &Slices) -> bool {
        slices.extras.load(Relaxed) == 0
    }

    #[inline(always)]
    fn switched_plainly(slices: &Slices, local: &Local, switch: Switch<'_>) {
        slices.switch::<R>(local, switch);
    }

    #[inline(always)]
    fn switched(slices: &Slices, local: &Local, switch: Switch<'_>) {
        let why = match switch.is_involuntary() {
            true => Why::Preempted,
            false => Why::Slept,
        };
        let cursor = slices.threads.cursor(local);
        let leaving = cursor.get().map(|thread| (thread, switch.previous, why));
        match slices.extras.load(Relaxed) & EVERYONE {
            0 => slices.switch::<R>(local, switch),
            _ => slices.change(local.lend(), task::is_idle(switch.previous), 1, switch.next),
        }
        if let Some(log) = slices.log.get(local) {
            log.switched(local, leaving, cursor.get());
        }
    }
}

/// Charges the slice of the thread that is `leaving`, and begins that of what is `coming`.
#[cfg_attr(CONFIG_X86, inline(never))]
#[cfg_attr(any(CONFIG_ARM64, CONFIG_ARM), inline(always))]
fn end_slice<R: Reader>(
    counters: FastCounters<'_>,
    local: Lent<'_>,
    leaving: &Thread,
    coming: Found<'_, Thread>,
) {
    let charge = leaving.tally.charge();
    charge.add(SWITCHES, 1);
    let is_sound = counters.take_deltas::<R>(
        &local,
        #[inline(always)]
        |slot, events| charge.add(slot, events),
    );
    if !is_sound {
        return mend_slice::<R>(counters, local, Some(charge), coming);
    }
    // An NMI that finds the charge over must not take what comes after it for the thread's.
    coming.make_current();
    drop(charge);
}

/// Begins the slice of the thread that is `coming`, after one that is charged to nobody.
#[cfg_attr(CONFIG_X86, inline(never))]
#[cfg_attr(any(CONFIG_ARM64, CONFIG_ARM), inline(always))]
fn begin_slice<R: Reader>(counters: FastCounters<'_>, local: Lent<'_>, coming: Found<'_, Thread>) {
    if !counters.discard_deltas::<R>(&local) {
        return mend_slice::<R>(counters, local, None, coming);
    }
    coming.make_current();
}

/// Finishes either of those, after an NMI.
#[cold]
#[inline(never)]
fn mend_slice<R: Reader>(
    counters: FastCounters<'_>,
    local: Lent<'_>,
    charge: Option<Charge<'_>>,
    coming: Found<'_, Thread>,
) {
    counters.reread::<R>(&local, |slot, events| {
        if let Some(charge) = &charge {
            charge.add(slot, events);
        }
    });
    coming.make_current();
    drop(charge);
}

impl Occupancy for Slices {
    fn is_occupied(&self, cpu: CpuId) -> bool {
        self.threads.has_current_on(cpu)
    }
}

impl Slices {
    pub(super) fn new(counters: Arc<Counters>, max_threads: u32) -> Result<Self, Refusal> {
        let counters_of = |cpu| Projection::new(counters.clone(), |counters| counters.of(cpu));
        let threads = TaskTable::new(max_threads, counters_of).map_err(|_| Refusal::NoMemory)?;
        Ok(Self {
            extras: AtomicU32::new(0),
            counters,
            threads,
            unfollowed: PerCpu::new(Unfollowed::default)?,
            snapshot: Published::new(),
            log: Published::new(),
        })
    }

    /// Does a switch. On x86 each way out is a jump to a function of its own, with few enough values
    /// that none has a register to save. Arm has registers to spare, and a frame for each function.
    #[inline(always)]
    fn switch<R: Reader>(&self, local: &Local, switch: Switch<'_>) {
        let cursor = self.threads.cursor(local);
        let coming = cursor.find(switch.next);
        let quick = || cursor.beside.fast(local);
        // Each case is spelled out, or the compiler keeps a flag for which it is.
        match coming.get() {
            None => {
                let Some(leaving) = cursor.get() else {
                    return;
                };
                if let Some(counters) = quick() {
                    return end_slice::<R>(counters, local.lend(), leaving, coming);
                }
            }
            Some(thread) => {
                if let Some(counters) = quick() {
                    thread.arrive(local);
                    return match cursor.get() {
                        Some(leaving) => end_slice::<R>(counters, local.lend(), leaving, coming),
                        None => begin_slice::<R>(counters, local.lend(), coming),
                    };
                }
            }
        }
        // The buckets are of no account here, where not every task is counted.
        self.change(local.lend(), false, 1, switch.next);
    }

    /// Ends a slice, which `was_idle` or not, and begins one of `next`, whatever state things are in.
    #[cold]
    #[inline(never)]
    fn change(&self, local: Lent<'_>, was_idle: bool, switches: u64, next: &Task) {
        let local = &*local;
        let leaving = self.threads.current(local);
        if let Some(snapshot) = self.snapshot.get(local) {
            self.cut(snapshot, local, leaving);
        }
        let coming = self.threads.cursor(local).find(next);
        if let Some(thread) = coming.get() {
            thread.arrive(local);
            self.counters.unpark(local);
        }
        let unfollowed = self.unfollowed.local(local);
        let charge = match leaving {
            Some(thread) => thread.tally.charge(),
            None if was_idle => unfollowed.idle.charge(),
            None => unfollowed.teardown.charge(),
        };
        self.counters
            .take_deltas(local, |column, events| charge.add(column, events));
        charge.add(SWITCHES, switches);
        coming.make_current();
        drop(charge);
    }

    /// Copies to `snapshot` what this CPU is about to charge: its own totals, and those of `leaving`.
    #[cold]
    fn cut(&self, snapshot: &Snapshot, local: &Local, leaving: Option<&Thread>) {
        snapshot.cut(local.cpu(), &self.counters, self.unfollowed.local(local));
        if let Some(thread) = leaving {
            snapshot.copy(thread);
        }
    }

    /// Charges the slice so far, and notices if the running task has entered or left the table.
    pub(super) fn update(&self, local: &Local) {
        let address = |thread: Option<&Thread>| thread.map(core::ptr::from_ref);
        let before = address(self.threads.current(local));
        self.change(local.lend(), task::is_idle(current!()), 0, current!());
        if address(self.threads.current(local)) != before {
            self.begin_record(local);
        }
    }

    fn begin_record(&self, local: &Local) {
        if let Some(log) = self.log.get(local) {
            log.switched(local, None, self.threads.current(local));
        }
    }

    /// Runs `start`, in which targets may begin to count the running thread from its tally.
    pub(super) fn start_counting(&self, local: &Local, start: impl FnOnce()) {
        self.update(local);
        let logged = self.log.get(local).zip(self.threads.current(local));
        let was_logged = logged.is_some_and(|(log, thread)| log.includes(thread));
        start();
        if !was_logged {
            self.begin_record(local);
        }
    }

    /// Takes the running `task` out of the table, and ends its last slice.
    pub(super) fn exit(&self, task: &Task) {
        // An update between the two would end the slice with no record.
        self.threads.remove_within(task, |unlink| {
            cpu::run_here(|local| {
                let leaving = self.threads.current(local);
                unlink();
                self.change(local.lend(), false, 0, task);
                if let Some(log) = self.log.get(local) {
                    log.switched(
                        local,
                        leaving.map(|thread| (thread, task, Why::Exited)),
                        None,
                    );
                }
            })
        });
    }

    fn set_extra(&self, extra: u32, on: bool) {
        match on {
            true => self.extras.fetch_or(extra, Relaxed),
            false => self.extras.fetch_and(!extra, Relaxed),
        };
    }

    /// Has every slice charged, to idle or to teardown if not to a thread.
    pub(super) fn count_everyone(&self, on: bool) {
        self.set_extra(EVERYONE, on);
    }

    /// Has switches logged to `log` with the events of `pool`, or not logged.
    pub(super) fn log_to(&self, log: Option<&Arc<Log>>, pool: &Pool) {
        let hotplug = HotplugLock::new();
        self.set_extra(LOG, log.is_some());
        self.log.set(log.cloned(), &hotplug);
        let Some(log) = log else {
            return;
        };
        for cpu in cpu::all() {
            let adopt = |local: &Local| {
                self.update(local);
                log.adopt(
                    cpu,
                    pool,
                    self.threads.current(local).map(|thread| (local, thread)),
                );
            };
            if cpu::run_on(cpu, adopt).is_none() {
                log.adopt(cpu, pool, None);
            }
        }
    }
}
