// SPDX-License-Identifier: GPL-2.0

//! The counts of `stat`'s targets at one moment, divided into lines.

use super::{
    cpu_time::{self, CpuTime},
    subject::{Split, Subject},
    topology::Place,
};
use crate::{
    abi::{event::Event, flaw::Flaw},
    events::{Software, Source},
    module::{
        files::{KeyValues, Usage},
        Target,
    },
};
use anyhow::Result;
use std::{collections::BTreeMap, time::Duration};

/// Whose counts a line has.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    Total,
    /// The index of a target, and the serial of one of its threads. A thread's ID would not do, since
    /// it can change and be reused. Serial 0 is the sum of the ended threads that have no row.
    Thread(usize, u64),
    /// The kind of core with this name.
    Kind(String),
    Cpus(Place),
}

/// The counts of one thread, one kind of core, some CPUs, or everything.
#[derive(Clone, Default)]
pub struct Line {
    /// A thread's name and ID.
    pub name: Vec<u8>,
    pub tid: u64,
    /// How many CPUs the line adds up.
    pub cpus: usize,
    /// The count of each hardware event, or `None` if it does not exist on this line's kind of core.
    counts: Vec<Option<u64>>,
    usage: Usage,
}

impl Line {
    fn of(counts: impl IntoIterator<Item = impl Into<Option<u64>>>, usage: Usage) -> Self {
        let counts = counts.into_iter().map(Into::into).collect();
        Self {
            counts,
            usage,
            ..Self::default()
        }
    }

    /// Replaces each count with the result of `operation` on it and the same count of `other`.
    fn combine(&mut self, other: &Self, operation: fn(Option<u64>, u64) -> Option<u64>) {
        let operands = other.counts.iter().chain(&other.usage);
        for (count, operand) in self.counts.iter_mut().chain(&mut self.usage).zip(operands) {
            *count = operand.map_or(*count, |operand| operation(*count, operand));
        }
    }
}

/// The counts of all of `stat`'s targets at one moment, or over one interval.
#[derive(Clone, Default)]
pub struct Reading {
    /// The time since counting began, and the time that the counts cover.
    pub elapsed: Duration,
    pub duration: Duration,
    pub cpu_time: Option<CpuTime>,
    pub flaw: Option<String>,
    pub mode: Option<String>,
    pub switches: u64,
    pub migrations: u64,
    /// How many processes have been counted besides the targets' own.
    pub children: u64,
    pub lines: BTreeMap<Key, Line>,
    events: Vec<Event>,
    /// The events whose total is zero, and which have never been seen to count.
    pub unproven: Vec<Event>,
}

impl Reading {
    fn add(&mut self, key: Key, line: Line) {
        let add = |sum: &mut Line| {
            sum.combine(&line, |sum, count| {
                Some(sum.unwrap_or(0).wrapping_add(count))
            });
            sum.cpus += line.cpus;
        };
        self.lines.entry(key).and_modify(add).or_insert(line);
    }

    /// Reads the current counts of `targets`, without having the counters checked.
    pub fn take(
        targets: &[Target<'_>],
        subject: &Subject,
        split: Split,
        elapsed: Duration,
    ) -> Result<Self> {
        let events = targets
            .first()
            .map(|target| target.events.clone())
            .unwrap_or_default();
        let mut reading = Self {
            elapsed,
            duration: elapsed,
            unproven: events.clone(),
            events,
            ..Self::default()
        };
        for (index, target) in targets.iter().enumerate() {
            // The verdict is read last, so that it covers the rows.
            let verdict = match subject {
                Subject::Cpus(cpus) => reading.add_cpus(target, cpus, split),
                _ => reading.add_tasks(index, target, split),
            }?;
            reading.flaw = verdict.flaw().or(reading.flaw);
            reading.mode = verdict.get("mode").map(String::from);
            reading.unproven.retain(|event| verdict.is_unproven(event));
        }
        Ok(reading)
    }

    fn add_cpus(
        &mut self,
        target: &Target<'_>,
        cpus: &BTreeMap<u32, Option<Place>>,
        split: Split,
    ) -> Result<KeyValues> {
        for row in target.by_cpu()? {
            let key = match (cpus.get(&row.cpu), split) {
                (None, _) => continue,
                (Some(Some(place)), _) => Key::Cpus(place.clone()),
                (_, Split::ByKind) => Key::Kind(row.kind),
                _ => Key::Total,
            };
            let [switches, migrations, ..] = row.usage.map(Option::unwrap_or_default);
            (self.switches, self.migrations) =
                (self.switches + switches, self.migrations + migrations);
            self.add(
                key,
                Line {
                    cpus: 1,
                    ..Line::of(row.counts, row.usage)
                },
            );
        }
        target.verdict()
    }

    fn add_tasks(&mut self, index: usize, target: &Target<'_>, split: Split) -> Result<KeyValues> {
        if split == Split::ByThread {
            for row in target.threads()? {
                let line = Line {
                    name: row.name,
                    tid: row.local_tid,
                    ..Line::of(row.counts, row.usage)
                };
                self.add(Key::Thread(index, row.serial), line);
            }
        }
        if split == Split::ByKind {
            for row in target.by_kind()? {
                // Only this flaw spoils the rows of kinds and leaves the totals right.
                self.flaw = self
                    .flaw
                    .take()
                    .or((!row.is_valid).then(|| Flaw::NewKind.to_string()));
                self.add(Key::Kind(row.kind), Line::of(row.counts, Usage::default()));
            }
        }
        let totals = target.totals()?;
        self.switches += totals.number("switches")?;
        self.migrations += totals.number("migrations")?;
        self.children += totals.number("children")?;
        if split == Split::None {
            self.add(
                Key::Total,
                Line::of(totals.counts(&target.events)?, totals.usage()),
            );
        }
        Ok(totals)
    }

    /// The count of `source` in the line `key`, or `None` if it has none.
    pub fn count(&self, key: &Key, source: Source) -> Option<u64> {
        let line = self.lines.get(key);
        let [switches, migrations, clock, faults, major] =
            line.map_or(Usage::default(), |line| line.usage);
        let nanoseconds = |time: Duration| time.as_nanos() as u64;
        match source {
            Source::Hardware(event) => {
                line?.counts[self.events.iter().position(|&counted| counted == event)?]
            }
            Source::Software(Software::Clock) => clock,
            Source::Software(Software::Faults) => faults,
            Source::Software(Software::MinorFaults) => Some(faults?.saturating_sub(major?)),
            Source::Software(Software::MajorFaults) => major,
            Source::Software(Software::Switches) => switches,
            Source::Software(Software::Migrations) => migrations,
            Source::Software(Software::Duration) => Some(nanoseconds(self.duration)),
            Source::Software(Software::UserTime) => Some(nanoseconds(self.cpu_time?[0])),
            Source::Software(Software::SystemTime) => Some(nanoseconds(self.cpu_time?[1])),
            Source::Software(Software::Nothing) => Some(0),
            Source::Unavailable(_) => None,
        }
    }

    /// Returns the counts of the interval from `before` to this reading.
    pub fn since(&self, before: &Self) -> Self {
        let mut delta = self.clone();
        delta.duration = self.elapsed.saturating_sub(before.elapsed);
        delta.cpu_time =
            cpu_time::between(before.cpu_time.or(Some(CpuTime::default())), self.cpu_time);
        for (key, earlier) in &before.lines {
            let key = match key {
                // A thread has ended past the limit on rows, and its counts have moved to the sum.
                &Key::Thread(target, _) if !delta.lines.contains_key(key) => {
                    &Key::Thread(target, 0)
                }
                key => key,
            };
            if let Some(line) = delta.lines.get_mut(key) {
                line.combine(earlier, |count, earlier| {
                    Some(count?.saturating_sub(earlier))
                });
            }
        }
        delta
    }
}

#[test]
fn a_thread_that_loses_its_row_is_not_counted_again() {
    let reading = |lines: [(u64, u64); 2]| {
        let mut reading = Reading::default();
        for (serial, count) in lines {
            reading.add(Key::Thread(0, serial), Line::of([count], Usage::default()));
        }
        reading
    };
    let delta = reading([(0, 503), (1, 10)]).since(&reading([(1, 10), (2, 500)]));
    let counts: Vec<_> = delta.lines.values().map(|line| line.counts[0]).collect();
    assert_eq!(counts, [Some(3), Some(0)]);
}
