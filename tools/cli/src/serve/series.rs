// SPDX-License-Identifier: GPL-2.0

//! The counters that are exported. Each grows by what its row has gained since the last reading, so
//! none goes backwards when counting starts afresh.

use pmccount_client::{Measurement, Owner, Row};
use std::collections::BTreeMap;

/// The count of each event, by its column. An event that a CPU's kind of core lacks has none there.
pub type Counts = BTreeMap<usize, u64>;

fn add_gain(sum: &mut Counts, gain: &Row) {
    for (column, count) in gain.counts.iter().enumerate() {
        if let Some(count) = count.get() {
            let sum = sum.entry(column).or_default();
            *sum = sum.wrapping_add(count);
        }
    }
}

/// The path of the cgroup above `path`, which is not the root's.
fn parent_of(path: &[u8]) -> &[u8] {
    let last_slash = path.iter().rposition(|&byte| byte == b'/');
    &path[..last_slash.unwrap_or(0).max(1)]
}

#[derive(Default)]
pub struct Series {
    /// The cgroups that have their own series, by path. Each includes those below it.
    pub cgroups: BTreeMap<Vec<u8>, Counts>,
    /// The sum of the cgroups that have none. It is empty until there has been such a cgroup.
    pub others: Counts,
    pub cpus: BTreeMap<u64, Counts>,
}

impl Series {
    pub fn add_cpus(&mut self, interval: &Measurement) {
        for row in &interval.rows {
            add_gain(self.cpus.entry(row.id).or_default(), row);
        }
    }

    /// Takes in an interval of the cgroups. A cgroup keeps its series until it is removed, and at most
    /// `limit` have one.
    pub fn add_cgroups(&mut self, interval: &Measurement, limit: usize) {
        self.cgroups
            .retain(|path, _| interval.row(&Owner::Cgroup(path.clone())).is_some());
        // The oldest come first, and so do parents.
        let mut rows: Vec<_> = interval.rows.iter().collect();
        rows.sort_by_key(|row| row.id);
        for row in rows {
            let Owner::Cgroup(path) = &row.owner else {
                continue;
            };
            // Otherwise its counts are in those of a cgroup above it, which has no series either.
            if path == b"/" || self.cgroups.contains_key(parent_of(path)) {
                let has_room = self.cgroups.len() < limit || self.cgroups.contains_key(path);
                let sum = if has_room {
                    self.cgroups.entry(path.clone()).or_default()
                } else {
                    &mut self.others
                };
                add_gain(sum, row);
            }
        }
    }
}

#[test]
fn counters_only_grow_and_those_past_the_limit_are_summed_once() {
    let mut series = Series::default();
    let mut add = |gains: &[(&str, u64)]| {
        let row = |&(path, gain): &(&str, u64)| Row {
            owner: Owner::Cgroup(path.into()),
            counts: vec![pmccount_client::Count {
                value: Ok(gain),
                running: None,
                interrupts: [0; 2],
            }],
            ..Row::default()
        };
        let rows = gains.iter().map(row).collect();
        series.add_cgroups(
            &Measurement {
                rows,
                ..Measurement::default()
            },
            2,
        );
        let all = series.cgroups.values().chain([&series.others]);
        all.flat_map(Counts::values).copied().collect::<Vec<_>>()
    };
    assert_eq!(
        add(&[("/", 90), ("/a", 50), ("/b", 30), ("/b/c", 20)]),
        [90, 50, 30]
    );
    assert_eq!(add(&[("/", 9), ("/a", 4), ("/b", 5)]), [99, 54, 35]);
    // `/a` has gone, so `/b` gets a series for what it counts from now on.
    assert_eq!(add(&[("/", 6), ("/b", 6)]), [105, 6, 35]);
}
