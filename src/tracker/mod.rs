// SPDX-License-Identifier: GPL-2.0

//! Following threads through fork, exec, exit and moves between cgroups.
//!
//! Each target has a [`TaskSet`], and each thread has a link to every set that it is in. A thread is
//! in the task table, and so is charged at context switches, for as long as it has a link. A hook
//! goes through that one thread's links and updates each set's ledger there and then. So it costs
//! nothing for the targets that the thread is not in, and it leaves no work for later but freeing.
//!
//! A thread's spinlock guards its links, and is held while its place in a ledger changes. It is let
//! go between one link and the next, so no lock is held for more than one thread's work in one target.
//!
//! - `sets` has the sets, the links, and the record that is kept for each thread.
//! - `threads` puts threads in the task table and in sets, and takes them out again.
//! - `hooks` is the tracker itself: attaching, and the hooks on fork, exec and exit.
//! - `cgroups` has the hooks on cgroups, and `spans` those on regions and functions.

mod cgroups;
mod hooks;
mod sets;
mod spans;
mod threads;

pub(crate) use cgroups::CgroupHooks;
pub(crate) use hooks::Tracker;
pub(crate) use sets::{Record, Rules, TaskSet};
pub(crate) use spans::{MarkerHook, SetCallers};
pub(crate) use threads::Threads;
