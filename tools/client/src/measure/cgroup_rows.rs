// SPDX-License-Identifier: GPL-2.0

//! Follows the cgroups that a subject names, by their paths. A service that restarts gets a new cgroup
//! with the old path, and its row goes on from where the old one stopped.

use super::{
    cgroup_tree::TreeReading,
    cgroups::Cgroup,
    rows::{RowReader, Rows},
};
use crate::measurement::{Owner, Row};
use std::collections::HashMap;

/// The cgroups that have had one path, one after another.
#[derive(Clone, Default)]
struct Lineage {
    /// Their sum, once there has been one.
    total: Option<Row>,
    /// The ID of the one that has the path now.
    live: Option<u64>,
    /// Whether the module has dropped the last counts of one of them before they were read.
    has_gap: bool,
}

/// What one target has said so far of the paths that are followed.
pub(super) struct CgroupRows {
    lineages: Vec<Lineage>,
    /// The index of each path's lineage.
    by_path: HashMap<Vec<u8>, usize>,
    /// The same for each of the subject's cgroups, if the module has a row for their mount.
    indices: Vec<Option<usize>>,
}

impl CgroupRows {
    /// Finds `cgroups` in the `first` reading.
    pub(super) fn new(cgroups: &[Cgroup], first: &TreeReading) -> Self {
        // A folder's inode number is the low half of its cgroup's ID, in every namespace.
        let found = first.cgroups.iter();
        let by_inode = found.map(|gain| (gain.id as u32, &*gain.path)).collect();
        let mut by_path = HashMap::new();
        let index_of = |cgroup: &Cgroup| {
            let next = by_path.len();
            Some(*by_path.entry(cgroup.path(&by_inode)?).or_insert(next))
        };
        let indices = cgroups.iter().map(index_of).collect();
        Self {
            lineages: vec![Lineage::default(); by_path.len()],
            by_path,
            indices,
        }
    }

    fn lineage(&mut self, path: &[u8]) -> Option<&mut Lineage> {
        Some(&mut self.lineages[*self.by_path.get(path)?])
    }

    pub(super) fn add(&mut self, reading: &TreeReading) {
        for path in &reading.vanished {
            if let Some(lineage) = self.lineage(path) {
                lineage.has_gap = true;
            }
        }
        for gain in &reading.cgroups {
            // A cgroup with no gain is as it was.
            let Some(whole) = &gain.whole else {
                continue;
            };
            let Some(lineage) = self.lineage(&gain.path) else {
                continue;
            };
            if !gain.is_removed {
                lineage.live = Some(gain.id);
            } else if lineage.live == Some(gain.id) {
                lineage.live = None;
            }
            match &mut lineage.total {
                Some(total) => total.add(whole),
                None => lineage.total = Some(whole.clone()),
            }
        }
    }

    /// Adds to `rows` each of `cgroups` that is not the whole machine. Returns the indices of those that
    /// have been removed, and whose counts have stopped or have a gap.
    pub(super) fn list(
        &self,
        cgroups: &[Cgroup],
        reader: &RowReader,
        rows: &mut Rows,
    ) -> Vec<usize> {
        let mut removed = Vec::new();
        for (index, (cgroup, place)) in cgroups.iter().zip(&self.indices).enumerate() {
            if cgroup.is_everything() {
                continue;
            }
            let owner = Owner::NamedCgroup(index);
            let lineage = place.map(|place| &self.lineages[place]);
            let Some(Lineage {
                total: Some(total),
                live,
                has_gap,
            }) = lineage
            else {
                rows.add(reader.unlisted(owner));
                continue;
            };
            rows.add(Row {
                owner,
                ..total.clone()
            });
            if *has_gap || live.is_none() {
                removed.push(index);
            }
        }
        removed
    }
}
