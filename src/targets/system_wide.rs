// SPDX-License-Identifier: GPL-2.0

//! The contents of the files of `add all`, whose rows add up exactly to what the CPUs have counted.

use super::target::Target;
use crate::{
    abi::{
        limits,
        refusal::Refusal,
        tables::{CgroupLine, ProcessLine},
    },
    ledger::{add_counts, CpuKey, Frozen, Path, ProcessKey, Rows},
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

/// What is known of a cgroup in a copy of the rows.
struct Cgroup {
    id: CgroupId,
    parent: CgroupId,
    path: Path,
    is_removed: bool,
    /// Whether the kernel has freed it, so that its parent has taken over its counts.
    is_freed: bool,
    /// Whether it has a row in `all.cgroups`.
    is_listed: bool,
}

/// The contents of the files `all.cgroups` and `all.cgroups.removed`.
pub(crate) struct Cgroups {
    /// The counts of each cgroup with those below it, and without those below it that are listed.
    rows: Rows<Cgroup>,
    own: Rows<()>,
    pub(crate) footer: Footer,
}

impl Cgroups {
    /// The rows of the cgroups that exist, or of those that have been removed, with parents first.
    pub(crate) fn lines(&self, of_removed: bool) -> impl Iterator<Item = (CgroupLine<'_>, &[u64])> {
        self.rows
            .iter()
            .enumerate()
            .filter_map(move |(index, (cgroup, counts))| {
                let is_shown = if of_removed {
                    cgroup.is_removed && !cgroup.path.is_empty()
                } else {
                    cgroup.is_listed
                };
                is_shown.then(|| {
                    (
                        CgroupLine {
                            id: cgroup.id,
                            path: &cgroup.path,
                            own: self.own.counts(index),
                        },
                        counts,
                    )
                })
            })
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
    fn admits(&mut self, path: &[u8]) -> bool {
        let has_room = self.rows < limits::CGROUP_ROWS
            && self.path_bytes + path.len() <= limits::ALL_CGROUP_PATH_BYTES;
        if path.is_empty() || !has_room {
            self.left_out += 1;
            return false;
        }
        self.rows += 1;
        self.path_bytes += path.len();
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
        Ok(self.freeze()?.copy(
            |all| &mut all.processes,
            |&key, _| (key == ProcessKey::TEARDOWN).then_some(()),
        )?)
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
        Ok((
            rows,
            cfg!(CONFIG_VM_EVENT_COUNTERS) && frozen.has_all_cpus(),
        ))
    }

    /// The cgroups, at one cut.
    #[inline(never)]
    pub(crate) fn cgroups(&self) -> Result<Cgroups, Refusal> {
        let (frozen, mut listing) = (self.freeze()?, Listing::default());
        let mut rows = frozen.copy(
            |all| &mut all.cgroups,
            |&id, row| {
                let (label, is_freed) = (&row.label, row.is_tombstone);
                let is_listed = !label.is_removed && listing.admits(&label.path);
                Some(Cgroup {
                    id,
                    parent: label.parent,
                    path: label.path.clone(),
                    is_removed: label.is_removed,
                    is_freed,
                    is_listed,
                })
            },
        )?;
        let mut own = Rows::with_capacity(rows.len(), self.columns().width(), self.quota())?;
        for (_, counts) in rows.iter() {
            own.push((), counts);
        }
        for index in (1..rows.len()).rev() {
            kernel::task::might_sleep();
            let Cgroup {
                parent,
                is_freed,
                is_listed,
                ..
            } = rows.labels[index];
            if is_freed {
                continue;
            }
            let parent = rows.labels[..index]
                .binary_search_by_key(&parent, |cgroup| cgroup.id)
                .unwrap_or(0);
            rows.add_to_earlier(index, parent);
            if !is_listed {
                own.add_to_earlier(index, parent);
            }
        }
        Ok(Cgroups {
            footer: self.footer(&frozen, rows.counts(0))?,
            rows,
            own,
        })
    }

    /// How many cgroups are past a limit of `all.cgroups`, and so have no row there.
    pub(crate) fn unlisted_cgroups(&self) -> usize {
        let mut listing = Listing::default();
        self.tasks.ledger.for_each_row(
            |all| &mut all.cgroups,
            |_, row| {
                if !row.label.is_removed {
                    listing.admits(&row.label.path);
                }
            },
        );
        listing.left_out
    }
}
