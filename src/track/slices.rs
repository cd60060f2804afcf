// SPDX-License-Identifier: GPL-2.0

//! The switch path: charging each slice of a CPU's time to the thread that had it.
//!
//! Nothing here takes a lock, allocates, writes a PMU register or can panic.

use super::thread::Thread;
use crate::{
    model::tally::SWITCHES,
    os::{
        cpu::Local,
        task_map::TaskMap,
        tracepoint::{OnSwitch, Switch},
    },
    pmu::counters::{Counters, Reader},
};
use core::marker::PhantomData;
use kernel::{prelude::*, sync::Arc, task::Task};

/// All that a switch touches.
pub(super) struct Slices {
    pub(super) threads: TaskMap<Thread>,
    pub(super) counters: Arc<Counters>,
}

/// The `sched_switch` hook of the mode that `R` reads for.
pub(super) struct Hook<R>(PhantomData<R>);

impl<R: Reader> OnSwitch<Slices> for Hook<R> {
    #[inline(always)]
    fn switched(slices: &Slices, local: &Local, switch: Switch<'_>) {
        let leaving = slices.threads.current(local);
        let coming = slices.threads.find(local, switch.next);
        if leaving.is_none() && coming.get().is_none() {
            return;
        }
        let Some(counters) = slices.counters.quick(local) else {
            return slices.switch_slowly(local, switch.next);
        };
        match leaving {
            Some(thread) => {
                let charge = thread.tally.charge();
                counters.lap::<R>(|slot, events| charge.add(slot, events));
                charge.add(SWITCHES, 1);
            }
            None => counters.lap::<R>(|_, _| ()),
        }
        if let Some(thread) = coming.get() {
            thread.arrive(local);
        }
        coming.make_current();
    }
}

impl Slices {
    /// The same as the hook, for any state of the counters.
    #[cold]
    #[inline(never)]
    fn switch_slowly(&self, local: &Local, next: &Task) {
        self.end_slice(local, 1);
        self.begin_slice(local, next);
    }

    fn end_slice(&self, local: &Local, switches: u64) {
        match self.threads.current(local) {
            Some(thread) => {
                let charge = thread.tally.charge();
                self.counters
                    .lap(local, |column, events| charge.add(column, events));
                charge.add(SWITCHES, switches);
            }
            None => self.counters.lap(local, |_, _| ()),
        }
    }

    fn begin_slice(&self, local: &Local, task: &Task) {
        let coming = self.threads.find(local, task);
        if let Some(thread) = coming.get() {
            thread.arrive(local);
        }
        coming.make_current();
    }

    /// Charges the slice so far, and notices if the running task has entered or left the table.
    pub(super) fn update(&self, local: &Local) {
        self.end_slice(local, 0);
        self.begin_slice(local, current!());
    }
}
