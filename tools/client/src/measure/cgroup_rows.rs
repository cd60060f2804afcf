// SPDX-License-Identifier: GPL-2.0

//! Follows cgroups by their paths. A service that restarts gets a new cgroup with the old path, and its
//! row goes on from where the old one stopped.

use super::{
    cgroups::Cgroup,
    rows::{sum_in, RowReader, Rows},
};
use crate::{
    measurement::{Owner, Row},
    module::{Record, Target},
    text::unescape,
};
use anyhow::Result;
use itertools::Itertools;
use std::collections::HashMap;

/// The cgroups that have had one path, one after another. Each has a greater ID than those before it.
struct Lineage {
    /// The last reading of the latest one.
    latest: Row,
    /// The sum of the others.
    earlier: Option<Row>,
    /// Whether the module has dropped the last counts of one of them before they were read.
    has_gap: bool,
}

impl Lineage {
    fn total(&self, owner: Owner) -> Row {
        let mut total = Row {
            owner,
            ..self.latest.clone()
        };
        if let Some(earlier) = &self.earlier {
            total.add(earlier);
        }
        total
    }
}

/// A table's cgroups, each under its path.
fn by_path(text: &str) -> impl Iterator<Item = (Vec<u8>, Record<'_>)> {
    let records = Record::of_table(text).filter(|record| sum_in(record).is_none());
    records.map(|record| (unescape(record.last), record))
}

fn id_of(record: &Record<'_>) -> u64 {
    record.first().parse().unwrap_or(0)
}

/// What one target has said so far of the paths that are followed.
#[derive(Default)]
pub(super) struct CgroupRows(HashMap<Vec<u8>, Lineage>);

impl CgroupRows {
    /// Takes in the cgroups that have had `path` since the last reading, the oldest first.
    fn advance(&mut self, reader: &RowReader, path: &[u8], records: &[&Record<'_>]) -> Result<()> {
        if let Some(lineage) = self.0.get_mut(path) {
            lineage.has_gap |= records
                .first()
                .is_some_and(|first| id_of(first) != lineage.latest.id);
        }
        for record in records {
            let latest = reader.row(Owner::Cgroup(Vec::new()), record)?;
            let Some(lineage) = self.0.get_mut(path) else {
                self.0.insert(
                    path.into(),
                    Lineage {
                        latest,
                        earlier: None,
                        has_gap: false,
                    },
                );
                continue;
            };
            if lineage.latest.id != latest.id {
                lineage.earlier = Some(lineage.total(Owner::Everything));
            }
            lineage.latest = latest;
        }
        Ok(())
    }

    /// Brings `paths` up to date. With `has_past`, a path that is new here gets its removed cgroups too.
    fn update<'a>(
        &mut self,
        (target, reader): (&Target, &RowReader),
        live: &HashMap<Vec<u8>, Record<'_>>,
        paths: impl Iterator<Item = &'a Vec<u8>> + Clone,
        has_past: bool,
    ) -> Result<()> {
        // The IDs of the removed cgroups that a path may have had since it was last read.
        let unread = |own: &Self, path: &Vec<u8>| {
            let end = live.get(path).map_or(u64::MAX, id_of);
            match own.0.get(path) {
                Some(lineage) => lineage.latest.id..end,
                None if has_past => 0..end,
                None => 0..0,
            }
        };
        let mut text = String::new();
        if paths.clone().any(|path| !unread(self, path).is_empty()) {
            text = target.read(".cgroups.removed")?;
        }
        let removed = by_path(&text).into_group_map();
        for path in paths {
            let ids = unread(self, path);
            let earlier = removed.get(path).into_iter().flatten();
            let earlier = earlier.filter(|record| ids.contains(&id_of(record)));
            let records = earlier
                .sorted_by_key(|record| id_of(record))
                .chain(live.get(path));
            self.advance(reader, path, &records.collect_vec())?;
        }
        Ok(())
    }

    /// Adds a row for each cgroup in `table`, which is the text of `all.cgroups`, and one for each sum.
    pub(super) fn read_all(
        &mut self,
        source: (&Target, &RowReader),
        table: &str,
        rows: &mut Rows,
    ) -> Result<()> {
        let live: HashMap<_, _> = by_path(table).collect();
        self.0.retain(|path, _| live.contains_key(path));
        self.update(source, &live, live.keys(), false)?;
        for (path, lineage) in &self.0 {
            rows.add(lineage.total(Owner::Cgroup(path.clone())));
        }
        let sums = table.lines().filter(|line| {
            !line
                .trim_start()
                .starts_with(|first: char| first.is_ascii_digit())
        });
        for record in Record::of_table(&sums.format("\n").to_string()) {
            if let Some(owner) = sum_in(&record) {
                rows.add(source.1.row(owner, &record)?);
            }
        }
        Ok(())
    }

    /// Adds a row for each of `cgroups` that is not the whole machine. Returns the indices of those that
    /// have been removed, and whose counts have stopped or have a gap.
    pub(super) fn read_named(
        &mut self,
        source: (&Target, &RowReader),
        table: &str,
        cgroups: &[Cgroup],
        rows: &mut Rows,
    ) -> Result<Vec<usize>> {
        let live: HashMap<_, _> = by_path(table).collect();
        // A folder's inode number is the low half of its cgroup's ID, in every namespace.
        let by_inode: HashMap<_, _> = live
            .iter()
            .map(|(path, record)| (id_of(record) as u32, &path[..]))
            .collect();
        let paths = cgroups
            .iter()
            .map(|cgroup| cgroup.path(&by_inode))
            .collect_vec();
        self.update(source, &live, paths.iter().flatten().unique(), true)?;
        let mut removed = Vec::new();
        for (index, (cgroup, path)) in cgroups.iter().zip(&paths).enumerate() {
            if cgroup.is_everything() {
                continue;
            }
            let owner = Owner::NamedCgroup(index);
            let Some((path, lineage)) = path.as_ref().and_then(|path| self.0.get_key_value(path))
            else {
                rows.add(source.1.unlisted(owner));
                continue;
            };
            rows.add(lineage.total(owner));
            if lineage.has_gap || !live.contains_key(path) {
                removed.push(index);
            }
        }
        Ok(removed)
    }
}
