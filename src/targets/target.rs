// SPDX-License-Identifier: GPL-2.0

//! One target, and what all kinds of target have in common: attaching, checking, reading and changing.

use super::{
    engine::Engine,
    request::{Owner, Request},
};
use crate::{
    abi::{
        columns::{Columns, SlotSet},
        command::Start,
        flaw::Flaw,
        mode::Mode,
        name::Name,
        refusal::Refusal,
    },
    ledger::{Census, Frozen, Phase, Scope},
    os::{control::Descriptor, cpu, quota::Quota, release::SetOnce, rounds::CpuSet},
    pmu::{Checker, CoreMap},
    span::{FunctionProbes, Functions, Regions},
    trace::Interest,
    tracker::{Record, Rules, SetCallers, TaskSet, Tracker},
};
use core::sync::atomic::{
    AtomicBool, AtomicU32,
    Ordering::{Acquire, Relaxed, Release},
};
use kernel::{
    alloc::AllocError,
    new_mutex, new_spinlock,
    prelude::*,
    sync::{Arc, Mutex, SpinLock},
    task::Task,
};

/// A change to a target's counts. No counter stops for any of them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Change {
    Reset,
    Pause,
    Resume,
}

/// What the checks have found out about a target's counters.
#[derive(Clone, Copy, Default)]
pub(crate) struct Health {
    /// The first reason why the result is `valid no`.
    pub(crate) flaw: Option<Flaw>,
    /// The slots whose events have not been seen to count.
    pub(crate) unproven: SlotSet,
    /// Whether anyone but its owner has reset, paused or resumed it.
    pub(crate) is_meddled: bool,
    /// The longest period that throttling has given any of the counters.
    pub(super) throttled: Option<u32>,
    /// How many kinds of core there were while the target was live.
    pub(super) kinds: usize,
}

/// The fields of a [`Target`] that its spinlock protects.
struct State {
    /// These are there for as long as the target holds counters. The checker is used only under the lock,
    /// so that no reader can keep the PMU from being given back.
    live: Option<(Checker, Arc<Tracker>)>,
    health: Health,
    /// Whether it has been removed or evicted, so that it has no result. An evicted target keeps its
    /// name until it is removed.
    is_withdrawn: bool,
    is_removed: bool,
}

/// Something that a user or another module has asked to count.
#[pin_data]
pub(crate) struct Target {
    /// A number from 1 to 2^30 that no recent target has had.
    pub(crate) serial: u32,
    /// How many later targets have had the same PID.
    pub(crate) age: AtomicU32,
    pub(crate) owner: Option<Owner>,
    pub(crate) mode: Mode,
    /// Whether its threads' tallies are split by kind of core.
    pub(super) is_split: bool,
    pub(super) cores: Arc<CoreMap>,
    pub(super) tasks: Arc<TaskSet>,
    /// Whether it holds counters. The manager asks this of every target, so it must need no lock that
    /// the target's user could be holding.
    is_live: AtomicBool,
    #[pin]
    state: SpinLock<State>,
    /// The totals of its functions, from the first `probe` on.
    pub(super) functions: SetOnce<Arc<Functions>>,
    /// A file system can hold this mutex up for as long as it likes, so no reader takes it.
    #[pin]
    pub(super) probes: Mutex<Option<FunctionProbes<SetCallers>>>,
}

impl Target {
    /// Makes a live target with no threads. The engine is counting its `columns`.
    #[inline(never)]
    pub(super) fn new(
        (scope, serial, interest): (Scope, u32, Interest),
        request: &Request,
        columns: &Arc<Columns>,
        engine: &Engine,
        cores: &Arc<CoreMap>,
    ) -> Result<Arc<Self>, AllocError> {
        let mut regions = None;
        if request.regions {
            regions = Some(Regions::new(columns, serial, &request.quota)?);
        }
        let first_phase = match request.start {
            Start::Exec => Phase::Waiting,
            Start::Now | Start::Paused => Phase::Counted,
        };
        let rules = Rules {
            scope,
            is_one_thread: !request.threads,
            includes_children: request.children,
            first_phase,
            interest,
            namespace: request.namespace.clone(),
            columns: columns.clone(),
            regions,
            quota: request.quota.clone(),
        };
        // A system-wide target's split comes from the CPUs' totals, which are always kept apart.
        let is_split = engine.tracker.accounting().splits_by_kind && scope.pid().is_some();
        let tasks = TaskSet::new(rules, is_split, request.start == Start::Paused)?;
        let state = State {
            live: Some((engine.pmu.checker.clone(), engine.tracker.clone())),
            health: Health::default(),
            is_withdrawn: false,
            is_removed: false,
        };
        let (owner, mode) = (request.owner, engine.mode());
        let target = pin_init!(Self {
            serial,
            age: AtomicU32::new(0),
            owner,
            mode,
            is_split,
            cores: cores.clone(),
            tasks,
            state <- new_spinlock!(state, "pmccount target"),
            is_live: AtomicBool::new(true),
            functions: SetOnce::new(),
            probes <- new_mutex!(None, "pmccount probes"),
        });
        Arc::pin_init(target, GFP_KERNEL).map_err(|_| AllocError)
    }

    pub(crate) fn scope(&self) -> Scope {
        self.tasks.rules.scope
    }

    pub(crate) fn columns(&self) -> &Columns {
        &self.tasks.rules.columns
    }

    pub(crate) fn quota(&self) -> &Quota {
        &self.tasks.rules.quota
    }

    pub(crate) fn regions(&self) -> Option<&Regions> {
        self.tasks.rules.regions.as_deref()
    }

    /// The name by which commands and files know the target.
    pub(crate) fn name(&self) -> Name {
        Name {
            pid: self.scope().pid().unwrap_or(0),
            age: self.age.load(Relaxed),
            serial: if self.owner.is_some() { self.serial } else { 0 },
        }
    }

    /// The tracker, for as long as the target is live.
    pub(super) fn tracker(&self) -> Option<Arc<Tracker>> {
        Some(self.state.lock().live.as_ref()?.1.clone())
    }

    pub(super) fn census(&self) -> Census {
        self.tasks.ledger.census()
    }

    /// Whether it holds counters. It stops doing so once its last thread has exited, and the counters
    /// have been checked one last time.
    pub(crate) fn is_live(&self) -> bool {
        self.is_live.load(Acquire)
    }

    /// Whether it is live although it has no thread left, and can get none.
    pub(super) fn has_just_ended(&self) -> bool {
        self.is_live() && self.tasks.has_ended()
    }

    /// Whether the process that it was made for still has a thread, or has yet to be attached.
    pub(super) fn has_own_process(&self) -> bool {
        let census = self.census();
        census.own != 0 || census.present == 0 && !self.tasks.has_ended()
    }

    /// Has the threads of `task`'s process followed, or with `None` every thread, and starts to count
    /// those that do not wait for an exec.
    #[inline(never)]
    pub(super) fn attach(&self, task: Option<&Task>) -> Result<(), Refusal> {
        let tracker = self.tracker().ok_or(Refusal::Evicted)?;
        match task {
            Some(task) => tracker.attach_process(&self.tasks, task)?,
            None => tracker.attach_everyone(&self.tasks)?,
        }
        if self.tasks.rules.first_phase == Phase::Counted {
            // A thread that is running now will not be switched in, so its CPU has to be told.
            self.charge_on(&tracker, CpuSet::online());
            // The threads have joined one by one, some with counts from other targets. This gives them
            // and the CPUs one start.
            if self.scope() != Scope::KernelSet {
                self.reset(self.freeze_charged(Some(&tracker))?);
            }
        }
        self.check_not_withdrawn()?;
        match self.scope() {
            Scope::Process(pid) if self.tasks.release() => Err(Refusal::Exited(pid)),
            _ => Ok(()),
        }
    }

    /// Notes what the checks have found for the last time, and lets go of the PMU.
    pub(super) fn end(&self) {
        self.health();
        let live = self.state.lock().live.take();
        self.is_live.store(false, Release);
        drop(live);
    }

    /// Gives up the result, and keeps any more threads from joining. The caller goes on to end the target
    /// if it is live, and to detach it from the tracker that this returns.
    pub(super) fn withdraw(&self, is_removed: bool) -> Option<Arc<Tracker>> {
        {
            let mut state = self.state.lock();
            (state.is_withdrawn, state.is_removed) = (true, is_removed);
        }
        self.tasks.ledger.with(|books| books.is_closed = true);
        self.tracker()
    }

    pub(crate) fn is_removed(&self) -> bool {
        self.state.lock().is_removed
    }

    /// Refuses to show a target that has been removed or evicted.
    pub(crate) fn check_not_withdrawn(&self) -> Result<(), Refusal> {
        if self.state.lock().is_withdrawn {
            return Err(Refusal::Evicted);
        }
        Ok(())
    }

    /// How far the result can be trusted, as far as the checks so far have found.
    pub(crate) fn health(&self) -> Health {
        let kinds = self.cores.kinds().count();
        let State { live, health, .. } = &mut *self.state.lock();
        health.flaw = health.flaw.or(self.tasks.flaw());
        if let Some((checker, _)) = live {
            health.flaw = health.flaw.or(checker.flaw());
            (health.unproven, health.kinds) = (checker.unproven(), kinds);
            for (_, slot) in self.columns().iter() {
                health.throttled = health.throttled.max(checker.throttled(slot));
            }
        } else if !self.census().has_started {
            health.flaw = health.flaw.or(Some(Flaw::NoExec));
        }
        *health
    }

    /// Whether the tables of programs and cgroups can be trusted.
    pub(crate) fn has_valid_labels(&self) -> bool {
        self.health().flaw.is_none() && !self.census().has_lost_labels
    }

    /// Has each of `cpus` charge its running task for its slice so far, and check the counters that
    /// measured it.
    #[inline(never)]
    fn charge_on(&self, tracker: &Tracker, cpus: &CpuSet<'_>) {
        cpus.run_within(|round| {
            if let Some((checker, _)) = &self.state.lock().live {
                round(&|local| {
                    tracker.accounting().charge_so_far(local);
                    checker.check_here(local);
                });
            }
        });
    }

    /// Brings the tallies of the target's running threads up to date, and returns the tracker if it is
    /// live. A thread that has left its CPU since this call began was charged as it left, so for a process
    /// only the CPUs that are running one of its threads are interrupted.
    pub(crate) fn charge_running_threads(&self) -> Option<Arc<Tracker>> {
        let tracker = self.tracker()?;
        if self.scope() == Scope::System {
            self.charge_on(&tracker, CpuSet::online());
            return Some(tracker);
        }
        self.charge_on(&tracker, &|cpu| {
            let running = tracker.accounting().threads.current_on(cpu);
            let ledger = &self.tasks.ledger;
            running.is_some_and(|thread| ledger.with(|books| books.has_thread(thread.extra.id)))
        });
        if let Some((checker, _)) = &self.state.lock().live {
            cpu::run_here(|local| checker.check_here(local));
        }
        Some(tracker)
    }

    fn freeze_charged(&self, tracker: Option<&Tracker>) -> Result<Frozen<'_, Record>, Refusal> {
        let frozen = match tracker {
            Some(tracker) if self.scope() == Scope::System => {
                self.tasks.ledger.freeze_at_cut(tracker.accounting())?
            }
            _ => self.tasks.ledger.freeze(),
        };
        self.check_not_withdrawn()?;
        Ok(frozen)
    }

    /// Freezes the target's rows, with all that it has counted up to this moment.
    pub(super) fn freeze(&self) -> Result<Frozen<'_, Record>, Refusal> {
        self.freeze_charged(self.charge_running_threads().as_deref())
    }

    /// Resets, pauses or resumes the target for `descriptor`, or on an error changes nothing.
    pub(crate) fn change(&self, change: Change, descriptor: Descriptor) -> Result<(), Refusal> {
        let frozen = self.freeze()?;
        // No read can see the change before this has been noted, since the rows are frozen.
        if self
            .owner
            .is_some_and(|owner| owner.descriptor != descriptor)
        {
            self.state.lock().health.is_meddled = true;
        }
        match change {
            Change::Reset => self.reset(frozen),
            Change::Pause => frozen.set_paused(true),
            Change::Resume => frozen.set_paused(false),
        }
        Ok(())
    }

    /// Forgets the counts that are `frozen`, and the spans so far.
    fn reset(&self, mut frozen: Frozen<'_, Record>) {
        frozen.reset();
        drop(frozen);
        let functions = self.functions.as_ref();
        if functions.is_some() || self.regions().is_some() {
            self.forget_spans();
        }
        if let Some(functions) = functions {
            functions.reset();
        }
        if let Some(regions) = self.regions() {
            regions.reset();
        }
    }

    /// Drops every thread's spans, which hands in its calls.
    pub(super) fn forget_spans(&self) {
        self.tasks.for_each_caller(|caller| *caller.spans = None);
    }
}
