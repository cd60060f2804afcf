// SPDX-License-Identifier: GPL-2.0

//! The switch log: a record for each slice of a counted thread.
//!
//! - `stored` is the form of a record in a ring.
//! - `writer` is what one CPU does at a switch, with no lock.
//! - `log` is the rings of all CPUs, and the reader that merges them by time.
//! - `control` decides who may turn the log on and off, and when its memory is freed.

mod control;
mod log;
mod stored;
mod writer;

pub(crate) use control::LogControl;
pub(crate) use log::{Interest, Log, Traced};
