// SPDX-License-Identifier: GPL-2.0

//! The text formats of a target's tables. Each has a heading, and a name in its last column.

use super::{
    columns::{Columns, SlotSet, STATISTICS},
    core_name::CoreName,
    event::Event,
    report::RunState,
    table_writer::TableWriter,
    text::{Comm, Decimal, Percent},
    usage::{FAULTS, USAGE_KEYS, WAIT},
};
use core::{
    fmt::{self, Display, Write},
    ops::Range,
};

/// The width of an event's column, which is enough for 10^18 events, and that of a statistic's.
const WIDE: usize = 18;
const NARROW: usize = 10;

/// A row of `<pid>.threads`.
#[derive(Clone, Copy, Default)]
pub struct ThreadLine {
    /// `pid` and `tid` are both 0 in a row that sums ended threads that have no row of their own.
    pub pid: u32,
    pub tid: u32,
    /// The thread's number in the PID namespace of the process that added the target.
    pub local_tid: u32,
    /// Numbers the target's threads from 1, in the order in which it met them.
    pub serial: u32,
    pub state: RunState,
    pub comm: Comm,
}

/// A row of `all`.
#[derive(Clone, Copy)]
pub struct ProcessLine {
    pub pid: u32,
    /// The low 32 bits of its start time, which tell it from another process with the same PID.
    pub started: u32,
    pub threads: u32,
    pub comm: Comm,
}

/// A row of `<pid>.programs` or `all.programs`.
#[derive(Clone, Copy, Default)]
pub struct ProgramLine {
    pub name: Comm,
    /// The threads that are running the program, and those that have exited while they ran it.
    pub threads: u32,
    pub exits: u64,
}

/// How far a cgroup is from its end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CgroupState {
    Live,
    /// Its directory has gone. Its last threads may still be in their teardown.
    Removed,
    /// The kernel has freed it, so its counts are final.
    Freed,
}

/// A row of `all.cgroups`.
pub struct CgroupLine<'a> {
    pub id: u64,
    pub parent: u64,
    pub serial: u64,
    pub state: CgroupState,
    pub path: &'a [u8],
    pub counts: &'a [u64],
    /// The counts without those of the cgroups below that have a row.
    pub own: &'a [u64],
}

/// A kind of core, in `.cores` and `all.cpus`.
#[derive(Clone, Copy)]
pub struct KindLine {
    pub name: CoreName,
    /// The slots whose events exist on this kind.
    pub counted: SlotSet,
}

/// Returns the number of bytes that `heading` prints, without allocating.
fn printed_length(heading: impl Display) -> usize {
    struct Length(usize);
    impl Write for Length {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            self.0 += text.len();
            Ok(())
        }
    }
    let mut length = Length(0);
    fmt::write(&mut length, format_args!("{heading}")).map_or(0, |()| length.0)
}

/// A table of one target, which is being written. A row of counts is laid out as [`Columns`] says.
pub struct Table<'a, 'out> {
    out: &'a mut TableWriter<'out>,
    columns: &'a Columns,
    /// The cell in the column `valid`.
    valid: &'static str,
}

/// Passes on to `out` the table that `write` writes.
pub fn write_table(
    out: &mut dyn Write,
    columns: &Columns,
    is_valid: bool,
    write: impl FnOnce(&mut Table<'_, '_>) -> fmt::Result,
) -> fmt::Result {
    let valid = if is_valid { "yes  " } else { "no   " };
    TableWriter::buffer(out, |out| {
        write(&mut Table {
            out,
            columns,
            valid,
        })
    })
}

impl Table<'_, '_> {
    fn event_heading(&mut self, event: &Event, suffix: &str) -> fmt::Result {
        let padding = WIDE.saturating_sub(printed_length(event) + suffix.len());
        write!(self.out, " {:padding$}{event}{suffix}", "")
    }

    /// Writes the headings of the events, and of the first few `statistics`.
    fn count_headings(&mut self, statistics: usize) -> fmt::Result {
        for (event, suffix) in self.columns.names() {
            self.event_heading(event, suffix)?;
        }
        for (key, _) in &STATISTICS[..statistics] {
            write!(self.out, " {key:>NARROW$}")?;
        }
        Ok(())
    }

    /// Writes the events and the statistics of a row.
    fn counts(&mut self, counts: &[u64]) -> fmt::Result {
        let statistics = self.columns.statistics();
        for &count in &counts[..statistics.start] {
            self.out.cell(count, WIDE)?;
        }
        for &count in &counts[statistics] {
            self.out.cell(count, NARROW)?;
        }
        Ok(())
    }

    /// Writes `count`, or a dash if it is not known.
    fn count_or_dash(&mut self, count: u64, is_known: bool) -> fmt::Result {
        if is_known {
            self.out.cell(count, WIDE)
        } else {
            write!(self.out, " {:>WIDE$}", "-")
        }
    }

    /// With `details=1`, writes the headings of the `shown` columns of the usage.
    fn usage_headings(&mut self, shown: Range<usize>) -> fmt::Result {
        if self.columns.has_details {
            for key in &USAGE_KEYS[shown] {
                write!(self.out, " {key:>WIDE$}")?;
            }
        }
        Ok(())
    }

    /// With `details=1`, writes the `shown` columns of a row's usage.
    fn usage(&mut self, counts: &[u64], shown: Range<usize>) -> fmt::Result {
        if self.columns.has_details {
            let usage = &counts[self.columns.usage()];
            for column in shown {
                self.count_or_dash(usage[column], column != WAIT || self.columns.knows_wait)?;
            }
        }
        Ok(())
    }

    /// Writes `<pid>.threads`.
    pub fn threads<'r>(
        &mut self,
        rows: impl Iterator<Item = (&'r ThreadLine, &'r [u64])>,
    ) -> fmt::Result {
        write!(self.out, "{:>7} {:>7} {:7} valid", "pid", "tid", "state")?;
        self.count_headings(STATISTICS.len())?;
        self.usage_headings(0..WAIT)?;
        if self.columns.has_details {
            write!(self.out, " {:>9} {:>9}", "local-tid", "serial")?;
        }
        self.usage_headings(WAIT..WAIT + 1)?;
        writeln!(self.out, " comm")?;
        for (line, counts) in rows {
            let (pid, tid, state) = (line.pid, line.tid, line.state.name());
            write!(self.out, "{pid:7} {tid:7} {state:7} {}", self.valid)?;
            self.counts(counts)?;
            self.usage(counts, 0..WAIT)?;
            if self.columns.has_details {
                write!(self.out, " {:9} {:9}", line.local_tid, line.serial)?;
            }
            self.usage(counts, WAIT..WAIT + 1)?;
            writeln!(self.out, " {}", line.comm)?;
        }
        Ok(())
    }

    fn process(
        &mut self,
        pid: &dyn Display,
        [threads, started]: [u32; 2],
        counts: &[u64],
        comm: &dyn Display,
    ) -> fmt::Result {
        write!(self.out, "{pid:>7} {threads:7} {}", self.valid)?;
        self.counts(counts)?;
        if self.columns.has_details {
            self.out.cell(started.into(), NARROW)?;
        }
        self.usage(counts, 0..USAGE_KEYS.len())?;
        writeln!(self.out, " {comm}")
    }

    /// Writes `all`.
    pub fn processes<'r>(
        &mut self,
        rows: impl Iterator<Item = (&'r ProcessLine, &'r [u64])>,
        [ended, idle, total]: [&[u64]; 3],
    ) -> fmt::Result {
        write!(self.out, "{:>7} threads valid", "pid")?;
        self.count_headings(STATISTICS.len())?;
        if self.columns.has_details {
            write!(self.out, " {:>NARROW$}", "started")?;
        }
        self.usage_headings(0..USAGE_KEYS.len())?;
        writeln!(self.out, " comm")?;
        let mut threads = 0;
        for (line, counts) in rows {
            threads += line.threads;
            self.process(&line.pid, [line.threads, line.started], counts, &line.comm)?;
        }
        self.process(&"ended", [0, 0], ended, &"-")?;
        self.process(&"idle", [0, 0], idle, &"-")?;
        self.process(&"total", [threads, 0], total, &"-")
    }

    fn program(
        &mut self,
        rank: &dyn Display,
        (line, counts): (&ProgramLine, &[u64]),
        total: &[u64],
        name: &dyn Display,
    ) -> fmt::Result {
        let (threads, exits) = (line.threads, Decimal(line.exits));
        write!(self.out, "{rank:>6} {threads:7} {exits:>10} {}", self.valid)?;
        write!(self.out, " {}", Percent(counts[0], total[0]))?;
        self.counts(counts)?;
        self.usage(counts, 0..USAGE_KEYS.len())?;
        writeln!(self.out, " {name}")
    }

    /// Writes `<pid>.programs` or `all.programs`. The `ranked` rows are in the order of their first
    /// count.
    pub fn programs<'r>(
        &mut self,
        ranked: impl Iterator<Item = (&'r ProgramLine, &'r [u64])>,
        others: Option<(&ProgramLine, &[u64])>,
        idle: Option<&[u64]>,
        total: &[u64],
    ) -> fmt::Result {
        self.out
            .write_str("  rank threads      exits valid percent")?;
        self.count_headings(STATISTICS.len())?;
        self.usage_headings(0..USAGE_KEYS.len())?;
        writeln!(self.out, " program")?;
        let mut sum = others.map_or(ProgramLine::default(), |(line, _)| *line);
        for (rank, (line, counts)) in (1..).zip(ranked) {
            sum.threads += line.threads;
            sum.exits += line.exits;
            self.program(&rank, (line, counts), total, &line.name)?;
        }
        if let Some(others) = others {
            self.program(&"others", others, total, &"-")?;
        }
        if let Some(idle) = idle {
            self.program(&"idle", (&ProgramLine::default(), idle), total, &"-")?;
        }
        self.program(&"total", (&sum, total), total, &"-")
    }

    /// Writes the heading of `all.cgroups`.
    pub fn cgroup_heading(&mut self) -> fmt::Result {
        write!(self.out, "{:>11} valid", "id")?;
        self.count_headings(STATISTICS.len())?;
        for event in self.columns.events.iter() {
            self.event_heading(event, ".own")?;
        }
        self.usage_headings(0..USAGE_KEYS.len())?;
        writeln!(self.out, " path")
    }

    pub fn cgroup(&mut self, line: CgroupLine<'_>) -> fmt::Result {
        self.out.cell(line.id, NARROW)?;
        self.cgroup_after_id(line.counts, line.own, line.path)
    }

    /// Writes the row `idle` or `total` of `all.cgroups`.
    pub fn cgroup_sum(&mut self, name: &str, counts: &[u64]) -> fmt::Result {
        write!(self.out, "{name:>11}")?;
        self.cgroup_after_id(counts, counts, b"-")
    }

    fn cgroup_after_id(&mut self, counts: &[u64], own: &[u64], path: &[u8]) -> fmt::Result {
        self.out.write_str(" ")?;
        self.out.write_str(self.valid)?;
        self.counts(counts)?;
        for index in 0..self.columns.events.len() {
            self.out.cell(own[self.columns.whole(index)], WIDE)?;
        }
        self.usage(counts, 0..USAGE_KEYS.len())?;
        self.out.last_cell(path)
    }

    /// Writes the heading of the reply to `show all.cgroups after=N`.
    pub fn history_heading(&mut self) -> fmt::Result {
        self.out.write_str("id parent serial state valid")?;
        for (event, suffix) in self.columns.names() {
            write!(self.out, " {event}{suffix}")?;
        }
        for (key, _) in STATISTICS {
            write!(self.out, " {key}")?;
        }
        for key in USAGE_KEYS {
            write!(self.out, " {key}")?;
        }
        writeln!(self.out, " path")
    }

    /// Writes a cgroup's row of that reply.
    pub fn history(&mut self, line: CgroupLine<'_>) -> fmt::Result {
        for number in [line.id, line.parent, line.serial] {
            self.out.cell(number, 1)?;
        }
        self.out.write_str(match line.state {
            CgroupState::Live => " live ",
            CgroupState::Removed => " removed ",
            CgroupState::Freed => " freed ",
        })?;
        self.history_after_state(line.counts, line.path)
    }

    /// Writes its row `idle` or `total`, which has the greatest `serial` of all.
    pub fn history_sum(&mut self, name: &str, serial: u64, counts: &[u64]) -> fmt::Result {
        write!(self.out, " {name} - {} - ", Decimal(serial))?;
        self.history_after_state(counts, b"-")
    }

    /// Only programs read these rows, so they are not padded.
    fn history_after_state(&mut self, counts: &[u64], path: &[u8]) -> fmt::Result {
        self.out.write_str(self.valid)?;
        let wait = self.columns.usage().start + WAIT;
        for &count in &counts[..wait] {
            self.out.cell(count, 1)?;
        }
        if self.columns.knows_wait {
            self.out.cell(counts[wait], 1)?;
        } else {
            self.out.write_str(" -")?;
        }
        self.out.last_cell(path)
    }

    /// Writes `<pid>.cores` or `all.cores`. Each row has only the whole count of each event.
    pub fn kinds<'r>(
        &mut self,
        rows: impl Iterator<Item = (&'r KindLine, &'r [u64])>,
    ) -> fmt::Result {
        self.out.write_str("valid")?;
        for event in self.columns.events.iter() {
            self.event_heading(event, "")?;
        }
        writeln!(self.out, " kind")?;
        for (kind, counts) in rows {
            self.out.write_str(self.valid)?;
            for ((_, slot), &count) in self.columns.iter().zip(counts) {
                self.count_or_dash(count, kind.counted.contains(slot))?;
            }
            writeln!(self.out, " {}", kind.name)?;
        }
        Ok(())
    }

    /// Writes `all.cpus`. The faults are not known once a CPU has gone offline, because the kernel then
    /// moves its faults to another.
    pub fn cpus<'r>(
        &mut self,
        rows: impl Iterator<Item = (u32, &'r KindLine, &'r [u64])>,
        knows_faults: bool,
    ) -> fmt::Result {
        let columns = self.columns;
        self.out.write_str("  cpu valid")?;
        // A CPU has no count of its overflows, and waits for nothing.
        self.count_headings(2)?;
        for key in &USAGE_KEYS[..WAIT] {
            write!(self.out, " {key:>WIDE$}")?;
        }
        writeln!(self.out, " kind")?;
        for (cpu, kind, counts) in rows {
            write!(self.out, "{cpu:5} {}", self.valid)?;
            for (index, (_, slot)) in columns.iter().enumerate() {
                for &count in &counts[columns.whole(index)..columns.whole(index + 1)] {
                    self.count_or_dash(count, kind.counted.contains(slot))?;
                }
            }
            for &count in &counts[columns.statistics()][..2] {
                self.out.cell(count, NARROW)?;
            }
            for (column, &count) in counts[columns.usage()][..WAIT].iter().enumerate() {
                self.count_or_dash(count, knows_faults || !FAULTS.contains(&column))?;
            }
            writeln!(self.out, " {}", kind.name)?;
        }
        Ok(())
    }
}
