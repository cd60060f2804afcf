// SPDX-License-Identifier: GPL-2.0

//! The counters that are exported. Each grows by what its row has gained since the last reading, so
//! none goes backwards when the target is replaced, or a cgroup is made again under its old name.

use crate::module::files::{CpuRow, Row};
use itertools::Itertools;
use std::{
    collections::{BTreeMap, HashMap, HashSet},
    mem,
};

/// One count for each event.
type Counts = Vec<u64>;

/// Adds to `sum` what `now` has gained on `before`.
fn add_gain(sum: &mut Counts, now: &[u64], before: Option<&Counts>) {
    sum.resize(now.len(), 0);
    for (index, (sum, now)) in sum.iter_mut().zip(now).enumerate() {
        *sum += now.saturating_sub(before.map_or(0, |before| before[index]));
    }
}

/// A cgroup's ID, which is greater than that of any earlier cgroup.
fn id_of(row: &Row) -> u64 {
    row.id.parse().unwrap_or(0)
}

/// The path of the cgroup above `path`, which is not the root's.
fn parent_of(path: &[u8]) -> &[u8] {
    &path[..path
        .iter()
        .rposition(|&byte| byte == b'/')
        .unwrap_or(0)
        .max(1)]
}

#[derive(Default)]
pub struct Series {
    /// The cgroups that have their own series, by path. Each includes those below it.
    pub cgroups: BTreeMap<Vec<u8>, Counts>,
    /// The sum of the cgroups that have none. It is empty until there has been such a cgroup.
    pub others: Counts,
    /// For each CPU and event, unless the CPU's kind of core lacks the event.
    pub cpus: BTreeMap<(u32, usize), u64>,
    /// The present target's last reading of each path, with its ID, and of each CPU and event.
    last_cgroups: HashMap<Vec<u8>, (u64, Counts)>,
    last_cpus: HashMap<(u32, usize), u64>,
}

impl Series {
    /// Notes that the next reading is of a new target, which has started from zero.
    pub fn restart(&mut self) {
        self.last_cgroups.clear();
        self.last_cpus.clear();
    }

    pub fn add_cpus(&mut self, rows: Vec<CpuRow>) {
        for row in rows {
            for (event, now) in row.counts.into_iter().enumerate() {
                let (key, Some(now)) = ((row.cpu, event), now) else {
                    continue;
                };
                let before = self.last_cpus.insert(key, now).unwrap_or(0);
                *self.cpus.entry(key).or_default() += now.saturating_sub(before);
            }
        }
    }

    /// Whether any of `rows` has the path that another cgroup had at the last reading.
    pub fn has_remade(&self, rows: &[Row]) -> bool {
        rows.iter().any(|row| {
            self.last_cgroups
                .get(&row.name)
                .is_some_and(|&(id, _)| id != id_of(row))
        })
    }

    /// Takes in a reading of the cgroups, which has parents first. A cgroup keeps its series until it
    /// is removed, and at most `limit` have one. The last counts of a cgroup that has been made again
    /// are looked for in `removed`.
    pub fn add_cgroups(&mut self, mut rows: Vec<Row>, removed: &[Row], limit: usize) {
        let removed = removed.iter().into_group_map_by(|row| &row.name);
        rows.retain(|row| !row.is_sum());
        let paths: HashSet<_> = rows.iter().map(|row| &row.name).collect();
        self.cgroups.retain(|path, _| paths.contains(path));
        let last = mem::take(&mut self.last_cgroups);
        for row in rows {
            let is_below_a_series =
                row.name == b"/" || self.cgroups.contains_key(parent_of(&row.name));
            let has_room = self.cgroups.len() < limit || self.cgroups.contains_key(&row.name);
            // Otherwise its counts are in those of a cgroup above it, which has no series either.
            if is_below_a_series {
                let sum = match has_room {
                    true => self.cgroups.entry(row.name.clone()).or_default(),
                    false => &mut self.others,
                };
                let last = last.get(&row.name);
                let since_last = last.map_or(0..0, |&(id, _)| id..id_of(&row));
                let earlier = removed.get(&row.name).into_iter().flatten().copied();
                for each in earlier
                    .filter(|each| since_last.contains(&id_of(each)))
                    .chain([&row])
                {
                    let before = last.filter(|&&(id, _)| id == id_of(each));
                    add_gain(sum, &each.counts, before.map(|(_, counts)| counts));
                }
            }
            let id = id_of(&row);
            self.last_cgroups.insert(row.name, (id, row.counts));
        }
    }
}

#[test]
fn counters_only_grow_and_those_past_the_limit_are_summed_once() {
    let mut series = Series::default();
    let mut read = |is_new_target: bool, rows: &[(u32, &str, u64)]| {
        let row = |&(id, path, count): &(u32, &str, u64)| Row {
            id: id.to_string(),
            name: path.into(),
            counts: vec![count],
            ..Row::default()
        };
        if is_new_target {
            series.restart();
        }
        series.add_cgroups(rows.iter().map(row).collect(), &[], 2);
        series
            .cgroups
            .values()
            .chain([&series.others])
            .flatten()
            .copied()
            .collect::<Vec<_>>()
    };
    assert_eq!(
        read(
            false,
            &[(1, "/", 90), (2, "/a", 50), (3, "/b", 30), (4, "/b/c", 20)]
        ),
        [90, 50, 30]
    );
    // `/a` has been made again, and `/b` has gained 5.
    assert_eq!(
        read(false, &[(1, "/", 99), (3, "/b", 35), (5, "/a", 4)]),
        [99, 54, 35]
    );
    assert_eq!(
        read(true, &[(1, "/", 3), (3, "/b", 1), (5, "/a", 2)]),
        [102, 56, 36]
    );
    // `/a` has gone, so `/b` gets a series for what it counts from now on.
    assert_eq!(read(false, &[(1, "/", 9), (3, "/b", 7)]), [108, 6, 36]);
}
