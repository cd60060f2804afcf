// SPDX-License-Identifier: GPL-2.0

//! The counts of some targets at one moment, and the statistics of several runs.

use crate::{abi::flaw::Flaw, cli::Stat, module::Target};
use anyhow::Result;
use std::{collections::BTreeMap, time::Duration};

/// How the totals are divided into lines.
#[derive(Clone, Copy)]
pub enum Split {
    None,
    ByThread,
    ByKind,
}

impl From<&Stat> for Split {
    fn from(options: &Stat) -> Self {
        match (options.per_thread, options.per_core_type) {
            (true, _) => Self::ByThread,
            (_, true) => Self::ByKind,
            _ => Self::None,
        }
    }
}

/// Whose counts a line has.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    Total,
    /// The thread with this ID.
    Thread(u64),
    /// The kind of core with this name.
    Kind(String),
}

/// The counts of one thread, of one kind of core, or of everything.
#[derive(Clone, Default)]
pub struct Line {
    /// A thread's name.
    pub name: Vec<u8>,
    /// A thread's process.
    pid: Option<u64>,
    /// The count of each event, or `None` if it does not exist on this line's kind of core.
    pub counts: Vec<Option<u64>>,
}

impl Line {
    fn of(counts: Vec<u64>) -> Self {
        let counts = counts.into_iter().map(Some).collect();
        Self {
            counts,
            ..Self::default()
        }
    }

    /// Replaces each count with the result of `operation` on it and the same count of `other`.
    fn combine(&mut self, other: &Self, operation: fn(u64, u64) -> u64) {
        for (count, operand) in self.counts.iter_mut().zip(&other.counts) {
            *count = count.map(|count| operation(count, operand.unwrap_or(0)));
        }
    }
}

/// The counts of all of `stat`'s targets at one moment.
#[derive(Clone, Default)]
pub struct Reading {
    pub elapsed: Duration,
    pub flaw: Option<String>,
    pub mode: String,
    pub switches: u64,
    pub migrations: u64,
    pub lines: BTreeMap<Key, Line>,
    /// For each event, whether its total is zero and it has never been seen to count.
    pub unproven: Vec<bool>,
}

impl Reading {
    fn add(&mut self, key: Key, line: Line) {
        self.lines
            .entry(key)
            .and_modify(|sum| sum.combine(&line, u64::wrapping_add))
            .or_insert(line);
    }

    /// Reads the current counts of `targets`, without having the counters checked.
    pub fn take(targets: &[Target<'_>], split: Split, elapsed: Duration) -> Result<Self> {
        let mut reading = Self {
            elapsed,
            unproven: vec![true; targets[0].events.len()],
            ..Self::default()
        };
        targets
            .iter()
            .try_for_each(|target| reading.add_target(target, split))?;
        Ok(reading)
    }

    fn add_target(&mut self, target: &Target<'_>, split: Split) -> Result<()> {
        let (threads, kinds) = match split {
            Split::None => (Vec::new(), Vec::new()),
            Split::ByThread => (target.threads()?, Vec::new()),
            Split::ByKind => (Vec::new(), target.by_kind()?),
        };
        // The totals are read last, so that their validity covers the rows too. Only one flaw
        // spoils the rows of kinds and leaves the totals right.
        let totals = target.totals()?;
        let new_kind = kinds
            .iter()
            .any(|row| !row.is_valid)
            .then(|| Flaw::NewKind.to_string());
        self.flaw = self.flaw.take().or(totals.flaw()).or(new_kind);
        self.mode = totals.get("mode").unwrap_or_default().into();
        self.switches += totals.number("switches")?;
        self.migrations += totals.number("migrations")?;
        for (is_unproven, event) in self.unproven.iter_mut().zip(&target.events) {
            *is_unproven &= totals.is_unproven(event);
        }
        for row in threads {
            let (name, pid) = (row.name, row.pid.parse().ok());
            self.add(
                Key::Thread(row.tid),
                Line {
                    name,
                    pid,
                    ..Line::of(row.counts)
                },
            );
        }
        for row in kinds {
            let counts = row.counts;
            self.add(
                Key::Kind(row.kind),
                Line {
                    counts,
                    ..Line::default()
                },
            );
        }
        if let Split::None = split {
            self.add(Key::Total, Line::of(totals.counts(&target.events)?));
        }
        Ok(())
    }

    /// Returns the counts of the interval from `before` to this reading.
    pub fn since(&self, before: &Self) -> Self {
        let mut delta = self.clone();
        for (key, earlier) in &before.lines {
            // If a thread's row has disappeared, its counts have moved. They are either in row 0,
            // which sums the ended threads past the limit, or under the process's ID, which a
            // thread takes over when it calls exec.
            let new_row = [
                Some(key.clone()),
                Some(Key::Thread(0)),
                earlier.pid.map(Key::Thread),
            ]
            .into_iter()
            .flatten()
            .find(|new_row| delta.lines.contains_key(new_row));
            if let Some(line) = new_row.and_then(|new_row| delta.lines.get_mut(&new_row)) {
                line.combine(earlier, u64::saturating_sub);
            }
        }
        delta
    }
}

/// The mean of a count over several runs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Mean {
    pub value: u64,
    /// The standard error as a percentage of the mean, which is what perf prints after `+-`.
    pub spread: f64,
}

impl Mean {
    pub fn of(samples: impl Iterator<Item = u64>) -> Self {
        let samples: Vec<_> = samples.collect();
        let (runs, sum) = (
            samples.len().max(1),
            samples.iter().copied().map(u128::from).sum::<u128>(),
        );
        let mean = sum as f64 / runs as f64;
        let squares: f64 = samples
            .iter()
            .map(|&sample| (sample as f64 - mean).powi(2))
            .sum();
        let error = (squares / (runs as f64 * (runs as f64 - 1.0))).sqrt();
        Self {
            value: ((sum + runs as u128 / 2) / runs as u128) as u64,
            spread: if runs > 1 && sum != 0 {
                100.0 * error / mean
            } else {
                0.0
            },
        }
    }
}

#[test]
fn the_spread_is_the_standard_error_of_the_mean() {
    let of = |samples: &[u64]| Mean::of(samples.iter().copied());
    assert_eq!(
        of(&[90, 110]),
        Mean {
            value: 100,
            spread: 10.0
        }
    );
    assert_eq!(
        of(&[u64::MAX - 1]),
        Mean {
            value: u64::MAX - 1,
            spread: 0.0
        }
    );
    assert_eq!(
        of(&[0, 0]),
        Mean {
            value: 0,
            spread: 0.0
        }
    );
}

#[test]
fn a_thread_that_changes_rows_is_not_counted_again() {
    let reading = |lines: &[(u64, u64)]| {
        let mut reading = Reading::default();
        for &(tid, count) in lines {
            let pid = Some(7);
            reading.add(
                Key::Thread(tid),
                Line {
                    pid,
                    ..Line::of(vec![count])
                },
            );
        }
        reading
    };
    let before = reading(&[(7, 10), (8, 500)]);
    for now in [&[(7, 10), (7, 503)], &[(0, 503), (7, 10)]] {
        let delta = reading(now).since(&before);
        assert_eq!(
            delta
                .lines
                .values()
                .filter_map(|line| line.counts[0])
                .sum::<u64>(),
            3
        );
    }
}
