// SPDX-License-Identifier: GPL-2.0

//! The workloads' counters, as one client sees them.
//!
//! Two sums must come out right: that of the values in each answer, and that of the increases that
//! Prometheus finds. Prometheus finds no increase in a series' first sample, or in one that ends. So a
//! count that it must not take for an increase stands in a series that never changes. Such a series has the
//! label `as_of`, and ends when another takes its place.
//!
//! ```text
//!                                       job   (new)   (merged)    sum   increase
//!   the job runs, and is seen at once     0      50          -     50          0
//!   the next answer                      50       -          -     50         50
//!   its series ends, long afterwards      -       -         50     50          0
//! ```

use super::{format::labels, series::Totals};
use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

/// How long a workload that has ended keeps its series at least, in case it starts again. They are merged
/// in batches, so it may be twice as long.
pub const KEPT_FOR: Duration = Duration::from_secs(600);

/// What one workload has done since the last reading.
pub struct Gain {
    /// Its labels, as text. A workload that is filtered out has none.
    pub labels: Option<Arc<str>>,
    pub totals: Option<Totals>,
}

#[derive(Clone)]
struct Series {
    total: Totals,
    /// What the last answer had, if it has been in one.
    shown: Option<Totals>,
    /// The last readings in which it had a cgroup, and in which it had counted something.
    last_seen: Instant,
    last_active: Instant,
}

/// A series that never changes.
#[derive(Clone, Default)]
struct Constant {
    labels: String,
    value: Totals,
}

impl Constant {
    /// Begins another series, for `name`, whose value is greater by `more`.
    fn add(&mut self, name: &str, more: &Totals) {
        if more.is_zero() {
            return;
        }
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let as_of = format!("{:.3}", now.as_secs_f64());
        self.labels = labels([("workload", name.as_bytes()), ("as_of", as_of.as_bytes())]);
        self.value.add(more);
    }
}

#[derive(Clone, Default)]
pub struct View {
    /// By their labels.
    series: BTreeMap<Arc<str>, Series>,
    /// What has been counted by workloads that had no series to show it in.
    others: Totals,
    /// The last values of the series that have ended.
    merged: Constant,
    /// What the last answer has held back from the new series.
    new: Constant,
    /// How many workloads have been merged for want of room.
    pub merges: u64,
}

impl View {
    /// Takes in the reading from the time `now`, and then keeps at most `limit` series.
    pub fn add(&mut self, gains: &[Gain], now: Instant, limit: usize) {
        for gain in gains {
            let Some(labels) = &gain.labels else {
                if let Some(totals) = &gain.totals {
                    self.others.add(totals);
                }
                continue;
            };
            match (self.series.get_mut(labels), &gain.totals) {
                (Some(series), Some(totals)) => {
                    series.total.add(totals);
                    (series.last_seen, series.last_active) = (now, now);
                }
                (Some(series), None) => series.last_seen = now,
                (None, Some(totals)) => {
                    let series = Series {
                        total: totals.clone(),
                        shown: None,
                        last_seen: now,
                        last_active: now,
                    };
                    self.series.insert(labels.clone(), series);
                }
                (None, None) => {}
            }
        }
        self.merge_ended(now);
        self.merge_idle(limit);
    }

    /// Merges the workloads that ended long ago. Every client that is still asking has seen their totals.
    fn merge_ended(&mut self, now: Instant) {
        let age = |series: &Series| now.duration_since(series.last_seen);
        if self
            .series
            .values()
            .all(|series| age(series) <= 2 * KEPT_FOR)
        {
            return;
        }
        let mut sum = Totals::default();
        self.series.retain(|_, series| {
            if age(series) > KEPT_FOR {
                sum.add(&series.total);
            }
            age(series) <= KEPT_FOR
        });
        self.merged.add("(merged)", &sum);
    }

    /// Merges the workloads that have had least time on a CPU since they were last shown, until `limit` are left.
    fn merge_idle(&mut self, limit: usize) {
        let excess = self.series.len().saturating_sub(limit);
        if excess == 0 {
            return;
        }
        let mut ranked = Vec::with_capacity(self.series.len());
        for (labels, series) in &self.series {
            let unshown = series.total.clock - series.shown.as_ref().map_or(0, |shown| shown.clock);
            ranked.push((
                unshown,
                series.last_seen,
                series.last_active,
                labels.clone(),
            ));
        }
        ranked.select_nth_unstable(excess - 1);
        let mut all_shown = Totals::default();
        for (.., labels) in &ranked[..excess] {
            if let Some(Series {
                mut total, shown, ..
            }) = self.series.remove(labels)
            {
                let shown = shown.unwrap_or_default();
                total.subtract(&shown);
                self.others.add(&total);
                all_shown.add(&shown);
            }
        }
        self.merged.add("(merged)", &all_shown);
        self.merges += excess as u64;
    }

    /// Decides what the next answer has. With `starts_at_zero`, a series is zero in the first that has it.
    pub fn prepare_answer(&mut self, starts_at_zero: bool) {
        let mut held_back = Totals::default();
        for series in self.series.values_mut() {
            match &mut series.shown {
                Some(shown) => shown.clone_from(&series.total),
                None if starts_at_zero => {
                    held_back.add(&series.total);
                    series.shown = Some(series.total.zeroed());
                }
                None => series.shown = Some(series.total.clone()),
            }
        }
        self.new = Constant::default();
        self.new.add("(new)", &held_back);
        // This series is there from the first answer, so that none of its increases is missed.
        if let Some(any) = self.series.values().next() {
            self.others.add(&any.total.zeroed());
        }
    }

    /// The labels and the values of the series in that answer.
    pub fn samples(&self) -> Vec<(&str, &Totals)> {
        let mut samples = Vec::with_capacity(self.series.len() + 3);
        for (labels, series) in &self.series {
            samples.extend(series.shown.as_ref().map(|shown| (&**labels, shown)));
        }
        if !self.series.is_empty() || !self.others.is_zero() {
            samples.push((r#"workload="(others)""#, &self.others));
        }
        for constant in [&self.merged, &self.new] {
            if !constant.value.is_zero() {
                samples.push((&constant.labels, &constant.value));
            }
        }
        samples
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::HashMap;

    fn gain(name: &str, clock: u128) -> Gain {
        Gain {
            labels: Some(name.into()),
            totals: (clock != 0).then(|| Totals {
                clock,
                ..Totals::default()
            }),
        }
    }

    /// Keeps what Prometheus would: each series' last value, and the sum of its increases.
    #[derive(Default)]
    struct Scraper {
        last: HashMap<String, u128>,
        increases: HashMap<String, u128>,
    }

    impl Scraper {
        /// Scrapes `view`, and returns the sum of the values.
        fn scrape(&mut self, view: &mut View) -> u128 {
            // Two constants must not get the same time.
            std::thread::sleep(Duration::from_millis(2));
            view.prepare_answer(true);
            for (labels, totals) in view.samples() {
                if let Some(before) = self.last.insert(labels.into(), totals.clock) {
                    let increase = totals.clock.checked_sub(before).unwrap_or(totals.clock);
                    *self.increases.entry(labels.into()).or_default() += increase;
                }
            }
            view.samples().iter().map(|(_, totals)| totals.clock).sum()
        }
    }

    #[test]
    fn values_and_increases_both_add_up_through_100_000_short_jobs() {
        let (mut view, mut scraper, start) = (View::default(), Scraper::default(), Instant::now());
        view.add(&[gain("steady", 1)], start, 50);
        let mut total = scraper.scrape(&mut view);
        for round in 0..100u32 {
            let mut gains: Vec<_> = (0..1000)
                .map(|job| gain(&format!("{round}.{job}"), 1 + job % 7))
                .collect();
            gains.extend([gain("steady", 100), gain(&format!("big {round}"), 5000)]);
            total += gains
                .iter()
                .flat_map(|gain| &gain.totals)
                .map(|totals| totals.clock)
                .sum::<u128>();
            view.add(&gains, start + Duration::from_secs(15) * round, 50);
            assert_eq!(scraper.scrape(&mut view), total);
            assert!(view.samples().len() <= 53);
        }
        assert_eq!(scraper.scrape(&mut view), total);
        assert_eq!(scraper.increases.values().sum::<u128>(), total);
        assert_eq!(scraper.increases["steady"], 10_001);
        assert!((0..100).all(|round| scraper.increases[&format!("big {round}")] == 5000));
        assert_eq!(view.merges, 100 * 1001 + 1 - 50);
    }

    #[test]
    fn a_workload_that_has_ended_is_merged_in_time_and_an_idle_one_is_not() {
        let (mut view, mut scraper, start) = (View::default(), Scraper::default(), Instant::now());
        view.add(&[gain("idle", 3), gain("job", 50)], start, 50);
        for (minutes, has_job) in [(0, true), (19, true), (21, false)] {
            view.add(
                &[gain("idle", 0)],
                start + Duration::from_secs(60 * minutes),
                50,
            );
            assert_eq!(scraper.scrape(&mut view), 53);
            assert_eq!(
                view.series.keys().map(|name| &**name).collect::<Vec<_>>(),
                ["idle", "job"][..1 + usize::from(has_job)]
            );
        }
        // It runs again, and its series starts again from zero.
        view.add(&[gain("job", 70)], start + Duration::from_secs(1300), 50);
        assert_eq!(
            [scraper.scrape(&mut view), scraper.scrape(&mut view)],
            [123; 2]
        );
        assert_eq!(
            (
                scraper.increases["job"],
                scraper.increases.values().sum(),
                view.merges
            ),
            (120, 123u128, 0)
        );
    }
}
