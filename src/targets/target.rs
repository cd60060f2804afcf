// SPDX-License-Identifier: GPL-2.0

//! A target: the part that all targets have, and a scope for the part that differs.
//!
//! A new kind of target is a new variant of [`Scope`]. The `match`es here are all that it has to
//! answer.

use super::{
    cgroup_tree::CgroupTree, engine::Engine, kernel_set::KernelSetScope, members::Members,
    process::ProcessScope, request::TargetId, system_wide::SystemWideScope,
};
use crate::{
    abi::{
        columns::{Columns, SlotSet},
        core_report::{self, CoreRow, CpuRow},
        flaw::Flaw,
        limits::KINDS,
        mode::Mode,
        refusal::Refusal,
        report::{self, Row, RunState},
        tally::ByKind,
    },
    pmu::{Coverage, Kinds},
    span::SpanTotals,
    trace::Interest,
    tracker::{Account, Family, Relabelling, ThreadRef},
};
use kernel::{alloc::AllocError, prelude::*, sync::Arc};

/// What is known of one of a target's functions.
pub(crate) struct FunctionResult {
    /// The calls that have ended, and the number that are in progress.
    pub(crate) ended: SpanTotals,
    pub(crate) open: usize,
    pub(crate) columns: Arc<Columns>,
    pub(crate) flaw: Option<Flaw>,
}

/// The contents of the file `<pid>`.
pub(crate) type Totals = report::Totals<Arc<Columns>>;
/// The contents of the file `<pid>.cores` or `all.cores`.
pub(crate) type CoreTable = core_report::CoreTable<Arc<Columns>>;
/// The contents of the file `all.cpus`.
pub(crate) type CpuTable = core_report::CpuTable<Arc<Columns>, KVVec<CpuRow>>;

/// Which threads a target counts, and how it adds them up.
pub(super) enum Scope {
    Process(KBox<ProcessScope>),
    SystemWide(KBox<SystemWideScope>),
    KernelSet(KernelSetScope),
}

impl Scope {
    /// The threads that the target has the tracker follow, if it follows any, and their family
    /// unless they are all threads.
    pub(super) fn followed(&self) -> Option<(&Members, Option<&Family>)> {
        match self {
            Self::Process(scope) => Some((&scope.members, Some(&scope.family))),
            Self::SystemWide(scope) => Some((&scope.members, None)),
            Self::KernelSet(scope) => scope.members.as_ref().map(|members| (members, None)),
        }
    }

    /// The account of the target's user, if that user is unprivileged.
    pub(super) fn account(&self) -> Option<&Arc<Account>> {
        self.followed()?.1?.rules.account.as_ref()
    }

    /// The CPUs on which the counters have to be watched for this target.
    pub(super) fn coverage(&self) -> Coverage {
        match self {
            Self::Process(_) => Coverage::TrackedThreads,
            Self::SystemWide(_) => Coverage::AllTasks,
            Self::KernelSet(_) => Coverage::AllCpus,
        }
    }

    /// Whether an unowned target with this scope would be given the same name as one with `new`.
    pub(super) fn conflict_with(&self, new: &Self) -> Option<Refusal> {
        match (self, new) {
            (Self::Process(old), Self::Process(new)) if old.census.pid == new.census.pid => old
                .has_own_process()
                .then_some(Refusal::AlreadyCounted(old.census.pid)),
            (Self::SystemWide(_), Self::SystemWide(_)) => Some(Refusal::AllCounted),
            _ => None,
        }
    }
}

/// Something that a user or another module has asked to count.
pub(super) struct Target {
    pub(super) id: TargetId,
    pub(super) scope: Scope,
    pub(super) columns: Arc<Columns>,
    pub(super) mode: Mode,
    /// The log's interest in the threads that it counts.
    pub(super) interest: Interest,
    /// Whether it ends when a descriptor is closed.
    pub(super) is_owned: bool,
    /// Whether it holds counters. It stops doing so once its last thread has exited, and the
    /// counters have been checked one last time.
    pub(super) is_live: bool,
    /// Whether its final totals have yet to be written to the kernel log.
    pub(super) announces: bool,
    /// The longest period that throttling has given any of its counters.
    pub(super) throttled: Option<u32>,
    /// The slots whose events have not been seen to count.
    pub(super) unproven: SlotSet,
    /// Whether its threads' tallies are split by kind of core, and how many kinds it has known.
    pub(super) is_split: bool,
    pub(super) kinds: usize,
    /// The first reason why its result is `valid no`.
    pub(super) flaw: Option<Flaw>,
    /// Whether it has missed an exec or a change to the cgroups.
    pub(super) has_lost_labels: bool,
}

impl Target {
    /// Makes the result `valid no`, if there is a `flaw`.
    pub(super) fn spoil(&mut self, flaw: Option<Flaw>) {
        self.flaw = self.flaw.or(flaw);
    }

    /// Takes in a thread that has been forked, if it is one of the target's.
    pub(super) fn thread_arrived(&mut self, thread: &ThreadRef) -> Result<(), Refusal> {
        Ok(match &mut self.scope {
            Scope::Process(scope) => scope.thread_arrived(thread),
            Scope::SystemWide(scope) => scope.thread_arrived(thread),
            Scope::KernelSet(scope) => scope.thread_arrived(thread),
        }?)
    }

    /// Notes a thread's exec or its move to another cgroup, if it is one of the target's.
    pub(super) fn relabel(&mut self, change: &Relabelling) {
        match &mut self.scope {
            Scope::Process(scope) => scope.relabel(change),
            Scope::SystemWide(scope) => scope.relabel(change),
            Scope::KernelSet(_) => {}
        }
    }

    /// The target's copy of the cgroup hierarchy, if it has one.
    pub(super) fn cgroups(&mut self) -> Option<&mut CgroupTree> {
        match &mut self.scope {
            Scope::SystemWide(scope) => Some(&mut scope.cgroups),
            _ => None,
        }
    }

    /// Why its tables of programs and cgroups are `valid no`, if they are.
    pub(super) fn flaw_of_labels(&self) -> Option<Flaw> {
        self.flaw
            .or(self.has_lost_labels.then_some(Flaw::LabelLost))
    }

    /// Lets go of a thread that has exited, if it is one of the target's, and keeps its counts.
    pub(super) fn thread_exited(&mut self, thread: &ThreadRef) {
        match &mut self.scope {
            Scope::Process(scope) => scope.thread_exited(thread),
            Scope::SystemWide(scope) => scope.thread_exited(thread),
            Scope::KernelSet(scope) => drop(
                scope
                    .members
                    .as_mut()
                    .and_then(|members| members.remove(thread)),
            ),
        }
    }

    /// Records any thread that the hooks have missed. `missed_by_all` is why they last missed one
    /// that every system-wide target should have had.
    pub(super) fn note_missed_threads(&mut self, missed_by_all: Option<Refusal>) {
        let flaw = match &self.scope {
            Scope::Process(scope) => scope.flaw(),
            scope => scope.followed().and(missed_by_all).map(Flaw::ThreadMissed),
        };
        self.spoil(flaw);
    }

    /// Records what the checks have found out about the counters.
    pub(super) fn note_counters(&mut self, engine: &Engine) {
        self.spoil(engine.pmu.flaw());
        self.unproven = engine.pmu.unproven();
        self.kinds = engine.pmu.kinds().count();
        let periods = self
            .columns
            .iter()
            .filter_map(|(_, slot)| engine.pmu.throttled(slot));
        self.throttled = periods.max().max(self.throttled);
    }

    /// Whether it is live although it has no thread left, and can get none.
    pub(super) fn is_ready_to_settle(&self) -> bool {
        self.is_live && matches!(&self.scope, Scope::Process(scope) if scope.has_ended())
    }

    /// Gives back its counters and probes. Its result no longer changes.
    pub(super) fn release(&mut self, engine: &Engine) {
        if let Scope::Process(scope) = &mut self.scope {
            scope.stop_functions(engine);
        }
        engine.pmu.release(&self.columns);
        self.is_live = false;
    }

    /// Adds up the threads of a process target, and passes the row of each to `each`.
    #[inline(never)]
    pub(super) fn totals(&mut self, each: impl FnMut(&Row)) -> Option<Totals> {
        let Scope::Process(scope) = &mut self.scope else {
            return None;
        };
        let ((tally, usage), census) = (scope.sum(each), &scope.census);
        Some(Totals {
            pid: census.pid,
            comm: census.comm,
            state: match self.is_live {
                true => RunState::of_live(census.has_started, scope.members.is_paused),
                false => RunState::Exited,
            },
            mode: self.mode,
            flaw: self.flaw,
            columns: self.columns.clone(),
            tally,
            threads: census.threads,
            children: census.children,
            throttled: self.throttled,
            unproven: self.unproven,
            stopped: scope.family.stopped(),
            usage: scope.family.rules.details.as_ref().map(|_| usage),
        })
    }

    /// The calls of a process target's function with this `index`.
    #[inline(never)]
    pub(super) fn calls(&self, index: usize) -> Result<KBox<FunctionResult>> {
        let Scope::Process(scope) = &self.scope else {
            return Err(ESRCH);
        };
        let (ended, open) = scope.calls(index).ok_or(ESRCH)?;
        Ok(KBox::new_uninit(GFP_KERNEL)?.write(FunctionResult {
            ended,
            open,
            columns: self.columns.clone(),
            flaw: self.flaw,
        }))
    }

    /// The name and the counted slots of each of `kinds` that the target has known.
    pub(super) fn core_rows(&self, kinds: &Kinds) -> [Option<CoreRow>; KINDS] {
        core::array::from_fn(|number| {
            let kind = kinds.get(number).filter(|_| number < self.kinds)?;
            let counted = self
                .columns
                .iter()
                .filter(|(event, _)| kind.encoding_of(event).is_some());
            Some(CoreRow {
                name: kinds.name_of(kind),
                counted: counted.map(|(_, slot)| slot).collect(),
            })
        })
    }

    /// The target's table of `counts`, with a row for each of `kinds` that it has known.
    #[inline(never)]
    pub(super) fn core_table(
        &self,
        kinds: &Kinds,
        counts: &ByKind,
    ) -> Result<KBox<CoreTable>, AllocError> {
        // A system-wide target's split comes from the CPUs' totals, which are always kept apart.
        let is_mixed = matches!(self.scope, Scope::Process(_)) && !self.is_split && self.kinds > 1;
        Ok(KBox::new_uninit(GFP_KERNEL)?.write(CoreTable {
            columns: self.columns.clone(),
            flaw: self.flaw.or(is_mixed.then_some(Flaw::NewKind)),
            rows: self.core_rows(kinds),
            counts: *counts,
        }))
    }
}
