// SPDX-License-Identifier: GPL-2.0

//! The scope of `add all`: every task, in rows that add up exactly to what the CPUs have counted.

use super::{
    engine::Engine,
    members::{Baselines, Member, Members},
    rebase::{Change, Rebase},
};
use crate::{
    abi::{
        columns::Columns,
        core_report::CpuRow,
        limits::SLOTS,
        report::{Process, ProcessTable},
        tally::{ByKind, Tally},
    },
    os::usage,
    switch::{Baseline, CpuTotals, Cut},
    tracker::{ProcessKey, ThreadRef},
};
use kernel::{alloc::AllocError, prelude::*, sync::Arc};

/// The contents of the file `all`.
pub(super) type Table = ProcessTable<Arc<Columns>, KVVec<Process>>;

/// Every task on the machine.
#[derive(Default)]
pub(super) struct SystemWideScope {
    pub(super) members: Members,
    /// The counts of the processes whose threads have all exited.
    ended: Tally,
    /// The baseline of all the CPUs' totals, and that of each CPU.
    at_start: CpuTotals,
    cpus_at_start: KVVec<CpuRow>,
    /// [`Cut::deaths`] at the last reset.
    deaths: u32,
}

impl SystemWideScope {
    /// Makes the scope, with no threads yet.
    #[inline(never)]
    pub(super) fn new(is_paused: bool) -> Result<KBox<Self>, AllocError> {
        let members = Members::new(is_paused);
        Ok(KBox::new_uninit(GFP_KERNEL)?.write(Self {
            members,
            ..Self::default()
        }))
    }

    /// Passes the final counts of `thread` to another thread of its process, so that the process's
    /// row does not fall. If there is none, they go to the row of ended processes.
    pub(super) fn thread_exited(&mut self, thread: &ThreadRef) {
        let Some(member) = self.members.remove(thread) else {
            return;
        };
        let counts = member.counts();
        let inherit = |heir: &mut Member| heir.baseline_mut().map(|baseline| *baseline -= &counts);
        if !matches!(
            self.members.with_any_of(member.process(), inherit),
            Some(Ok(()))
        ) {
            self.ended += &counts;
        }
    }

    /// How many threads to expect to run during one cut. If more do, the cut is taken again.
    pub(super) fn cut_capacity(&self) -> usize {
        self.members.len() / 4 + 256
    }

    /// What `read` returns, or zero while the target is paused.
    fn reading<T: Default>(&self, read: impl FnOnce() -> T) -> T {
        match self.members.is_paused {
            true => T::default(),
            false => read(),
        }
    }

    /// The baselines that `change` leads to at `cut`, for the threads and the CPUs alike.
    pub(super) fn baselines_for(
        &self,
        change: Change,
        cut: &Cut,
    ) -> Result<NewBaselines, AllocError> {
        let rebase = self.members.rebase_for(change);
        let threads = self.members.baselines(|member| {
            let mut tally = cut.tally_of(&member.thread);
            let old = member.baseline.as_ref();
            rebase.apply(&mut tally.0, old.map_or(&[], |old| &old.tally.0));
            (tally != Tally::default())
                .then(|| Baseline::of(tally))
                .transpose()
        })?;
        let mut cpus = KVVec::new();
        for (index, mut row) in cut.cpu_rows().enumerate() {
            let old = self.cpus_at_start.get(index);
            rebase.apply(&mut row.tally.0, old.map_or(&[], |old| &old.tally.0));
            rebase.apply(&mut row.usage.0, old.map_or(&[], |old| &old.usage.0));
            cpus.push(row, GFP_KERNEL)?;
        }
        let mut totals = KBox::new(cut.cpu_totals(), GFP_KERNEL)?;
        rebase.apply(&mut totals.idle.0, &self.at_start.idle.0);
        rebase.apply(&mut totals.teardown.0, &self.at_start.teardown.0);
        rebase.apply(&mut totals.counted.0, &self.at_start.counted.0);
        Ok(NewBaselines {
            rebase,
            threads,
            totals,
            cpus,
            deaths: cut.deaths,
        })
    }

    /// Takes on `new`. The members are the same as they were for [`Self::baselines_for`].
    pub(super) fn rebase(&mut self, new: NewBaselines) {
        self.members
            .count_from(new.threads, new.rebase.ends_paused());
        (self.at_start, self.cpus_at_start) = (*new.totals, new.cpus);
        if new.rebase.change == Change::Reset {
            (self.ended, self.deaths) = (Tally::default(), new.deaths);
        }
    }

    fn cpu_rows<'a>(&'a self, cut: &'a Cut) -> impl Iterator<Item = CpuRow> + 'a {
        cut.cpu_rows()
            .zip(&self.cpus_at_start)
            .map(|(row, start)| CpuRow {
                tally: self.reading(|| row.tally) - &start.tally,
                usage: usage::unwrapped(self.reading(|| row.usage) - &start.usage),
                ..row
            })
    }

    /// What each CPU has counted up to `cut`, and whether the page faults in that are right.
    #[inline(never)]
    pub(super) fn cpus_at(&self, cut: &Cut) -> Result<(KVVec<CpuRow>, bool), AllocError> {
        let mut rows = KVVec::new();
        self.cpu_rows(cut)
            .try_for_each(|row| rows.push(row, GFP_KERNEL))?;
        Ok((
            rows,
            cfg!(CONFIG_VM_EVENT_COUNTERS) && cut.deaths == self.deaths,
        ))
    }

    /// What each kind of core has counted up to `cut`.
    #[inline(never)]
    pub(super) fn kinds_at(&self, cut: &Cut) -> Result<KBox<ByKind>, AllocError> {
        let mut counts = KBox::new_uninit(GFP_KERNEL)?.write(ByKind::default());
        for row in self.cpu_rows(cut) {
            counts.add(row.kind.unwrap_or(0), &row.tally);
        }
        Ok(counts)
    }

    /// What threads have used after their exit, while the target has been counting.
    pub(super) fn teardown(&self, engine: &Engine) -> Tally {
        self.reading(|| engine.accounting.teardown()) - &self.at_start.teardown
    }

    /// One row for each process, as of `cut`. A thread that has exited during this read is still in
    /// its process's row, because a thread that it forked at the last moment may not have arrived
    /// yet.
    fn processes_at(&self, cut: &Cut) -> Result<KVVec<Process>, AllocError> {
        let mut rows = KVVec::<Process>::new();
        let mut previous: Option<ProcessKey> = None;
        for member in self.members.iter() {
            let (process, record) = (member.process(), &member.thread.extra);
            let (tid, comm, is_live) = record.describe();
            if previous.replace(process) != Some(process) {
                let row = Process {
                    pid: process.pid,
                    threads: 0,
                    comm,
                    tally: Tally::default(),
                };
                rows.push(row, GFP_KERNEL)?;
            }
            if let Some(row) = rows.last_mut() {
                row.threads += 1;
                row.tally += &member.counts_at(cut.tally_of(&member.thread));
                if tid == process.pid && is_live {
                    row.comm = comm;
                }
            }
        }
        Ok(rows)
    }

    /// The whole table as of `cut`, with no flaw filled in.
    #[inline(never)]
    pub(super) fn table_at(
        &self,
        cut: &Cut,
        columns: &Arc<Columns>,
    ) -> Result<KBox<Table>, AllocError> {
        let mut table = KBox::new_uninit(GFP_KERNEL)?.write(Table {
            columns: columns.clone(),
            flaw: None,
            processes: self.processes_at(cut)?,
            ended: self.ended,
            idle: Tally::default(),
            total: Tally::default(),
        });
        let Table {
            processes,
            ended,
            idle,
            total,
            ..
        } = &mut *table;
        let cpus = self.reading(|| cut.cpu_totals());
        *idle = cpus.idle - &self.at_start.idle;
        *ended += &(cpus.teardown - &self.at_start.teardown);
        // The events' totals come from the counters. Switches, migrations and overflows have no
        // counter, so theirs are the sums of the rows.
        processes
            .iter()
            .for_each(|process| *total += &process.tally);
        *total += idle;
        *total += ended;
        total.0[..SLOTS].copy_from_slice(&(cpus.counted - &self.at_start.counted).0[..SLOTS]);
        Ok(table)
    }
}

/// The baselines that one change leads to.
pub(super) struct NewBaselines {
    rebase: Rebase,
    threads: Baselines,
    totals: KBox<CpuTotals>,
    cpus: KVVec<CpuRow>,
    deaths: u32,
}
