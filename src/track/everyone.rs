// SPDX-License-Identifier: GPL-2.0

//! Counting every task, so that the rows add up exactly to the CPUs' totals.

use super::{
    control::{self, State},
    registry::Registry,
    slices::Slices,
    snapshot::{Buckets, Snapshot},
    target::{Scope, Target, TargetId},
    Request, Tracker,
};
use crate::{
    abi::{
        columns::Columns,
        limits::SLOTS,
        refusal::Refusal,
        report::{Process, ProcessTable},
        tally::Tally,
    },
    os::{
        cpu::{self, HotplugLock},
        task,
    },
};
use core::sync::atomic::Ordering::Relaxed;
use kernel::{alloc::AllocError, prelude::*, sync::Arc};

/// Fills a snapshot in. The registry is locked, so no thread joins or leaves.
fn take(
    snapshot: &Arc<Snapshot>,
    slices: &Slices,
    target: &Target,
    hotplug: &HotplugLock,
) -> Buckets {
    let threads = || target.members.values().map(|member| &member.thread);
    for (thread, place) in threads().zip(1..) {
        thread.snapshot_place.store(place, Relaxed);
    }
    slices.snapshot.set(Some(snapshot.clone()), hotplug);
    for cpu in cpu::all() {
        let cut = || snapshot.cut(cpu, &slices.counters, slices.unfollowed.of(cpu));
        if cpu::run_on(cpu, |_| cut()).is_none() {
            cut();
        }
    }
    threads().for_each(|thread| snapshot.copy(thread));
    slices.snapshot.set(None, hotplug);
    snapshot.buckets()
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
        let gone = Refusal::NoTarget(crate::abi::command::Name::ALL);
        let session = state.session.as_ref().ok_or(gone)?;
        let (slices, pmu) = (&*session.slices, &session.pmu);
        loop {
            let members = self.0.registry.lock().target(id).ok_or(gone)?.member_count;
            let capacity = members + members / 8 + 64;
            let (snapshot, prepared) = (Snapshot::new(capacity)?, prepare(capacity)?);
            let hotplug = HotplugLock::new();
            cpu::run_on_each(|local| {
                slices.update(local);
                pmu.check_here(local);
            });
            let mut registry = self.0.registry.lock();
            let target = registry.target(id).ok_or(gone)?;
            if target.member_count <= capacity {
                control::note_condition(target, &session.pmu);
                let buckets = take(&snapshot, slices, target, &hotplug);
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
