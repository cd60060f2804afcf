// SPDX-License-Identifier: GPL-2.0

//! Counting what a thread does after its exit, which is mostly to free its memory.
//!
//! A thread's entry ends at its exit, where perf stops too. The rest is still work of its program and
//! its cgroup, so while all tasks are counted a second entry takes the first one's place. No hook
//! runs at a thread's last context switch, so later exits and the manager look for the entries whose
//! task has made it.

use super::record::{Identity, ProcessKey, Record, ThreadRef};
use crate::{
    os::task,
    switch::{Accounting, Thread},
    trace::Interest,
};
use kernel::{prelude::*, task::Task};

/// The entry that is to follow `thread`, whose `task` is exiting.
pub(super) fn record_after(thread: &ThreadRef, task: &Task) -> impl PinInit<Record> {
    Record::new(task, ProcessKey::TEARDOWN, thread.extra.program())
}

/// Marks a new entry as one that counts a teardown.
pub(super) fn mark(entry: &Thread<Record>) {
    entry.set_interest(Interest::Never);
}

/// If the task of `entry` will never run again, takes the entry out of the table, lets go of the
/// task, and returns true.
pub(super) fn end_if_dead(accounting: &Accounting<Record>, entry: &ThreadRef) -> bool {
    let identity = &mut entry.extra.locked.lock().identity;
    match &*identity {
        Identity::Live(task) if task::is_dead(task) => accounting.threads.remove(task),
        _ => return false,
    }
    identity.freeze();
    true
}
