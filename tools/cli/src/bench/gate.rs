// SPDX-License-Identifier: GPL-2.0

//! Whether one rise is over its limit, when the counts may be noisy. help/bench.txt has the rule.

use super::baseline::{SavedEvent, RESOURCES};
use crate::{
    cli::{Limit, Usage},
    statistics::{self, Sample},
};
use anyhow::Result;
use itertools::Itertools;
use pmccount_client::text::quoted;

/// How sure the gate must be that a rise is not noise.
const CONFIDENCE: f64 = 0.999;
/// What a few interrupts add to `instructions:u` on x86.
const FEW: u64 = 4;
/// The share of a count by which the interrupts of one day may differ from those of another.
const DRIFT: f64 = 1e-5;
/// The share of a count that is too little noise to complain of, however low the limit.
const NEGLIGIBLE: f64 = 1e-4;
/// The noise that one run of anything but `instructions:u` is taken to have, as a share of its count.
const UNSEEN_NOISE: f64 = 0.03;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Within,
    Over,
    /// The noise could hide a rise that is well over the limit.
    TooNoisy,
}

/// How far apart noise alone could put the means of `event`.
fn noise(event: &str, reference: &Sample, sample: &Sample) -> f64 {
    let range = (reference.max - reference.min).max(sample.max - sample.min);
    let drift = DRIFT * reference.mean;
    let margin = match (reference.runs, sample.runs) {
        (1, 1) => None,
        // A single run is held against the prediction interval of the other side's.
        (1, runs) | (runs, 1) => {
            let many = if reference.runs > 1 {
                reference
            } else {
                sample
            };
            let of_mean = statistics::margin(many, &Sample::of(&[0, 0]), CONFIDENCE);
            of_mean.map(|margin| margin * (runs as f64 + 1.0).sqrt())
        }
        _ => statistics::margin(reference, sample, CONFIDENCE),
    };
    match margin {
        Some(_) if range == 0 => 0.0,
        // Student's t makes far too much of one interrupt in three runs.
        Some(margin) if range <= FEW => margin.min(range as f64) + drift,
        Some(margin) => margin + drift,
        None if reference.min == sample.min => 0.0,
        None if event == "instructions:u" => FEW as f64 + drift,
        None => UNSEEN_NOISE * reference.mean,
    }
}

/// Holds the rise from `reference` to `sample`, which are counts of `event`, against a `limit` in percent.
pub fn judge(event: &str, reference: &Sample, sample: &Sample, limit: f64) -> Verdict {
    let (rise, noise) = (
        sample.mean - reference.mean,
        noise(event, reference, sample),
    );
    let is_over = |amount: f64| amount > 0.0 && reference.percent(amount) > limit;
    if is_over(rise) && rise > noise {
        return Verdict::Over;
    }
    let is_negligible = noise <= FEW as f64 + NEGLIGIBLE * reference.mean;
    if is_over(rise + noise) && is_over(noise) && !is_negligible {
        return Verdict::TooNoisy;
    }
    Verdict::Within
}

/// The limits of `--fail-over`. A later one takes the place of an earlier.
#[derive(Clone, Copy)]
pub struct Limits<'a>(pub &'a [Limit]);

impl Limits<'_> {
    /// The one that is given for `name`.
    pub fn named(self, name: &str) -> Option<f64> {
        let own = self
            .0
            .iter()
            .rfind(|limit| limit.event.as_deref() == Some(name));
        own.map(|limit| limit.percent)
    }

    pub fn of_event(self, event: &SavedEvent) -> Option<f64> {
        let general = self.0.iter().rfind(|limit| limit.event.is_none());
        let own = self.named(&event.label).or(self.named(&event.event));
        own.or(general.map(|limit| limit.percent))
    }

    /// Refuses a limit that would gate nothing, and parts that no limit would gate.
    pub fn check(self, events: &[SavedEvent], gates_parts: bool) -> Result<()> {
        let has_limit = events.iter().any(|event| self.of_event(event).is_some());
        let labels = events.iter().map(|event| &*event.label);
        let known = labels
            .chain(RESOURCES.map(|(name, _)| name))
            .unique()
            .collect_vec();
        for name in self.0.iter().filter_map(|limit| limit.event.as_deref()) {
            let is_part = name.starts_with("region.") || name.starts_with("function.");
            Usage::check([(is_part, "--fail-over takes an event's name; add --gate-parts to hold each region and function to that limit")])?;
            if !known.contains(&name) && events.iter().all(|event| event.event != name) {
                let known = known.iter().map(quoted).join(", ");
                Err(Usage(format!("--fail-over names {}, which is not counted; give it to -e, or name one of {known}", quoted(name))))?;
            }
        }
        Usage::check([(
            gates_parts && !has_limit,
            "--gate-parts needs a limit for an event; give one to --fail-over",
        )])
    }
}

#[cfg(test)]
mod tests {
    use super::{Verdict::*, *};

    fn verdict(event: &str, reference: &[u64], counts: &[u64], limit: f64) -> Verdict {
        judge(event, &Sample::of(reference), &Sample::of(counts), limit)
    }

    #[test]
    fn exact_counts_are_held_to_the_limit_exactly() {
        for (reference, counts, limit, expected) in [
            (1_000_000_000, 1_000_000_001, 0.0, Over),
            (1000, 1001, 0.1, Within),
            (1000, 1002, 0.1, Over),
            (1000, 999, 0.0, Within),
            (0, 0, 0.0, Within),
            (0, 1, 1000.0, Over),
        ] {
            assert_eq!(
                verdict("cycles", &[reference; 2], &[counts; 3], limit),
                expected
            );
        }
    }

    #[test]
    fn one_run_is_given_the_usual_noise_of_its_event() {
        for (event, count, expected) in [
            ("instructions:u", 1001, Within),
            ("instructions:u", 1010, Over),
            ("instructions", 1010, TooNoisy),
            ("cycles:u", 1000, Within),
            ("cycles:u", 1010, TooNoisy),
            ("cycles:u", 1100, Over),
        ] {
            assert_eq!(
                verdict(event, &[1000], &[count], 0.0),
                expected,
                "{event} {count}"
            );
        }
    }

    #[test]
    fn one_run_is_held_against_the_prediction_interval_of_many() {
        // The deviation is 105.4 and t is 4.781, so the interval is 1100 ± 528.5.
        let many = [[1000, 1200]; 5].concat();
        assert_eq!(verdict("cycles:u", &many, &[1628], 0.0), TooNoisy);
        assert_eq!(verdict("cycles:u", &many, &[1629], 0.0), Over);
    }

    #[test]
    fn noise_never_fails_and_never_lets_twice_the_limit_pass() {
        let mut random = fastrand::Rng::with_seed(1);
        // A count, the most that noise adds to it, a limit, a planted rise, and the verdict without that.
        for (count, noise, limit, rise, expected) in [
            (1_000_000, 20, 0.0, 100, Within),
            (100, 1, 0.0, 3, Within),
            (1_000_000, 20_000, 2.0, 45_000, Within),
            (1_000_000, 20_000, 0.1, 45_000, TooNoisy),
        ] {
            for _ in 0..100 {
                let [old, same, more] = [0, 0, rise]
                    .map(|rise| [(); 10].map(|()| count + rise + random.u64(0..=noise)));
                let found = verdict("", &old, &same, limit);
                assert!(
                    found == expected
                        || found == Within && Sample::of(&same).mean < Sample::of(&old).mean,
                    "{old:?} {same:?}"
                );
                assert_eq!(verdict("", &old, &more, limit), Over, "{old:?} {more:?}");
            }
        }
    }
}
