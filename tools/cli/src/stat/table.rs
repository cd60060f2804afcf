// SPDX-License-Identifier: GPL-2.0

//! Turns the readings of some runs into the entries of a report.

use super::{
    cgroups::Cgroups,
    entry::{Entry, Owner},
    manner::Manner,
    mean::Mean,
    notes::{NOT_KNOWN, NO_ROW},
    plan::{Fate, Missing, Plan},
    reading::{Key, Line, Reading},
    split::Split,
    subject::Subject,
    topology::Level,
    wanted::{Need, Wanted},
};
use crate::{
    abi::tally::Interrupt,
    events::{Formula, Ratio, Software, Source},
};
use std::{cmp::Reverse, time::Duration};

const NOT_ON_THIS_KIND: &str = "the event does not exist on this kind of core";
const CLOCK: Source = Source::Software(Software::Clock);

/// The readings of one run: one for each pass.
pub type Passes = Vec<Reading>;

/// The counts of some runs, or of one interval.
pub struct Table<'a> {
    pub plan: &'a Plan,
    pub manner: Manner,
    pub subject: &'a Subject,
    pub split: Split,
    /// Whether each hardware event is followed by the interrupts' parts of it.
    pub has_parts: bool,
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

    fn cgroups(&self) -> Option<&'a Cgroups> {
        match self.subject {
            Subject::Cgroups(cgroups) => Some(cgroups),
            _ => None,
        }
    }

    fn owner(&self, key: &'a Key, line: &'a Line) -> Owner<'a> {
        match (key, self.split) {
            (Key::Thread(..) | Key::Unlisted(_), _) => Owner::Thread(&line.name, line.tid),
            (Key::Program(..), _) => Owner::Program(&line.name),
            (&Key::Cgroup(index), _) => self.cgroups().map_or(Owner::Everything, |cgroups| {
                Owner::Cgroup(cgroups.list[index].name.as_os_str().as_encoded_bytes())
            }),
            (Key::Kind(name), _) => Owner::Kind(name),
            (Key::Cpus(place), Split::ByCpus(level)) => Owner::Cpus(level, &place.name, line.cpus),
            _ => Owner::Everything,
        }
    }

    fn entry(&self, (wanted, fate): &'a (Wanted, Fate), key: &'a Key, line: &'a Line) -> Entry<'a> {
        let is_of_the_run =
            matches!(wanted.source, Source::Software(event) if event.is_of_the_run());
        let pass = fate.pass();
        let mean = self.mean(pass, key, wanted.source);
        let running = self
            .mean(pass, key, if is_of_the_run { wanted.source } else { CLOCK })
            .map(|mean| mean.value);
        let (count, reason) = match (fate, mean, self.flaw()) {
            (Fate::LeftOut(missing, why), ..) => (Err(*missing), Some(why.as_str())),
            (Fate::NoRoom(why), ..) => (Err(Missing::Uncounted), Some(why.as_str())),
            _ if self.readings(pass).next().is_none() => (Err(Missing::Uncounted), self.flaw()),
            (_, None, _) if wanted.event().is_some() && self.cgroups().is_some() => {
                (Err(Missing::Uncounted), Some(NO_ROW))
            }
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

    /// The entries for the interrupts' parts of `whole`, which is the entry of an event in the line `key`.
    fn parts(
        &self,
        (wanted, fate): &(Wanted, Fate),
        key: &Key,
        whole: &Entry<'a>,
    ) -> Vec<Entry<'a>> {
        let part = |event, kind: Interrupt| {
            let counts = self
                .readings(fate.pass())
                .filter_map(|reading| reading.part(key, event, kind));
            let mean = Mean::of(counts);
            Entry {
                label: format!("{}{}", whole.label, kind.suffix()),
                count: whole.count.map(|_| mean.value),
                spread: whole.spread.map(|_| mean.spread),
                ratio: whole
                    .count
                    .ok()
                    .and_then(|count| Formula::share(mean.value, count, "% of the whole")),
                ..whole.clone()
            }
        };
        let event = wanted.event().filter(|_| self.has_parts);
        event
            .iter()
            .flat_map(|&event| Interrupt::ALL.map(|kind| part(event, kind)))
            .collect()
    }

    /// The lines, in the report's order. Programs are ranked by the first event.
    fn lines(&self) -> Vec<(&'a Key, &'a Line)> {
        let reading = &self.runs[0][0];
        let mut lines: Vec<_> = reading.lines.iter().collect();
        if let (Split::ByProgram, Some((first, _))) = (self.split, self.plan.events.first()) {
            lines.retain(|(_, line)| line.has_counted());
            lines.sort_by_key(|(key, _)| Reverse(reading.count(key, first.source)));
        }
        lines
    }

    /// An entry for each event of each line, in the report's order.
    pub fn entries(&self) -> Vec<Entry<'a>> {
        let is_shown = |(each, fate): &&(Wanted, Fate)| match each.need {
            Need::IfSupported => !matches!(fate, Fate::LeftOut(Missing::Unsupported, _)),
            need => need != Need::Hidden,
        };
        // perf goes through the events first, except for groups of several CPUs and `--for-each-cgroup`.
        let is_by_event = match (self.cgroups(), self.split) {
            (Some(cgroups), _) => cgroups.is_by_place,
            (None, Split::ByCpus(level)) => self.manner == Manner::Perf && level == Level::Cpu,
            (None, split) => self.manner == Manner::Perf && split != Split::ByProgram,
        };
        let (lines, mut entries) = (self.lines(), Vec::new());
        for event in self.plan.events.iter().filter(is_shown) {
            let Wanted { source, place, .. } = event.0;
            let has_line = |&(row, _): &(usize, _)| match (self.cgroups(), source) {
                (Some(cgroups), _) => cgroups.has_line(row, place),
                (None, Source::Software(software)) => row == 0 || !software.is_of_the_run(),
                (None, _) => true,
            };
            let counts = lines
                .iter()
                .filter_map(|(key, _)| self.runs[0][0].count(key, source));
            let total = (self.split == Split::ByProgram).then(|| counts.fold(0, u64::wrapping_add));
            for (row, &(key, line)) in lines.iter().enumerate().filter(has_line) {
                let mut whole = self.entry(event, key, line);
                if let Some(total) = total {
                    whole.ratio = whole
                        .count
                        .ok()
                        .and_then(|count| Formula::share(count, total, "% of all programs"));
                }
                let parts = self.parts(event, key, &whole);
                let order = if is_by_event {
                    (place, row)
                } else {
                    (row, place)
                };
                entries.extend([whole].into_iter().chain(parts).map(|entry| (order, entry)));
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
