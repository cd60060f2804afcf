// SPDX-License-Identifier: GPL-2.0

//! Following threads through fork, exec and exit.
//!
//! The tracker decides which threads are in the task table, and so get charged at context switches.
//! Its hooks run in every fork and exit on the machine, so they do the least that they can: they
//! add or remove one entry, and put that thread on a queue. They never add counts up, and know
//! nothing of a target but its [`Family`]. The manager in `targets` empties the queues later, under
//! its own mutex, which no hook takes.
//!
//! ```text
//!   fork hook ──► task table ◄── context switch
//!       │             ▲
//!       ▼             │ removes
//!   arrivals      exit hook ──► exits
//!       │                         │
//!       └───────► manager ◄───────┘
//! ```
//!
//! There are three kinds of spinlock here, and none is ever held for more than one thread's worth
//! of work. The tracker's lock makes each fork, exit and attachment of a thread atomic. Each
//! thread's own lock, which nests inside it, guards that thread's memberships. The lock of the
//! news comes last, and is the only one that is taken with interrupts off.
//!
//! - `membership` is a thread's place in one process target, and `account` limits an unprivileged
//!   user's. `markers` has the hook on regions.
//! - `record` is what is kept for each thread, and the queue that links records together.
//! - `news` is the queue of execs and changes to cgroups, and `cgroups` has the hooks on the latter.
//! - `teardown` keeps a thread counted after its exit, while all tasks are.
//! - `hooks` is the tracker itself.

mod account;
mod cgroups;
mod hooks;
mod markers;
mod membership;
mod news;
mod record;
mod teardown;

pub(crate) use account::Account;
pub(crate) use cgroups::CgroupHooks;
pub(crate) use hooks::{Changes, Following, Needs, Tracker, Triggers};
pub(crate) use markers::MarkerHook;
pub(crate) use membership::{Family, Rules};
pub(crate) use news::{CgroupChange, Label, News, Relabelling};
pub(crate) use record::{Labels, ProcessKey, Record, ThreadRef};
