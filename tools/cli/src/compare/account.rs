// SPDX-License-Identifier: GPL-2.0

//! Explains the difference between pmccount's counts and perf's.
//!
//! The two tools start and stop counting a few hundred instructions apart. Their kernel-mode counts
//! therefore differ by three constants: one for the exec, one for each thread, and one for each
//! context switch at which perf stops its counters. The constants are measured on calibration
//! programs. A switch is measured to an idle CPU and to another program, and the user's command only
//! chooses a value between those two.

use super::execution::Sample;
use crate::statistics;
use pmccount_client::{
    abi::{encoding::Privilege, event::Event},
    events::Selected,
};

/// The fraction of perf's count that may be unexplained when the tools are said to agree.
pub const TOLERANCE: f64 = 0.01;

/// The most that each constant may be, as a fraction of what perf counts for the whole operation:
/// a run of a program that does nothing, a thread's creation and exit, and a sleep.
///
/// The constants are differences between the tools, so a fault in pmccount could otherwise explain
/// itself away. These limits depend on perf's counts alone. In QEMU's guests the constants are
/// about a fifth of their limits, or less.
const MAX_FRACTIONS: Costs = Costs {
    start: 0.05,
    thread: 0.25,
    switch: 0.5,
};

/// The mean counts of one event at one privilege level, or at both if it could not be split.
#[derive(Clone, Copy, Debug)]
pub struct Part {
    pub event: Event,
    /// pmccount's count.
    pub ours: f64,
    /// perf's count, if perf counted.
    pub perf: Option<f64>,
    pub threads: f64,
    /// The context switches at which perf stopped its counters.
    pub stops: f64,
    /// All context switches.
    pub switches: f64,
    pub calibration: Calibration,
}

impl Part {
    /// Averages the counts at index `column` of `samples`. The costs are left at zero.
    pub fn mean(event: Event, column: usize, samples: &[Sample]) -> Self {
        let mean = |of: &dyn Fn(&Sample) -> u64| {
            statistics::Sample::of(&samples.iter().map(of).collect::<Vec<_>>()).mean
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
            calibration: Calibration::default(),
        }
    }

    /// Takes the counts from the sample in which the tools' difference is the median.
    pub fn median(event: Event, column: usize, samples: &[Sample]) -> Self {
        let mut parts: Vec<_> = samples
            .chunks(1)
            .map(|one| Self::mean(event, column, one))
            .collect();
        parts.sort_by(|a, b| a.difference().total_cmp(&b.difference()));
        parts[parts.len() / 2]
    }

    /// pmccount's count minus perf's, or zero if perf did not count.
    pub fn difference(&self) -> f64 {
        self.perf.map_or(0.0, |perf| self.ours - perf)
    }

    /// The amounts of the difference that are due to the exec, the threads and the switches.
    pub fn explained(&self) -> [f64; 3] {
        let costs = self.costs();
        [
            costs.start,
            costs.thread * self.threads,
            costs.switch * self.stops,
        ]
    }

    /// The costs in this run. Its switches may have been any mixture of the two kinds that are calibrated.
    pub fn costs(&self) -> Costs {
        let Calibration {
            costs, busy_switch, ..
        } = self.calibration;
        let wanted =
            (self.difference() - costs.start - costs.thread * self.threads) / self.stops.max(1.0);
        let switch = wanted.clamp(costs.switch.min(busy_switch), costs.switch.max(busy_switch));
        Costs { switch, ..costs }
    }

    /// The amount of the difference that is not explained.
    pub fn residual(&self) -> f64 {
        self.difference() - self.explained().iter().sum::<f64>()
    }
}

/// pmccount's count minus perf's at each kind of boundary.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Costs {
    /// At the exec.
    pub start: f64,
    /// At a thread's first switch-in and its exit, together.
    pub thread: f64,
    /// At a switch-out at which perf stops its counters, and the switch-in that follows.
    pub switch: f64,
}

impl Costs {
    /// Solves for the costs that give `figure` of three calibration programs.
    fn solve([plain, sleeping, threaded]: [&Part; 3], figure: impl Fn(&Part) -> f64) -> Self {
        let switch = (figure(sleeping) - figure(plain)) / (sleeping.stops - plain.stops).max(1.0);
        let without_switches = |part: &Part| figure(part) - switch * part.stops;
        let thread = (without_switches(threaded) - without_switches(plain))
            / (threaded.threads - plain.threads).max(1.0);
        Self {
            start: without_switches(plain) - thread * plain.threads,
            thread,
            switch,
        }
    }
}

/// The costs of one event on this machine.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Calibration {
    /// The switch in these is to an idle CPU.
    pub costs: Costs,
    /// The cost of a switch to another program, which leaves the caches in another state.
    pub busy_switch: f64,
    /// Whether a measured cost was beyond its limit, and was reduced to it.
    pub is_limited: bool,
}

impl Calibration {
    /// Derives the costs from four programs: one that does nothing, one that sleeps many times, one that
    /// starts many threads, and one that takes turns with a thread that is not counted. In user mode the
    /// tools must agree exactly, so all its costs are zero.
    pub fn from_programs([plain, sleeping, threaded, busy]: &[Part; 4]) -> Self {
        if plain.event.privilege == Privilege::User {
            return Self::default();
        }
        let solve = |switching| {
            let programs = [plain, switching, threaded];
            (
                Costs::solve(programs, Part::difference),
                Costs::solve(programs, |part| part.perf.unwrap_or(0.0)),
            )
        };
        let ((measured, whole), (busy, whole_busy)) = (solve(sleeping), solve(busy));
        let limit = |cost: f64, most: f64| cost.clamp(-most.max(0.0), most.max(0.0));
        let costs = Costs {
            start: limit(measured.start, MAX_FRACTIONS.start * whole.start),
            thread: limit(measured.thread, MAX_FRACTIONS.thread * whole.thread),
            switch: limit(measured.switch, MAX_FRACTIONS.switch * whole.switch),
        };
        let busy_switch = limit(busy.switch, MAX_FRACTIONS.switch * whole_busy.switch);
        Self {
            costs,
            busy_switch,
            is_limited: costs != measured || busy_switch != busy.switch,
        }
    }
}

/// The comparison of one event that the user asked for.
pub struct Account {
    pub event: Selected,
    pub parts: Vec<Part>,
}

impl Account {
    /// Adds up one figure over the privilege levels.
    pub fn sum(&self, of: impl Fn(&Part) -> f64) -> f64 {
        self.parts.iter().map(of).sum()
    }

    /// perf's total, if perf counted.
    pub fn perf(&self) -> Option<f64> {
        self.parts.iter().map(|part| part.perf).sum()
    }

    /// The unexplained fraction of perf's count. The residuals of user and kernel mode are added
    /// without their signs, so that they cannot cancel out.
    pub fn unexplained(&self) -> Option<f64> {
        self.perf()
            .map(|perf| self.sum(|part| part.residual().abs()) / perf.max(1.0))
    }

    /// Whether neither tool has counted anything, as when a hypervisor filters the event out.
    pub fn is_empty(&self) -> bool {
        self.perf() == Some(0.0) && self.sum(|part| part.ours) == 0.0
    }

    /// Whether both tools counted something, and at most [`TOLERANCE`] is unexplained.
    pub fn agrees(&self) -> bool {
        !self.is_empty() && self.unexplained().is_some_and(|share| share <= TOLERANCE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use pmccount_client::events::only;

    /// What perf counts for each whole operation.
    const WHOLE: Costs = Costs {
        start: 2e6,
        thread: 1e5,
        switch: 8e3,
    };
    const USUAL: Costs = Costs {
        start: -3000.0,
        thread: 500.0,
        switch: 800.0,
    };

    /// A run in which pmccount counts `excess` more than perf for each operation.
    fn run(privilege: Privilege, excess: Costs, threads: f64, stops: f64) -> Part {
        let total = |costs: Costs| costs.start + costs.thread * threads + costs.switch * stops;
        Part {
            event: only(privilege, Event::CYCLES),
            ours: total(WHOLE) + total(excess),
            perf: Some(total(WHOLE)),
            threads,
            stops,
            switches: stops,
            calibration: Calibration::default(),
        }
    }

    fn calibrate(privilege: Privilege, excess: Costs) -> Calibration {
        let programs = [(1.0, 2.0), (1.0, 502.0), (101.0, 40.0), (1.0, 302.0)];
        Calibration::from_programs(
            &programs.map(|(threads, stops)| run(privilege, excess, threads, stops)),
        )
    }

    #[test]
    fn the_costs_are_recovered_and_user_mode_is_given_none() {
        let recovered = Calibration {
            costs: USUAL,
            busy_switch: USUAL.switch,
            is_limited: false,
        };
        assert_eq!(calibrate(Privilege::Kernel, USUAL), recovered);
        assert_eq!(calibrate(Privilege::User, USUAL), Calibration::default());
    }

    #[test]
    fn an_error_that_the_calibration_shares_is_not_explained_away() {
        let outcome = |excess| {
            let calibration = calibrate(Privilege::Kernel, excess);
            let part = Part {
                calibration,
                ..run(Privilege::Kernel, excess, 20.0, 1000.0)
            };
            let account = Account {
                event: Event::CYCLES.into(),
                parts: vec![part],
            };
            (account.agrees(), calibration.is_limited)
        };
        assert_eq!(outcome(USUAL), (true, false));
        for excess in [
            // pmccount counts everything twice.
            WHOLE,
            Costs {
                start: 5e5,
                ..USUAL
            },
            Costs {
                thread: -5e4,
                ..USUAL
            },
            Costs {
                switch: 5e3,
                ..USUAL
            },
        ] {
            assert_eq!(outcome(excess), (false, true), "{excess:?}");
        }
    }

    #[test]
    fn a_switch_may_cost_anything_between_the_two_kinds() {
        let residual = |switch| {
            let calibration = Calibration {
                costs: USUAL,
                busy_switch: 500.0,
                is_limited: false,
            };
            Part {
                calibration,
                ..run(Privilege::Kernel, Costs { switch, ..USUAL }, 1.0, 1000.0)
            }
            .residual()
        };
        assert_eq!(
            [400.0, 500.0, 650.0, 800.0, 900.0].map(residual),
            [-1e5, 0.0, 0.0, 0.0, 1e5]
        );
    }

    #[test]
    fn a_count_at_the_wrong_privilege_level_is_no_agreement() {
        let part = |privilege, start| {
            run(
                privilege,
                Costs {
                    start,
                    ..Costs::default()
                },
                0.0,
                0.0,
            )
        };
        let account = |error: f64| Account {
            event: Event::CYCLES.into(),
            parts: vec![
                part(Privilege::User, error),
                part(Privilege::Kernel, -error),
            ],
        };
        assert!(account(20_000.0).agrees() && !account(20_001.0).agrees());
    }
}
