// SPDX-License-Identifier: GPL-2.0

//! Accounting for the difference between the two tools' counts.
//!
//! They start and stop a few instructions apart. So in kernel mode they differ by a constant for
//! the exec, one for each thread, and one for each switch at which perf stops its counters.

use super::execution::Sample;
use crate::abi::event::{Event, Privilege};

/// The share of perf's count that may go unexplained.
pub const TOLERANCE: f64 = 0.01;

/// The means of one event in one mode, or in both where the CPU cannot tell them apart.
#[derive(Clone, Copy, Debug)]
pub struct Part {
    pub event: Event,
    pub ours: f64,
    pub perf: Option<f64>,
    pub threads: f64,
    /// The switches at which perf stopped its counters, and all of them.
    pub stops: f64,
    pub switches: f64,
    pub costs: Costs,
}

impl Part {
    /// The event at `column` of some samples, with no costs.
    pub fn of(event: Event, column: usize, samples: &[Sample]) -> Self {
        let mean = |of: &dyn Fn(&Sample) -> u64| {
            samples.iter().map(|sample| of(sample) as f64).sum::<f64>() / samples.len() as f64
        };
        Self {
            event,
            ours: mean(&|sample| sample.ours[column]),
            perf: samples
                .iter()
                .all(|sample| !sample.perf.is_empty())
                .then(|| mean(&|sample| sample.perf[column])),
            threads: mean(&|sample| sample.threads),
            stops: mean(&|sample| {
                sample
                    .switches
                    .saturating_sub(sample.handovers.unwrap_or(0))
            }),
            switches: mean(&|sample| sample.switches),
            costs: Costs::default(),
        }
    }

    /// The same of the one sample whose difference is the median.
    pub fn median(event: Event, column: usize, samples: &[Sample]) -> Self {
        let mut parts: Vec<_> = samples
            .chunks(1)
            .map(|one| Self::of(event, column, one))
            .collect();
        parts.sort_by(|a, b| a.difference().total_cmp(&b.difference()));
        parts[parts.len() / 2]
    }

    pub fn difference(&self) -> f64 {
        self.perf.map_or(0.0, |perf| self.ours - perf)
    }

    /// What the start, the exits and the switch code account for.
    pub fn explained(&self) -> [f64; 3] {
        [
            self.costs.start,
            self.costs.exit * self.threads,
            self.costs.switch * self.stops,
        ]
    }

    pub fn rest(&self) -> f64 {
        self.difference() - self.explained().iter().sum::<f64>()
    }
}

/// What pmccount counts and perf does not, at each kind of boundary.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Costs {
    pub start: f64,
    /// A thread's first switch in, and its exit.
    pub exit: f64,
    pub switch: f64,
}

impl Costs {
    /// Solves for them, from a program that does nothing, the same with many sleeps, and the same
    /// with many threads. User mode has none.
    pub fn measured([plain, sleepy, threaded]: [Part; 3]) -> Self {
        if plain.event.privilege == Privilege::User {
            return Self::default();
        }
        let switch =
            (sleepy.difference() - plain.difference()) / (sleepy.stops - plain.stops).max(1.0);
        let at_ends = |part: Part| part.difference() - switch * part.stops;
        let exit =
            (at_ends(threaded) - at_ends(plain)) / (threaded.threads - plain.threads).max(1.0);
        Self {
            start: at_ends(plain) - exit * plain.threads,
            exit,
            switch,
        }
    }
}

/// One event that the user asked for.
pub struct Account {
    pub event: Event,
    pub parts: Vec<Part>,
}

impl Account {
    pub fn sum(&self, of: impl Fn(&Part) -> f64) -> f64 {
        self.parts.iter().map(of).sum()
    }

    pub fn perf(&self) -> Option<f64> {
        self.parts.iter().map(|part| part.perf).sum()
    }

    /// The unexplained share of perf's count. Errors in the two modes do not cancel out.
    pub fn unexplained(&self) -> Option<f64> {
        self.perf()
            .map(|perf| self.sum(|part| part.rest().abs()) / perf.max(1.0))
    }

    pub fn agrees(&self) -> bool {
        self.unexplained().is_some_and(|share| share <= TOLERANCE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::events::only;

    fn part(privilege: Privilege, difference: f64, threads: f64, stops: f64) -> Part {
        let event = only(privilege, Event::CYCLES);
        Part {
            event,
            ours: 1e6 + difference,
            perf: Some(1e6),
            threads,
            stops,
            switches: stops,
            costs: Costs::default(),
        }
    }

    #[test]
    fn the_costs_are_recovered_and_user_mode_is_given_none() {
        let runs = |privilege| {
            [(1.0, 2.0), (1.0, 502.0), (101.0, 40.0)].map(|(threads, stops)| {
                part(
                    privilege,
                    -3000.0 + 500.0 * threads + 800.0 * stops,
                    threads,
                    stops,
                )
            })
        };
        assert_eq!(
            Costs::measured(runs(Privilege::Kernel)),
            Costs {
                start: -3000.0,
                exit: 500.0,
                switch: 800.0
            }
        );
        assert_eq!(Costs::measured(runs(Privilege::User)), Costs::default());
    }

    #[test]
    fn a_count_in_the_wrong_mode_is_no_agreement() {
        let account = |error: f64| Account {
            event: Event::CYCLES,
            parts: vec![
                part(Privilege::User, error, 1.0, 0.0),
                part(Privilege::Kernel, -error, 1.0, 0.0),
            ],
        };
        assert!(account(10_000.0).agrees() && !account(10_001.0).agrees());
    }
}
