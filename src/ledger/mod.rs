// SPDX-License-Identifier: GPL-2.0

//! A target's ledger: what its threads have counted, added up in each way that it can be read.
//!
//! A thread keeps one tally for life, and a context switch touches nothing else. For each of its
//! threads, a ledger has a *baseline*: the thread's counts when they were last posted. To *post* a
//! thread is to add what it has counted since then to its rows, and to move the baseline up.
//!
//! ```text
//!                                   thread's counts   baseline   row sh   row cc1
//!   sh forks a child, which runs                100          0        0
//!   the child execs cc1: post                   100        100      100         0
//!   it runs on                                  900        100      100         0
//!   someone reads the file: post                900        900      100       800
//! ```
//!
//! Everything is done this way. An exec or a move to another cgroup posts the thread and changes one
//! of its rows. An exit posts it for the last time. A read posts every thread that has run, and copies
//! the rows. While a target is paused, or is not counting some thread, posting moves the baseline and
//! adds nothing. So no row ever falls, and nothing waits in a queue.
//!
//! - `counts` is everything that is counted for a thread, and the baseline.
//! - `groups` is one grouping, generic in its key.
//! - `groupings` has a ledger's groupings, and says which of their rows a thread belongs to.
//! - `books` is what the ledger's spinlock protects, and what the hooks do to it.
//! - `rows` is a copy of a grouping, and `read` is the ledger itself, with its reads.

mod books;
mod counts;
mod groupings;
mod groups;
mod read;
mod rows;

pub(crate) use books::{Books, Census, Newcomer, Phase};
pub(crate) use counts::Counts;
pub(crate) use groupings::{CgroupLabel, CpuKey, ProcessKey, Scope, ThreadId, ThreadKey};
pub(crate) use read::{Frozen, Ledger};
pub(crate) use rows::{add_counts, Rows};
