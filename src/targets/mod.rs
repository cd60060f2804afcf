// SPDX-License-Identifier: GPL-2.0

//! Targets: what users have asked to count, and who gets the counters.
//!
//! The [`Manager`] has one mutex, for adding and removing targets and for the counters and hooks that
//! they share. Nothing that takes time in proportion to a target's threads is done under it. Attaching,
//! reading and detaching run in the caller's own time, under that one target's locks.
//!
//! From the top down:
//!
//! - `manager` is the interface, the mutex and the work items. `summary` is the state of the whole.
//! - `table` is what the mutex protects: it adds, settles and removes targets. `sharing` has its rules
//!   for unprivileged users.
//! - `process` and `system_wide` make the contents of a target's files from its ledger.
//! - `functions` has a process's probes, and `kernel_set` the reads for another module.
//! - `target` is one target, and the changes and checks that all kinds have in common.
//! - `engine` is the counters and the hooks, which exist only while some target is live.
//! - `request` is what the interface passes in.

mod engine;
mod functions;
mod kernel_set;
mod manager;
mod process;
mod request;
mod sharing;
mod summary;
mod system_wide;
mod table;
mod target;

pub(crate) use functions::Probing;
pub(crate) use kernel_set::SetReader;
pub(crate) use manager::Manager;
pub(crate) use process::Programs;
pub(crate) use request::{Owner, Request, Settings};
pub(crate) use target::{Change, Target};
