// SPDX-License-Identifier: GPL-2.0

//! The counts of some targets at one moment, and the statistics of several runs.

use crate::module::Target;
use anyhow::Result;
use std::{collections::BTreeMap, time::Duration};

/// The counts of one thread, or the totals of all threads.
#[derive(Clone, Default)]
pub struct Line {
    pub name: Vec<u8>,
    pid: Option<u64>,
    pub counts: Vec<u64>,
}

/// The counts of all of `stat`'s targets at one moment.
#[derive(Clone, Default)]
pub struct Reading {
    pub elapsed: Duration,
    pub flaw: Option<String>,
    pub mode: String,
    pub switches: u64,
    pub migrations: u64,
    /// With `--per-thread`, a line for each thread ID. Otherwise a single line, whose key is
    /// `None`.
    pub lines: BTreeMap<Option<u64>, Line>,
}

impl Reading {
    fn add(&mut self, thread: Option<u64>, pid: Option<u64>, name: Vec<u8>, counts: &[u64]) {
        let line = self.lines.entry(thread).or_insert_with(|| Line {
            name,
            pid,
            counts: vec![0; counts.len()],
        });
        line.counts
            .iter_mut()
            .zip(counts)
            .for_each(|(sum, count)| *sum += count);
    }

    /// Reads the current counts of `targets`, without having the counters checked.
    pub fn take(targets: &[Target<'_>], per_thread: bool, elapsed: Duration) -> Result<Self> {
        let mut reading = Self {
            elapsed,
            ..Self::default()
        };
        for target in targets {
            let rows = if per_thread {
                target.threads()?
            } else {
                Vec::new()
            };
            let totals = target.totals()?;
            reading.flaw = reading.flaw.or(totals.flaw());
            reading.mode = totals.get("mode").unwrap_or_default().into();
            reading.switches += totals.number("switches")?;
            reading.migrations += totals.number("migrations")?;
            for row in rows {
                reading.add(Some(row.tid), row.pid.parse().ok(), row.name, &row.counts);
            }
            if !per_thread {
                reading.add(None, None, Vec::new(), &totals.counts(&target.events)?);
            }
        }
        Ok(reading)
    }

    /// Returns the counts of the interval from `before` to this reading.
    pub fn since(&self, before: &Self) -> Self {
        let mut delta = self.clone();
        for (thread, earlier) in &before.lines {
            // If a thread's row has disappeared, its counts have moved. They are either in row 0,
            // which sums the ended threads past the limit, or under the process's ID, which a
            // thread takes over when it calls exec.
            let new_row = [*thread, Some(0), earlier.pid]
                .into_iter()
                .find(|new_row| delta.lines.contains_key(new_row));
            if let Some(line) = new_row.and_then(|new_row| delta.lines.get_mut(&new_row)) {
                line.counts
                    .iter_mut()
                    .zip(&earlier.counts)
                    .for_each(|(count, earlier)| *count = count.saturating_sub(*earlier));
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
            reading.add(Some(tid), Some(7), Vec::new(), &[count]);
        }
        reading
    };
    let before = reading(&[(7, 10), (8, 500)]);
    for now in [&[(7, 10), (7, 503)], &[(0, 503), (7, 10)]] {
        let delta = reading(now).since(&before);
        assert_eq!(
            delta.lines.values().map(|line| line.counts[0]).sum::<u64>(),
            3
        );
    }
}
