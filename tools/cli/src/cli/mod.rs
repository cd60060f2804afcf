// SPDX-License-Identifier: GPL-2.0

//! The command line. clap turns the doc comments here into `--help` and the manual pages.

mod bench;
mod commands;
mod common;
mod parse;
mod stat;

pub use bench::{Bench, Limit};
pub use commands::*;
pub use common::{Usage, MAX_RUNS};
pub use parse::{parse, Invocation, PerfLine};
pub use stat::{Splitting, Stat};
