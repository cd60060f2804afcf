// SPDX-License-Identifier: GPL-2.0

//! The context switch path: charging each slice of a CPU's time to the thread that ran in it.
//!
//! The counters never stop. At a switch, the hook reads them, adds the deltas since the last switch
//! to the tally of the thread that leaves, and looks the incoming task up in the task table. A task
//! that is not in the table is not counted, and a switch between two such tasks reads no counter.
//!
//! Nothing that a switch calls takes a lock, allocates, reprograms a counter or can panic. This
//! layer knows nothing of targets either: a thread has one tally however many targets include it,
//! and the adding up is done by whoever reads a result.
//!
//! - `thread` is a thread's entry in the table.
//! - `untracked` is where the slices of idle go, and `nesting` says which interrupt a CPU is in.
//! - `accounting` holds all that a switch touches, and the slow path, which handles every case.
//! - `hook` is the `sched_switch` probe, and the fast paths for the common cases.
//! - `cut` gives the totals of all threads and CPUs as of one consistent moment.

mod accounting;
mod cut;
mod hook;
mod nesting;
mod thread;
mod untracked;

pub(crate) use accounting::Accounting;
pub(crate) use cut::Cut;
pub(crate) use hook::Hook;
pub(crate) use thread::Thread;
