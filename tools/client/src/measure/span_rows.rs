// SPDX-License-Identifier: GPL-2.0

//! Reads the functions and the regions of a target, with their caveats.

use super::rows::RowReader;
use crate::{
    caveat::{About, Caveat, CaveatCode},
    measurement::Measurement,
    module::{Record, Target},
    spans::{CallCounts, Function, Span, SpanOf},
    text::unescape,
};
use anyhow::Result;

/// Each kind of call that is not like the others: its key, its caveat, and the words for it.
type Irregular = (&'static str, CaveatCode, &'static str);

const OF_FUNCTIONS: [Irregular; 4] = [
    ("open", CaveatCode::CallsLeftOut, "calls that had not returned, which are left out"),
    ("abandoned", CaveatCode::CallsLeftOut, "calls that never returned, which are left out"),
    ("skipped", CaveatCode::CallsLeftOut, ""),
    ("cut-short", CaveatCode::CutShort, "calls that left by a jump to a library or through a pointer, and are counted up to that jump"),
];

const OF_REGIONS: [Irregular; 2] = [
    (
        "unended",
        CaveatCode::CallsLeftOut,
        "begins with no end, or nested over 32 deep, which are left out",
    ),
    (
        "unbegun",
        CaveatCode::CallsLeftOut,
        "ends with no begin in the same thread, which are left out",
    ),
];

fn add_span(
    to: &mut Measurement,
    reader: &RowReader,
    of: SpanOf,
    record: &Record<'_>,
) -> Result<()> {
    let kinds: &[Irregular] = match of {
        SpanOf::Function(_) => &OF_FUNCTIONS,
        SpanOf::Region(_) => &OF_REGIONS,
    };
    let (calls, mut irregular) = (record.number("calls")?, Vec::new());
    let about = || About::Span(of.clone());
    for &(key, code, words) in kinds {
        let count = record.optional(key).unwrap_or(0);
        irregular.push((key, count));
        if count != 0 && !words.is_empty() {
            to.caveats.push(Caveat::new(
                code,
                about(),
                format!("{of} had {count} {words}"),
            ));
        }
    }
    if calls == 0 && irregular.iter().all(|&(_, count)| count == 0) {
        let sentence =
            format!("{of} was never called; it may be inlined, or another copy of it may have run");
        to.caveats
            .push(Caveat::new(CaveatCode::NeverCalled, about(), sentence));
    }
    let counts_of = |key: Option<&str>| {
        let figure = |name| record.optional(&format!("{}.{name}", key?));
        Some(CallCounts {
            total: figure("total")?,
            min: figure("min"),
            max: figure("max"),
            probes: figure("probes"),
        })
    };
    let counts = reader.keys().map(counts_of).collect();
    to.spans.push(Span {
        of,
        calls,
        irregular,
        counts,
    });
    Ok(())
}

/// Adds the calls of `functions`, which `target` has been given in this order.
pub(super) fn add_functions(
    to: &mut Measurement,
    reader: &RowReader,
    target: &Target,
    functions: &[Function],
) -> Result<()> {
    for (number, function) in (1..).zip(functions) {
        let of = SpanOf::Function(function.name.clone());
        if function.is_go {
            let sentence = format!("a call of {of} is abandoned if Go moves its stack, and one that blocks includes other goroutines");
            to.caveats.push(Caveat::new(
                CaveatCode::Goroutines,
                About::Span(of.clone()),
                sentence,
            ));
        }
        add_span(
            to,
            reader,
            of,
            &Record::of_file(&target.read(&format!(".function{number}"))?),
        )?;
    }
    Ok(())
}

/// Adds the regions of `target`.
pub(super) fn add_regions(to: &mut Measurement, reader: &RowReader, target: &Target) -> Result<()> {
    for record in Record::of_table(&target.read(".regions")?) {
        if record.first() != "lost" {
            add_span(to, reader, SpanOf::Region(unescape(record.last)), &record)?;
        } else if let Some(count @ 1..) = record.optional("calls") {
            let sentence = format!("{count} markers were lost, so regions are missing; there can be 256 names, of up to 127 bytes");
            to.caveats.push(Caveat::new(
                CaveatCode::MarkersLost,
                About::Regions,
                sentence,
            ));
        }
    }
    Ok(())
}
