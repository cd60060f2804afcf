// SPDX-License-Identifier: GPL-2.0

//! Gathers the regions and the functions of one command's runs.

use super::baseline::{Part, Runs};
use anyhow::{ensure, Result};
use itertools::Itertools;
use pmccount_client::{text::quoted, About, CallCounts, Caveat, Measurement, SpanOf};

/// A part for each function and region in `runs`. A run that never reached it has no calls of it.
pub fn of_runs(runs: &[Measurement], caveats: &[Caveat]) -> Vec<Part> {
    let part = |of: &SpanOf| {
        let spans = runs.iter().map(|run| run.span(of)).collect_vec();
        let mut part = Part {
            name: of.label(""),
            calls: spans
                .iter()
                .map(|span| span.map_or(0, |span| span.calls))
                .collect(),
            totals: Vec::new(),
            min: Vec::new(),
            max: Vec::new(),
            caveats: Vec::new(),
        };
        for caveat in caveats {
            if caveat.code.hides_work() && is_caveat_of(caveat, &part.name) {
                part.caveats.push(caveat.code.to_string());
            }
        }
        for (index, column) in runs[0].columns.iter().enumerate() {
            let mut counts: Vec<CallCounts> = Vec::new();
            if column.event.hardware().is_some() {
                counts.extend(
                    spans
                        .iter()
                        .map(|span| span.and_then(|span| span.counts[index]).unwrap_or_default()),
                );
            }
            part.totals
                .push(counts.iter().map(|counts| counts.total).collect());
            part.min
                .push(counts.iter().filter_map(|counts| counts.min).min());
            part.max
                .push(counts.iter().filter_map(|counts| counts.max).max());
        }
        part
    };
    runs.iter()
        .flat_map(|run| &run.spans)
        .map(|span| &span.of)
        .unique()
        .map(part)
        .collect()
}

/// Whether `caveat` is of the part called `name`, and not of the whole command.
pub fn is_caveat_of(caveat: &Caveat, name: &str) -> bool {
    match &caveat.about {
        About::Span(of) => of.label("") == name,
        About::Regions => name.starts_with("region."),
        _ => false,
    }
}

/// Whether `caveat` is only of functions or regions.
fn is_of_parts(caveat: &Caveat) -> bool {
    matches!(caveat.about, About::Span(_) | About::Regions)
}

/// Whether `caveat` could hide a change in the counts that are compared.
pub fn is_obstacle(caveat: &Caveat, gates_parts: bool) -> bool {
    caveat.code.hides_work() && (gates_parts || !is_of_parts(caveat))
}

/// The names of the parts that `one` has reached and `other` has not.
pub fn only_in<'a>(one: &'a Runs, other: &'a Runs) -> impl Iterator<Item = &'a str> {
    reached(one).filter(move |&name| reached(other).all(|each| each != name))
}

fn reached(runs: &Runs) -> impl Iterator<Item = &str> {
    let is_reached = |part: &&Part| part.calls.iter().any(|&calls| calls != 0);
    runs.parts.iter().filter(is_reached).map(|part| &*part.name)
}

/// Fails if the gate would pass only because it has nothing of `runs` to hold against `reference`.
pub fn check_gate(runs: &Runs, reference: &Runs) -> Result<()> {
    for part in runs.parts.iter().chain(&reference.parts) {
        ensure!(
            part.caveats.is_empty(),
            "--gate-parts cannot compare {}, which was saved with the caveat {}; remove its cause, and save it again",
            quoted(&part.name),
            quoted(part.caveats.join(", "))
        );
    }
    let missing: Vec<_> = only_in(reference, runs).collect();
    ensure!(
        missing.is_empty(),
        "--gate-parts cannot compare {}, which only the reference has reached; give the same --function",
        missing.join(", ")
    );
    ensure!(
        reached(reference).next().is_some(),
        "--gate-parts has nothing to compare, since the reference reached no region or function; mark a region, or give --function"
    );
    Ok(())
}
