// SPDX-License-Identifier: GPL-2.0

//! The text formats of a target's files in debugfs.

use super::{
    columns::{Columns, Count, SlotSet},
    flaw::Flaw,
    mode::Mode,
    sheet::Sheet,
    tally::{Tally, MIGRATIONS, OVERFLOWS, SWITCHES},
    text::{Comm, Decimal},
    usage::{Usage, USAGE_KEYS},
};
use core::{
    fmt::{self, Display, Formatter, Write},
    ops::Deref,
};

/// The state of a target or of one of its threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RunState {
    /// Added with `start=exec`, and not counted until it calls exec.
    Waiting,
    Running,
    Paused,
    Exited,
}

impl RunState {
    /// The state of a target or a thread that has not exited.
    pub(crate) fn of_live(has_started: bool, is_paused: bool) -> Self {
        match (has_started, is_paused) {
            (false, _) => Self::Waiting,
            (true, false) => Self::Running,
            (true, true) => Self::Paused,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Running => "running",
            Self::Paused => "paused",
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

/// The contents of the file `<pid>`. `C` is a pointer to the target's columns.
pub(crate) struct Totals<C> {
    pub(crate) pid: u32,
    pub(crate) comm: Comm,
    pub(crate) state: RunState,
    pub(crate) mode: Mode,
    pub(crate) flaw: Option<Flaw>,
    pub(crate) columns: C,
    pub(crate) tally: Tally,
    pub(crate) threads: u64,
    pub(crate) children: u64,
    /// The longest period that was used in place of one that was too short, if any was.
    pub(crate) throttled: Option<u32>,
    /// The slots whose events have not been seen to count.
    pub(crate) unproven: SlotSet,
    /// How many threads have stopped being counted at an exec that gained privilege.
    pub(crate) stopped: u32,
    /// Only a target with `details=1` has this.
    pub(crate) usage: Option<Usage>,
}

impl<C: Deref<Target = Columns>> Display for Totals<C> {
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
        for count in self.columns.counts() {
            let (event, suffix, value) = (count.event, count.suffix, self.tally.0[count.column]);
            write!(f, "{separator}{event}{suffix} {}", Decimal(value))?;
        }
        write!(f, "{separator}threads {}", Decimal(self.threads))?;
        write!(f, "{separator}children {}", Decimal(self.children))?;
        for (key, column) in STATISTICS {
            write!(f, "{separator}{key} {}", Decimal(self.tally.0[column]))?;
        }
        for (key, count) in self
            .usage
            .iter()
            .flat_map(|usage| USAGE_KEYS.iter().zip(usage.0))
        {
            write!(f, "{separator}{key} {}", Decimal(count))?;
        }
        if let Some(period) = self.throttled {
            write!(f, "{separator}throttled {period}")?;
        }
        if self.stopped != 0 {
            write!(f, "{separator}stopped {}", self.stopped)?;
        }
        let is_zero = |&slot: &usize| self.tally.0[slot] == 0;
        let unproven = self.unproven.iter().filter(is_zero).collect();
        write_unproven(f, separator, &self.columns, unproven)?;
        f.write_str(if f.alternate() { "" } else { "\n" })
    }
}

/// One thread's row in `<pid>.threads`.
#[derive(Clone, Copy)]
pub(crate) struct Row {
    /// `pid` and `tid` are both 0 in a row that sums ended threads that have no row of their own.
    pub(crate) pid: u32,
    pub(crate) tid: u32,
    pub(crate) state: RunState,
    pub(crate) comm: Comm,
    pub(crate) tally: Tally,
    /// Numbers the target's threads from 1, in the order in which it met them.
    pub(crate) serial: u32,
    pub(crate) details: Details,
}

/// What `details=1` adds to a thread's row.
#[derive(Clone, Copy, Default)]
pub(crate) struct Details {
    pub(crate) usage: Usage,
    /// The thread's number in the PID namespace of the process that added the target.
    pub(crate) local_tid: u32,
}

/// The contents of the file `<pid>.threads`.
pub(crate) struct ThreadTable<'a, C> {
    pub(crate) totals: &'a Totals<C>,
    pub(crate) rows: &'a [&'a Row],
}

impl<C: Deref<Target = Columns>> Display for ThreadTable<'_, C> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Sheet::fill(f, |f| {
            let columns = &self.totals.columns;
            write!(f, "{:>7} {:>7} {:7} valid", "pid", "tid", "state")?;
            write_headings(f, columns)?;
            let has_details = self.totals.usage.is_some();
            if has_details {
                write_usage_headings(f)?;
                write!(f, " {:>9} {:>9}", "local-tid", "serial")?;
            }
            writeln!(f, " comm")?;
            let valid = yes_or_no(&self.totals.flaw);
            for row in self.rows {
                write!(
                    f,
                    "{:7} {:7} {:7} {valid:5}",
                    row.pid,
                    row.tid,
                    row.state.name()
                )?;
                write_counts(f, columns, &row.tally)?;
                if has_details {
                    let Details { usage, local_tid } = row.details;
                    usage
                        .0
                        .iter()
                        .try_for_each(|&count| write_wide(f, Some(count)))?;
                    write!(f, " {local_tid:9} {:9}", row.serial)?;
                }
                writeln!(f, " {}", row.comm)?;
            }
            Ok(())
        })
    }
}

/// One process's row in the file `all`.
#[derive(Clone, Copy)]
pub(crate) struct Process {
    pub(crate) pid: u32,
    /// The low 32 bits of its start time, which tell it from another process with the same PID.
    pub(crate) started: u32,
    pub(crate) threads: u32,
    pub(crate) comm: Comm,
    pub(crate) tally: Tally,
}

/// The contents of the file `all`.
pub(crate) struct ProcessTable<C, P> {
    pub(crate) columns: C,
    pub(crate) flaw: Option<Flaw>,
    /// Whether the table has the column `started`.
    pub(crate) has_details: bool,
    pub(crate) processes: P,
    pub(crate) ended: Tally,
    pub(crate) idle: Tally,
    pub(crate) total: Tally,
}

impl<C: Deref<Target = Columns>, P: Deref<Target = [Process]>> Display for ProcessTable<C, P> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Sheet::fill(f, |f| {
            write!(f, "{:>7} threads valid", "pid")?;
            write_headings(f, &self.columns)?;
            if self.has_details {
                write!(f, " {:>10}", "started")?;
            }
            writeln!(f, " comm")?;
            let valid = yes_or_no(&self.flaw);
            let mut row =
                |pid: &dyn Display, started: u32, threads: u32, tally, comm: &dyn Display| {
                    write!(f, "{pid:>7} {threads:7} {valid:5}")?;
                    write_counts(f, &self.columns, tally)?;
                    if self.has_details {
                        write!(f, " {started:10}")?;
                    }
                    writeln!(f, " {comm}")
                };
            for process in self.processes.iter() {
                let Process {
                    pid,
                    started,
                    threads,
                    comm,
                    tally,
                } = process;
                row(pid, *started, *threads, tally, comm)?;
            }
            let threads = self.processes.iter().map(|process| process.threads).sum();
            row(&"ended", 0, 0, &self.ended, &"-")?;
            row(&"idle", 0, 0, &self.idle, &"-")?;
            row(&"total", 0, threads, &self.total, &"-")
        })
    }
}

/// The contents of the file `all.validity`.
pub(crate) struct SystemWideValidity<C> {
    pub(crate) flaw: Option<Flaw>,
    pub(crate) columns: C,
    /// The slots whose events have not been seen to count.
    pub(crate) unproven: SlotSet,
}

impl<C: Deref<Target = Columns>> Display for SystemWideValidity<C> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Validity(self.flaw).fmt(f)?;
        write_unproven(f, "\n", &self.columns, self.unproven)?;
        writeln!(f)
    }
}

pub(crate) fn yes_or_no(flaw: &Option<Flaw>) -> &'static str {
    match flaw {
        None => "yes",
        Some(_) => "no",
    }
}

/// Prints `separator`, the key `unproven` and the events in `slots`, unless there are none.
fn write_unproven(
    f: &mut Formatter<'_>,
    separator: &str,
    columns: &Columns,
    slots: SlotSet,
) -> fmt::Result {
    let events = columns.iter().filter(|&(_, slot)| slots.contains(slot));
    events
        .enumerate()
        .try_for_each(|(index, (event, _))| match index {
            0 => write!(f, "{separator}unproven {event}"),
            _ => write!(f, " {event}"),
        })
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

/// The width of an event's column: enough for 10^18 events.
const EVENT_WIDTH: usize = 18;

/// Prints `count` in a column as wide as an event's, or a dash if there is none.
#[inline(always)]
pub(super) fn write_wide(f: &mut Sheet<'_, '_>, count: Option<u64>) -> fmt::Result {
    match count {
        Some(count) => f.cell(count, EVENT_WIDTH),
        None => write!(f, " {:>EVENT_WIDTH$}", "-"),
    }
}

pub(super) fn write_usage_headings(f: &mut Sheet<'_, '_>) -> fmt::Result {
    USAGE_KEYS
        .iter()
        .try_for_each(|key| write!(f, " {key:>EVENT_WIDTH$}"))
}

pub(super) fn write_event_headings<'a>(
    f: &mut Sheet<'_, '_>,
    mut counts: impl Iterator<Item = Count<'a>>,
) -> fmt::Result {
    counts.try_for_each(|Count { event, suffix, .. }| {
        let padding = EVENT_WIDTH.saturating_sub(printed_length(event) + suffix.len());
        write!(f, " {:padding$}{event}{suffix}", "")
    })
}

/// Prints the headings for [`write_counts`].
pub(super) fn write_headings(f: &mut Sheet<'_, '_>, columns: &Columns) -> fmt::Result {
    write_event_headings(f, columns.counts())?;
    STATISTICS
        .iter()
        .try_for_each(|(key, _)| write!(f, " {key:>10}"))
}

pub(super) fn write_counts(f: &mut Sheet<'_, '_>, columns: &Columns, tally: &Tally) -> fmt::Result {
    for (_, slot) in columns.iter() {
        f.cell(tally.0[slot], EVENT_WIDTH)?;
        for kind in columns.parts() {
            f.cell(tally.0[kind.column(slot)], EVENT_WIDTH)?;
        }
    }
    STATISTICS
        .iter()
        .try_for_each(|&(_, column)| f.cell(tally.0[column], 10))
}
