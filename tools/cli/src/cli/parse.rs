// SPDX-License-Identifier: GPL-2.0

//! Reads the command line, which may have come through a link called `perf`.

use super::{
    commands::{Cli, Command, Perf},
    stat::Stat,
};
use clap::{
    error::{ContextKind, ErrorKind},
    ArgMatches, CommandFactory, FromArgMatches,
};
use pmccount_client::{text::quoted, Mode};
use std::{ffi::OsString, path::Path};

/// The options that only perf has, and that are followed by a value.
const PERFS_OPTIONS_WITH_VALUES: [&str; 6] = [
    "-M",
    "--metrics",
    "--cputype",
    "--td-level",
    "--filter",
    "--pmu-filter",
];

/// A command line of perf's.
pub struct PerfLine {
    /// What follows the word `perf`.
    pub arguments: Vec<OsString>,
    /// The options of `perf stat`, or why the line is not understood.
    pub options: Result<Box<Stat>, String>,
}

impl PerfLine {
    /// Whether a `perf stat` line has `-v`. clap takes `record`, and the options after it, for the counted command.
    pub fn is_verbose(&self) -> bool {
        let options = self.options.as_ref();
        options.is_ok_and(|options| options.output.verbose != 0)
            || matches!(after_pager(&self.arguments), [first, rest @ ..] if first == "stat" && has_verbose(rest))
    }
}

/// perf's `arguments`, without a first `--no-pager`.
fn after_pager(arguments: &[OsString]) -> &[OsString] {
    arguments
        .strip_prefix(&["--no-pager".into()])
        .unwrap_or(arguments)
}

/// What the command line asks for.
pub enum Invocation {
    Own(Command),
    Perf(PerfLine),
}

impl Invocation {
    /// The value of `--mode`, or `None` if the subcommand has no such option.
    pub fn mode_flag(&self) -> Option<Option<Mode>> {
        match self {
            Self::Own(Command::Stat(options))
            | Self::Perf(PerfLine {
                options: Ok(options),
                ..
            }) => Some(options.subject.mode),
            Self::Own(Command::Bench(options)) => Some(options.mode),
            Self::Own(Command::Top(options)) => Some(options.mode),
            Self::Own(Command::Serve(options)) => Some(options.mode),
            Self::Own(Command::Trace(options)) => Some(options.subject.mode),
            _ => None,
        }
    }
}

/// Refuses what perf would read otherwise. It applies a single `-G` only to the events before it, and obeys only
/// the last `-p` or `-t`.
fn check_order(matches: ArgMatches) -> Result<ArgMatches, clap::Error> {
    let mut subcommands =
        std::iter::successors(matches.subcommand(), |(_, inner)| inner.subcommand());
    let Some((_, stat)) = subcommands.find(|(name, _)| *name == "stat") else {
        return Ok(matches);
    };
    let is_repeated = |id| {
        stat.get_raw_occurrences(id)
            .is_some_and(|all| all.len() > 1)
    };
    if matches.subcommand_name() == Some("perf") && (is_repeated("pid") || is_repeated("tid")) {
        return Err(clap::Error::new(ErrorKind::ArgumentConflict));
    }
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

fn parse_own(words: &[OsString]) -> Result<Command, clap::Error> {
    let matches = Cli::command()
        .try_get_matches_from(words)
        .and_then(check_order)?;
    Ok(Cli::from_arg_matches(&matches)?.command)
}

/// Whether `-v` is among the options in `words`, and not among the counted command's.
fn has_verbose(words: &[OsString]) -> bool {
    let definition = Cli::command();
    let stat = definition.find_subcommand("stat");
    let takes_value = |word: &str| {
        let mut options = stat.into_iter().flat_map(clap::Command::get_arguments);
        PERFS_OPTIONS_WITH_VALUES.contains(&word)
            || options.any(|option| {
                let names = [
                    option.get_short().map(|short| format!("-{short}")),
                    option.get_long().map(|long| format!("--{long}")),
                ];
                option.get_action().takes_values() && names.contains(&Some(word.into()))
            })
    };
    let mut words = words.iter().map(|word| word.to_str().unwrap_or_default());
    while let Some(word) = words.next() {
        match word {
            "-v" | "-vv" | "-vvv" | "--verbose" => return true,
            "record" | "report" => {}
            _ if word == "--" || !word.starts_with('-') => break,
            _ if takes_value(word) => _ = words.next(),
            _ => {}
        }
    }
    false
}

/// Parses what follows the word `perf`.
fn parse_perf(arguments: Vec<OsString>, is_link: bool) -> PerfLine {
    let rest = after_pager(&arguments);
    let words = [&["pmccount".into(), "perf".into()], rest].concat();
    let is_stat = rest.first().is_some_and(|word| word == "stat");
    let options = match parse_own(&words) {
        Ok(Command::Perf(Perf::Stat(options))) => Ok(options),
        Err(error)
            if !is_link
                && (!error.use_stderr() || rest.is_empty())
                && rest.first().is_none_or(|word| word != "help") =>
        {
            error.exit()
        }
        Err(error) if is_stat => Err(match error.get(ContextKind::InvalidArg) {
            Some(option) => format!("pmccount does not take {} here", quoted(option.to_string())),
            None => "pmccount does not take these options".into(),
        }),
        _ => Err("pmccount stands in for perf stat alone".into()),
    };
    PerfLine { arguments, options }
}

/// Parses `words`, which start with the program's name. If they are wrong, it says why and exits.
pub fn parse(mut words: Vec<OsString>) -> Invocation {
    if words
        .first()
        .is_some_and(|name| Path::new(name).ends_with("perf"))
    {
        return Invocation::Perf(parse_perf(words.split_off(1), true));
    }
    if words.get(1).is_some_and(|word| word == "perf") {
        return Invocation::Perf(parse_perf(words.split_off(2), false));
    }
    Invocation::Own(parse_own(&words).unwrap_or_else(|mut error| {
        // clap would suggest passing an unknown option on to the counted command.
        error.remove(ContextKind::Suggested);
        error.exit()
    }))
}
