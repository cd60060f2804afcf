// SPDX-License-Identifier: GPL-2.0

//! Turns the regions and functions of some runs into the entries of a report.

use super::{
    entry::{Entry, Owner},
    mean::Mean,
    plan::{Fate, Missing, Plan},
    table::Passes,
};
use crate::spans::{self, Subject};

pub struct SpanTable<'a> {
    pub plan: &'a Plan,
    pub runs: &'a [Passes],
    /// Why the counts can't be trusted, if they can't.
    pub flaw: Option<&'a str>,
    pub is_repeated: bool,
}

impl<'a> SpanTable<'a> {
    pub fn subjects(&self) -> Vec<&'a Subject> {
        spans::subjects(self.runs.iter().flatten().map(|reading| &reading.spans))
    }

    /// The entry for the figure with `key` in `pass`. Over several runs, the least and the most are those
    /// of any call, and the other figures are means.
    fn entry(&self, subject: &'a Subject, pass: usize, key: &str, label: String) -> Entry<'a> {
        let readings = self.runs.iter().filter_map(|run| run.get(pass));
        let counts = readings.map(|reading| reading.spans.get(subject, key));
        let mean = Mean::of(counts.clone().map(Option::unwrap_or_default));
        let (count, spread) = match key.rsplit('.').next() {
            Some("min" | "probes") => (counts.flatten().min(), 0.0),
            Some("max") => (counts.flatten().max(), 0.0),
            _ => ((counts.count() != 0).then_some(mean.value), mean.spread),
        };
        let owner = match subject {
            Subject::Function(name) => Owner::Function(name),
            Subject::Region(name) => Owner::Region(name),
        };
        let count = count
            .filter(|_| self.flaw.is_none())
            .ok_or(Missing::Uncounted);
        Entry {
            reason: self.flaw,
            spread: self.is_repeated.then_some(spread),
            ..Entry::figure(owner, label, count)
        }
    }

    /// An entry for each figure of `subject`, with `prefix` before each label.
    pub fn entries(&self, subject: &'a Subject, prefix: &str) -> Vec<Entry<'a>> {
        let is_function = matches!(subject, Subject::Function(_));
        let (always, unless_zero): (&[_], &[_]) = match is_function {
            true => (&["calls", "open", "abandoned", "skipped"], &["cut-short"]),
            false => (&["calls"], &["unended", "unbegun"]),
        };
        let has_any = |key: &&&str| {
            self.runs
                .iter()
                .any(|run| run[0].spans.get(subject, key).unwrap_or(0) != 0)
        };
        let keys = always.iter().chain(unless_zero.iter().filter(has_any));
        let mut entries: Vec<_> = keys
            .map(|key| self.entry(subject, 0, key, format!("{prefix}{key}")))
            .collect();
        for (wanted, fate) in &self.plan.events {
            let (Some(event), &Fate::Pass(pass)) = (wanted.event(), fate) else {
                continue;
            };
            let probes = (is_function && event.privilege.in_kernel()).then_some("probes");
            for figure in ["total", "min", "max"].into_iter().chain(probes) {
                let label = format!("{prefix}{}.{figure}", wanted.label);
                entries.push(self.entry(subject, pass, &format!("{event}.{figure}"), label));
            }
        }
        entries
    }
}
