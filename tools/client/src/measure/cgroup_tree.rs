// SPDX-License-Identifier: GPL-2.0

//! Follows every cgroup from one reading to the next, and works out what each has gained.
//!
//! One reading has the cgroups that exist and those that have gone since the last, all at one moment.
//! So the gains add up exactly, however briefly a cgroup has lived.

use super::rows::{sum_in, RowReader};
use crate::{
    measurement::{CgroupGain, Owner, Row},
    module::{Headings, Record, Target},
    text::unescape,
};
use anyhow::Result;
use std::{mem, sync::Arc};

/// The last reading of a cgroup that the kernel has not freed.
struct Known {
    id: u64,
    parent: u64,
    path: Arc<[u8]>,
    is_removed: bool,
    /// Its line of the table, up to the path. Most cgroups are idle, and a line that is the same need not be parsed.
    line: String,
    totals: Row,
}

/// One reading of a [`CgroupTree`].
#[derive(Default)]
pub(super) struct TreeReading {
    /// The oldest come first, and so do parents.
    pub(super) cgroups: Vec<CgroupGain>,
    /// The rows `idle` and `total`, which count from the start.
    pub(super) sums: Vec<Row>,
    /// The paths of the cgroups whose final counts the module has dropped before they were read.
    pub(super) vanished: Vec<Arc<[u8]>>,
    pub(super) is_valid: bool,
}

impl TreeReading {
    /// Adds a cgroup that has gained `whole`, and takes that out of its parent's own gain.
    fn add(&mut self, known: &Known, whole: Option<Row>) {
        let found = self
            .cgroups
            .binary_search_by_key(&known.parent, |other| other.id);
        let mut own = whole.clone();
        match found {
            // A cgroup that was past a limit of the module's appears with counts that its parent has shown
            // as its own already. They must not be given out twice.
            Ok(parent) => match (&mut own, &mut self.cgroups[parent].own) {
                (Some(own), Some(parents)) => own.take_from(parents),
                _ => own = None,
            },
            // Its parent is past such a limit, so its counts are part of some ancestor's own.
            Err(_) if !self.cgroups.is_empty() => own = None,
            Err(_) => {}
        }
        self.cgroups.push(CgroupGain {
            id: known.id,
            parent: found.ok(),
            path: known.path.clone(),
            is_removed: known.is_removed,
            whole,
            own,
        });
    }
}

/// What one target has said so far of its cgroups.
#[derive(Default)]
pub(super) struct CgroupTree {
    /// In the order of their IDs, which is that of the table.
    known: Vec<Known>,
    /// The module's serial for the last making or freeing of a cgroup that has been read.
    pub(super) serial: u64,
}

impl CgroupTree {
    pub(super) fn read(&mut self, target: &Target, reader: &RowReader) -> Result<TreeReading> {
        let table = target.read(&format!(".cgroups after={}", self.serial))?;
        self.advance(&table, reader)
    }

    fn advance(&mut self, table: &str, reader: &RowReader) -> Result<TreeReading> {
        let mut lines = table.lines();
        let headings = Headings::of(lines.next().unwrap_or_default());
        let mut earlier = mem::take(&mut self.known).into_iter().peekable();
        let mut reading = TreeReading {
            is_valid: true,
            ..TreeReading::default()
        };
        for line in lines {
            let first = line.split_ascii_whitespace().next().unwrap_or_default();
            let Ok(id) = first.parse::<u64>() else {
                let record = headings.record(line);
                reading.is_valid &= record.is_valid();
                self.serial = record.number("serial")?;
                if let Some(owner) = sum_in(&record) {
                    reading.sums.push(reader.row(owner, &record)?);
                }
                continue;
            };
            while let Some(gone) = earlier.next_if(|known| known.id < id) {
                reading.vanished.push(gone.path);
            }
            match earlier.next_if(|known| known.id == id) {
                Some(known) if line.starts_with(&known.line) => {
                    reading.add(&known, None);
                    self.known.push(known);
                }
                before => {
                    let record = headings.record(line);
                    let known = Self::parse(id, line, &record, reader)?;
                    let mut whole = known.totals.clone();
                    if let Some(before) = before {
                        whole.subtract(&before.totals);
                    }
                    reading.add(&known, Some(whole));
                    if record.get("state") != Some("freed") {
                        self.known.push(known);
                    }
                }
            }
        }
        reading.vanished.extend(earlier.map(|gone| gone.path));
        Ok(reading)
    }

    fn parse(id: u64, line: &str, record: &Record<'_>, reader: &RowReader) -> Result<Known> {
        Ok(Known {
            id,
            parent: record.number("parent")?,
            path: unescape(record.last).into(),
            is_removed: record.get("state") != Some("live"),
            line: line[..line.len() - record.last.len()].into(),
            totals: reader.row(Owner::Everything, record)?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Reads a table of `ID PARENT STATE SWITCHES PATH`, and returns each cgroup's whole and own gain.
    fn gains(tree: &mut CgroupTree, rows: &[(u64, u64, &str, u64, &str)]) -> Vec<[u64; 2]> {
        let mut table = "id parent serial state valid switches path\n".to_string();
        for (id, parent, state, switches, path) in rows {
            table += &format!(" {id} {parent} {id} {state} yes {switches} {path}\n");
        }
        table += " total - 7 - yes 0 -\n";
        let reading = tree.advance(&table, &RowReader::default()).unwrap();
        let switches = |row: &Option<Row>| row.as_ref().map_or(0, |row| row.switches);
        let cgroups = reading.cgroups.iter();
        cgroups
            .map(|gain| [switches(&gain.whole), switches(&gain.own)])
            .collect()
    }

    #[test]
    fn own_gains_add_up_as_cgroups_come_and_go() {
        let tree = &mut CgroupTree::default();
        let first = [
            (1, 1, "live", 100, "/"),
            (2, 1, "live", 70, "/a"),
            (3, 2, "live", 30, "/a/b"),
        ];
        assert_eq!(gains(tree, &first), [[100, 30], [70, 40], [30, 30]]);
        assert_eq!(gains(tree, &first), [[0, 0]; 3]);
        // `/a/b` has ended with 5 more, and another has come and gone with 9.
        let second = [
            (1, 1, "live", 115, "/"),
            (2, 1, "live", 84, "/a"),
            (3, 2, "freed", 35, "/a/b"),
            (4, 2, "freed", 9, "/a/b"),
        ];
        assert_eq!(gains(tree, &second), [[15, 1], [14, 0], [5, 5], [9, 9]]);
        assert_eq!((tree.known.len(), tree.serial), (2, 7));
        // `/c` had no row until now, and only 2 of its 20 are new.
        let third = [
            (1, 1, "live", 117, "/"),
            (2, 1, "live", 84, "/a"),
            (5, 1, "live", 20, "/c"),
        ];
        assert_eq!(gains(tree, &third), [[2, 0], [0, 0], [20, 2]]);
    }

    #[test]
    fn no_gain_is_lost_when_a_total_wraps() {
        let tree = &mut CgroupTree::default();
        gains(
            tree,
            &[(1, 1, "live", u64::MAX - 9, "/"), (2, 1, "live", 5, "/a")],
        );
        let wrapped = [(1, 1, "live", 20, "/"), (2, 1, "live", 15, "/a")];
        assert_eq!(gains(tree, &wrapped), [[30, 20], [10, 10]]);
    }
}
