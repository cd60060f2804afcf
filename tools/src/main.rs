// SPDX-License-Identifier: GPL-2.0

//! The `pmccount` command, which drives the kernel module and formats its results.

#[allow(dead_code, unused_imports)] // Only the module uses much of this.
#[path = "../../src/abi/mod.rs"]
mod abi;

mod cli;
mod compare;
mod doctor;
mod events;
mod list;
mod manual;
mod module;
mod output;
mod process;
mod scratch;
mod selftest;
mod stat;
mod symbol;
mod text;
mod top;
mod trace;

use abi::code::Code;
use anyhow::Result;
use clap::Parser;
use cli::{Cli, Command};
use events::BadEvent;
use module::Refused;
use process::{CannotRun, Ending};
use std::io::ErrorKind;

fn run(command: Command) -> Result<Ending> {
    match command {
        Command::Stat(options) => stat::run(&options),
        Command::Compare(options) => compare::run(&options),
        Command::Top(options) => top::run(&options),
        Command::Trace(options) => trace::run(&options),
        Command::List(options) => list::run(&options),
        Command::Doctor => doctor::run(),
        Command::Selftest => selftest::run(),
        Command::Manual { folder } => manual::write(&folder),
        Command::Workload { naps, threads } => compare::workload(naps, threads),
    }
}

fn main() {
    let ending = run(Cli::parse().command).unwrap_or_else(|error| {
        let mut causes = error
            .chain()
            .filter_map(|cause| cause.downcast_ref::<std::io::Error>());
        if causes.any(|cause| cause.kind() == ErrorKind::BrokenPipe) {
            return Ending::Signal(signal_hook::consts::SIGPIPE);
        }
        output::say(format_args!("{error:#}"));
        if error.is::<BadEvent>() || Refused::code(&error) == Some(Code::BadEvent) {
            return Ending::USAGE;
        }
        error
            .downcast_ref()
            .map_or(Ending::TROUBLE, CannotRun::ending)
    });
    ending.exit()
}
