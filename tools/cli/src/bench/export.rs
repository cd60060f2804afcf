// SPDX-License-Identifier: GPL-2.0

//! The results in the forms that the keepers of benchmarks' history take.

use super::comparison::{Comparison, Line};
use crate::cli::Usage;
use anyhow::Result;
use itertools::Itertools;
use pmccount_client::text::quoted;
use serde_json::{json, Map, Value};
use std::{ffi::OsString, path::Path};

pub type Format = fn(&Comparison<'_>) -> Value;

/// The pairs of words that `--export` has been given.
pub fn parse(words: &[OsString]) -> Result<Vec<(Format, &Path)>> {
    let mut exports = Vec::<(Format, _)>::new();
    for (format, path) in words.iter().tuples() {
        match format.to_str() {
            Some("bencher") => exports.push((bencher, Path::new(path))),
            Some("github-action-benchmark") => exports.push((github, Path::new(path))),
            _ => Err(Usage(format!("--export has no format {}; give bencher or github-action-benchmark, and then a file", quoted(format))))?,
        }
    }
    Ok(exports)
}

/// Each command, and each of its parts that lacks no work, under a name of its own.
fn benchmarks<'a>(comparison: &'a Comparison<'a>) -> Vec<(String, Vec<&'a Line<'a>>)> {
    let mut all = Vec::<(String, _)>::new();
    for (number, command) in (1..).zip(&comparison.commands) {
        let mut name = command.runs.title().to_owned();
        if all.iter().any(|(taken, _)| *taken == name) {
            name += &format!(" #{number}");
        }
        all.push((
            name.clone(),
            command.lines.iter().chain(&command.resources).collect(),
        ));
        for part in command
            .parts
            .iter()
            .filter(|each| each.part.caveats.is_empty())
        {
            let lines = part.lines.iter().map(|(_, line)| line);
            all.push((format!("{name}/{}", part.part.name), lines.collect()));
        }
    }
    all
}

/// The Bencher Metric Format, which has the slug of each measure under the name of each benchmark.
fn bencher(comparison: &Comparison<'_>) -> Value {
    let measure = |line: &Line<'_>| {
        let words = line
            .event
            .split(|character: char| !character.is_alphanumeric());
        let slug = words
            .filter(|word| !word.is_empty())
            .join("-")
            .to_lowercase();
        let sample = &line.sample;
        (
            slug,
            json!({ "value": sample.mean, "lower_value": sample.min as f64, "upper_value": sample.max as f64 }),
        )
    };
    let all = benchmarks(comparison).into_iter();
    all.map(|(name, lines)| (name, Map::from_iter(lines.into_iter().map(measure))))
        .collect()
}

/// The list that github-action-benchmark's tool `customSmallerIsBetter` takes.
fn github(comparison: &Comparison<'_>) -> Value {
    let labels = comparison.now.labels.iter();
    let extra = labels
        .map(|(key, value)| format!("{key}={value}"))
        .join("\n");
    let mut entries = Vec::new();
    for (name, lines) in benchmarks(comparison) {
        entries.extend(lines.iter().map(|line| {
            json!({
                "name": format!("{name}: {}", line.event),
                "unit": line.unit,
                "value": line.sample.mean,
                "range": format!("± {:.0}", line.sample.deviation.unwrap_or(0.0)),
                "extra": extra,
            })
        }));
    }
    entries.into()
}
