// SPDX-License-Identifier: GPL-2.0

//! Gathers the regions and the functions of one command's runs.

use super::baseline::{Part, Runs};
use crate::{
    events::Labelled,
    spans::{self, Spans, Subject},
};
use anyhow::{ensure, Result};

/// A part for each subject in `runs`. A run that never reached it has no calls of it.
pub fn of_runs(runs: &[Spans], events: &[Labelled]) -> Vec<Part> {
    let part = |subject: &Subject| {
        let figures = |key: String| runs.iter().map(move |run| run.get(subject, &key));
        let each_run = |key| figures(key).map(Option::unwrap_or_default).collect();
        let keys = |figure| {
            events
                .iter()
                .map(move |each| format!("{}.{figure}", each.event))
        };
        Part {
            name: subject.prefix(""),
            calls: each_run("calls".into()),
            totals: keys("total").map(each_run).collect(),
            min: keys("min")
                .map(|key| figures(key).flatten().min())
                .collect(),
            max: keys("max")
                .map(|key| figures(key).flatten().max())
                .collect(),
        }
    };
    spans::subjects(runs.iter()).into_iter().map(part).collect()
}

/// Says which functions have calls that never returned. `stat` has a line for those, and `bench` has none.
pub fn on_left_out(runs: &[Spans]) -> impl Iterator<Item = String> + '_ {
    let subjects = spans::subjects(runs.iter()).into_iter();
    let functions = subjects.filter(|subject| matches!(subject, Subject::Function(_)));
    functions.filter_map(|subject| {
        let most = runs.iter().map(|run| run.left_out(subject)).max()?;
        (most != 0).then(|| {
            format!(
                "{} leaves out {most} of its calls, which never returned",
                subject.prefix("")
            )
        })
    })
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
    let missing: Vec<_> = only_in(reference, runs).collect();
    ensure!(
        missing.is_empty(),
        "--gate-parts cannot compare {}, which only the reference has reached; give the same --function, and each command's own --object",
        missing.join(", ")
    );
    ensure!(
        reached(reference).next().is_some(),
        "--gate-parts has nothing to compare, since the reference reached no region or function; mark a region, or give --function"
    );
    Ok(())
}
