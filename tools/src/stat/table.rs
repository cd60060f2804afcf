// SPDX-License-Identifier: GPL-2.0

//! Turns the readings of some runs into the entries of a report.

use super::{
    entry::{Entry, Owner},
    manner::Manner,
    mean::Mean,
    notes::NOT_KNOWN,
    plan::{Fate, Missing, Plan},
    reading::{Key, Line, Reading},
    subject::Split,
    topology::Level,
    wanted::{Need, Wanted},
};
use crate::events::{Ratio, Software, Source};
use std::time::Duration;

const NOT_ON_THIS_KIND: &str = "the event does not exist on this kind of core";
const CLOCK: Source = Source::Software(Software::Clock);

/// The readings of one run: one for each pass.
pub type Passes = Vec<Reading>;

/// The counts of some runs, or of one interval.
pub struct Table<'a> {
    pub plan: &'a Plan,
    pub manner: Manner,
    pub split: Split,
    pub runs: &'a [Passes],
    pub time: Option<Duration>,
    pub is_repeated: bool,
}

impl<'a> Table<'a> {
    /// Why the counts can't be trusted, if they can't.
    pub fn flaw(&self) -> Option<&'a str> {
        self.runs
            .iter()
            .flatten()
            .find_map(|reading| reading.flaw.as_deref())
    }

    /// The readings of `pass`. A run that was cut short may have none.
    fn readings(&self, pass: usize) -> impl Iterator<Item = &'a Reading> + Clone {
        self.runs.iter().filter_map(move |run| run.get(pass))
    }

    fn mean(&self, pass: usize, key: &Key, source: Source) -> Option<Mean> {
        let counts: Option<Vec<_>> = self
            .readings(pass)
            .map(|reading| reading.count(key, source))
            .collect();
        counts
            .filter(|counts| !counts.is_empty())
            .map(|counts| Mean::of(counts.into_iter()))
    }

    fn is_unproven(&self, pass: usize, source: Source) -> bool {
        matches!(source, Source::Hardware(event) if self.readings(pass).all(|reading| reading.unproven.contains(&event)))
    }

    /// The ratio of `wanted`, from counts of the same pass alone.
    fn ratio(&self, wanted: &Wanted, pass: usize, key: &Key) -> Option<Ratio> {
        let is_asked_for = |source| {
            self.plan
                .events
                .iter()
                .any(|(each, _)| each.source == source)
        };
        let count_of = |source| {
            let is_usable = self.flaw().is_none()
                && (self.manner == Manner::Perf || !self.is_unproven(pass, source))
                && (source != CLOCK || is_asked_for(CLOCK));
            self.mean(pass, key, source)
                .filter(|_| is_usable)
                .map(|mean| mean.value)
        };
        let ratio = wanted.formula?.evaluate(count_of);
        (self.manner == Manner::Perf || !ratio.value.is_nan()).then_some(ratio)
    }

    fn owner(&self, key: &'a Key, line: &'a Line) -> Owner<'a> {
        match (key, self.split) {
            (Key::Thread(..), _) => Owner::Thread(&line.name, line.tid),
            (Key::Kind(name), _) => Owner::Kind(name),
            (Key::Cpus(place), Split::ByCpus(level)) => Owner::Cpus(level, &place.name, line.cpus),
            _ => Owner::Everything,
        }
    }

    fn entry(&self, (wanted, fate): &'a (Wanted, Fate), key: &'a Key, line: &'a Line) -> Entry<'a> {
        let is_of_the_run =
            matches!(wanted.source, Source::Software(event) if event.is_of_the_run());
        let pass = if let Fate::Pass(pass) = fate {
            *pass
        } else {
            0
        };
        let mean = self.mean(pass, key, wanted.source);
        let running = self
            .mean(pass, key, if is_of_the_run { wanted.source } else { CLOCK })
            .map(|mean| mean.value);
        let (count, reason) = match (fate, mean, self.flaw()) {
            (Fate::LeftOut(missing, why), ..) => (Err(*missing), Some(why.as_str())),
            (Fate::NoRoom(why), ..) => (Err(Missing::Uncounted), Some(why.as_str())),
            _ if self.readings(pass).next().is_none() => (Err(Missing::Uncounted), self.flaw()),
            (_, None, _) if wanted.event().is_some() => {
                (Err(Missing::Unsupported), Some(NOT_ON_THIS_KIND))
            }
            (_, None, _) => (Err(Missing::Uncounted), Some(NOT_KNOWN)),
            (_, _, Some(flaw)) => (Err(Missing::Uncounted), Some(flaw)),
            // perf has no count for a task that has not run.
            (_, Some(Mean { value: 0, .. }), _)
                if self.manner == Manner::Perf && running == Some(0) && !is_of_the_run =>
            {
                (Err(Missing::Uncounted), None)
            }
            (_, Some(mean), None) => (Ok(mean.value), None),
        };
        Entry {
            time: self.time,
            owner: self.owner(key, line),
            label: wanted.label.clone(),
            count,
            is_clock: wanted.source == CLOCK,
            running: running.filter(|_| count.is_ok()),
            spread: self.is_repeated.then(|| {
                mean.filter(|_| count.is_ok())
                    .map_or(0.0, |mean| mean.spread)
            }),
            ratio: self.ratio(wanted, pass, key),
            reason,
            is_unproven: count.is_ok() && self.is_unproven(pass, wanted.source),
        }
    }

    /// An entry for each event of each line, in the report's order.
    pub fn entries(&self) -> Vec<Entry<'a>> {
        let is_shown = |(each, fate): &&(Wanted, Fate)| match each.need {
            Need::IfSupported => !matches!(fate, Fate::LeftOut(Missing::Unsupported, _)),
            need => need != Need::Hidden,
        };
        // perf goes through the events first, except for groups of several CPUs.
        let is_by_event = self.manner == Manner::Perf
            && !matches!(self.split, Split::ByCpus(level) if level != Level::Cpu);
        let mut entries = Vec::new();
        for event in self.plan.events.iter().filter(is_shown) {
            let is_of_the_run =
                matches!(event.0.source, Source::Software(software) if software.is_of_the_run());
            let lines =
                self.runs[0][0]
                    .lines
                    .iter()
                    .take(if is_of_the_run { 1 } else { usize::MAX });
            for (row, (key, line)) in lines.enumerate() {
                let order = if is_by_event {
                    (event.0.place, row)
                } else {
                    (row, event.0.place)
                };
                entries.push((order, self.entry(event, key, line)));
            }
        }
        entries.sort_by_key(|&(order, _)| order);
        entries.into_iter().map(|(_, entry)| entry).collect()
    }

    /// With `--passes`: the number of passes, and the least and the most that one counted of the anchor.
    pub fn passes(&self) -> Vec<Entry<'a>> {
        let Some(anchor) = self.plan.anchor else {
            return Vec::new();
        };
        let total = |reading: &Reading| {
            reading
                .lines
                .keys()
                .filter_map(|key| reading.count(key, Source::Hardware(anchor)))
                .sum()
        };
        let totals = || {
            self.runs
                .iter()
                .flatten()
                .map(total)
                .filter(|_| self.flaw().is_none())
        };
        let figures = [
            ("passes".into(), Some(self.plan.passes.len() as u64)),
            (format!("passes.{anchor}.min"), totals().min()),
            (format!("passes.{anchor}.max"), totals().max()),
        ];
        let entry = |(label, count): (String, Option<u64>)| Entry {
            spread: self.is_repeated.then_some(0.0),
            ..Entry::figure(Owner::Everything, label, count.ok_or(Missing::Uncounted))
        };
        figures.map(entry).into()
    }
}
