// SPDX-License-Identifier: GPL-2.0

//! The set of threads that a target counts, and the links from a thread to its sets.

use crate::{
    abi::{columns::Columns, flaw::Flaw, refusal::Refusal, text::Comm},
    ledger::{Books, Ledger, Phase, Scope, ThreadId},
    os::{
        quota::{Quota, Reserved},
        release::SetOnce,
        task,
        usage::Clock,
    },
    span::{Caller, Regions, Spans},
    switch::Thread,
    sync::table_entry::Entry,
    trace::Interest,
};
use core::sync::atomic::{
    AtomicU32, AtomicUsize,
    Ordering::{AcqRel, Acquire, Relaxed},
};
use kernel::{
    alloc::AllocError,
    new_spinlock,
    pid_namespace::PidNamespace,
    prelude::*,
    sync::{aref::ARef, Arc, SpinLock},
    task::Task,
};

/// A reference to a thread's entry in the task table.
pub(super) type ThreadRef = Arc<Entry<Thread<Record>>>;

#[derive(Clone, Copy)]
pub(super) enum SpanKind {
    Region,
    Function,
}

/// Which threads belong to a set, and what is kept of them.
pub(crate) struct Rules {
    pub(crate) scope: Scope,
    /// Whether a process's set starts with one thread, and not with the whole process.
    pub(crate) is_one_thread: bool,
    /// Whether the processes that its threads fork belong too. With `is_one_thread`, this decides for
    /// their new threads as well.
    pub(crate) includes_children: bool,
    /// The phase in which the threads that exist already begin.
    pub(crate) first_phase: Phase,
    /// The log's interest in a thread of a process's set that is being counted.
    pub(crate) interest: Interest,
    /// The namespace in which to number the threads, if that is wanted.
    pub(crate) namespace: Option<ARef<PidNamespace>>,
    pub(crate) columns: Arc<Columns>,
    pub(crate) regions: Option<Arc<Regions>>,
    pub(crate) quota: Quota,
}

/// The threads of one target: those of a process and perhaps its descendants, or all of them.
#[pin_data]
pub(crate) struct TaskSet {
    pub(crate) rules: Rules,
    /// Why a thread that should belong does not.
    missed: SetOnce<Refusal>,
    /// One for each thread, and one until the first threads of a process have all been found.
    holds: AtomicU32,
    /// The time of the threads that have ended with no spans of each [`SpanKind`], as a span's `Times` has it.
    pub(super) ended_helpers: [AtomicUsize; 2],
    #[pin]
    pub(crate) ledger: Ledger<Record>,
}

impl TaskSet {
    /// Makes a set with no threads.
    #[inline(never)]
    pub(crate) fn new(
        rules: Rules,
        splits_by_kind: bool,
        is_paused: bool,
    ) -> Result<Arc<Self>, AllocError> {
        let books = Books::new(
            rules.scope,
            &rules.columns,
            splits_by_kind,
            &rules.quota,
            is_paused,
        )?;
        let (missed, holds) = (SetOnce::new(), AtomicU32::new(1));
        let ended_helpers = Default::default();
        let set =
            pin_init!(Self { rules, missed, holds, ended_helpers, ledger <- Ledger::new(books) });
        Arc::pin_init(set, GFP_KERNEL).map_err(|_| AllocError)
    }

    pub(super) fn hold(&self) {
        self.holds.fetch_add(1, Relaxed);
    }

    /// Gives up a hold, and returns whether that has ended the set.
    pub(crate) fn release(&self) -> bool {
        self.holds.fetch_sub(1, AcqRel) == 1
    }

    /// Whether the set has no thread left, and can get none.
    pub(crate) fn has_ended(&self) -> bool {
        self.holds.load(Acquire) == 0
    }

    /// Whether every thread belongs, and goes on being counted through its teardown.
    pub(super) fn is_everyone(&self) -> bool {
        self.rules.scope.pid().is_none()
    }

    /// What is wrong with the set's counts, if a hook could not follow one of its threads.
    pub(crate) fn flaw(&self) -> Option<Flaw> {
        self.missed.copy().map(Flaw::ThreadMissed)
    }

    pub(super) fn note_missed(&self, why: Refusal) {
        self.missed.populate(why);
    }

    /// The number of `task` in the set's PID namespace, or 0 if that is not wanted.
    pub(crate) fn local_tid(&self, task: &Task) -> u32 {
        self.rules
            .namespace
            .as_ref()
            .map_or(0, |namespace| task::tid_in(task, namespace))
    }

    /// The set's threads, one at a time and with no lock held. This can sleep.
    pub(super) fn threads(&self) -> impl Iterator<Item = ThreadRef> + '_ {
        let mut from = ThreadId::default();
        core::iter::from_fn(move || {
            kernel::task::might_sleep();
            let (id, thread) = self.ledger.with(|books| books.thread_from(from))?;
            from = id.next();
            Some(thread)
        })
    }

    /// Runs `action` on the spans of each of the set's threads. This can sleep.
    pub(crate) fn for_each_caller(&self, mut action: impl FnMut(Caller<'_>)) {
        for thread in self.threads() {
            thread.extra.with_caller(self, &mut action);
        }
    }
}

/// A thread's place in one set.
pub(super) struct Link {
    pub(super) set: Arc<TaskSet>,
    pub(super) phase: Phase,
    /// Whether the thread is of the target's own process. A child can reuse that process's number.
    pub(super) is_own: bool,
    pub(super) spans: Option<KBox<Spans>>,
}

impl Link {
    /// The link of a thread that belongs to `set` in its own right, and not through its parent.
    pub(super) fn original(set: &Arc<TaskSet>) -> Self {
        Self {
            set: set.clone(),
            phase: set.rules.first_phase,
            is_own: true,
            spans: None,
        }
    }

    /// The link of a thread or a process that this thread has forked, if that belongs too.
    pub(super) fn inherited(&self, is_thread: bool) -> Option<Self> {
        let rules = &self.set.rules;
        let belongs = rules.includes_children || is_thread && !rules.is_one_thread;
        if !belongs || self.phase == Phase::Stopped {
            return None;
        }
        Some(Self {
            set: self.set.clone(),
            phase: self.phase,
            is_own: self.is_own && is_thread,
            spans: None,
        })
    }

    pub(super) fn is_to(&self, set: &TaskSet) -> bool {
        core::ptr::eq(&*self.set, set)
    }

    /// The interest that this link gives the log in the thread. The log itself knows of the targets
    /// that count everyone.
    pub(super) fn interest(&self) -> Interest {
        if self.phase == Phase::Counted && !self.set.is_everyone() {
            self.set.rules.interest
        } else {
            Interest::None
        }
    }

    /// The set, and the thread's spans in it.
    pub(super) fn as_caller(&mut self) -> (&TaskSet, Caller<'_>) {
        let caller = Caller {
            is_counted: self.phase == Phase::Counted,
            spans: &mut self.spans,
            quota: &self.set.rules.quota,
        };
        (&self.set, caller)
    }
}

/// Where a thread is in its life, as far as the task table goes. It only ever moves on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Life {
    Live,
    /// It has exited, and its entry has stayed to count its teardown.
    Dying,
    /// Its entry has left the table.
    Gone,
}

/// The fields of a [`Record`] that its spinlock protects.
pub(super) struct Locked {
    pub(super) life: Life,
    pub(super) links: KVec<Link>,
    /// The name of the program that the thread is running. Only an exec changes it.
    pub(super) program: Comm,
    /// The entry's part of a quota, if an unprivileged user's target has followed the thread.
    pub(super) memory: Option<Reserved>,
}

impl Locked {
    /// The clock to read with the thread's counts, if any of its sets wants one.
    pub(super) fn clock(&self) -> Option<Clock> {
        let is_wanted = |link: &Link| link.set.rules.columns.has_details;
        self.links.iter().any(is_wanted).then_some(Clock::Now)
    }

    /// Tells the log of the greatest interest that any of the links has in a live `thread`.
    pub(super) fn update_interest(&self, thread: &Thread<Record>) {
        if self.life == Life::Live {
            let greatest = self.links.iter().map(Link::interest).max();
            thread.set_interest(greatest.unwrap_or(Interest::None));
        }
    }
}

/// The tracker's part of a thread's entry in the task table. It holds no reference to the task, since
/// an entry outlasts its thread by two grace periods.
#[pin_data]
pub(crate) struct Record {
    pub(crate) id: ThreadId,
    /// Nonzero from the thread's exit on, for readers that can take no lock.
    has_exited: AtomicU32,
    /// Likewise for each [`SpanKind`], from its first marker or breakpoint on.
    has_spans: [AtomicU32; 2],
    #[pin]
    pub(super) locked: SpinLock<Locked>,
}

impl Record {
    /// Makes the record of a thread that is in no set.
    pub(super) fn new(id: ThreadId, program: Comm, memory: Option<Reserved>) -> impl PinInit<Self> {
        let locked = Locked {
            life: Life::Live,
            links: KVec::new(),
            program,
            memory,
        };
        pin_init!(Self { id, has_exited: AtomicU32::new(0), has_spans: Default::default(), locked <- new_spinlock!(locked, "pmccount thread") })
    }

    /// Whether the thread has exited. Only that thread, or an interrupt on it, is sure to be told.
    pub(crate) fn has_exited(&self) -> bool {
        self.has_exited.load(Relaxed) != 0
    }

    pub(super) fn note_exit(&self) {
        self.has_exited.store(1, Relaxed);
    }

    pub(super) fn has_spans(&self, kind: SpanKind) -> bool {
        self.has_spans[kind as usize].load(Relaxed) != 0
    }

    pub(super) fn note_span(&self, kind: SpanKind) {
        self.has_spans[kind as usize].store(1, Relaxed);
    }

    /// If the thread is in `set`, runs `action` on its spans there.
    pub(super) fn with_caller<R>(
        &self,
        set: &TaskSet,
        action: impl FnOnce(Caller<'_>) -> R,
    ) -> Option<R> {
        let mut locked = self.locked.lock();
        let link = locked.links.iter_mut().find(|link| link.is_to(set))?;
        Some(action(link.as_caller().1))
    }

    /// Passes `visit` the index of each link, under the thread's lock, which is let go in between.
    pub(super) fn for_each_link(&self, mut visit: impl FnMut(&mut Locked, usize)) {
        let mut cursor = Backwards::new();
        loop {
            let mut locked = self.locked.lock();
            let Some(index) = cursor.next(locked.links.len()) else {
                return;
            };
            visit(&mut locked, index);
        }
    }
}

/// A place in a list that others can change between two steps.
///
/// They add at the end, and a removal moves the later elements down. So going from the end to the
/// start misses no element that is there throughout, although it can meet one twice.
pub(super) struct Backwards(usize);

impl Backwards {
    pub(super) fn new() -> Self {
        Self(usize::MAX)
    }

    /// The next index in a list that now has this `length`.
    pub(super) fn next(&mut self, length: usize) -> Option<usize> {
        self.0 = self.0.min(length).checked_sub(1)?;
        Some(self.0)
    }
}
