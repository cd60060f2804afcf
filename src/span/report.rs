// SPDX-License-Identifier: GPL-2.0

//! The text formats of the files `<pid>.function1` and `<pid>.regions`.

use super::totals::{Figures, Totals};
use crate::abi::{
    columns::Columns,
    text::{Decimal, Escaped},
};
use core::fmt::{self, Display, Formatter, Write};

/// Prints the totals of some calls, with the columns that they were made for.
pub(crate) struct CallReport<'a>(pub(crate) &'a Totals, pub(crate) &'a Columns);

impl Display for CallReport<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let &Self(calls, columns) = self;
        writeln!(f, "calls {}", Decimal(calls.ended))?;
        writeln!(f, "abandoned {}", Decimal(calls.abandoned))?;
        writeln!(f, "skipped {}", Decimal(calls.skipped))?;
        for (index, event) in columns.events.iter().enumerate() {
            let lines = calls.figures(index);
            for (name, value) in &lines[..if event.privilege.in_kernel() { 4 } else { 3 }] {
                match value {
                    Some(value) => writeln!(f, "{event}.{name} {}", Decimal(*value))?,
                    None => writeln!(f, "{event}.{name} unknown")?,
                }
            }
        }
        if columns.has_details {
            let [own, helpers] = calls.times.map(Decimal);
            writeln!(f, "own-clock {own}\nothers-clock {helpers}")?;
        }
        if calls.cut_short != 0 {
            writeln!(f, "cut-short {}", Decimal(calls.cut_short))?;
        }
        Ok(())
    }
}

/// Writes the table of `regions`, each of which has a name, and a last row for the `lost` markers.
pub(crate) fn write_regions<'a>(
    out: &mut dyn Write,
    columns: &Columns,
    is_valid: bool,
    regions: impl Iterator<Item = (&'a [u8], Figures)>,
    lost: u64,
) -> fmt::Result {
    let events = &columns.events;
    write!(out, "region valid      calls    unended    unbegun")?;
    for event in events.iter() {
        write!(out, " {event}.total {event}.min {event}.max")?;
    }
    if columns.has_details {
        write!(out, " own-clock others-clock")?;
    }
    writeln!(out, " name")?;
    let mut write_row =
        |number: &dyn Display, counts: [u64; 3], totals: Option<&Totals>, name: &[u8]| {
            write!(out, "{number:>6} {:5}", if is_valid { "yes" } else { "no" })?;
            for count in counts {
                write!(out, " {:>10}", Decimal(count))?;
            }
            for index in 0..events.len() {
                for figure in 0..3 {
                    match totals.and_then(|totals| totals.figures(index)[figure].1) {
                        Some(value) => write!(out, " {:>20}", Decimal(value))?,
                        None => write!(out, " {:>20}", "-")?,
                    }
                }
            }
            if columns.has_details {
                let [own, helpers] = totals.map_or([0; 2], |totals| totals.times).map(Decimal);
                write!(out, " {own:>12} {helpers:>12}")?;
            }
            writeln!(out, " {}", Escaped(name))
        };
    for (number, (name, figures)) in (1..).zip(regions) {
        let ended = figures.totals.ended;
        let counts = [ended, figures.begun.saturating_sub(ended), figures.unbegun];
        write_row(&number, counts, Some(&figures.totals), name)?;
    }
    write_row(&"lost", [lost, 0, 0], None, b"-")
}
