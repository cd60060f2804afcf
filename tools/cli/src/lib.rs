// SPDX-License-Identifier: GPL-2.0

//! The `pmccount` command. It turns options into requests for `pmccount_client`, and measurements into
//! reports. It is a library only so that its tests can run it on a [`Host`] that has no module.

#![forbid(unsafe_code)]

mod bench;
mod cli;
mod compare;
mod descriptors;
mod digits;
mod doctor;
mod file;
mod host;
mod link;
mod list;
mod manual;
mod output;
mod scratch;
mod selftest;
mod serve;
mod stat;
mod statistics;
mod table;
mod top;
mod trace;

pub use host::Host;

use anyhow::Result;
use cli::{Command, Invocation, Usage};
use pmccount_client::{
    abi::code::Code,
    events::BadEvent,
    process::{self, CannotRun, Ending},
    Mode, Refused,
};
use std::io::ErrorKind;

fn run(invocation: Invocation, host: Host) -> Result<Ending> {
    process::keep_exit_statuses()?;
    let command = match invocation {
        Invocation::Own(command) => command,
        Invocation::Perf(line) => return link::run(line, host),
    };
    match &command {
        Command::Stat(options) => stat::run(options, host),
        Command::Perf(_) => unreachable!("a line of perf's is an `Invocation::Perf`"),
        Command::Bench(options) => bench::run(options, host),
        Command::Compare(options) => compare::run(options, host),
        Command::Top(options) => top::run(options, host),
        Command::Serve(options) => serve::run(options, host),
        Command::Trace(options) => trace::run(options, host),
        Command::List(options) => list::run(options, host),
        Command::Doctor => doctor::run(),
        Command::Selftest => selftest::run(host),
        Command::Manual { folder } => manual::write(folder),
        Command::Workload { program } => program.run(),
        Command::Hold { command } => process::wait_and_become(command),
    }
}

/// What to do about the refusal `code`, for a subcommand whose `--mode` has the value `mode`. The module's own
/// remedy names its parameter.
fn remedy_with_mode(code: Code, mode: Option<Mode>) -> Option<&'static str> {
    match code {
        Code::PmuBusy | Code::NeedsSharedMode => Some("use --mode shared"),
        Code::NoPerfDriver => Some("use --mode auto"),
        Code::OtherMode if mode.is_some() => Some("leave --mode out"),
        _ => None,
    }
}

/// Prints `error`, and returns the exit status for it. `mode_flag` is `None` if there is no `--mode`.
fn fail(error: &anyhow::Error, mode_flag: Option<Option<Mode>>) -> Ending {
    let mut causes = error
        .chain()
        .filter_map(|cause| cause.downcast_ref::<std::io::Error>());
    if causes.any(|cause| cause.kind() == ErrorKind::BrokenPipe) {
        return Ending::Signal(signal_hook::consts::SIGPIPE);
    }
    output::say(format_args!("{error:#}"));
    let code = Refused::code_of(error);
    if let Some(remedy) = code
        .zip(mode_flag)
        .and_then(|(code, mode)| remedy_with_mode(code, mode))
    {
        output::say(format_args!("with this command, {remedy}"));
    }
    if error.is::<Usage>()
        || error.is::<BadEvent>()
        || matches!(code, Some(Code::BadEvent | Code::TooManyEvents))
    {
        return Ending::USAGE;
    }
    error
        .downcast_ref()
        .map_or(Ending::TROUBLE, CannotRun::ending)
}

/// Carries out this process's command line on `host`, and exits.
pub fn main(host: Host) -> ! {
    let invocation = cli::parse(std::env::args_os().collect());
    let mode_flag = invocation.mode_flag();
    run(invocation, host)
        .unwrap_or_else(|error| fail(&error, mode_flag))
        .exit()
}
