// SPDX-License-Identifier: GPL-2.0

//! The command line. clap turns the doc comments here into `--help` and the manual pages.

mod commands;
mod common;
mod parse;
mod stat;

pub use commands::*;
pub use common::Mode;
pub use parse::{parse, Invocation, PERF_USAGE};
pub use stat::{Reporting, Stat};
