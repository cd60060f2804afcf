// SPDX-License-Identifier: GPL-2.0

//! The data of a report, in no particular format.

use crate::digits::Digits;
use pmccount_client::{text, topology::Level, CaveatCode, CpuTime, Missing, SpanOf};
use std::{borrow::Cow, time::Duration};

/// Whose count an entry has. Names are not escaped yet.
#[derive(Clone, Copy)]
pub enum Whose<'a> {
    Everything,
    /// The thread with this name and ID.
    Thread(&'a [u8], u64),
    Program(&'a [u8]),
    /// The cgroup with this name, which follows the event's.
    Cgroup(&'a [u8]),
    Kind(&'a str),
    /// A group of CPUs: its level, its name, and how many CPUs it has.
    Cpus(Level, &'a str, usize),
    Span(&'a SpanOf),
}

impl Whose<'_> {
    /// The owner's key and value in JSON.
    pub fn key_and_value(self) -> Option<(&'static str, String)> {
        match self {
            Self::Everything | Self::Cgroup(_) => None,
            Self::Program(name) => Some(("program", text::escape(name))),
            Self::Thread(..) => Some(("thread", self.columns("").concat())),
            Self::Kind(name) => Some(("core-type", name.into())),
            Self::Cpus(level, name, _) => {
                Some((level.word(), name.trim_start_matches("CPU").into()))
            }
            Self::Span(SpanOf::Function(name)) => Some(("function", name.clone())),
            Self::Span(SpanOf::Region(name)) => Some(("region", text::escape(name))),
        }
    }

    /// The name of a cgroup, with the characters in `special` escaped. systemd puts backslashes in
    /// names, and scripts look for what they have typed, so a backslash stays single.
    pub fn cgroup(self, special: &str) -> Option<String> {
        match self {
            Self::Cgroup(name) if name.contains(&b'\\') => {
                Some(text::escape_with(name, special).replace(r"\\", r"\"))
            }
            Self::Cgroup(name) => Some(text::escape_with(name, special)),
            _ => None,
        }
    }

    /// How many CPUs the owner has, if reports show that.
    pub fn cpu_count(self) -> Option<usize> {
        match self {
            Self::Cpus(level, _, count) if level != Level::Cpu => Some(count),
            _ => None,
        }
    }

    /// The columns that name the owner. The characters in `special` are escaped in a task's name.
    pub fn columns(self, special: &str) -> Vec<String> {
        let name = match self {
            Self::Everything | Self::Span(_) | Self::Cgroup(_) => return Vec::new(),
            Self::Program(name) => text::escape_with(name, special),
            Self::Thread(name, tid) => format!("{}-{tid}", text::escape_with(name, special)),
            Self::Kind(name) | Self::Cpus(_, name, _) => name.into(),
        };
        [name]
            .into_iter()
            .chain(self.cpu_count().map(|count| count.to_string()))
            .collect()
    }
}

/// One line of the report.
#[derive(Clone)]
pub struct Entry<'a> {
    /// With `-I`, the end of the interval, since counting began.
    pub time: Option<Duration>,
    pub whose: Whose<'a>,
    pub label: Cow<'a, str>,
    pub count: Result<u64, Missing>,
    /// Whether the count is of nanoseconds that are shown as milliseconds.
    pub is_clock: bool,
    /// The nanoseconds for which the owner was on a CPU, and the event was counted.
    pub running: Option<u64>,
    /// With several runs, the standard error as a percentage of the mean.
    pub spread: Option<f64>,
    /// A ratio's value and its unit.
    pub ratio: Option<(f64, &'static str)>,
    pub caveats: Vec<CaveatCode>,
}

impl Entry<'_> {
    pub fn unit(&self) -> &'static str {
        if self.is_clock {
            "msec"
        } else {
            ""
        }
    }

    /// The count as `show` writes it, or perf's words for one that is missing.
    fn count_as(&self, show: impl Fn(u64) -> String) -> String {
        match self.count {
            Ok(count) => show(count),
            Err(Missing::Unsupported(_) | Missing::NotOnThisKind) => "<not supported>".into(),
            Err(_) => "<not counted>".into(),
        }
    }

    /// The count for people, or for `-x`.
    pub fn count_in(&self, digits: &Digits) -> String {
        self.count_as(|count| {
            if self.is_clock {
                digits.milliseconds(count)
            } else {
                digits.whole(count)
            }
        })
    }

    /// The count as JSON's `counter-value`.
    pub fn counter_value(&self) -> String {
        let divisor = if self.is_clock { 1_000_000 } else { 1 };
        self.count_as(|count| format!("{}.{:06}", count / divisor, count % divisor))
    }
}

/// What a report says about the runs as a whole.
pub struct Summary<'a> {
    /// What was counted, such as `'gzip file'`.
    pub subject: &'a str,
    pub mode: Option<&'a str>,
    /// The nanoseconds that each run took.
    pub elapsed: Vec<u64>,
    /// Whether several runs were asked for. A signal may have left only one.
    pub is_repeated: bool,
    /// The user and system time of a command that was run once.
    pub cpu_time: Option<CpuTime>,
    /// The mean number of context switches and of migrations, unless nothing or a cgroup was counted.
    pub switches_and_migrations: Option<[u64; 2]>,
}
