// SPDX-License-Identifier: GPL-2.0

//! The two manners of `stat`, and the command lines that make no sense in them.

use super::split::Split;
use crate::{
    cli::{Stat, PERF_USAGE},
    events::BadEvent,
    process::{CannotRun, Ending},
};
use std::fmt;

/// Whose defaults, names, layout and exit statuses are used. The counting is the same.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Manner {
    /// `pmccount stat`.
    Native,
    /// `pmccount perf stat`, or a link called `perf`.
    Perf,
}

/// An error for which perf has an exit status of its own.
#[derive(Debug)]
pub enum Mistake {
    /// The options contradict each other.
    Options(String),
    /// A process or a CPU does not exist.
    Subject(String),
    /// A cgroup does not exist.
    Cgroup(String),
    /// No event can be counted, or the report's file can't be made.
    Other(String),
}

impl fmt::Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Options(text) | Self::Subject(text) | Self::Cgroup(text) | Self::Other(text)) =
            self;
        f.write_str(text)
    }
}

impl std::error::Error for Mistake {}

impl Manner {
    /// The exit status for `error`, where this manner has a particular one.
    pub fn ending_for(self, error: &anyhow::Error) -> Option<Ending> {
        match (self, error.downcast_ref::<Mistake>()) {
            (Self::Native, Some(Mistake::Options(_))) => Some(Ending::USAGE),
            (Self::Native, _) => None,
            // perf exits with EINVAL.
            (Self::Perf, Some(Mistake::Options(_) | Mistake::Subject(_))) => Some(Ending::Code(22)),
            (Self::Perf, Some(Mistake::Cgroup(_))) => Some(PERF_USAGE),
            (Self::Perf, Some(Mistake::Other(_))) => Some(Ending::FAILURE),
            (Self::Perf, None) if error.is::<CannotRun>() => Some(Ending::FAILURE),
            (Self::Perf, None) => error.is::<BadEvent>().then_some(PERF_USAGE),
        }
    }

    /// Refuses options that contradict each other.
    pub fn check(self, options: &Stat) -> Result<(), Mistake> {
        let Stat {
            what,
            when,
            output,
            subject,
            ..
        } = options;
        let has_subject =
            !(subject.pid.is_empty() && what.tid.is_empty() && subject.command.is_empty())
                || what.all_cpus
                || what.cpu.is_some()
                || what.has_cgroups();
        let has_tasks = !(subject.pid.is_empty() && what.tid.is_empty());
        let is_split = Split::from(options) != Split::None;
        let is_subcommand = subject
            .command
            .first()
            .is_some_and(|word| word == "record" || word == "report");
        let rules = [
            (options.split.per_thread && when.repeat.is_some_and(|runs| runs > 1), "each run has threads of its own, so give only one of -r and --per-thread"),
            (options.split.per_program && when.repeat.is_some_and(|runs| runs > 1), "each run may have programs of its own, so give only one of -r and --per-program"),
            (options.split.per_program && what.cpu.is_some(), "a program is counted on all CPUs together, so give -a in place of -C"),
            (what.has_cgroups() && (what.cpu.is_some() || has_tasks || is_split), "a cgroup is counted as a whole, on all CPUs together; give -a, and no -C, -p, -t, -A or --per-… option"),
            (what.has_cgroups() && self == Self::Perf && !what.all_cpus && !subject.command.is_empty(), "cgroups are counted on every CPU, so give -a"),
            (what.cgroup.len() > 1 && options.events.lists.is_empty(), "-G pairs each name with an event of -e; to count every event in each cgroup, use --for-each-cgroup"),
            (self == Self::Native && !has_subject, "give a command to count, or --pid, --tid, --all-cpus or --cpu"),
            (self == Self::Native && when.repeat == Some(0), "give -r a number in 1..=100000"),
            (self == Self::Perf && is_subcommand, "perf stat record and report are not supported; save a report with -o, or use perf itself"),
            (when.repeat.is_some_and(|runs| runs != 1) && subject.command.is_empty(), "-r needs a command to repeat"),
            (output.json && output.separator.is_some(), "give only one of -x and --json"),
            (output.big_num && output.separator.is_some(), "-x never groups digits, so leave out -B"),
            (output.file.is_some() && output.log_fd.is_some_and(|fd| fd != 0), "give only one of -o and --log-fd"),
            (output.table && when.repeat.unwrap_or(1) < 2, "--table needs -r, with two runs or more"),
            (when.interval_count.is_some_and(|count| count != 0) && when.interval.is_none(), "--interval-count needs -I"),
            (when.timeout.is_some_and(|timeout| (1..10).contains(&timeout)), "give --timeout at least 10 milliseconds"),
            (when.timeout.is_some_and(|timeout| timeout != 0) && when.interval.is_some(), "with -I, use --interval-count in place of --timeout"),
        ];
        match rules.into_iter().find(|&(is_broken, _)| is_broken) {
            Some((_, remedy)) => Err(Mistake::Options(remedy.into())),
            None => Ok(()),
        }
    }
}
