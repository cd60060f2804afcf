// SPDX-License-Identifier: GPL-2.0

//! Reads the functions and the regions of a target, with their caveats.

use super::rows::RowReader;
use crate::{
    caveat::{About, Caveat, CaveatCode},
    measurement::Measurement,
    module::{Record, Target},
    span_name::SpanOf,
    spans::{CallCounts, Function, Place, Span, Stamp},
    text::{quoted, unescape},
};
use anyhow::Result;
use itertools::Itertools;
use std::{fs, path::PathBuf};

/// The nanoseconds that other threads must have run during a span's calls for that to be a caveat. They must
/// also have run half as long as its own thread.
const NOTABLE_TIME: u64 = 100_000;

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
    (of, files): (SpanOf, Vec<PathBuf>),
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
    let [own, others] = ["own-clock", "others-clock"].map(|key| record.optional(key).unwrap_or(0));
    if others >= NOTABLE_TIME.max(own / 2) {
        let milliseconds = others as f64 / 1e6;
        let sentence = format!("other threads or children ran for {milliseconds:.1} ms during {of}, and their work is left out; count it in the threads too, or compare the whole command");
        to.caveats
            .push(Caveat::new(CaveatCode::OtherThreads, about(), sentence));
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
        files,
        calls,
        irregular,
        counts,
    });
    Ok(())
}

/// Whether another file has taken the path of `place`.
fn is_replaced(place: &Place) -> bool {
    fs::metadata(&place.path).is_ok_and(|file| Stamp::of(&file).identity != place.stamp.identity)
}

/// Adds the calls of `functions`, which `target` has been given in this order. If it `runs_command`, its programs
/// were opened by their paths during the run.
pub(super) fn add_functions(
    to: &mut Measurement,
    reader: &RowReader,
    target: &Target,
    functions: &[Function],
    runs_command: bool,
) -> Result<()> {
    for (number, function) in (1..).zip(functions) {
        let (of, text) = (
            SpanOf::Function(function.name.clone()),
            target.read(&format!(".function{number}"))?,
        );
        let record = Record::of_file(&text);
        let files = function
            .places
            .iter()
            .map(|place| place.path.clone())
            .collect_vec();
        let mut note = |code, sentence| {
            to.caveats
                .push(Caveat::new(code, About::Span(of.clone()), sentence))
        };
        if record.get("file-changed").is_some()
            || runs_command && function.places.iter().any(is_replaced)
        {
            let files = files.iter().map(quoted).join(" or ");
            note(CaveatCode::FileChanged, format!("{files} changed during the run, and later calls of {of} are left out; build it before the run"));
        }
        if function.is_inlined {
            note(CaveatCode::Inlined, format!("{of} is inlined in some of its callers, and that work is left out; mark a region instead"));
        }
        if function.is_go {
            note(CaveatCode::Goroutines, format!("a call of {of} is abandoned if Go moves its stack, and one that blocks includes other goroutines"));
        }
        add_span(to, reader, (of, files), &record)?;
    }
    Ok(())
}

/// Adds the regions of `target`.
pub(super) fn add_regions(to: &mut Measurement, reader: &RowReader, target: &Target) -> Result<()> {
    for record in Record::of_table(&target.read(".regions")?) {
        if record.first() != "lost" {
            add_span(
                to,
                reader,
                (SpanOf::Region(unescape(record.last)), Vec::new()),
                &record,
            )?;
        } else if let Some(count @ 1..) = record.optional("calls") {
            let sentence = format!("{count} markers were lost, so regions are missing; there can be 256 names, of up to 127 bytes, in memory that can be read, and a seccomp filter that comes after a thread's last marker counts as one");
            to.caveats.push(Caveat::new(
                CaveatCode::MarkersLost,
                About::Regions,
                sentence,
            ));
        }
    }
    Ok(())
}
