// SPDX-License-Identifier: GPL-2.0

//! The `sched_switch` probe, and its fast path.
//!
//! The shape of this code is chosen by counting instructions, so run `make bench` after a change.
//! On x86 each way out of [`switch`] is a tail call to a function with so few live values that it
//! has no register to save. Arm has registers to spare but pays for each frame, so there they are
//! inlined.

use super::{
    accounting::{Accounting, CHARGE_ALL, PREEMPTIBLE_SOFTIRQS},
    thread::Thread,
};
use crate::{
    abi::{record::SwitchReason, tally::SWITCHES},
    os::{
        cpu::{Lent, Local},
        task,
        tracepoint::{OnSwitch, Switch, SwitchPath},
    },
    pmu::{Counters, CpuCounters, FastCounters, Reader},
    sync::{
        live_tally::{Charge, LiveTally},
        projection::Projection,
        task_table::{Cursor, Found},
    },
};
use core::marker::PhantomData;
use kernel::task::Task;

/// The probe for the mode, raw or shared, whose counters `R` reads. With `SPLITS`, the tallies are
/// split by kind of core. That is a constant so that a machine with one kind never tests it.
pub(crate) struct Hook<R, const SPLITS: bool>(PhantomData<R>);

impl<R: Reader, X: Send + Sync, const SPLITS: bool> OnSwitch<Accounting<X>> for Hook<R, SPLITS> {
    #[inline(always)]
    fn path(accounting: &Accounting<X>) -> SwitchPath {
        match accounting.features() {
            0 => SwitchPath::Plain,
            features => unusual_path(features),
        }
    }

    #[inline(always)]
    fn switched_plainly(accounting: &Accounting<X>, local: &Local, event: Switch<'_>) {
        let cursor = accounting.threads.cursor(local);
        switch::<R, X, SPLITS>(accounting, &cursor, local, event);
    }

    #[inline(always)]
    fn switched_for_all(accounting: &Accounting<X>, local: &Local, event: Switch<'_>) {
        let cursor = accounting.threads.cursor(local);
        cursor.cpu_data.switches.add(1);
        match cursor.get() {
            Some(_) => switch::<R, X, SPLITS>(accounting, &cursor, local, event),
            None => leave_untracked::<R, X, SPLITS>(
                accounting,
                local.lend(),
                event.previous,
                event.next,
            ),
        }
    }

    #[inline(always)]
    fn switched(accounting: &Accounting<X>, local: &Local, event: Switch<'_>) {
        if cfg!(CONFIG_PREEMPT_RT) && accounting.features() & PREEMPTIBLE_SOFTIRQS != 0 {
            accounting.charge_so_far(local);
        }
        let cursor = accounting.threads.cursor(local);
        let charges_all = accounting.features() & CHARGE_ALL != 0;
        if charges_all {
            cursor.cpu_data.switches.add(1);
        }
        let Some(outgoing) = cursor.get() else {
            match charges_all {
                true => accounting.charge_slice(
                    local.lend(),
                    task::is_idle(event.previous),
                    1,
                    event.next,
                ),
                false => switch::<R, X, SPLITS>(accounting, &cursor, local, event),
            }
            if let Some(log) = accounting.log.get(local) {
                log.switched(local, None, cursor.get());
            }
            return;
        };
        let why = match event.is_involuntary() {
            true => SwitchReason::Preempted,
            false => SwitchReason::Slept,
        };
        // The fast path does for any thread's slice, except during a cut.
        match charges_all && accounting.cut.get(local).is_some() {
            true => accounting.charge_slice(local.lend(), false, 1, event.next),
            false => switch::<R, X, SPLITS>(accounting, &cursor, local, event),
        }
        if let Some(log) = accounting.log.get(local) {
            log.switched(local, Some((outgoing, event.previous, why)), cursor.get());
        }
    }
}

/// The path for `features`, of which there is at least one. It is cold so that they are tested first.
#[cold]
#[inline(always)]
fn unusual_path(features: u32) -> SwitchPath {
    match features {
        CHARGE_ALL => SwitchPath::ForAll,
        _ => SwitchPath::Slow,
    }
}

/// Handles a switch that needs nothing saved for a cut, and no slice charged to idle or teardown.
#[inline(always)]
fn switch<R: Reader, X: Send + Sync, const SPLITS: bool>(
    accounting: &Accounting<X>,
    cursor: &Cursor<'_, Thread<X>, Projection<Counters, CpuCounters>>,
    local: &Local,
    event: Switch<'_>,
) {
    let incoming = cursor.find(event.next);
    let fast = || cursor.cpu_data.fast(local);
    // Each case is spelled out, because otherwise the compiler keeps a flag to tell them apart.
    match incoming.get() {
        None => {
            let Some(outgoing) = cursor.get() else {
                return;
            };
            if let Some(counters) = fast() {
                return end_slice::<R, X>(counters, local.lend(), &outgoing.tally, incoming);
            }
        }
        // The thread may be coming from another kind of core, which the slow path sees to.
        Some(thread) if SPLITS && !thread.is_at_home(local) => {}
        Some(thread) => {
            if let Some(counters) = fast() {
                thread.arrive(local, cursor.cpu_data);
                return match cursor.get() {
                    Some(outgoing) => {
                        end_slice::<R, X>(counters, local.lend(), &outgoing.tally, incoming)
                    }
                    None => begin_slice::<R, X>(counters, local.lend(), incoming),
                };
            }
        }
    }
    // Either a thread is leaving, or nobody reads the idle tally, so there is no need to ask about
    // idle.
    accounting.charge_slice(local.lend(), false, 1, event.next);
}

/// Handles a switch from a task with no entry while every task is counted. It is usually the idle task.
#[inline(never)]
fn leave_untracked<R: Reader, X: Send + Sync, const SPLITS: bool>(
    accounting: &Accounting<X>,
    local: Lent<'_>,
    previous: &Task,
    next: &Task,
) {
    let (cursor, was_idle) = (accounting.threads.cursor(&local), task::is_idle(previous));
    let incoming = cursor.find(next);
    let has_moved = SPLITS
        && incoming
            .get()
            .is_some_and(|thread| !thread.is_at_home(&local));
    let Some(counters) = cursor
        .cpu_data
        .fast(&local)
        .filter(|_| was_idle && !has_moved)
    else {
        return accounting.charge_slice(local.lend(), was_idle, 1, next);
    };
    if let Some(thread) = incoming.get() {
        thread.arrive(&local, cursor.cpu_data);
    }
    let idle = &accounting.untracked.local(&local).idle.tally;
    end_slice::<R, X>(counters, local.lend(), idle, incoming);
}

/// Charges the slice that has ended to `outgoing`, and begins the slice of the `incoming` task.
#[cfg_attr(CONFIG_X86, inline(never))]
#[cfg_attr(any(CONFIG_ARM64, CONFIG_ARM), inline(always))]
fn end_slice<R: Reader, X>(
    counters: FastCounters<'_>,
    local: Lent<'_>,
    outgoing: &LiveTally,
    incoming: Found<'_, Thread<X>>,
) {
    let charge = outgoing.charge();
    charge.add(SWITCHES, 1);
    let is_exact = counters.take_deltas::<R>(
        &local,
        #[inline(always)]
        |slot, delta| charge.add(slot, delta),
    );
    if !is_exact {
        return finish_after_nmi::<R, X>(counters, local, Some(charge), incoming);
    }
    // The cursor moves while the charge is still open. Otherwise an NMI that reads the current
    // task's counts could find the charge complete, and add the next slice's first events to this
    // thread.
    incoming.make_current();
    drop(charge);
}

/// Begins the slice of the `incoming` thread, after a slice that is charged to nobody.
#[cfg_attr(CONFIG_X86, inline(never))]
#[cfg_attr(any(CONFIG_ARM64, CONFIG_ARM), inline(always))]
fn begin_slice<R: Reader, X>(
    counters: FastCounters<'_>,
    local: Lent<'_>,
    incoming: Found<'_, Thread<X>>,
) {
    if !counters.discard_deltas::<R>(&local) {
        return finish_after_nmi::<R, X>(counters, local, None, incoming);
    }
    incoming.make_current();
}

/// Finishes [`end_slice`] or [`begin_slice`] when an NMI may have torn a read. The deltas of a
/// second read cancel any error in the first.
#[cold]
#[inline(never)]
fn finish_after_nmi<R: Reader, X>(
    counters: FastCounters<'_>,
    local: Lent<'_>,
    charge: Option<Charge<'_>>,
    incoming: Found<'_, Thread<X>>,
) {
    counters.reread::<R>(&local, |slot, delta| {
        if let Some(charge) = &charge {
            charge.add(slot, delta);
        }
    });
    incoming.make_current();
    drop(charge);
}
