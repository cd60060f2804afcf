// SPDX-License-Identifier: GPL-2.0

//! The scope of `add all`: every task, in rows that add up exactly to what the CPUs have counted.

use super::{
    engine::Engine,
    members::{Baselines, Member, Members},
};
use crate::{
    abi::{
        columns::Columns,
        limits::SLOTS,
        report::{Process, ProcessTable},
        tally::{ByKind, Tally},
    },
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
    /// The CPUs' totals when counting started.
    at_start: CpuTotals,
    /// What the counters of each kind of core had counted then.
    kinds_at_start: ByKind,
}

impl SystemWideScope {
    /// Makes the scope, with no threads yet.
    #[inline(never)]
    pub(super) fn new() -> Result<KBox<Self>, AllocError> {
        Ok(KBox::new_uninit(GFP_KERNEL)?.write(Self::default()))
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

    /// What [`Self::restart`] needs in order to count from `cut`, for the threads and the CPUs
    /// alike.
    pub(super) fn start_of(&self, cut: &Cut) -> Result<Restart, AllocError> {
        let threads = self.members.baselines(|member| {
            let tally = cut.tally_of(&member.thread);
            (tally != Tally::default())
                .then(|| Baseline::of(tally))
                .transpose()
        })?;
        let mut kinds = KBox::new_uninit(GFP_KERNEL)?.write(ByKind::default());
        cut.add_by_kind(&mut kinds);
        let cpus = KBox::new(cut.cpu_totals(), GFP_KERNEL)?;
        Ok(Restart {
            threads,
            cpus,
            kinds,
        })
    }

    /// Sets every count to zero as of `restart`. The members are the same as they were for
    /// [`Self::start_of`].
    pub(super) fn restart(&mut self, restart: Restart) {
        self.members.count_from(restart.threads);
        self.ended = Tally::default();
        self.at_start = *restart.cpus;
        self.kinds_at_start = *restart.kinds;
    }

    /// What each kind of core has counted from the start to `cut`.
    pub(super) fn kinds_at(&self, cut: &Cut) -> Result<KBox<ByKind>, AllocError> {
        let mut counts = KBox::new_uninit(GFP_KERNEL)?.write(ByKind::default());
        cut.add_by_kind(&mut counts);
        *counts -= &self.kinds_at_start;
        Ok(counts)
    }

    /// What threads have used after their exit, since counting started.
    pub(super) fn teardown(&self, engine: &Engine) -> Tally {
        engine.accounting.teardown() - &self.at_start.teardown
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
        let cpus = cut.cpu_totals();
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

/// The totals at one cut, from which counting can start again.
pub(super) struct Restart {
    threads: Baselines,
    cpus: KBox<CpuTotals>,
    kinds: KBox<ByKind>,
}
