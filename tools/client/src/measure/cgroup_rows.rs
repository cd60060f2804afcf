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
#[derive(Default)]
struct Lineage {
    /// Their sum, once there has been one.
    total: Option<Row>,
    is_live: bool,
    /// Whether the module has dropped the last counts of one of them before they were read.
    has_gap: bool,
}

/// What one target has said so far of the paths that are followed.
pub(super) struct CgroupRows {
    /// The path of each of the subject's cgroups, if the module has a row for their mount.
    paths: Vec<Option<Vec<u8>>>,
    lineages: HashMap<Vec<u8>, Lineage>,
}

impl CgroupRows {
    /// Finds `cgroups` in the `first` reading.
    pub(super) fn new(cgroups: &[Cgroup], first: &TreeReading) -> Self {
        // A folder's inode number is the low half of its cgroup's ID, in every namespace.
        let found = first.cgroups.iter();
        let by_inode = found.map(|gain| (gain.id as u32, &*gain.path)).collect();
        let paths: Vec<_> = cgroups
            .iter()
            .map(|cgroup| cgroup.path(&by_inode))
            .collect();
        let known = paths.iter().flatten();
        let lineages = known
            .map(|path| (path.clone(), Lineage::default()))
            .collect();
        Self { paths, lineages }
    }

    pub(super) fn add(&mut self, reading: &TreeReading) {
        for lineage in self.lineages.values_mut() {
            lineage.is_live = false;
        }
        for path in &reading.vanished {
            if let Some(lineage) = self.lineages.get_mut(&**path) {
                lineage.has_gap = true;
            }
        }
        for gain in &reading.cgroups {
            let Some(lineage) = self.lineages.get_mut(&*gain.path) else {
                continue;
            };
            lineage.is_live |= !gain.is_removed;
            match (&mut lineage.total, &gain.whole) {
                (Some(total), Some(whole)) => total.add(whole),
                (total @ None, whole) => total.clone_from(whole),
                (Some(_), None) => {}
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
        for (index, (cgroup, path)) in cgroups.iter().zip(&self.paths).enumerate() {
            if cgroup.is_everything() {
                continue;
            }
            let owner = Owner::NamedCgroup(index);
            let lineage = path.as_ref().map(|path| &self.lineages[path]);
            let Some(Lineage {
                total: Some(total),
                is_live,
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
            if *has_gap || !is_live {
                removed.push(index);
            }
        }
        removed
    }
}
