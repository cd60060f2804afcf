// SPDX-License-Identifier: GPL-2.0

//! Reads the whole machine repeatedly, and makes a table of each interval.

use super::table::Table;
use crate::cli::Grouping;
use anyhow::{bail, Result};
use pmccount_client::{
    topology,
    workloads::{cgroup_of_process, Workloads},
    Cause, Counting, Measurement, Owner, Row, Split,
};
use std::{
    collections::{btree_map::Entry, BTreeMap},
    ffi::OsStr,
    mem,
    os::unix::ffi::OsStrExt,
    path::Path,
    time::Instant,
};

pub struct Sampler {
    counting: Counting,
    workloads: Workloads,
    by: Grouping,
    /// The workload or the cgroup whose processes are shown, if any, with its name.
    inside: Option<(Owner, Vec<u8>)>,
    /// The last readings of processes, of programs and of cgroups.
    last: [Measurement; 3],
    pub last_read_at: Instant,
}

/// Whether the cgroup at `path` is `outer` or below it.
fn is_within(path: &[u8], outer: &[u8]) -> bool {
    Path::new(OsStr::from_bytes(path)).starts_with(OsStr::from_bytes(outer))
}

impl Sampler {
    pub fn start(counting: Counting, workloads: Workloads, by: Grouping) -> Result<Self> {
        let mut sampler = Self {
            counting,
            workloads,
            by,
            inside: None,
            last: Default::default(),
            last_read_at: Instant::now(),
        };
        if matches!(by, Grouping::Workload | Grouping::Cgroup) {
            match sampler.next() {
                Err(error) if Cause::of(&error) == Some(Cause::Gone) => {
                    bail!("this kernel has no cgroups; use --by process or --by program")
                }
                outcome => _ = outcome?,
            }
        }
        Ok(sampler)
    }

    /// Shows the processes of the owner of `row` from now on, or with `None` all the rows again.
    pub fn look_inside(&mut self, row: Option<&Row>) -> Result<()> {
        self.inside = row.map(|row| (row.owner.clone(), row.name.clone()));
        self.next().map(drop)
    }

    fn interval(&mut self, by: Grouping) -> Result<Measurement> {
        let (split, last) = match by {
            Grouping::Process => (Split::ByProcess, &mut self.last[0]),
            Grouping::Program => (Split::ByProgram, &mut self.last[1]),
            Grouping::Workload | Grouping::Cgroup => (Split::ByCgroup, &mut self.last[2]),
        };
        let mut now = self.counting.read_by(split)?;
        now.ensure_trusted()?;
        let cgroups = mem::take(&mut now.cgroups);
        let interval = Measurement {
            cgroups,
            ..now.since(last)
        };
        *last = now;
        Ok(interval)
    }

    /// A table of workloads or of cgroups. Those that have had one name in turn share a row.
    fn table_of_cgroups(&mut self) -> Result<Table> {
        let mut interval = self.interval(self.by)?;
        let cgroups = mem::take(&mut interval.cgroups);
        let (mut rows, mut titles) = (BTreeMap::<Owner, Row>::new(), BTreeMap::new());
        for (workload, cgroup) in self.workloads.of_each(&cgroups).into_iter().zip(cgroups) {
            let (gain, name, owner) = if self.by == Grouping::Workload {
                (cgroup.own, workload.name.clone(), Owner::Workload(workload))
            } else {
                let owner = Owner::Cgroup(cgroup.path.to_vec());
                if let Some(title) = workload.with_name_for_id(&cgroup.path) {
                    titles.insert(owner.clone(), title);
                }
                (cgroup.whole, cgroup.path.to_vec(), owner)
            };
            let Some(gain) = gain else {
                continue;
            };
            match rows.entry(owner.clone()) {
                Entry::Vacant(place) => {
                    _ = place.insert(Row {
                        owner,
                        name,
                        id: cgroup.id,
                        ..gain
                    })
                }
                Entry::Occupied(mut sum) => sum.get_mut().add(&gain),
            }
        }
        interval.rows.extend(rows.into_values());
        Ok(Table {
            titles,
            ..Table::of(interval, self.by)
        })
    }

    fn has_process(&self, owner: &Owner, pid: u64) -> bool {
        cgroup_of_process(pid).is_some_and(|path| match owner {
            Owner::Workload(workload) => self.workloads.at(&path) == **workload,
            Owner::Cgroup(outer) => is_within(&path, outer),
            _ => false,
        })
    }

    /// Returns a table of the counts since the previous call.
    pub fn next(&mut self) -> Result<Table> {
        let mut table = match self.by {
            Grouping::Workload | Grouping::Cgroup => self.table_of_cgroups()?,
            by => Table::of(self.interval(by)?, by),
        };
        self.last_read_at = Instant::now();
        if self.by == Grouping::Process {
            // The names are only a help, so the table is shown even if they can't be had.
            let programs = self.interval(Grouping::Program).unwrap_or_default();
            table.name_ended(Table::of(programs, Grouping::Program));
        }
        if let Some((owner, name)) = self.inside.clone() {
            let whole = table.rows.into_iter().find(|row| row.owner == owner);
            table = Table::of(self.interval(Grouping::Process)?, Grouping::Process);
            table.rows.retain(|row| self.has_process(&owner, row.id));
            table.inside = Some(name);
            let total = |row| Row {
                owner: Owner::Everything,
                name: Vec::new(),
                ..row
            };
            table.sums = Vec::from_iter(whole.map(total));
        }
        table.cpus = topology::cpus_in(None).ok().map(|cpus| cpus.len());
        Ok(table)
    }
}
