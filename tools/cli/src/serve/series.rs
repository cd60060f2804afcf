// SPDX-License-Identifier: GPL-2.0

//! The counters of the cgroups and the CPUs. Each grows by what it has gained since the last reading, so
//! none goes backwards when counting starts afresh.

use super::format::labels;
use pmccount_client::{CgroupGain, Measurement, Row};
use std::{collections::BTreeMap, sync::Arc};

/// The figures of one series. They are wider than the module's, which wrap.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Totals {
    /// For each column, the count and then its interrupts' parts. An event that a CPU lacks has none there.
    pub events: Vec<Option<[u128; 3]>>,
    pub clock: u128,
    pub wait: Option<u128>,
    pub switches: u128,
}

impl Totals {
    pub fn of(row: &Row) -> Self {
        let events = row.counts.iter().map(|count| {
            let [hard, soft] = count.interrupts;
            Some([count.get()?, hard, soft].map(u128::from))
        });
        Self {
            events: events.collect(),
            clock: row.clock.into(),
            wait: row.wait.map(u128::from),
            switches: row.switches.into(),
        }
    }

    /// Replaces each figure that `other` has with `operation` on this one's and that.
    fn combine(&mut self, other: &Self, operation: fn(u128, u128) -> u128) {
        self.events
            .resize(self.events.len().max(other.events.len()), None);
        for (own, other) in self.events.iter_mut().zip(&other.events) {
            if let Some(other) = other {
                let own = own.get_or_insert_default();
                *own = [0, 1, 2].map(|part| operation(own[part], other[part]));
            }
        }
        self.clock = operation(self.clock, other.clock);
        if let Some(wait) = other.wait {
            self.wait = Some(operation(self.wait.unwrap_or(0), wait));
        }
        self.switches = operation(self.switches, other.switches);
    }

    pub fn add(&mut self, other: &Self) {
        self.combine(other, u128::saturating_add);
    }

    pub fn subtract(&mut self, other: &Self) {
        self.combine(other, u128::saturating_sub);
    }

    /// The same figures, with each at zero.
    pub fn zeroed(&self) -> Self {
        let mut zeros = self.clone();
        zeros.subtract(self);
        zeros
    }

    pub fn is_zero(&self) -> bool {
        let mut events = self.events.iter().flatten();
        events.all(|parts| *parts == [0; 3])
            && self.clock + self.wait.unwrap_or(0) + self.switches == 0
    }
}

/// The counters of one cgroup.
pub struct CgroupSeries {
    pub labels: String,
    pub totals: Totals,
    is_live: bool,
}

#[derive(Default)]
pub struct Series {
    /// The cgroups that have their own series, by path. Each includes those below it.
    pub cgroups: BTreeMap<Arc<[u8]>, CgroupSeries>,
    /// The sum of the cgroups that are past the limit. It is empty until there has been such a cgroup.
    pub others: Totals,
    pub cpus: BTreeMap<u64, Totals>,
}

impl Series {
    pub fn add_cpus(&mut self, interval: &Measurement) {
        for row in &interval.rows {
            self.cpus.entry(row.id).or_default().add(&Totals::of(row));
        }
    }

    /// Takes in one reading of the cgroups. Of those that `is_wanted` accepts, at most `limit`
    /// have a series, and each keeps it for as long as some cgroup has its path.
    pub fn add_cgroups(
        &mut self,
        cgroups: &[CgroupGain],
        is_wanted: impl Fn(&CgroupGain) -> bool,
        limit: usize,
    ) {
        let mut has_series = vec![false; cgroups.len()];
        for (index, cgroup) in cgroups.iter().enumerate() {
            if let Some(series) = self.cgroups.get_mut(&cgroup.path) {
                has_series[index] = true;
                series.is_live |= !cgroup.is_removed;
                series.add(cgroup);
            }
        }
        self.cgroups
            .retain(|_, series| std::mem::take(&mut series.is_live));
        // The oldest come first, and so do parents.
        let mut is_in_others = vec![false; cgroups.len()];
        for (index, cgroup) in cgroups.iter().enumerate() {
            is_in_others[index] = cgroup.parent.is_some_and(|parent| is_in_others[parent]);
            if has_series[index] || is_in_others[index] || cgroup.is_removed || !is_wanted(cgroup) {
                continue;
            }
            let whole = cgroup.whole.as_ref().map(Totals::of);
            if self.cgroups.len() < limit {
                // An idle cgroup has the same figures as the root, all at zero.
                let root = self.cgroups.values().next();
                let series = CgroupSeries {
                    labels: labels([("cgroup", &*cgroup.path)]),
                    totals: whole
                        .or(root.map(|root| root.totals.zeroed()))
                        .unwrap_or_default(),
                    is_live: false,
                };
                self.cgroups.insert(cgroup.path.clone(), series);
            } else {
                is_in_others[index] = true;
                self.others.add(&whole.unwrap_or_default());
            }
        }
    }
}

impl CgroupSeries {
    fn add(&mut self, cgroup: &CgroupGain) {
        if let Some(whole) = &cgroup.whole {
            self.totals.add(&Totals::of(whole));
        }
    }
}
