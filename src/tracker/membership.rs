// SPDX-License-Identifier: GPL-2.0

//! A process target as the hooks see it, and a thread's place in one.

use super::account::{Account, Seat};
use crate::{
    abi::{flaw::Flaw, refusal::Refusal, report::Details, usage::Usage},
    os::{
        atomic_context::without_sleeping,
        marker::{Answer, Lengths},
        release::SetOnce,
        task, usage,
    },
    span::{Caller, Marked, Regions, Spans},
    switch::{Baseline, Thread},
    trace::Interest,
};
use core::{
    ops::{Deref, DerefMut},
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};
use kernel::{
    alloc::AllocError,
    pid_namespace::PidNamespace,
    prelude::*,
    sync::{aref::ARef, Arc},
    task::Task,
};

/// Who belongs to a family, and what is kept of them.
pub(crate) struct Rules {
    /// Whether the family starts with one thread, and not with its whole process.
    pub(crate) is_one_thread: bool,
    /// Whether the processes that members fork belong too. With `is_one_thread`, this decides for
    /// their new threads as well.
    pub(crate) includes_children: bool,
    /// Whether a thread of the original process is counted only from its next exec.
    pub(crate) waits_for_exec: bool,
    /// The log's interest in a thread that is counted.
    pub(crate) interest: Interest,
    /// If the members' [`Details`] are wanted, the namespace in which to number them.
    pub(crate) details: Option<ARef<PidNamespace>>,
    /// Set if the target is an unprivileged user's.
    pub(crate) account: Option<Arc<Account>>,
}

/// The threads of a process target: those of one process, and perhaps of its descendants.
pub(crate) struct Family {
    pub(crate) rules: Rules,
    /// How many threads belong. This and `is_closed` change under the tracker's lock.
    size: AtomicU32,
    /// Set when the target is being removed. From then on no new thread joins.
    is_closed: AtomicU32,
    /// Why a thread that should belong does not.
    missed: SetOnce<Refusal>,
    /// How many threads have reached [`Phase::Stopped`].
    stopped: AtomicU32,
    /// Set before the first thread joins, if markers are wanted.
    pub(crate) regions: SetOnce<Arc<Regions>>,
}

impl Family {
    /// Makes a family with no threads.
    pub(crate) fn new(rules: Rules) -> Result<Arc<Self>, AllocError> {
        let family = Self {
            rules,
            size: AtomicU32::new(0),
            is_closed: AtomicU32::new(0),
            missed: SetOnce::new(),
            stopped: AtomicU32::new(0),
            regions: SetOnce::new(),
        };
        Arc::new(family, GFP_KERNEL)
    }

    /// What is wrong with the family's counts, if a hook could not follow one of its threads.
    pub(crate) fn flaw(&self) -> Option<Flaw> {
        self.missed.copy().map(Flaw::ThreadMissed)
    }

    /// Whether none of the family's threads is alive.
    pub(crate) fn is_empty(&self) -> bool {
        self.size.load(Relaxed) == 0
    }

    /// How many threads have stopped being counted at an exec that gained privilege.
    pub(crate) fn stopped(&self) -> u32 {
        self.stopped.load(Relaxed)
    }

    pub(super) fn note_missed(&self, why: Refusal) {
        self.missed.populate(why);
    }

    pub(super) fn close(&self) {
        self.is_closed.store(1, Relaxed);
    }
}

/// How far a thread is from being counted.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// It is waiting for its next exec.
    Waiting,
    /// It is in that exec, and will be counted from the rename.
    InExec,
    Counted,
    /// It has gone on to a program that the target's unprivileged user may not observe.
    Stopped,
}

/// How a family began to count a thread.
pub(crate) struct Start {
    /// The thread's tally at that moment, unless it was zero.
    pub(crate) baseline: Option<KBox<Baseline>>,
    /// Whether no other thread of its process had been counted.
    pub(crate) is_new_process: bool,
}

/// A thread's place in one family.
pub(super) struct Membership {
    pub(super) family: Arc<Family>,
    phase: Phase,
    /// Whether the thread is of the target's own process. A child can reuse that process's number.
    pub(super) is_own: bool,
    is_new_process: bool,
    /// The thread's tally at its exec, until the manager takes it.
    baseline: Option<KBox<Baseline>>,
    /// The thread's tally when it was stopped, unless there was no memory for that.
    last_tally: Option<KBox<Baseline>>,
    spans: Option<KBox<Spans>>,
    seat: Option<Seat>,
    /// While the thread lives, the usage here is what it had when counting began. At its exit, this
    /// becomes the final result.
    pub(super) details: Details,
}

impl Membership {
    fn new(family: &Arc<Family>, phase: Phase, is_own: bool, is_new_process: bool) -> Self {
        Self {
            family: family.clone(),
            phase,
            is_own,
            is_new_process,
            baseline: None,
            last_tally: None,
            spans: None,
            seat: None,
            details: Details::default(),
        }
    }

    /// The membership of a thread of the process that `family` is being made for.
    pub(super) fn original(family: &Arc<Family>) -> Self {
        let phase = match family.rules.waits_for_exec {
            true => Phase::Waiting,
            false => Phase::Counted,
        };
        Self::new(family, phase, true, false)
    }

    /// The membership of a thread or a process that this member has forked, if that belongs too.
    pub(super) fn inherited(&self, is_thread: bool) -> Option<Self> {
        let family = &self.family;
        let is_wanted = family.rules.includes_children || is_thread && !family.rules.is_one_thread;
        let belongs =
            is_wanted && self.phase != Phase::Stopped && family.is_closed.load(Relaxed) == 0;
        belongs.then(|| Self::new(family, self.phase, self.is_own && is_thread, !is_thread))
    }

    /// Leaves out of the details all that `task`, which is this member, has used so far.
    pub(super) fn start_details(&mut self, task: &Task) {
        if self.family.rules.details.is_some() {
            self.details.usage = usage::of_task(task);
        }
    }

    /// The present details of `task`, which is this member and has not exited.
    pub(super) fn details_of(&self, task: &Task) -> Details {
        let Some(namespace) = &self.family.rules.details else {
            return Details::default();
        };
        Details {
            usage: match self.phase {
                Phase::Counted => usage::of_task(task).since(&self.details.usage),
                Phase::Stopped => self.details.usage,
                _ => Usage::default(),
            },
            local_tid: task::tid_in(task, namespace),
        }
    }

    fn is_of(&self, family: &Family) -> bool {
        core::ptr::eq(&*self.family, family)
    }

    /// The interest that this membership gives the log in the thread.
    pub(super) fn interest(&self) -> Interest {
        match self.phase {
            Phase::Counted => self.family.rules.interest,
            _ => Interest::None,
        }
    }

    /// How counting began, if it has. Only the first answer has the baseline.
    pub(super) fn take_start(&mut self) -> Option<Start> {
        matches!(self.phase, Phase::Counted | Phase::Stopped).then(|| Start {
            baseline: self.baseline.take(),
            is_new_process: self.is_new_process,
        })
    }

    pub(super) fn as_caller(&mut self) -> Caller<'_> {
        Caller {
            is_counted: self.phase == Phase::Counted,
            spans: &mut self.spans,
        }
    }

    /// Carries out one of the thread's markers, if this target wants them.
    pub(super) fn at_marker(&mut self, marked: &Marked<'_>) -> Option<Answer> {
        let regions = self
            .family
            .regions
            .as_ref()
            .filter(|_| self.phase == Phase::Counted)?;
        let (is_counted, spans) = (true, &mut self.spans);
        match (Caller { is_counted, spans }).counted_spans() {
            Some(spans) => spans.at_marker(regions, marked),
            None => {
                regions.note_lost_marker();
                Some(Answer::Done)
            }
        }
    }

    /// Follows [`Self::at_marker`], once the marker has its `answer`.
    pub(super) fn after_marker(&mut self, lengths: &Lengths, answer: Option<Answer>) {
        if let (Some(spans), Some(_)) = (&mut self.spans, self.family.regions.as_ref()) {
            spans.after_marker(lengths, answer);
        }
    }

    /// If the thread has been stopped, the tally that it had then.
    pub(super) fn last_tally(&self) -> Option<Option<&Baseline>> {
        (self.phase == Phase::Stopped).then_some(self.last_tally.as_deref())
    }

    /// Stops counting the thread, which has just been charged and is about to run a secret program,
    /// if the target is an unprivileged user's. Such a target counts only user mode, so the exec itself
    /// has added nothing.
    pub(super) fn hide_program<X>(&mut self, thread: &Thread<X>, task: &Task) {
        if self.family.rules.account.is_none() || self.phase == Phase::Stopped {
            return;
        }
        match Baseline::room_for(thread, without_sleeping()) {
            Ok(room) if self.phase == Phase::Counted => {
                self.last_tally.insert(room).take_from(thread)
            }
            _ => self.family.note_missed(Refusal::NoMemory),
        }
        self.details = self.details_of(task);
        self.phase = Phase::Stopped;
        self.family.stopped.fetch_add(1, Relaxed);
    }

    /// Prepares for the thread's exec, from which no open span ends.
    pub(super) fn begin_exec<X>(&mut self, thread: &Thread<X>) {
        if let Some(spans) = &mut self.spans {
            spans.abandon();
        }
        if self.phase == Phase::Waiting {
            // The baseline is allocated now, because it is filled in with interrupts off.
            match Baseline::room_for(thread, without_sleeping()) {
                Ok(baseline) => (self.phase, self.baseline) = (Phase::InExec, Some(baseline)),
                Err(AllocError) => self.family.note_missed(Refusal::NoMemory),
            }
        }
    }

    /// If the thread is in the exec that it was waiting for, starts to count it from here.
    pub(super) fn finish_exec<X>(&mut self, thread: &Thread<X>, task: &Task) {
        if let (Phase::InExec, Some(baseline)) = (self.phase, &mut self.baseline) {
            baseline.take_from(thread);
            (self.phase, self.is_new_process) = (Phase::Counted, true);
            self.start_details(task);
        }
    }
}

/// All the memberships of a thread. The list is boxed, so that a thread in no family spends one
/// word.
#[derive(Default)]
pub(super) struct Memberships(Option<KBox<KVec<Membership>>>);

impl Deref for Memberships {
    type Target = [Membership];

    fn deref(&self) -> &[Membership] {
        self.0.as_ref().map_or(&[], |list| list)
    }
}

impl DerefMut for Memberships {
    fn deref_mut(&mut self) -> &mut [Membership] {
        self.0.as_mut().map_or(&mut [], |list| list)
    }
}

impl Memberships {
    pub(super) fn of(&mut self, family: &Family) -> Option<&mut Membership> {
        self.iter_mut().find(|membership| membership.is_of(family))
    }

    /// Adds `membership`, of a family that the thread is not in. It does not sleep.
    pub(super) fn join(&mut self, mut membership: Membership) -> Result<(), Refusal> {
        membership.seat = membership
            .family
            .rules
            .account
            .as_ref()
            .map(Seat::take)
            .transpose()?;
        let list = match &mut self.0 {
            Some(list) => list,
            none => none.insert(KBox::new(KVec::new(), without_sleeping())?),
        };
        list.reserve(1, without_sleeping())?;
        membership.family.size.fetch_add(1, Relaxed);
        list.push_within_capacity(membership)
            .map_err(|_| Refusal::NoMemory)
    }

    /// Removes the membership of `family`, which is closed.
    pub(super) fn leave(&mut self, family: &Family) {
        if let Some(list) = &mut self.0 {
            list.retain(|membership| !membership.is_of(family));
        }
    }

    /// Notes that `task` is exiting, and returns whether it was the last of any family.
    pub(super) fn end(&mut self, task: &Task) -> bool {
        let was_last = |membership: &mut Membership| {
            (membership.details, membership.seat) = (membership.details_of(task), None);
            membership.family.size.fetch_sub(1, Relaxed) == 1
        };
        self.iter_mut().map(was_last).filter(|&last| last).count() != 0
    }

    /// The greatest interest that any of the families gives the log in the thread.
    pub(super) fn interest(&self) -> Interest {
        self.iter()
            .map(Membership::interest)
            .max()
            .unwrap_or(Interest::None)
    }
}
