// SPDX-License-Identifier: GPL-2.0

//! Targets: what users have asked to count, and the adding up of their threads' tallies.
//!
//! The [`Manager`] owns every target, under one mutex that it never lets out. No fork, exit,
//! context switch or function probe takes that mutex, so the code in this folder is ordinary code:
//! it may sleep, allocate, send IPIs and walk any number of threads, and all the while it can be
//! preempted.
//!
//! The price is that a target's list of threads lags behind the truth. The hooks in `tracker` queue
//! each fork and exit, and the manager catches up whenever it takes its mutex, and from a work item
//! when nobody asks. A thread is charged from its first context switch whether or not the manager
//! has heard of it, so the lag loses nothing.
//!
//! From the top down:
//!
//! - `manager` is the interface, the mutex and the work items. `reads` has its methods for files.
//! - `summary` is the state of the whole, for the file `status`.
//! - `table` is what the mutex protects: it adds, settles and removes targets.
//! - `list` holds the targets, and deals the forks and exits out to them.
//! - `target` is the part that all targets have, with a scope for the part that differs.
//! - `process`, `system_wide` and `kernel_set` are the scopes. `counted_functions` and `ended`
//!   belong to a process.
//! - `members` is a target's threads, each with its baseline. `rebase` changes the baselines.
//! - `programs` and `cgroup_tree` add the threads up by program and by cgroup.
//! - `engine` is the counters and the hooks, which exist only while some target is live.
//! - `request` is what the interface passes in.

mod cgroup_tree;
mod counted_functions;
mod ended;
mod engine;
mod kernel_set;
mod list;
mod manager;
mod members;
mod process;
mod programs;
mod reads;
mod rebase;
mod request;
mod summary;
mod system_wide;
mod table;
mod target;

pub(crate) use counted_functions::Probing;
pub(crate) use kernel_set::SetReader;
pub(crate) use manager::Manager;
pub(crate) use rebase::Change;
pub(crate) use request::{Request, Settings, TargetId};
