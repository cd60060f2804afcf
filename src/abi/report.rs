// SPDX-License-Identifier: GPL-2.0

//! The text formats of a target's files in debugfs.

use super::{
    columns::Columns,
    flaw::Flaw,
    mode::Mode,
    tally::{Tally, MIGRATIONS, OVERFLOWS, SWITCHES},
    text::{Comm, Decimal},
};
use core::fmt::{self, Display, Formatter};

/// The state of a target or of one of its threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RunState {
    /// Added with `start=exec`, and not counted until it calls exec.
    Waiting,
    Running,
    Exited,
}

impl RunState {
    fn name(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Running => "running",
            Self::Exited => "exited",
        }
    }
}

/// The name and tally column of each statistic that is printed after the events.
const STATISTICS: [(&str, usize); 3] = [
    ("switches", SWITCHES),
    ("migrations", MIGRATIONS),
    ("overflows", OVERFLOWS),
];

/// The contents of the file `<pid>`.
pub(crate) struct Totals {
    pub(crate) pid: u32,
    pub(crate) comm: Comm,
    pub(crate) state: RunState,
    pub(crate) mode: Mode,
    pub(crate) flaw: Option<Flaw>,
    pub(crate) columns: Columns,
    pub(crate) tally: Tally,
    pub(crate) threads: u64,
    pub(crate) children: u64,
    /// The longest period that was used in place of one that was too short, if any was.
    pub(crate) throttled: Option<u32>,
}

impl Display for Totals {
    /// Prints one key and value on each line. `{:#}` prints them all on one line, for the kernel
    /// log.
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let separator = if f.alternate() { ", " } else { "\n" };
        write!(f, "pid {}{separator}comm {}", self.pid, self.comm)?;
        write!(
            f,
            "{separator}state {}{separator}mode {}",
            self.state.name(),
            self.mode
        )?;
        f.write_str(separator)?;
        Validity(self.flaw).fmt(f)?;
        for (event, slot) in self.columns.iter() {
            write!(f, "{separator}{event} {}", Decimal(self.tally.0[slot]))?;
        }
        write!(f, "{separator}threads {}", Decimal(self.threads))?;
        write!(f, "{separator}children {}", Decimal(self.children))?;
        for (key, column) in STATISTICS {
            write!(f, "{separator}{key} {}", Decimal(self.tally.0[column]))?;
        }
        if let Some(period) = self.throttled {
            write!(f, "{separator}throttled {period}")?;
        }
        f.write_str(if f.alternate() { "" } else { "\n" })
    }
}

/// One thread's row in `<pid>.threads`.
#[derive(Clone, Copy)]
pub(crate) struct Row {
    /// `pid` and `tid` are both 0 in the row that sums the ended threads that have no row of their
    /// own.
    pub(crate) pid: u32,
    pub(crate) tid: u32,
    pub(crate) state: RunState,
    pub(crate) comm: Comm,
    pub(crate) tally: Tally,
}

/// The contents of the file `<pid>.threads`.
pub(crate) struct ThreadTable<'a> {
    pub(crate) totals: &'a Totals,
    pub(crate) rows: &'a [Row],
}

impl Display for ThreadTable<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let columns = &self.totals.columns;
        write!(f, "{:>7} {:>7} {:7} valid", "pid", "tid", "state")?;
        write_headings(f, columns)?;
        let valid = if self.totals.flaw.is_none() {
            "yes"
        } else {
            "no"
        };
        for row in self.rows {
            write!(
                f,
                "{:7} {:7} {:7} {valid:5}",
                row.pid,
                row.tid,
                row.state.name()
            )?;
            write_counts(f, columns, &row.tally)?;
            writeln!(f, " {}", row.comm)?;
        }
        Ok(())
    }
}

/// One process's row in the file `all`.
#[derive(Clone, Copy)]
pub(crate) struct Process {
    pub(crate) pid: u32,
    pub(crate) threads: u32,
    pub(crate) comm: Comm,
    pub(crate) tally: Tally,
}

/// The contents of the file `all`.
pub(crate) struct ProcessTable<P> {
    pub(crate) columns: Columns,
    pub(crate) flaw: Option<Flaw>,
    pub(crate) processes: P,
    pub(crate) ended: Tally,
    pub(crate) idle: Tally,
    pub(crate) total: Tally,
}

impl<P: core::ops::Deref<Target = [Process]>> Display for ProcessTable<P> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{:>7} threads valid", "pid")?;
        write_headings(f, &self.columns)?;
        let valid = if self.flaw.is_none() { "yes" } else { "no" };
        let mut row = |pid: &dyn Display, threads: u32, tally, comm: &dyn Display| {
            write!(f, "{pid:>7} {threads:7} {valid:5}")?;
            write_counts(f, &self.columns, tally)?;
            writeln!(f, " {comm}")
        };
        for process in self.processes.iter() {
            row(&process.pid, process.threads, &process.tally, &process.comm)?;
        }
        let threads = self.processes.iter().map(|process| process.threads).sum();
        row(&"ended", 0, &self.ended, &"-")?;
        row(&"idle", 0, &self.idle, &"-")?;
        row(&"total", threads, &self.total, &"-")
    }
}

/// Prints the `valid` line, followed by a `reason` line if there is a flaw.
pub(crate) struct Validity(pub(crate) Option<Flaw>);

impl Display for Validity {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.0 {
            None => f.write_str("valid yes"),
            Some(flaw) if f.alternate() => write!(f, "valid no, reason {flaw}"),
            Some(flaw) => write!(f, "valid no\nreason {flaw}"),
        }
    }
}

/// Returns the number of bytes that `heading` prints, without allocating.
fn printed_length(heading: impl Display) -> usize {
    struct Length(usize);
    impl fmt::Write for Length {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            self.0 += text.len();
            Ok(())
        }
    }
    let mut length = Length(0);
    fmt::write(&mut length, format_args!("{heading}")).map_or(0, |()| length.0)
}

/// The width of an event's column: enough for the longest name, and for 10^18 events.
const EVENT_WIDTH: usize = 18;

/// Prints the headings that both tables end with. `comm` is last, because a name may contain
/// spaces.
fn write_headings(f: &mut Formatter<'_>, columns: &Columns) -> fmt::Result {
    for (event, _) in columns.iter() {
        let padding = EVENT_WIDTH.saturating_sub(printed_length(event));
        write!(f, " {:padding$}{event}", "")?;
    }
    STATISTICS
        .iter()
        .try_for_each(|(key, _)| write!(f, " {key:>10}"))?;
    writeln!(f, " comm")
}

fn write_counts(f: &mut Formatter<'_>, columns: &Columns, tally: &Tally) -> fmt::Result {
    for (_, slot) in columns.iter() {
        write!(f, " {:>EVENT_WIDTH$}", Decimal(tally.0[slot]))?;
    }
    STATISTICS
        .iter()
        .try_for_each(|&(_, column)| write!(f, " {:>10}", Decimal(tally.0[column])))
}
