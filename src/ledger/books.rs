// SPDX-License-Identifier: GPL-2.0

//! What a ledger's spinlock protects, and what a fork, an exec, an exit or a move does to that.
//!
//! Each method runs under that lock with interrupts off, and does one thread's worth of work or one
//! batch.

use super::{
    counts::{Baseline, Counts, Growth},
    groupings::{CpuKey, Groupings, Keys, ProcessKey, Scope, ThreadId, ThreadKey},
    groups::{visit_batch, Half, BATCH},
};
use crate::{
    abi::{
        columns::Columns,
        limits::{self, Resource},
        refusal::Refusal,
        tally::COLUMNS,
        text::Comm,
    },
    os::{
        atomic_context::without_sleeping,
        cgroup::{self, Cgroup, CgroupId},
        quota::{allocated, Quota, Reserved},
        task::TaskRef,
        usage::Clock,
    },
    switch::{Cut, Thread},
    sync::table_entry::Entry,
};
use kernel::{
    alloc::AllocError,
    cpu::CpuId,
    prelude::*,
    rbtree::{RBTree, RBTreeNodeReservation},
    sync::Arc,
    task::Task,
};

/// The work of posting one thread, in the units of [`visit_batch`].
const POSTING: usize = 16;

/// Whether a target counts one of its threads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Phase {
    /// The thread will be counted from its next exec.
    Waiting,
    Counted,
    /// It has gone on to a program that the target's unprivileged user may not observe.
    Stopped,
}

/// A thread that is to be added to a ledger.
pub(crate) struct Newcomer<'a, X> {
    pub(crate) id: ThreadId,
    pub(crate) thread: &'a Arc<Entry<Thread<X>>>,
    pub(crate) task: &'a Task,
    pub(crate) program: Comm,
    pub(crate) phase: Phase,
    /// Whether it is of the target's own process. To a system-wide target, every process is.
    pub(crate) is_own: bool,
    /// Whether it is the first thread of a process that has just been forked.
    pub(crate) is_new_process: bool,
    /// Whether it has exited, so that only its teardown is left to count.
    pub(crate) has_exited: bool,
}

/// One of a ledger's threads.
struct Tracked<X> {
    thread: Arc<Entry<Thread<X>>>,
    task: TaskRef,
    baseline: Baseline,
    /// The version of the tally that was last posted. While that stays the same, the thread has not run.
    posted: Option<u32>,
    keys: Keys,
    phase: Phase,
    is_own: bool,
    _reserved: [Reserved; 2],
}

impl<X> Tracked<X> {
    fn has_exited(&self) -> bool {
        self.keys.process == ProcessKey::TEARDOWN
    }
}

/// What is known of a target's threads, besides their counts.
#[derive(Clone, Copy, Default)]
pub(crate) struct Census {
    /// Whether any thread has been counted yet.
    pub(crate) has_started: bool,
    /// The process's own threads that have been counted, and its descendant processes.
    pub(crate) threads: u64,
    pub(crate) children: u64,
    /// How many threads have reached [`Phase::Stopped`].
    pub(crate) stopped: u32,
    /// The most bytes that any counted process had had resident when one of its threads exited.
    pub(crate) peak_memory: u64,
    /// How many threads the ledger has now, and how many of them are of the target's own process.
    pub(crate) present: usize,
    pub(crate) own: usize,
    /// Whether a cgroup or a teardown has gone unrecorded, so that some counts are in the wrong rows.
    pub(crate) has_lost_labels: bool,
}

impl Census {
    fn note_start(&mut self, is_own: bool, is_new_process: bool) {
        self.has_started = true;
        self.threads += u64::from(is_own);
        self.children += u64::from(!is_own && is_new_process);
    }
}

/// How far a read has got.
pub(super) enum Stage {
    /// No read is in progress, or a process target's threads are being posted.
    Open,
    /// The threads are being posted up to this cut. What they have counted since is set aside.
    Cut(Arc<Cut>),
    /// The rows are being copied or reset, so everything that is posted is set aside.
    Frozen,
}

/// The part of a ledger that threads are posted to.
pub(super) struct Sums {
    pub(super) groupings: KBox<Groupings>,
    stage: Stage,
    growth: Growth,
    has_details: bool,
}

impl Sums {
    pub(super) fn set_stage(&mut self, stage: Stage) {
        self.groupings.state.is_being_read = !matches!(stage, Stage::Open);
        self.stage = stage;
    }

    /// Adds to the rows of `tracked` what it has counted from its baseline up to `counts`.
    fn post<X>(&mut self, tracked: &mut Tracked<X>, counts: &Counts) {
        let Self {
            groupings,
            growth,
            stage,
            ..
        } = self;
        let is_counted = tracked.phase == Phase::Counted;
        let mut half = Half::Shown;
        match stage {
            Stage::Open => {}
            Stage::Frozen => half = Half::SetAside,
            Stage::Cut(cut) => {
                if let Some(earlier) = cut.earlier_tally(&tracked.thread) {
                    let at_cut = |column| match column {
                        ..COLUMNS => earlier.column(column),
                        _ => counts.column(column),
                    };
                    if growth.measure(&mut tracked.baseline, at_cut) && is_counted {
                        groupings.add(&tracked.keys, Half::Shown, &growth.amounts);
                    }
                    half = Half::SetAside;
                }
            }
        }
        if growth.measure(&mut tracked.baseline, |column| counts.column(column)) && is_counted {
            groupings.add(&tracked.keys, half, &growth.amounts);
        }
        tracked.posted = Some(counts.version);
    }

    /// Reads `tracked` into `counts` and posts it, if it has run. Returns how much work that was.
    #[inline(always)]
    fn post_if_it_has_run<X>(
        &mut self,
        tracked: &mut Tracked<X>,
        counts: &mut Counts,
        clock: Clock,
    ) -> usize {
        let version = tracked.thread.tally.version();
        if tracked.phase != Phase::Counted || tracked.posted == Some(version) {
            return 1;
        }
        let clock = self.has_details.then_some(clock);
        counts.read(&tracked.thread, &tracked.task, clock);
        self.post(tracked, counts);
        POSTING
    }

    /// Has `tracked` counted for the cgroup that it is in now, and no longer for the one it was in.
    fn follow_move<X>(&mut self, tracked: &mut Tracked<X>, counts: &mut Counts) -> usize {
        let cgroup = self.groupings.cgroup_of(&tracked.task);
        if cgroup == tracked.keys.cgroup {
            return 3;
        }
        // The scheduler too charges the time since its last update to the new cgroup.
        let work = self.post_if_it_has_run(tracked, counts, Clock::Scheduler);
        tracked.keys.cgroup = cgroup;
        3 + work
    }

    /// Posts what a row of the CPUs has counted up to `counts`, which are from the cut of a read.
    pub(super) fn post_cpu(&mut self, key: CpuKey, counts: &Counts) {
        let (groupings, growth) = (&mut self.groupings, &mut self.growth);
        let Some(row) = groupings.cpus.get_mut(key) else {
            return;
        };
        growth.measure(&mut row.label, |column| counts.column(column));
        // A CPU's page faults fall when it goes offline.
        growth.restart(&mut row.label, counts);
        if key == CpuKey::Unfollowed {
            let keys = Keys {
                thread: ThreadKey::default(),
                process: ProcessKey::TEARDOWN,
                program: Comm::OTHERS,
                cgroup: cgroup::root(),
            };
            groupings.add(&keys, Half::Shown, &growth.amounts);
        } else if !groupings.state.is_paused {
            groupings.cpus.add(key, Half::Shown, &growth.amounts);
        }
    }
}

/// A ledger's threads and rows. `X` is what the layer above keeps for each thread.
pub(crate) struct Books<X> {
    threads: RBTree<ThreadId, Tracked<X>>,
    pub(super) sums: Sums,
    pub(crate) census: Census,
    /// For each CPU, the thread that was moved while it ran there, until that CPU has charged its slice.
    moving: KVec<Option<ThreadId>>,
    /// Set when the target is being removed. From then on no thread is added.
    pub(crate) is_closed: bool,
}

impl<X> Books<X> {
    /// Allocates all that a new ledger needs. With `splits_by_kind`, its totals are split by kind of core.
    #[inline(never)]
    pub(crate) fn new(
        scope: Scope,
        columns: &Columns,
        splits_by_kind: bool,
        quota: &Quota,
        is_paused: bool,
    ) -> Result<KBox<Self>, AllocError> {
        let growth = Growth::new(columns, splits_by_kind)?;
        let cpus = kernel::cpu::nr_cpu_ids() * u32::from(scope == Scope::System);
        Ok(KBox::new_uninit(GFP_KERNEL)?.write(Self {
            threads: RBTree::new(),
            sums: Sums {
                groupings: Groupings::new(scope, columns, &growth, quota, is_paused)?,
                stage: Stage::Open,
                growth,
                has_details: columns.has_details,
            },
            census: Census::default(),
            moving: KVec::from_elem(None, cpus as usize, GFP_KERNEL)?,
            is_closed: false,
        }))
    }

    /// The first of the threads from `id` on, with its ID.
    pub(crate) fn thread_from(
        &mut self,
        id: ThreadId,
    ) -> Option<(ThreadId, Arc<Entry<Thread<X>>>)> {
        let cursor = self.threads.cursor_lower_bound(&id)?;
        let (id, tracked) = cursor.current();
        Some((*id, tracked.thread.clone()))
    }

    pub(crate) fn has_thread(&self, id: ThreadId) -> bool {
        self.threads.get(&id).is_some()
    }

    /// Whether any of the threads is of `process`.
    pub(crate) fn has_process(&mut self, process: ProcessKey) -> bool {
        let least = ThreadId { process, serial: 0 };
        let first = self.threads.cursor_lower_bound(&least);
        first.is_some_and(|cursor| cursor.current().0.process == process)
    }

    /// Adds a thread with a baseline of zero, and returns whether it is new to the ledger. The caller
    /// keeps `more_bytes` for it.
    pub(crate) fn add(&mut self, new: Newcomer<'_, X>, more_bytes: usize) -> Result<bool, Refusal> {
        if self.is_closed {
            return Ok(false);
        }
        if let Some(tracked) = self.threads.get_mut(&new.id) {
            // The thread has been met both at its fork and in the kernel's list. At the first meeting it
            // may not have been in its cgroup yet, or that may have had no row. Either it has not run
            // since, or the target is still being added and will be reset.
            tracked.keys.cgroup = self.sums.groupings.cgroup_of(new.task);
            return Ok(false);
        }
        let (groupings, growth) = (&mut self.sums.groupings, &self.sums.growth);
        // The rows of ended processes pile up while a read is in progress.
        if groupings.processes.len > self.census.present + limits::UNREAPED as usize {
            return Err(Refusal::TooManyExits);
        }
        let bytes = allocated(size_of::<(kernel::bindings::rb_node, ThreadId, Tracked<X>)>())
            + allocated(growth.width() * size_of::<u64>())
            + more_bytes;
        let reserved = [
            groupings.quota.reserve(Resource::Threads, 1)?,
            groupings.quota.reserve(Resource::ThreadMemory, bytes)?,
        ];
        let baseline = growth.new_baseline(without_sleeping())?;
        let room = RBTreeNodeReservation::new(without_sleeping()).map_err(|_| Refusal::NoMemory)?;
        let keys = if new.has_exited {
            groupings.enter_teardown(new.id, new.task, new.program)
        } else {
            groupings.enter(
                new.id,
                new.task,
                new.program,
                new.is_own,
                new.phase == Phase::Counted,
            )?
        };
        let tracked = Tracked {
            thread: new.thread.clone(),
            task: new.task.into(),
            baseline,
            posted: None,
            keys,
            phase: new.phase,
            is_own: new.is_own,
            _reserved: reserved,
        };
        self.threads.insert(room.into_node(new.id, tracked));
        self.census.present += 1;
        self.census.own += usize::from(new.is_own);
        if new.phase == Phase::Counted {
            self.census.note_start(new.is_own, new.is_new_process);
        }
        Ok(true)
    }

    /// Posts a thread that is in an exec up to `counts`. From there it runs `program`, in `phase`.
    pub(crate) fn exec(&mut self, id: ThreadId, counts: &Counts, program: Comm, phase: Phase) {
        let Some(tracked) = self.threads.get_mut(&id) else {
            return;
        };
        if tracked.phase == Phase::Stopped {
            return;
        }
        self.sums.post(tracked, counts);
        let groupings = &mut self.sums.groupings;
        groupings.exec(&mut tracked.keys, &tracked.task, program, tracked.is_own);
        let before = core::mem::replace(&mut tracked.phase, phase);
        match phase {
            Phase::Counted if before == Phase::Waiting => {
                self.census.note_start(tracked.is_own, true);
                if let Some(row) = groupings.threads.get_mut(tracked.keys.thread) {
                    row.label.has_started = true;
                }
            }
            Phase::Stopped => self.census.stopped += 1,
            _ => {}
        }
    }

    /// Posts a thread that is exiting up to `counts`. What it counts from there on is its teardown.
    pub(crate) fn exit(&mut self, id: ThreadId, counts: &Counts, local_tid: u32) {
        let Some(tracked) = self.threads.get_mut(&id) else {
            return;
        };
        if !tracked.has_exited() {
            self.sums.post(tracked, counts);
            let has_started = tracked.phase != Phase::Waiting;
            let groupings = &mut self.sums.groupings;
            groupings.exit(&mut tracked.keys, &tracked.task, local_tid, has_started);
        }
    }

    /// Posts the teardown of a thread that has left its CPU for the last time.
    pub(crate) fn end_teardown(&mut self, id: ThreadId, counts: &mut Counts) {
        if let Some(tracked) = self.threads.get_mut(&id) {
            self.sums
                .post_if_it_has_run(tracked, counts, Clock::Scheduler);
        }
    }

    /// Takes out a thread that has exited, or any thread of a closed ledger, and returns its task.
    pub(crate) fn remove(&mut self, id: ThreadId) -> Option<TaskRef> {
        let mut tracked = self.threads.remove(&id)?;
        let groupings = &mut *self.sums.groupings;
        if !tracked.has_exited() {
            groupings.exit(&mut tracked.keys, &tracked.task, 0, false);
        }
        groupings
            .programs
            .release(tracked.keys.program, groupings.state);
        self.census.present -= 1;
        self.census.own -= usize::from(tracked.is_own);
        Some(tracked.task)
    }

    /// Posts a batch of the threads, from the one with the ID `from`, and returns the next ID.
    pub(super) fn post_batch(&mut self, from: ThreadId, counts: &mut Counts) -> Option<ThreadId> {
        visit_batch(&mut self.threads, from, |_, tracked| {
            self.sums.post_if_it_has_run(tracked, counts, Clock::Now)
        })
    }

    /// Adds to the census a batch of the threads that are being counted, and returns the next ID. Those
    /// with a serial of `first_new` or more are in it already. `previous` is the last process seen.
    pub(super) fn recount_batch(
        &mut self,
        from: ThreadId,
        first_new: u64,
        previous: &mut ProcessKey,
    ) -> Option<ThreadId> {
        let rows = &self.sums.groupings.threads.rows;
        visit_batch(&mut self.threads, from, |id, tracked| {
            let row = rows.get(&tracked.keys.thread);
            let is_old = row.is_some_and(|row| row.serial < first_new);
            if is_old && tracked.phase != Phase::Waiting {
                self.census.threads += u64::from(tracked.is_own);
                self.census.children += u64::from(!tracked.is_own && id.process != *previous);
                *previous = id.process;
            }
            6
        })
    }

    /// Follows a batch of the threads from `from` to `last` to their new cgroup, and returns the next ID.
    ///
    /// `charge` brings the tally of a running thread up to date. If it can only ask that thread's CPU to
    /// do so, it returns the CPU, which is then to call [`Self::finish_move`].
    pub(crate) fn move_batch(
        &mut self,
        [from, last]: [ThreadId; 2],
        counts: &mut Counts,
        charge: impl Fn(&Entry<Thread<X>>) -> Option<CpuId>,
    ) -> Option<ThreadId> {
        let mut displaced = None;
        let next = visit_batch(&mut self.threads, from, |&id, tracked| {
            if id > last {
                return BATCH;
            }
            let Some(cpu) = charge(&tracked.thread) else {
                return self.sums.follow_move(tracked, counts);
            };
            let waiting = self.moving[cpu.as_u32() as usize].replace(id);
            displaced = waiting.filter(|&other| other != id);
            BATCH
        });
        // A thread that was still waiting for that CPU has left it, and so has been charged.
        self.follow_move(displaced, counts);
        next.filter(|&id| id <= last)
    }

    /// Completes the move of the thread that was running on `cpu`, which has charged it since.
    pub(crate) fn finish_move(&mut self, cpu: CpuId, counts: &mut Counts) {
        let id = self.moving[cpu.as_u32() as usize].take();
        self.follow_move(id, counts);
    }

    fn follow_move(&mut self, id: Option<ThreadId>, counts: &mut Counts) {
        if let Some(tracked) = id.and_then(|id| self.threads.get_mut(&id)) {
            self.sums.follow_move(tracked, counts);
        }
    }

    /// Gives a cgroup a row. It is described under the lock, so that its removal cannot be missed.
    pub(crate) fn add_cgroup(&mut self, cgroup: Cgroup<'_>) -> Result<(), AllocError> {
        cgroup.describe(|description| self.sums.groupings.add_cgroup(description))
    }

    /// Notes that a cgroup's directory has gone. Its last threads may still be in their teardown.
    pub(crate) fn remove_cgroup(&mut self, id: CgroupId) {
        if let Some(row) = self.sums.groupings.cgroups.get_mut(id) {
            row.label.is_removed = true;
        }
    }

    /// Passes the counts of a cgroup, which has no threads or children left, to its parent.
    pub(crate) fn free_cgroup(&mut self, id: CgroupId) {
        let groupings = &mut *self.sums.groupings;
        // A hook can come to a ledger twice.
        if let Some(row) = groupings
            .cgroups
            .get_mut(id)
            .filter(|row| !row.label.is_freed)
        {
            (row.label.is_removed, row.label.is_freed) = (true, true);
            groupings.cgroups.release(id, groupings.state);
        }
    }
}
