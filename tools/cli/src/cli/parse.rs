// SPDX-License-Identifier: GPL-2.0

//! Reads the command line, which may have come through a link called `perf`.

use super::{
    commands::{Cli, Command},
    stat::LEFT_OUT,
};
use crate::{output::say, process::Ending};
use clap::{
    error::{ContextKind, ErrorKind},
    ArgMatches, CommandFactory, FromArgMatches,
};
use std::{ffi::OsString, path::Path};

/// perf's exit status for an option or an event that it can't parse.
pub const PERF_USAGE: Ending = Ending::Code(129);

/// What the command line asks for.
pub enum Invocation {
    Own(Command),
    /// A perf command other than `perf stat`, with these arguments.
    OtherPerf(Vec<OsString>),
}

/// Prints why clap has refused the command line.
fn explain(mut error: clap::Error, is_stat: bool) {
    let flag = error.get(ContextKind::InvalidArg).map(ToString::to_string);
    let flag = flag.filter(|_| is_stat && error.kind() == ErrorKind::UnknownArgument);
    let left_out = flag.and_then(|flag| {
        let (_, remedy) = LEFT_OUT.iter().find(|(flags, _)| flags.contains(&&*flag))?;
        Some(format!("perf stat's {flag} is not supported; {remedy}"))
    });
    // clap would suggest passing the flag on to the counted command.
    error.remove(ContextKind::Suggested);
    match left_out {
        Some(sentence) => say(sentence),
        None => _ = error.print(),
    }
}

/// perf applies a single `-G` only to the events before it, and here it would apply to them all.
fn check_order(matches: ArgMatches) -> Result<ArgMatches, clap::Error> {
    let mut subcommands =
        std::iter::successors(matches.subcommand(), |(_, inner)| inner.subcommand());
    let Some((_, stat)) = subcommands.find(|(name, _)| *name == "stat") else {
        return Ok(matches);
    };
    let places = |id| {
        stat.indices_of(id)
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
    };
    match (&places("cgroup")[..], &places("lists")[..]) {
        ([cgroup], [first, .., last]) if (first..last).contains(&cgroup) => Err(clap::Error::raw(
            ErrorKind::ArgumentConflict,
            "-e comes both before and after -G; give -G a name for each event, or an empty one for the whole machine\n",
        )),
        _ => Ok(matches),
    }
}

/// Parses `words`, which start with the program's name. On an error it prints the cause.
pub fn parse(mut words: Vec<OsString>) -> Result<Invocation, Ending> {
    let is_link = words
        .first()
        .is_some_and(|name| Path::new(name).ends_with("perf"));
    if is_link {
        words.splice(..1, ["pmccount".into(), "perf".into()]);
    }
    let word = |words: &[OsString], index: usize| words.get(index).cloned().unwrap_or_default();
    let is_perf = word(&words, 1) == "perf";
    if is_perf && word(&words, 2) == "--no-pager" {
        words.remove(2);
    }
    let subcommand = word(&words, if is_perf { 2 } else { 1 });
    let asks_for_help = !is_link && ["", "-h", "--help"].iter().any(|help| subcommand == *help);
    if is_perf && subcommand != "stat" && !asks_for_help {
        return Ok(Invocation::OtherPerf(words.split_off(2)));
    }
    let matches = Cli::command()
        .try_get_matches_from(words)
        .and_then(check_order);
    match matches.and_then(|matches| Cli::from_arg_matches(&matches)) {
        Ok(cli) => Ok(Invocation::Own(cli.command)),
        Err(error) if !error.use_stderr() => error.exit(),
        Err(error) => {
            explain(error, subcommand == "stat");
            Err(if is_perf { PERF_USAGE } else { Ending::USAGE })
        }
    }
}
