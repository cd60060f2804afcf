// SPDX-License-Identifier: GPL-2.0

//! The `pmccount` command, which drives the kernel module and formats its results.

#![forbid(unsafe_code)]

mod bench;
mod cli;
mod compare;
mod descriptors;
mod digits;
mod doctor;
mod list;
mod manual;
mod output;
mod repeat;
mod selftest;
mod serve;
mod spans;
mod stat;
mod top;
mod trace;

use abi::code::Code;
use anyhow::Result;
use cli::{Command, Invocation, Perf};
use events::BadEvent;
use module::Refused;
use pmccount_client::{abi, events, module, process, real_perf, scratch, text};
use pmccount_probe_sites as function;
use process::{CannotRun, Ending};
use stat::Manner;
use std::io::ErrorKind;

fn run(invocation: &Invocation) -> Result<Ending> {
    let command = match invocation {
        Invocation::Own(command) => command,
        Invocation::OtherPerf(arguments) => return real_perf::hand_over(arguments),
    };
    process::keep_exit_statuses()?;
    match command {
        Command::Stat(options) => stat::run(options, Manner::Native),
        Command::Perf(Perf::Stat(options)) => stat::run(options, Manner::Perf),
        Command::Bench(options) => bench::run(options),
        Command::Compare(options) => compare::run(options),
        Command::Top(options) => top::run(options),
        Command::Serve(options) => serve::run(options),
        Command::Trace(options) => trace::run(options),
        Command::List(options) => list::run(options),
        Command::Doctor => doctor::run(),
        Command::Selftest => selftest::run(),
        Command::Manual { folder } => manual::write(folder),
        &Command::Workload { naps, threads } => compare::workload(naps, threads),
        Command::Hold { command } => process::wait_and_become(command),
    }
}

/// Prints `error`, and returns the exit status for it.
fn fail(error: &anyhow::Error, manner: Manner) -> Ending {
    let mut causes = error
        .chain()
        .filter_map(|cause| cause.downcast_ref::<std::io::Error>());
    if causes.any(|cause| cause.kind() == ErrorKind::BrokenPipe) {
        return Ending::Signal(signal_hook::consts::SIGPIPE);
    }
    output::say(format_args!("{error:#}"));
    let is_bad_event = error.is::<BadEvent>() || Refused::code(error) == Some(Code::BadEvent);
    manner
        .ending_for(error)
        .or(is_bad_event.then_some(Ending::USAGE))
        .or(error.downcast_ref().map(CannotRun::ending))
        .unwrap_or(Ending::TROUBLE)
}

fn main() {
    let invocation =
        cli::parse(std::env::args_os().collect()).unwrap_or_else(|ending| ending.exit());
    let manner = match invocation {
        Invocation::Own(Command::Perf(_)) => Manner::Perf,
        _ => Manner::Native,
    };
    run(&invocation)
        .unwrap_or_else(|error| fail(&error, manner))
        .exit()
}
