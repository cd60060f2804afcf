// SPDX-License-Identifier: GPL-2.0

//! Counting every task, so that the rows add up exactly to the CPUs' totals.
//!
//! The threads run on while they are read, so a plain scan would add up to no moment's total. A
//! reader publishes a [`Snapshot`] instead. Before a CPU next charges anything it copies its own
//! totals there, and before it charges a thread it copies that thread's. The reader copies whatever
//! is left. Every slice is then in both sums or in neither, and no CPU has been made to wait.

use super::{
    control::{self, State},
    registry::Registry,
    slices::Slices,
    target::{Scope, Target, TargetId},
    thread::Thread,
    Request, Tracker,
};
use crate::{
    model::{
        limits::SLOTS,
        pool::Columns,
        refusal::Refusal,
        report::{Process, ProcessTable},
        tally::{LiveTally, Tally},
    },
    os::{
        cpu::{self, HotplugLock, Local, PerCpu},
        task,
    },
};
use core::sync::atomic::{
    AtomicU32,
    Ordering::{AcqRel, Relaxed},
};
use kernel::{alloc::AllocError, cpu::CpuId, prelude::*, sync::Arc};

/// A CPU's slices that belong to no thread in the table.
#[derive(Default)]
pub(super) struct Unfollowed {
    pub(super) idle: LiveTally,
    /// With every task followed, those of threads between their exit and their last switch.
    pub(super) teardown: LiveTally,
}

/// The CPUs' own counts, summed.
#[derive(Clone, Copy, Default)]
pub(super) struct Buckets {
    idle: Tally,
    teardown: Tally,
    /// From the counters, not from any tally.
    total: Tally,
}

/// One CPU's own counts, at its cut.
#[derive(Default)]
struct Cut {
    made: AtomicU32,
    unfollowed: Unfollowed,
    total: LiveTally,
}

pub(super) struct Snapshot {
    cuts: PerCpu<Cut>,
    /// In the order of the target's members.
    threads: KVVec<LiveTally>,
}

impl Snapshot {
    fn new(capacity: usize) -> Result<Arc<Self>, AllocError> {
        let mut threads = KVVec::with_capacity(capacity, GFP_KERNEL)?;
        for _ in 0..capacity {
            threads.push(LiveTally::default(), GFP_KERNEL)?;
        }
        let cuts = PerCpu::new(Cut::default)?;
        Arc::new(Self { cuts, threads }, GFP_KERNEL)
    }

    /// The caller is `cpu`, or it is offline.
    fn cut(&self, slices: &Slices, cpu: CpuId) {
        let (cut, unfollowed) = (self.cuts.of(cpu), slices.unfollowed.of(cpu));
        if cut.made.swap(1, Relaxed) == 0 {
            cut.unfollowed.idle.add(&unfollowed.idle.read());
            cut.unfollowed.teardown.add(&unfollowed.teardown.read());
            let total = cut.total.charge();
            (0..SLOTS).for_each(|slot| total.add(slot, slices.counters.lapped(cpu, slot)));
        }
    }

    fn copy(&self, thread: &Thread) {
        // Whoever wins the swap has read the tally before any charge that follows a cut, because
        // such a charge makes the same swap first.
        let tally = thread.tally.read();
        let place = thread.snapshot_place.swap(0, AcqRel) as usize;
        if let Some(copy) = self.threads.get(place.wrapping_sub(1)) {
            copy.add(&tally);
        }
    }

    /// This CPU is about to end a slice, of `thread` if it has one.
    #[cold]
    pub(super) fn before_charging(&self, slices: &Slices, local: &Local, thread: Option<&Thread>) {
        self.cut(slices, local.cpu());
        if let Some(thread) = thread {
            self.copy(thread);
        }
    }

    /// Fills the snapshot in. The registry is locked, so no thread joins or leaves.
    fn take(self: &Arc<Self>, slices: &Slices, target: &Target, hotplug: &HotplugLock) -> Buckets {
        for (member, place) in target.members.values().zip(1..) {
            member.thread.snapshot_place.store(place, Relaxed);
        }
        slices.snapshot.set(Some(self.clone()), hotplug);
        for cpu in cpu::all() {
            if cpu::run_on(cpu, |_| self.cut(slices, cpu)).is_none() {
                self.cut(slices, cpu);
            }
        }
        target
            .members
            .values()
            .for_each(|member| self.copy(&member.thread));
        slices.snapshot.set(None, hotplug);

        let mut sum = Buckets::default();
        for (_, cut) in self.cuts.iter() {
            sum.idle += &cut.unfollowed.idle.read();
            sum.teardown += &cut.unfollowed.teardown.read();
            sum.total += &cut.total.read();
        }
        sum
    }
}

/// What has gone to threads past their exit, if all tasks are being counted.
pub(super) fn teardown(state: &State, registry: &mut Registry) -> Option<(Columns, Tally)> {
    let target = registry
        .targets()
        .find(|target| target.scope == Scope::Everyone)?;
    let mut sum = Tally::default();
    for (_, unfollowed) in state.session.as_ref()?.slices.unfollowed.iter() {
        sum += &unfollowed.teardown.read();
    }
    Some((target.columns, sum - &target.buckets_at_start.teardown))
}

/// Sums a snapshot's threads by process. `rows` has room for one each.
fn group(target: &Target, snapshot: &Snapshot, rows: &mut KVVec<Process>) {
    for ((key, member), copy) in target.members.iter().zip(&snapshot.threads) {
        let (tally, comm) = (member.counts_at(copy.read()), task::comm(&member.task));
        let Some(process) = rows.last_mut().filter(|process| process.pid == key.pid) else {
            let (pid, threads) = (key.pid, 1);
            _ = rows.push_within_capacity(Process {
                pid,
                threads,
                comm,
                tally,
            });
            continue;
        };
        process.threads += 1;
        process.tally += &tally;
        if task::ids(&member.task).1 == key.pid {
            process.comm = comm;
        }
    }
}

impl Tracker {
    /// Makes a target of every task, present and future.
    pub(crate) fn add_everyone(&self, request: &Request) -> Result<TargetId, Refusal> {
        let state = &mut *self.lock();
        let id = self.add_to(state, Scope::Everyone, None, request)?;
        // The threads have joined one by one. This gives them and the CPUs one start.
        self.restart_everyone(state, id).inspect_err(|_| {
            self.0.remove(state, id);
            self.0.tidy(state);
        })?;
        Ok(id)
    }

    /// Takes a snapshot, and passes it to `then` with the registry still locked. `prepare` runs
    /// before, where it can sleep, with the most threads that there will be.
    fn with_snapshot<P, R>(
        &self,
        state: &State,
        id: TargetId,
        prepare: impl Fn(usize) -> Result<P, AllocError>,
        then: impl FnOnce(P, &mut Target, &Snapshot, Buckets) -> Result<R, Refusal>,
    ) -> Result<R, Refusal> {
        let gone = Refusal::NoTarget(crate::model::command::Name::ALL);
        let session = state.session.as_ref().ok_or(gone)?;
        let (slices, audit) = (&*session.slices, session.pmu.auditor());
        loop {
            let members = self.0.registry.lock().target(id).ok_or(gone)?.member_count;
            let capacity = members + members / 8 + 64;
            let (snapshot, prepared) = (Snapshot::new(capacity)?, prepare(capacity)?);
            let hotplug = HotplugLock::new();
            cpu::run_on_each(|local| {
                slices.update(local);
                audit(local);
            });
            let mut registry = self.0.registry.lock();
            let target = registry.target(id).ok_or(gone)?;
            if target.member_count <= capacity {
                control::note_condition(target, &session.pmu);
                let buckets = snapshot.take(slices, target, &hotplug);
                return then(prepared, target, &snapshot, buckets);
            }
        }
    }

    pub(super) fn restart_everyone(&self, state: &State, id: TargetId) -> Result<(), Refusal> {
        self.with_snapshot(
            state,
            id,
            |_| Ok(()),
            |(), target, snapshot, buckets| {
                target.reset(|place, _| snapshot.threads[place].read())?;
                target.buckets_at_start = buckets;
                Ok(())
            },
        )
    }

    /// Every process's totals, and those of ended tasks, idle and the CPUs, all at one cut.
    #[inline(never)]
    pub(crate) fn processes(&self, id: TargetId) -> Result<ProcessTable<KVVec<Process>>, Refusal> {
        let rows = |capacity| KVVec::with_capacity(capacity, GFP_KERNEL);
        self.with_snapshot(
            &self.lock(),
            id,
            rows,
            |mut processes, target, snapshot, now| {
                group(target, snapshot, &mut processes);
                let start = &target.buckets_at_start;
                let (idle, mut ended) = (now.idle - &start.idle, now.teardown - &start.teardown);
                ended += &target.ended_total();
                // No counter counts switches, migrations and overflows, so those are plain sums.
                let mut total = idle;
                total += &ended;
                processes.iter().for_each(|process| total += &process.tally);
                total.0[..SLOTS].copy_from_slice(&(now.total - &start.total).0[..SLOTS]);
                let (columns, flaw) = (target.columns, target.flaw);
                Ok(ProcessTable {
                    columns,
                    flaw,
                    processes,
                    ended,
                    idle,
                    total,
                })
            },
        )
    }
}
