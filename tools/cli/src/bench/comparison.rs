// SPDX-License-Identifier: GPL-2.0

//! Each command's runs beside their reference, and the gate's verdict on them.

use super::{
    baseline::{Baseline, Conditions, Part, Runs, RESOURCES},
    explain::{self, Estimate},
    gate::{self, Limits, Verdict},
    parts,
};
use crate::{
    cli::Bench,
    statistics::{Change, Sample},
};
use anyhow::{ensure, Result};
use itertools::Itertools;
use pmccount_client::{About, Caveat, CaveatCode};

/// One event or resource of one command.
pub struct Line<'a> {
    pub event: &'a str,
    pub unit: &'static str,
    pub counts: &'a [u64],
    pub sample: Sample,
    /// The reference and the change from it, if there is a reference.
    pub change: Option<(Sample, Change)>,
    /// If it is gated, its limit in percent, and the verdict.
    pub gate: Option<(f64, Verdict)>,
    pub caveats: Vec<CaveatCode>,
}

pub struct Command<'a> {
    pub runs: &'a Runs,
    pub reference: Option<&'a Runs>,
    pub lines: Vec<Line<'a>>,
    pub resources: Vec<Line<'a>>,
    pub parts: Vec<PartLines<'a>>,
    /// The index of the line that is explained, and each function's part in its change.
    pub explanation: Option<(usize, Vec<Estimate<'a>>)>,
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
    /// `names` are the event's label and its canonical name.
    fn new(
        names: [&'a str; 2],
        counts: &'a [u64],
        reference: Option<&Vec<u64>>,
        limit: Option<f64>,
    ) -> Self {
        let (sample, reference) = (
            Sample::of(counts),
            reference.map(|counts| Sample::of(counts)),
        );
        let judge = |(reference, limit)| (limit, gate::judge(names[1], &reference, &sample, limit));
        Self {
            event: names[0],
            unit: "count",
            counts,
            sample,
            change: reference.map(|reference| (reference, Change::between(&reference, &sample))),
            gate: reference.zip(limit).map(judge),
            caveats: Vec::new(),
        }
    }

    pub fn has(&self, verdict: Verdict) -> bool {
        self.gate.is_some_and(|(_, own)| own == verdict)
    }
}

pub struct Comparison<'a> {
    pub now: &'a Baseline,
    pub baseline: Option<&'a Baseline>,
    pub limits: Limits<'a>,
    pub commands: Vec<Command<'a>>,
    pub notes: Vec<String>,
    /// The first caveat that could hide a change, with the number of its command. No gate passes beside one.
    pub obstacle: Option<(usize, &'a Caveat)>,
}

/// The codes of those `caveats` that apply.
fn codes(caveats: &[Caveat], applies: impl Fn(&Caveat) -> bool) -> Vec<CaveatCode> {
    let own = caveats.iter().filter(|caveat| applies(caveat));
    own.map(|caveat| caveat.code).collect()
}

/// Fails if a resource has a limit, and `runs` lack it.
pub fn check_resources(runs: &Runs, limits: Limits<'_>, now: &Baseline) -> Result<()> {
    for (name, _) in RESOURCES {
        ensure!(
            limits.named(name).is_none() || runs.resources.contains_key(name) || now.position_of(name).is_some(),
            "there is no {name} to compare for '{}'; save the baseline again, with this release's module loaded", runs.title().escape_debug()
        );
    }
    Ok(())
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

/// Says so if the command with this `number` or its reference has regions or functions that the other lacks.
fn on_unpaired(number: usize, runs: &Runs, reference: &Runs) -> Vec<String> {
    let mut sentences = Vec::new();
    for (one, other, whose) in [
        (runs, reference, "command"),
        (reference, runs, "the reference of command"),
    ] {
        let names = parts::only_in(one, other).join(", ");
        if !names.is_empty() {
            sentences.push(format!("Only {whose} {number} has reached {names}."));
        }
    }
    sentences
}

impl<'a> Comparison<'a> {
    /// Compares the runs `now`, whose commands have these `caveats`, with a `baseline` that fits them, or else
    /// with the runs of the first command.
    pub fn new(
        now: &'a Baseline,
        caveats: &'a [Vec<Caveat>],
        baseline: Option<&'a Baseline>,
        options: &'a Bench,
        notes: Vec<String>,
    ) -> Result<Self> {
        let mut numbered = (1..)
            .zip(caveats)
            .flat_map(|(number, own)| own.iter().map(move |caveat| (number, caveat)));
        let mut comparison = Self {
            now,
            baseline,
            limits: Limits(&options.fail_over),
            commands: Vec::new(),
            notes,
            obstacle: numbered.find(|(_, caveat)| parts::is_obstacle(caveat, options.gate_parts)),
        };
        let titles = now
            .commands
            .iter()
            .map(|runs| (runs.name.as_deref(), &*runs.command));
        let references = match baseline {
            Some(baseline) => baseline.references(&Vec::from_iter(titles))?,
            None => (0..titles.len())
                .map(|index| now.commands.first().filter(|_| index != 0))
                .collect(),
        };
        for ((runs, caveats), &reference) in now.commands.iter().zip(caveats).zip(&references) {
            comparison.add(runs, reference, caveats, options)?;
        }
        if let Some(baseline) = baseline {
            for saved in &baseline.commands {
                if !references
                    .iter()
                    .flatten()
                    .any(|&used| std::ptr::eq(used, saved))
                {
                    comparison
                        .notes
                        .push(format!("Only the baseline has '{}'.", saved.title()));
                }
            }
            comparison
                .notes
                .extend(changes_in(baseline.conditions, now.conditions));
        }
        Ok(comparison)
    }

    /// The lines of a whole command, or of its `part` with that name, each with its event's place.
    fn lines(
        &self,
        counts: &'a [Vec<u64>],
        references: Option<&Vec<Vec<u64>>>,
        limits: Limits<'_>,
        (part, caveats): (&str, &[Caveat]),
    ) -> Vec<(usize, Line<'a>)> {
        let mut lines = Vec::new();
        for (column, (saved, counts)) in self.now.events.iter().zip(counts).enumerate() {
            let position = self.baseline.unwrap_or(self.now).position_of(&saved.event);
            let reference = references
                .zip(position)
                .map(|(all, position)| &all[position]);
            if !counts.is_empty() {
                let mut line = Line::new(
                    [&saved.label, &saved.event],
                    counts,
                    reference,
                    limits.of_event(saved),
                );
                line.caveats = codes(caveats, |caveat| {
                    caveat.concerns_column(column) || parts::is_caveat_of(caveat, part)
                });
                lines.push((column, line));
            }
        }
        lines
    }

    /// Each function's part in the change of the event that `command` and its reference have profiles of.
    fn explain(&self, command: &Command<'a>) -> Option<(usize, Vec<Estimate<'a>>)> {
        let (old, new) = (
            command.reference?.profile.as_ref()?,
            command.runs.profile.as_ref()?,
        );
        let index = self
            .now
            .position_of(&old.event)
            .filter(|_| old.event == new.event)?;
        let line = &command.lines[index];
        Some((
            index,
            explain::estimates([(old, line.change?.0.mean), (new, line.sample.mean)]),
        ))
    }

    fn add(
        &mut self,
        runs: &'a Runs,
        reference: Option<&'a Runs>,
        caveats: &'a [Caveat],
        options: &Bench,
    ) -> Result<()> {
        let number = self.commands.len() + 1;
        if let (Some(reference), None) = (reference, self.obstacle) {
            check_resources(runs, self.limits, self.now)?;
            check_resources(reference, self.limits, self.now)?;
            if options.gate_parts {
                parts::check_gate(runs, reference)?;
            }
        }
        let of_resource = |&(name, unit): &(&'static str, _)| {
            let amounts = runs
                .resources
                .get(name)
                .filter(|_| self.now.position_of(name).is_none())?;
            let reference = reference.and_then(|runs| runs.resources.get(name));
            Some(Line {
                unit,
                caveats: codes(caveats, |caveat| caveat.about == About::Everything),
                ..Line::new([name; 2], amounts, reference, self.limits.named(name))
            })
        };
        let of_part = |part: &'a Part| {
            let reference =
                reference.and_then(|runs| runs.parts.iter().find(|other| other.name == part.name));
            let mut calls = Line::new(
                ["calls"; 2],
                &part.calls,
                reference.map(|part| &part.calls),
                None,
            );
            calls.caveats = codes(caveats, |caveat| {
                caveat.about == About::Everything || parts::is_caveat_of(caveat, &part.name)
            });
            let limits = if options.gate_parts {
                self.limits
            } else {
                Limits(&[])
            };
            let lines = self.lines(
                &part.totals,
                reference.map(|part| &part.totals),
                limits,
                (&part.name, caveats),
            );
            PartLines { part, calls, lines }
        };
        let whole = self.lines(
            &runs.counts,
            reference.map(|runs| &runs.counts),
            self.limits,
            ("", caveats),
        );
        let mut command = Command {
            runs,
            reference,
            lines: whole.into_iter().map(|(_, line)| line).collect(),
            resources: RESOURCES.iter().filter_map(of_resource).collect(),
            parts: runs.parts.iter().map(of_part).collect(),
            explanation: None,
            caveats,
        };
        if options.explain {
            command.explanation = self.explain(&command);
        }
        match reference {
            Some(reference) => {
                self.notes.extend(on_unpaired(number, runs, reference));
                let could_be_explained = runs.profile.is_some() || options.load.is_some();
                if options.explain && could_be_explained && command.explanation.is_none() {
                    self.notes.push(format!("Command {number} is not explained, since that needs two profiles of one event; give --explain with --save."));
                }
            }
            None if self.baseline.is_some() => self.notes.push(format!(
                "Command {number} is not in the baseline, and is not compared."
            )),
            None => {}
        }
        for caveat in caveats {
            self.notes
                .push(format!("In command {number}, {caveat} ({}).", caveat.code));
        }
        if options.load.is_some() {
            for part in runs.parts.iter().filter(|part| !part.caveats.is_empty()) {
                self.notes.push(format!(
                    "In command {number}, '{}' lacks some work ({}).",
                    part.name,
                    part.caveats.join(", ")
                ));
            }
        }
        self.commands.push(command);
        Ok(())
    }

    /// Whether the gate has passed, and neither noise nor a caveat could have hidden a change from it.
    pub fn has_passed(&self) -> bool {
        self.obstacle.is_none()
            && self.with(Verdict::Over).is_empty()
            && self.with(Verdict::TooNoisy).is_empty()
    }

    /// The name and the limit of whatever has this `verdict`, in any command.
    pub fn with(&self, verdict: Verdict) -> Vec<(String, f64)> {
        let mut found = Vec::new();
        let mut note = |name: String, line: &Line<'_>| {
            if let Some((limit, _)) = line.gate.filter(|_| line.has(verdict)) {
                found.push((name, limit));
            }
        };
        for command in &self.commands {
            for line in command.lines.iter().chain(&command.resources) {
                note(line.event.into(), line);
            }
            for PartLines { part, lines, .. } in &command.parts {
                for (_, line) in lines {
                    note(format!("{}.{}.total", part.name, line.event), line);
                }
            }
        }
        found
            .into_iter()
            .unique_by(|(name, _)| name.clone())
            .collect()
    }
}
