// SPDX-License-Identifier: GPL-2.0

//! The regions and the functions of one run, which `stat` and `bench` both report.

use crate::{
    events::distinct,
    function::Function,
    module::Target,
    text::{escape_with, quoted},
};
use anyhow::{Context, Result};
use std::{collections::HashMap, ffi::OsStr, os::unix::ffi::OsStrExt};

/// Whose spans some figures are of.
#[derive(Clone, PartialEq)]
pub enum Subject {
    Function(String),
    Region(Vec<u8>),
}

impl Subject {
    fn kind_and_name(&self) -> (&str, &[u8]) {
        match self {
            Self::Function(name) => ("function", name.as_bytes()),
            Self::Region(name) => ("region", name),
        }
    }

    /// What its figures' labels start with, such as `region.parse`. The characters in `special` are escaped
    /// in the name.
    pub fn prefix(&self, special: &str) -> String {
        let (kind, name) = self.kind_and_name();
        format!("{kind}.{}", escape_with(name, special))
    }
}

#[derive(Clone, Default)]
pub struct Spans {
    /// The figures of each subject, by the module's keys.
    list: Vec<(Subject, HashMap<String, u64>)>,
    lost_markers: u64,
}

/// Has `target` count the calls of `functions`.
pub fn probe(target: &Target<'_>, functions: &[Function]) -> Result<()> {
    functions
        .iter()
        .enumerate()
        .try_for_each(|(index, function)| {
            let probed = target.probe(index, &function.file, &function.sites);
            probed.with_context(|| {
                format!(
                    "cannot count {} in {}",
                    quoted(&function.name),
                    quoted(&function.path)
                )
            })
        })
}

impl Spans {
    /// Reads those of `target`, which has been given `functions`.
    pub fn read(target: &Target<'_>, functions: &[Function]) -> Result<Self> {
        let mut spans = Self::default();
        for (index, function) in functions.iter().enumerate() {
            let figure = |line: &str| {
                line.split_once(' ')
                    .and_then(|(key, value)| Some((key.into(), value.parse().ok()?)))
            };
            let figures = target.calls(index)?.0.lines().filter_map(figure).collect();
            spans
                .list
                .push((Subject::Function(function.name.clone()), figures));
        }
        for row in target.regions()? {
            let figures = HashMap::from_iter(row.figures);
            match row.name {
                Some(name) => spans.list.push((Subject::Region(name), figures)),
                None => spans.lost_markers = figures.get("calls").copied().unwrap_or(0),
            }
        }
        Ok(spans)
    }

    /// A figure of `subject`, if it has been measured in this run.
    pub fn get(&self, subject: &Subject, key: &str) -> Option<u64> {
        self.list
            .iter()
            .find(|(each, _)| each == subject)?
            .1
            .get(key)
            .copied()
    }

    /// How many calls or regions of `subject` began in this run, and are missing from its totals.
    pub fn left_out(&self, subject: &Subject) -> u64 {
        let keys = ["abandoned", "open", "unended"];
        keys.iter().filter_map(|key| self.get(subject, key)).sum()
    }

    /// Whether the totals have every call and region that began.
    pub fn is_whole(&self) -> bool {
        self.lost_markers == 0
            && self
                .list
                .iter()
                .all(|(subject, _)| self.left_out(subject) == 0)
    }
}

/// The subjects that any of `runs` has, in the order in which they first appear.
pub fn subjects<'a>(runs: impl Iterator<Item = &'a Spans>) -> Vec<&'a Subject> {
    distinct(
        runs.flat_map(|spans| &spans.list)
            .map(|(subject, _)| subject),
    )
}

/// The keys that call for a note unless they are zero, and how the note ends.
const WARNINGS: [(&str, &str); 3] = [
    ("unended", "begins with no end, or nested over 32 deep, which are left out"),
    ("unbegun", "ends with no begin in the same thread, which are left out"),
    ("cut-short", "calls that left by a jump to a library or through a pointer, and are counted up to that jump"),
];

/// What a reader must know in order not to misread the spans of `runs`. A count is the most of any run.
pub fn notes<'a>(
    functions: &[Function],
    runs: impl Iterator<Item = &'a Spans> + Clone,
) -> Vec<String> {
    let mut notes = Vec::new();
    for subject in subjects(runs.clone()) {
        let (kind, name) = subject.kind_and_name();
        for (key, ending) in WARNINGS {
            if let Some(count @ 1..) = runs.clone().filter_map(|run| run.get(subject, key)).max() {
                notes.push(format!(
                    "the {kind} {} had {count} {ending}",
                    quoted(OsStr::from_bytes(name))
                ));
            }
        }
    }
    if let Some(count @ 1..) = runs.map(|run| run.lost_markers).max() {
        notes.push(format!("{count} markers were lost, so regions are missing; there can be 256 names, of up to 127 bytes"));
    }
    let in_go = functions.iter().any(|function| function.is_go);
    notes.extend(in_go.then(|| "a Go function's call is abandoned if its stack moves, and one that blocks includes other goroutines".into()));
    notes
}
