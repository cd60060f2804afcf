// SPDX-License-Identifier: GPL-2.0

//! The text formats of the files that split a target's counts by kind of core, or by CPU.

use super::{
    columns::{Columns, Count, SlotSet},
    core_name::CoreName,
    flaw::Flaw,
    limits::KINDS,
    report::{write_event_headings, write_usage_headings, write_wide, yes_or_no},
    sheet::Sheet,
    tally::{ByKind, Tally, MIGRATIONS, SWITCHES},
    usage::Usage,
};
use core::{
    fmt::{self, Display, Formatter, Write},
    ops::Deref,
};

/// One kind of core in a [`CoreTable`].
#[derive(Clone, Copy)]
pub(crate) struct CoreRow {
    pub(crate) name: CoreName,
    /// The slots whose events exist on this kind.
    pub(crate) counted: SlotSet,
}

impl CoreRow {
    /// Prints the count of each event, or a dash for one that this kind lacks.
    fn write_events<'a>(
        &self,
        f: &mut Sheet<'_, '_>,
        mut shown: impl Iterator<Item = Count<'a>>,
        counts: &[u64],
    ) -> fmt::Result {
        shown.try_for_each(|Count { slot, column, .. }| {
            write_wide(f, self.counted.contains(slot).then(|| counts[column]))
        })
    }
}

/// The contents of the files `<pid>.cores` and `all.cores`.
pub(crate) struct CoreTable<C> {
    pub(crate) columns: C,
    pub(crate) flaw: Option<Flaw>,
    /// Each row has the index of its kind in `counts`.
    pub(crate) rows: [Option<CoreRow>; KINDS],
    pub(crate) counts: ByKind,
}

impl<C: Deref<Target = Columns>> Display for CoreTable<C> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Sheet::fill(f, |f| {
            f.write_str("valid")?;
            write_event_headings(f, self.columns.wholes(""))?;
            writeln!(f, " kind")?;
            for (row, counts) in self.rows.iter().zip(&self.counts.0) {
                let Some(row) = row else {
                    continue;
                };
                write!(f, "{:5}", yes_or_no(&self.flaw))?;
                row.write_events(f, self.columns.wholes(""), counts)?;
                writeln!(f, " {}", row.name)?;
            }
            Ok(())
        })
    }
}

/// What one CPU has counted, for all tasks and idle.
#[derive(Clone, Copy, Default)]
pub(crate) struct CpuRow {
    pub(crate) cpu: u32,
    /// The number of its kind of core, or `None` if it has not been online.
    pub(crate) kind: Option<usize>,
    pub(crate) tally: Tally,
    pub(crate) usage: Usage,
}

/// The contents of the file `all.cpus`.
pub(crate) struct CpuTable<C, R> {
    pub(crate) columns: C,
    pub(crate) flaw: Option<Flaw>,
    pub(crate) kinds: [Option<CoreRow>; KINDS],
    pub(crate) rows: R,
    /// This is false once a CPU has gone offline, because the kernel then moves its faults to another.
    pub(crate) knows_faults: bool,
}

impl<C: Deref<Target = Columns>, R: Deref<Target = [CpuRow]>> Display for CpuTable<C, R> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Sheet::fill(f, |f| {
            f.write_str("  cpu valid")?;
            write_event_headings(f, self.columns.counts())?;
            write!(f, " {:>10} {:>10}", "switches", "migrations")?;
            write_usage_headings(f)?;
            writeln!(f, " kind")?;
            for row in self.rows.iter() {
                let Some(kind) = row.kind.and_then(|number| self.kinds[number].as_ref()) else {
                    continue;
                };
                write!(f, "{:5} {:5}", row.cpu, yes_or_no(&self.flaw))?;
                kind.write_events(f, self.columns.counts(), &row.tally.0)?;
                for column in [SWITCHES, MIGRATIONS] {
                    f.cell(row.tally.0[column], 10)?;
                }
                let [clock, faults @ ..] = row.usage.0;
                write_wide(f, Some(clock))?;
                for count in faults {
                    write_wide(f, self.knows_faults.then_some(count))?;
                }
                writeln!(f, " {}", kind.name)?;
            }
            Ok(())
        })
    }
}
