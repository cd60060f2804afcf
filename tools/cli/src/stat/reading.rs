// SPDX-License-Identifier: GPL-2.0

//! The counts of `stat`'s targets at one moment, divided into lines.

use super::{
    cgroups::Cgroups,
    cpu_time::{self, CpuTime},
    split::Split,
    subject::Subject,
    topology::Place,
};
use crate::{
    abi::{event::Event, flaw::Flaw, tally::Interrupt, text::Comm},
    events::{Software, Source},
    module::{
        files::{KeyValues, Row, Usage},
        Target,
    },
    spans::Spans,
};
use anyhow::Result;
use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

/// Whose counts a line has.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    Total,
    /// The index of a target, and the serial of one of its threads. A thread's ID would not do, since
    /// it can change and be reused.
    Thread(usize, u64),
    /// The ended threads of the program with this name that have no row of their own.
    Unlisted(Vec<u8>),
    /// The program with this name, or else with `true`, one of the module's sums.
    Program(bool, Vec<u8>),
    /// The cgroup with this index in the subject.
    Cgroup(usize),
    /// The kind of core with this name.
    Kind(String),
    Cpus(Place),
}

/// The counts of one thread, one kind of core, some CPUs, or everything.
#[derive(Clone, Default)]
pub struct Line {
    /// The name of a thread or a program, and a thread's ID.
    pub name: Vec<u8>,
    pub tid: u64,
    /// How many CPUs the line adds up.
    pub cpus: usize,
    /// The count of each hardware event, or `None` if it does not exist on this line's kind of core.
    /// With `--irq`, the interrupts' parts of each event follow.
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

    fn of_row(row: Row) -> Self {
        Self {
            name: row.name,
            tid: row.local_tid,
            ..Self::of(row.counts, row.usage)
        }
    }

    /// Whether any hardware event or context switch has been counted.
    pub fn has_counted(&self) -> bool {
        self.counts
            .iter()
            .chain(&self.usage)
            .any(|count| count.unwrap_or(0) != 0)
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
    /// How many threads have stopped being counted at an exec that gained privilege.
    pub stopped: u64,
    /// Only a final reading has these.
    pub spans: Spans,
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
            if split == Split::ByProgram {
                reading.add_programs(target)?;
            }
            // The verdict is read last, so that it covers the rows.
            let verdict = match subject {
                Subject::Cpus(cpus) => reading.add_cpus(target, cpus, split),
                Subject::Cgroups(cgroups) => reading.add_cgroups(target, cgroups),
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
            if split != Split::ByProgram {
                self.add(
                    key,
                    Line {
                        cpus: 1,
                        ..Line::of(row.counts, row.usage)
                    },
                );
            }
        }
        target.verdict()
    }

    fn add_programs(&mut self, target: &Target<'_>) -> Result<()> {
        let rows = target.programs()?;
        self.flaw = self.flaw.take().or(target.flaw_of(&rows)?);
        for mut row in rows.into_iter().filter(|row| row.id != "total") {
            // The scheduler keeps no clock for its idle tasks.
            if row.id == "idle" {
                let [_, _, clock, ..] = &mut row.usage;
                *clock = None;
            }
            if row.is_sum() {
                row.name = format!("({})", row.id).into();
            }
            self.add(
                Key::Program(row.is_sum(), row.name.clone()),
                Line::of_row(row),
            );
        }
        Ok(())
    }

    fn add_cgroups(&mut self, target: &Target<'_>, cgroups: &Cgroups) -> Result<KeyValues> {
        let inode_of = |row: Row| Some((row.id.parse::<u64>().ok()? as u32, row));
        let rows = target.cgroups()?;
        self.flaw = target.flaw_of(&rows)?;
        let has_everything = cgroups.list.iter().any(|cgroup| cgroup.is_everything());
        let cpus = if has_everything {
            target.by_cpu()?
        } else {
            Vec::new()
        };
        let mut rows: HashMap<_, _> = rows.into_iter().filter_map(inode_of).collect();
        if cgroups
            .list
            .iter()
            .any(|cgroup| !rows.contains_key(&cgroup.inode()))
        {
            for (inode, row) in target.removed_cgroups()?.into_iter().filter_map(inode_of) {
                rows.entry(inode).or_insert(row);
            }
        }
        for (index, cgroup) in cgroups.list.iter().enumerate() {
            let lines = match (cgroup.is_everything(), rows.get(&cgroup.inode())) {
                (true, _) => cpus
                    .iter()
                    .map(|cpu| Line::of(cpu.counts.iter().copied(), cpu.usage))
                    .collect(),
                (false, Some(row)) => vec![Line::of(row.counts.iter().copied(), row.usage)],
                (false, None) => vec![Line::of(target.keys.iter().map(|_| None), Usage::default())],
            };
            lines
                .into_iter()
                .for_each(|line| self.add(Key::Cgroup(index), line));
        }
        target.verdict()
    }

    /// Puts all the threads that have no row in one line. Intervals need that, because a thread's
    /// counts have to be found again after it has lost its row.
    pub fn merge_unlisted_threads(&mut self) {
        let name = Vec::from(Comm::OTHERS.to_string());
        for (key, line) in std::mem::take(&mut self.lines) {
            match key {
                Key::Unlisted(_) => self.add(
                    Key::Unlisted(Vec::new()),
                    Line {
                        name: name.clone(),
                        ..line
                    },
                ),
                key => self.add(key, line),
            }
        }
    }

    fn add_tasks(&mut self, index: usize, target: &Target<'_>, split: Split) -> Result<KeyValues> {
        if split == Split::ByThread {
            for row in target.threads()? {
                let key = match row.serial {
                    0 => Key::Unlisted(row.name.clone()),
                    serial => Key::Thread(index, serial),
                };
                self.add(key, Line::of_row(row));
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
        self.stopped += totals.number("stopped").unwrap_or(0);
        if split == Split::None {
            self.add(
                Key::Total,
                Line::of(totals.numbers(&target.keys)?, totals.usage()),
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

    /// The part that interrupts of `kind` have of the count of `event` in the line `key`.
    pub fn part(&self, key: &Key, event: Event, kind: Interrupt) -> Option<u64> {
        let position = self.events.iter().position(|&counted| counted == event)?;
        let index = self.events.len() + position * Interrupt::ALL.len() + kind as usize;
        *self.lines.get(key)?.counts.get(index)?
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
                Key::Thread(..) if !delta.lines.contains_key(key) => &Key::Unlisted(Vec::new()),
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
            let key = if serial == 0 {
                Key::Unlisted("cc1".into())
            } else {
                Key::Thread(0, serial)
            };
            reading.add(key, Line::of([count], Usage::default()));
        }
        reading.merge_unlisted_threads();
        reading
    };
    let delta = reading([(0, 503), (1, 10)]).since(&reading([(1, 10), (2, 500)]));
    let counts: Vec<_> = delta.lines.values().map(|line| line.counts[0]).collect();
    assert_eq!(counts, [Some(0), Some(3)]);
}
