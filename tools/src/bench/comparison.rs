// SPDX-License-Identifier: GPL-2.0

//! Each command's runs beside their reference, and the gate's verdict on them.

use super::{
    baseline::{Baseline, Conditions},
    statistics::{Change, Sample},
};

/// One event of one command.
pub struct Line<'a> {
    pub event: &'a str,
    pub counts: &'a [u64],
    pub sample: Sample,
    /// The reference and the change from it. The first command has none, unless there is a baseline.
    pub change: Option<(Sample, Change)>,
    /// Whether the change fails the gate.
    pub is_over: bool,
}

pub struct Command<'a> {
    pub text: &'a str,
    /// The baseline's command in the same place, if there is a baseline.
    pub saved_text: Option<&'a str>,
    pub lines: Vec<Line<'a>>,
}

pub struct Comparison<'a> {
    pub commands: Vec<Command<'a>>,
    pub has_baseline: bool,
    /// The greatest rise that passes the gate, in percent.
    pub limit: Option<f64>,
    pub notes: Vec<String>,
}

/// Sentences on how the conditions have changed since the baseline was saved.
fn changes_in(then: Conditions, now: Conditions) -> impl Iterator<Item = String> {
    let remedy = if then.clear_env && now.clear_env {
        "the same PATH"
    } else {
        "--clear-env"
    };
    let environment = format!(
        "The environment had {} bytes, and the baseline's {}. A program's start-up reads it, so use {remedy} for both.",
        now.environment_bytes, then.environment_bytes
    );
    let changes = [
        (then.environment_bytes != now.environment_bytes, environment),
        (
            then.random_addresses,
            "Address randomisation was on for the baseline.".into(),
        ),
        (
            then.as_user != now.as_user,
            "Only one of this run and the baseline had --as-user.".into(),
        ),
    ];
    changes
        .into_iter()
        .filter_map(|(is_so, sentence)| is_so.then_some(sentence))
}

impl<'a> Comparison<'a> {
    /// Compares the runs `now` with a `baseline` that fits them, or else with those of the first command.
    pub fn new(
        now: &'a Baseline,
        baseline: Option<&'a Baseline>,
        limit: Option<f64>,
        mut notes: Vec<String>,
    ) -> Self {
        let line = |index: usize, event: usize| {
            let (saved, counts) = (&now.events[event], &now.commands[index].counts[event]);
            let reference = match baseline {
                Some(baseline) => baseline.counts_of(index, &saved.event),
                None => now.counts_of(0, &saved.event).filter(|_| index != 0),
            };
            let sample = Sample::of(counts);
            let change = reference
                .map(Sample::of)
                .map(|reference| (reference, Change::between(&reference, &sample)));
            let is_over = change
                .zip(limit)
                .is_some_and(|((_, change), limit)| change.percent > limit);
            Line {
                event: &saved.label,
                counts,
                sample,
                change,
                is_over,
            }
        };
        let commands = now
            .commands
            .iter()
            .enumerate()
            .map(|(index, runs)| Command {
                text: &runs.command,
                saved_text: baseline.map(|baseline| &*baseline.commands[index].command),
                lines: (0..now.events.len())
                    .map(|event| line(index, event))
                    .collect(),
            });
        notes.extend(
            baseline
                .into_iter()
                .flat_map(|baseline| changes_in(baseline.conditions, now.conditions)),
        );
        Self {
            commands: commands.collect(),
            has_baseline: baseline.is_some(),
            limit,
            notes,
        }
    }

    pub fn has_failed(&self) -> bool {
        self.commands
            .iter()
            .flat_map(|command| &command.lines)
            .any(|line| line.is_over)
    }
}
