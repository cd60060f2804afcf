// SPDX-License-Identifier: GPL-2.0

//! Data that a context switch shares with other CPUs without taking a lock.

#![allow(unsafe_code)]

pub(crate) mod live_tally;
pub(crate) mod projection;
pub(crate) mod published;
pub(crate) mod ring;
pub(crate) mod snapshot;
pub(crate) mod split;
pub(crate) mod table_entry;
pub(crate) mod task_table;
pub(crate) mod try_lock;
pub(crate) mod wide;
