// SPDX-License-Identifier: GPL-2.0

//! Gathers the regions and the functions of one command's runs.

use super::baseline::Part;
use crate::{
    events::Labelled,
    spans::{self, Spans, Subject},
};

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
