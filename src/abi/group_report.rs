// SPDX-License-Identifier: GPL-2.0

//! The text formats of the files that add a target's counts up by program, or by cgroup.

use super::{
    columns::Columns,
    flaw::Flaw,
    report::{write_counts, write_event_headings, write_headings, write_wide, yes_or_no},
    sheet::Sheet,
    tally::{Tally, SWITCHES},
    text::{Comm, Decimal, Percent},
};
use core::{
    fmt::{self, Display, Formatter, Write},
    ops::Deref,
};

/// What the threads of one program have counted.
#[derive(Clone, Copy, Default)]
pub(crate) struct ProgramRow {
    pub(crate) name: Comm,
    /// The threads that are running the program, and those that have exited while they ran it.
    pub(crate) threads: u32,
    pub(crate) exits: u64,
    pub(crate) tally: Tally,
}

impl ProgramRow {
    /// Whether there is nothing to show.
    pub(crate) fn is_empty(&self) -> bool {
        self.threads == 0 && self.exits == 0 && self.tally == Tally::default()
    }
}

/// The contents of the files `<pid>.programs` and `all.programs`.
pub(crate) struct ProgramTable<C, R> {
    pub(crate) columns: C,
    pub(crate) flaw: Option<Flaw>,
    /// The first row sums the programs that have no row. The rest are in the order of the file.
    pub(crate) rows: R,
    /// Only a system-wide target has this.
    pub(crate) idle: Option<Tally>,
}

/// The column of a tally by which programs are ranked: the first event's, if there is one.
pub(crate) fn ranking_column(columns: &Columns) -> usize {
    columns.iter().next().map_or(SWITCHES, |(_, slot)| slot)
}

impl<C: Deref<Target = Columns>, R: Deref<Target = [ProgramRow]>> Display for ProgramTable<C, R> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Sheet::fill(f, |f| {
            let (columns, valid) = (&*self.columns, yes_or_no(&self.flaw));
            let idle = self.idle.map(|tally| ProgramRow {
                tally,
                ..ProgramRow::default()
            });
            let mut total = ProgramRow::default();
            for row in self.rows.iter().chain(&idle) {
                total.threads += row.threads;
                total.exits += row.exits;
                total.tally += &row.tally;
            }
            f.write_str("  rank threads      exits valid percent")?;
            write_headings(f, columns)?;
            writeln!(f, " program")?;
            let ranked = ranking_column(columns);
            let mut write_row = |rank: &dyn Display, row: &ProgramRow, name: &dyn Display| {
                let (threads, exits) = (row.threads, Decimal(row.exits));
                let percent = Percent(row.tally.0[ranked], total.tally.0[ranked]);
                write!(f, "{rank:>6} {threads:7} {exits:>10} {valid:5} {percent}")?;
                write_counts(f, columns, &row.tally)?;
                writeln!(f, " {name}")
            };
            for (rank, row) in self.rows.iter().enumerate().skip(1) {
                write_row(&rank, row, &row.name)?;
            }
            let others = self.rows.first().filter(|others| !others.is_empty());
            for (rank, row) in [
                ("others", others),
                ("idle", idle.as_ref()),
                ("total", Some(&total)),
            ] {
                row.map_or(Ok(()), |row| write_row(&rank, row, &"-"))?;
            }
            Ok(())
        })
    }
}

/// What one cgroup has counted. `P` holds its path.
pub(crate) struct CgroupRow<P> {
    pub(crate) id: u64,
    /// A row whose path is empty is not shown.
    pub(crate) path: P,
    /// The counts with those of its descendants, and without those that have a row.
    pub(crate) tally: Tally,
    pub(crate) own: Tally,
}

/// The contents of the files `all.cgroups` and `all.cgroups.removed`.
pub(crate) struct CgroupTable<C, R> {
    pub(crate) columns: C,
    pub(crate) flaw: Option<Flaw>,
    pub(crate) rows: R,
    /// What the CPUs have counted when idle, and in all. Only `all.cgroups` has these.
    pub(crate) idle_and_total: Option<[Tally; 2]>,
}

impl<C, R, P> Display for CgroupTable<C, R>
where
    C: Deref<Target = Columns>,
    R: Deref<Target = [CgroupRow<P>]>,
    P: Deref<Target = [u8]>,
{
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Sheet::fill(f, |f| {
            let columns = &*self.columns;
            write!(f, "{:>11} valid", "id")?;
            write_headings(f, columns)?;
            write_event_headings(f, columns.wholes(".own"))?;
            writeln!(f, " path")?;
            let write_rest = |f: &mut Sheet<'_, '_>, tally: &Tally, own: &Tally, path: &[u8]| {
                f.write_str(if self.flaw.is_none() {
                    " yes  "
                } else {
                    " no   "
                })?;
                write_counts(f, columns, tally)?;
                columns
                    .iter()
                    .try_for_each(|(_, slot)| write_wide(f, Some(own.0[slot])))?;
                f.last_cell(path)
            };
            for row in self.rows.iter().filter(|row| !row.path.is_empty()) {
                f.cell(row.id, 10)?;
                write_rest(f, &row.tally, &row.own, &row.path)?;
            }
            for (id, tally) in ["idle", "total"]
                .iter()
                .zip(self.idle_and_total.iter().flatten())
            {
                write!(f, "{id:>11}")?;
                write_rest(f, tally, tally, b"-")?;
            }
            Ok(())
        })
    }
}
