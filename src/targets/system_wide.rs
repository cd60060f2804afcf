// SPDX-License-Identifier: GPL-2.0

//! The contents of the files of `add all`, whose rows add up exactly to what the CPUs have counted.

use super::target::Target;
use crate::{
    abi::{
        limits,
        refusal::Refusal,
        tables::{CgroupLine, CgroupState, ProcessLine},
    },
    ledger::{add_counts, CgroupLabel, CpuKey, Frozen, ProcessKey, Rows},
    os::cgroup::CgroupId,
    tracker::Record,
};
use kernel::prelude::*;

/// The rows `idle` and `total`, which end a table.
pub(crate) struct Footer {
    pub(crate) idle: KVec<u64>,
    pub(crate) total: KVec<u64>,
}

/// The contents of the file `all`.
pub(crate) struct Processes {
    pub(crate) rows: Rows<ProcessLine>,
    /// The processes that have ended, and every thread's teardown.
    pub(crate) ended: KVec<u64>,
    pub(crate) footer: Footer,
}

/// A cgroup in a copy of the rows.
struct Cgroup {
    id: CgroupId,
    label: CgroupLabel,
    /// The index of its parent's row.
    parent: usize,
    serial: u64,
    state: CgroupState,
    /// Whether it is within the limits on the number of rows and on their paths.
    has_row: bool,
}

/// The contents of the file `all.cgroups`, with the cgroups that have been removed.
pub(crate) struct Cgroups {
    /// The counts of each cgroup with those below it, and without those below it that are listed.
    rows: Rows<Cgroup>,
    own: Rows<()>,
    /// The greatest serial of any cgroup, listed or not.
    pub(crate) serial: u64,
    pub(crate) footer: Footer,
}

impl Cgroups {
    /// Passes `visit` the rows, with parents first. `buffer` has room for the longest path.
    pub(crate) fn try_for_each<E>(
        &self,
        buffer: &mut [u8],
        mut visit: impl FnMut(CgroupLine<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        for (index, (cgroup, counts)) in self.rows.iter().enumerate() {
            if !cgroup.has_row {
                continue;
            }
            let path = &mut buffer[..cgroup.label.path_bytes.max(1)];
            path.fill(b'/');
            let mut ancestor = index;
            while ancestor != 0 {
                let Cgroup { label, parent, .. } = &self.rows.labels[ancestor];
                let end = label.path_bytes;
                path[end - label.name.len()..end].copy_from_slice(&label.name);
                ancestor = *parent;
            }
            visit(CgroupLine {
                id: cgroup.id,
                parent: cgroup.label.parent,
                serial: cgroup.serial,
                state: cgroup.state,
                path,
                counts,
                own: self.own.counts(index),
            })?;
        }
        Ok(())
    }
}

/// Decides which cgroups get a row in `all.cgroups`, the oldest first. Every cgroup is counted all the
/// same, so one that is left out has its whole count once there is room for it.
#[derive(Default)]
struct Listing {
    rows: usize,
    path_bytes: usize,
    left_out: usize,
}

impl Listing {
    fn admits(&mut self, path_bytes: usize) -> bool {
        let has_room = self.rows < limits::CGROUP_ROWS
            && self.path_bytes + path_bytes <= limits::ALL_CGROUP_PATH_BYTES;
        if path_bytes > limits::CGROUP_PATH_BYTES || !has_room {
            self.left_out += 1;
            return false;
        }
        self.rows += 1;
        self.path_bytes += path_bytes;
        true
    }
}

impl Target {
    /// The last rows of a table whose other rows add up to `sum`. Each event's total is what the counters
    /// themselves have counted. The other columns have no counter, so theirs is a sum.
    fn footer(&self, frozen: &Frozen<'_, Record>, sum: &[u64]) -> Result<Footer, Refusal> {
        let cpus = frozen.copy(|all| &mut all.cpus, |&key, _| Some(key))?;
        let mut footer = Footer {
            idle: KVec::new(),
            total: KVec::new(),
        };
        footer.idle.extend_from_slice(cpus.counts(0), GFP_KERNEL)?;
        footer.total.extend_from_slice(sum, GFP_KERNEL)?;
        add_counts(&mut footer.total, &footer.idle);
        for index in 0..self.columns().events.len() {
            let whole = self.columns().whole(index);
            let counted = cpus.iter().filter(|(key, _)| matches!(key, CpuKey::Cpu(_)));
            footer.total[whole] =
                counted.fold(0, |sum, (_, counts)| sum.wrapping_add(counts[whole]));
        }
        Ok(footer)
    }

    /// The processes, at one cut.
    #[inline(never)]
    pub(crate) fn processes(&self) -> Result<Processes, Refusal> {
        let frozen = self.freeze()?;
        let mut ended = KVec::from_elem(0, self.columns().width(), GFP_KERNEL)?;
        let rows = frozen.copy(
            |all| &mut all.processes,
            |&ProcessKey { pid, started }, row| {
                if pid == 0 {
                    add_counts(&mut ended, row.shown());
                    return None;
                }
                Some(ProcessLine {
                    pid,
                    started,
                    threads: row.threads,
                    comm: row.label.refresh().comm,
                })
            },
        )?;
        let mut sum = rows.sum()?;
        add_counts(&mut sum, &ended);
        Ok(Processes {
            footer: self.footer(&frozen, &sum)?,
            rows,
            ended,
        })
    }

    /// What threads have used after their exit, at one cut, in one row.
    pub(crate) fn teardown(&self) -> Result<Rows<()>, Refusal> {
        let is_teardown = |&key: &_, _: &mut _| (key == ProcessKey::TEARDOWN).then_some(());
        Ok(self.freeze()?.copy(|all| &mut all.processes, is_teardown)?)
    }

    /// What each CPU that has been online has counted at one cut, with its number and that of its kind.
    /// Also returns whether the page faults in that are right.
    #[inline(never)]
    pub(crate) fn cpus(&self) -> Result<(Rows<(u32, usize)>, bool), Refusal> {
        let frozen = self.freeze()?;
        let rows = frozen.copy(
            |all| &mut all.cpus,
            |&key, _| match key {
                CpuKey::Cpu(number) => Some((number, self.kind_of(key)?)),
                _ => None,
            },
        )?;
        let knows_faults = cfg!(CONFIG_VM_EVENT_COUNTERS) && frozen.has_all_cpus();
        Ok((rows, knows_faults))
    }

    /// The cgroups, at one cut. One that the kernel has freed is left out unless its serial is greater
    /// than `after`.
    #[inline(never)]
    pub(crate) fn cgroups(&self, after: u64) -> Result<Cgroups, Refusal> {
        let (frozen, mut listings) = (self.freeze()?, <[Listing; 2]>::default());
        let mut serial = 0;
        let mut rows = frozen.copy(
            |all| &mut all.cgroups,
            |&id, row| {
                serial = serial.max(row.serial);
                let state = match (row.is_tombstone, row.label.is_removed) {
                    (true, _) if row.serial <= after => return None,
                    (true, _) => CgroupState::Freed,
                    (false, true) => CgroupState::Removed,
                    (false, false) => CgroupState::Live,
                };
                Some(Cgroup {
                    id,
                    label: row.label.clone(),
                    parent: 0,
                    serial: row.serial,
                    state,
                    has_row: listings[usize::from(row.label.is_removed)]
                        .admits(row.label.path_bytes),
                })
            },
        )?;
        let mut own = Rows::with_capacity(rows.len(), self.columns().width(), self.quota())?;
        for (_, counts) in rows.iter() {
            own.push((), counts);
        }
        let mut parent = 0;
        for index in (1..rows.len()).rev() {
            kernel::task::might_sleep();
            let (earlier, later) = rows.labels.split_at_mut(index);
            let cgroup = &mut later[0];
            // Neighbours are mostly siblings.
            if earlier
                .get(parent)
                .is_none_or(|other| other.id != cgroup.label.parent)
            {
                let found = earlier.binary_search_by_key(&cgroup.label.parent, |other| other.id);
                parent = found.unwrap_or(0);
            }
            cgroup.parent = parent;
            let is_listed = cgroup.has_row && !cgroup.label.is_removed;
            // The parent of a freed cgroup has taken over its counts.
            if cgroup.state != CgroupState::Freed {
                rows.add_to_earlier(index, parent);
                if !is_listed {
                    own.add_to_earlier(index, parent);
                }
            }
        }
        Ok(Cgroups {
            footer: self.footer(&frozen, rows.counts(0))?,
            rows,
            own,
            serial,
        })
    }

    /// The last serial that a cgroup has been given, and that of the last freed one to be forgotten.
    pub(crate) fn cgroup_serials(&self) -> [u64; 2] {
        self.tasks.ledger.cgroup_serials()
    }

    /// How many cgroups are past a limit of `all.cgroups`, and so have no row there.
    pub(crate) fn unlisted_cgroups(&self) -> usize {
        let mut listing = Listing::default();
        self.tasks.ledger.for_each_row(
            |all| &mut all.cgroups,
            |_, row| {
                if !row.label.is_removed {
                    listing.admits(row.label.path_bytes);
                }
            },
        );
        listing.left_out
    }
}
