// SPDX-License-Identifier: GPL-2.0

//! Each command's runs beside their reference, and the gate's verdict on them.

use super::{
    baseline::{Baseline, Conditions, Part, Runs, SavedEvent},
    parts,
};
use crate::{
    cli::Bench,
    statistics::{Change, Sample},
};
use anyhow::Result;
use pmccount_client::{About, Caveat, CaveatCode};

/// One event of one command.
pub struct Line<'a> {
    pub event: &'a str,
    pub counts: &'a [u64],
    pub sample: Sample,
    /// The reference and the change from it. The first command has none, unless there is a baseline.
    pub change: Option<(Sample, Change)>,
    /// Whether the change fails the gate.
    pub is_over: bool,
    pub caveats: Vec<CaveatCode>,
}

pub struct Command<'a> {
    pub text: &'a str,
    /// The baseline's command in the same place, if there is a baseline.
    pub saved_text: Option<&'a str>,
    pub lines: Vec<Line<'a>>,
    pub parts: Vec<PartLines<'a>>,
    pub caveats: &'a [Caveat],
}

/// One region or function of one command.
pub struct PartLines<'a> {
    pub part: &'a Part,
    pub calls: Line<'a>,
    /// The total of each hardware event, with the event's place among all.
    pub lines: Vec<(usize, Line<'a>)>,
}

impl<'a> Line<'a> {
    fn new(
        event: &'a str,
        counts: &'a [u64],
        reference: Option<&Vec<u64>>,
        limit: Option<f64>,
        caveats: Vec<CaveatCode>,
    ) -> Self {
        let (sample, reference) = (
            Sample::of(counts),
            reference.map(|counts| Sample::of(counts)),
        );
        let change = reference.map(|reference| (reference, Change::between(&reference, &sample)));
        Self {
            event,
            counts,
            sample,
            change,
            caveats,
            is_over: change
                .zip(limit)
                .is_some_and(|((_, change), limit)| change.percent > limit),
        }
    }
}

pub struct Comparison<'a> {
    pub commands: Vec<Command<'a>>,
    pub has_baseline: bool,
    /// The greatest rise that passes the gate, in percent.
    pub limit: Option<f64>,
    pub notes: Vec<String>,
    /// The first caveat that could hide a change, with the number of its command. No gate passes beside one.
    pub obstacle: Option<(usize, &'a Caveat)>,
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

/// Says so if only one of the command with this `number` and its reference has some regions or functions.
fn on_unpaired(number: usize, runs: &Runs, reference: &Runs) -> Option<String> {
    let names: Vec<_> = parts::only_in(runs, reference)
        .chain(parts::only_in(reference, runs))
        .collect();
    (!names.is_empty()).then(|| {
        format!(
            "Only one of command {number} and its reference has reached {}.",
            names.join(", ")
        )
    })
}

impl<'a> Comparison<'a> {
    /// Compares the runs `now`, whose commands have these `caveats`, with a `baseline` that fits them, or else
    /// with the runs of the first command.
    pub fn new(
        now: &'a Baseline,
        caveats: &'a [Vec<Caveat>],
        baseline: Option<&'a Baseline>,
        options: &Bench,
        mut notes: Vec<String>,
    ) -> Result<Self> {
        let (limit, limit_of_parts) = (
            options.fail_over,
            options.fail_over.filter(|_| options.gate_parts),
        );
        let mut numbered = (1..)
            .zip(caveats)
            .flat_map(|(number, own)| own.iter().map(move |caveat| (number, caveat)));
        let obstacle = numbered.find(|(_, caveat)| parts::is_obstacle(caveat, options.gate_parts));
        let mut commands = Vec::new();
        for (index, (runs, caveats)) in now.commands.iter().zip(caveats).enumerate() {
            let codes = |applies: &dyn Fn(&Caveat) -> bool| {
                caveats
                    .iter()
                    .filter(|caveat| applies(caveat))
                    .map(|caveat| caveat.code)
                    .collect()
            };
            // The lines of the whole command, or of the part with a name.
            let lines =
                |counts: &'a [Vec<u64>], references: Option<&Vec<Vec<u64>>>, limit, part: &str| {
                    let line =
                        |(column, (saved, counts)): (usize, (&'a SavedEvent, &'a Vec<u64>))| {
                            let position = baseline.unwrap_or(now).position_of(&saved.event);
                            let reference = references
                                .zip(position)
                                .map(|(references, position)| &references[position]);
                            let codes = codes(&|caveat| {
                                caveat.concerns_column(column) || parts::is_caveat_of(caveat, part)
                            });
                            (
                                column,
                                Line::new(&saved.label, counts, reference, limit, codes),
                            )
                        };
                    let counted = now
                        .events
                        .iter()
                        .zip(counts)
                        .enumerate()
                        .filter(|(_, (_, counts))| !counts.is_empty());
                    counted.map(line).collect::<Vec<_>>()
                };
            let reference = match baseline {
                Some(baseline) => Some(&baseline.commands[index]),
                None => now.commands.first().filter(|_| index != 0),
            };
            if let Some(reference) = reference {
                if options.gate_parts && obstacle.is_none() {
                    parts::check_gate(runs, reference)?;
                }
                notes.extend(on_unpaired(index + 1, runs, reference));
            }
            let part_lines = |part: &'a Part| {
                let reference = reference
                    .and_then(|runs| runs.parts.iter().find(|other| other.name == part.name));
                let codes = codes(&|caveat| {
                    caveat.about == About::Everything || parts::is_caveat_of(caveat, &part.name)
                });
                PartLines {
                    part,
                    calls: Line::new(
                        "calls",
                        &part.calls,
                        reference.map(|part| &part.calls),
                        None,
                        codes,
                    ),
                    lines: lines(
                        &part.totals,
                        reference.map(|part| &part.totals),
                        limit_of_parts,
                        &part.name,
                    ),
                }
            };
            let whole = lines(&runs.counts, reference.map(|runs| &runs.counts), limit, "");
            commands.push(Command {
                text: &runs.command,
                saved_text: baseline.map(|baseline| &*baseline.commands[index].command),
                lines: whole.into_iter().map(|(_, line)| line).collect(),
                parts: runs.parts.iter().map(part_lines).collect(),
                caveats,
            });
            notes.extend(
                caveats
                    .iter()
                    .map(|caveat| format!("In command {}, {caveat} ({}).", index + 1, caveat.code)),
            );
        }
        notes.extend(
            baseline
                .into_iter()
                .flat_map(|baseline| changes_in(baseline.conditions, now.conditions)),
        );
        Ok(Self {
            commands,
            has_baseline: baseline.is_some(),
            limit,
            notes,
            obstacle,
        })
    }

    /// Whether the gate has passed, and no caveat could have hidden a change from it.
    pub fn has_passed(&self) -> bool {
        self.first_over().is_none() && self.obstacle.is_none()
    }

    /// The name of the first line that fails the gate, if any does.
    pub fn first_over(&self) -> Option<String> {
        self.commands.iter().find_map(|command| {
            let in_part = |part: &PartLines<'a>| {
                let (_, line) = part.lines.iter().find(|(_, line)| line.is_over)?;
                Some(format!("{}.{}.total", part.part.name, line.event))
            };
            let whole = command
                .lines
                .iter()
                .find(|line| line.is_over)
                .map(|line| line.event.into());
            whole.or_else(|| command.parts.iter().find_map(in_part))
        })
    }
}
