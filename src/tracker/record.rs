// SPDX-License-Identifier: GPL-2.0

//! What the tracker keeps for each thread, and the queues that hand threads to the manager.

use super::membership::{Family, Memberships, Start};
use crate::{
    abi::{report::Details, text::Comm},
    os::{
        cgroup::{self, CgroupId},
        task::{self, TaskRef},
    },
    span::Caller,
    switch::{Baseline, Thread},
    sync::{table_entry::Entry, wide::Wide},
};
use core::sync::atomic::{fence, Ordering::SeqCst};
use kernel::{
    new_spinlock,
    prelude::*,
    sync::{Arc, SpinLock},
    task::Task,
};

/// A reference to a thread's entry. The entry outlives the thread, until its counts have been added
/// up.
pub(crate) type ThreadRef = Arc<Entry<Thread<Record>>>;

/// Identifies a process. Its number alone does not, since a new process can reuse the number while
/// the threads of the old one are still in a queue.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ProcessKey {
    pub(crate) pid: u32,
    /// The low half of the time at which the process started, in nanoseconds.
    pub(crate) started: u32,
}

impl ProcessKey {
    /// The key of every entry that counts a teardown. It comes before those of all processes.
    pub(crate) const TEARDOWN: Self = Self { pid: 0, started: 0 };

    /// The key of the process of `task`, which has not been reaped.
    pub(super) fn of(task: &Task) -> Self {
        Self {
            pid: task::pid(task),
            started: task::process_start_time(task) as u32,
        }
    }
}

/// The program and the cgroup that a thread's counts belong to, from some moment on.
#[derive(Clone, Copy)]
pub(crate) struct Labels {
    pub(crate) program: Comm,
    pub(crate) cgroup: CgroupId,
}

/// Where a thread's number and name are to be found.
pub(super) enum Identity {
    Live(TaskRef),
    /// They are copied at the exit, so that a queue keeps no `task_struct` in memory.
    Exited {
        tid: u32,
        comm: Comm,
    },
}

impl Identity {
    fn tid_and_comm(&self) -> (u32, Comm) {
        match self {
            Self::Live(task) => (task::ids(task).1, task::comm(task)),
            &Self::Exited { tid, comm } => (tid, comm),
        }
    }

    /// Lets go of the task, which is exiting.
    pub(super) fn freeze(&mut self) {
        let (tid, comm) = self.tid_and_comm();
        *self = Self::Exited { tid, comm };
    }
}

/// The fields of a [`Record`] that its spinlock protects.
pub(super) struct Locked {
    pub(super) identity: Identity,
    pub(super) memberships: Memberships,
    /// The name of the program that the thread is running. Only an exec changes it.
    pub(super) program: Comm,
    /// The next thread in each [`Queue`].
    links: [Option<ThreadRef>; 2],
}

/// The tracker's part of a thread's entry in the task table.
#[pin_data]
pub(crate) struct Record {
    pub(crate) process: ProcessKey,
    /// The labels with which the tally began.
    first_program: Comm,
    first_cgroup: Wide,
    #[pin]
    pub(super) locked: SpinLock<Locked>,
}

impl Record {
    /// Makes the record of `task`, with no memberships.
    pub(super) fn new(task: &Task, process: ProcessKey, program: Comm) -> impl PinInit<Self> {
        let locked = Locked {
            identity: Identity::Live(task.into()),
            memberships: Memberships::default(),
            program,
            links: [None, None],
        };
        pin_init!(Self {
            process,
            first_program: program,
            first_cgroup: Wide::default(),
            locked <- new_spinlock!(locked, "pmccount thread"),
        })
    }

    /// Completes the record of `task`, once it is in the table and before it is in a queue.
    pub(super) fn note_first_cgroup(&self, task: &Task) {
        // Pairs with `CgroupHooks::moved`.
        fence(SeqCst);
        self.first_cgroup.set(cgroup::of_task(task));
    }

    /// The labels with which the thread's tally began.
    pub(crate) fn first_labels(&self) -> Labels {
        Labels {
            program: self.first_program,
            cgroup: self.first_cgroup.get(),
        }
    }

    /// The name of the program that the thread is running.
    pub(super) fn program(&self) -> Comm {
        self.locked.lock().program
    }

    /// The thread's number and name, and whether it is alive. After its exit they no longer change.
    pub(crate) fn describe(&self) -> (u32, Comm, bool) {
        let identity = &self.locked.lock().identity;
        let (tid, comm) = identity.tid_and_comm();
        (tid, comm, matches!(identity, Identity::Live(_)))
    }

    /// If the thread belongs to `family`: whether it is of the target's own process.
    pub(crate) fn is_own_in(&self, family: &Family) -> Option<bool> {
        let mut locked = self.locked.lock();
        locked
            .memberships
            .of(family)
            .map(|membership| membership.is_own)
    }

    /// What the thread has used since `family` began to count it, and its number for that family.
    pub(crate) fn details_in(&self, family: &Family) -> Details {
        if family.rules.details.is_none() {
            return Details::default();
        }
        let Locked {
            identity,
            memberships,
            ..
        } = &mut *self.locked.lock();
        match (memberships.of(family), identity) {
            (Some(membership), Identity::Live(task)) => membership.details_of(task),
            (Some(membership), Identity::Exited { .. }) => membership.details,
            (None, _) => Details::default(),
        }
    }

    /// How `family` began to count the thread, if it has. Only the first answer has the baseline.
    pub(crate) fn take_start(&self, family: &Family) -> Option<Start> {
        self.locked.lock().memberships.of(family)?.take_start()
    }

    /// If `family` has stopped counting the thread, passes its last tally to `action`, where `None`
    /// stands for zero. A reader asks this after reading the live tally, which is right if the answer is no.
    pub(crate) fn if_stopped_in<R>(
        &self,
        family: &Family,
        action: impl FnOnce(Option<&Baseline>) -> R,
    ) -> Option<R> {
        family.rules.account.as_ref()?;
        self.locked
            .lock()
            .memberships
            .of(family)?
            .last_tally()
            .map(action)
    }

    /// If the thread belongs to `family`, runs `action` on its spans in that target.
    pub(crate) fn with_spans<R>(
        &self,
        family: &Family,
        action: impl FnOnce(Caller<'_>) -> R,
    ) -> Option<R> {
        let mut locked = self.locked.lock();
        Some(action(locked.memberships.of(family)?.as_caller()))
    }
}

/// Threads that have been forked.
pub(crate) type Arrivals = Queue<0>;
/// Threads that have exited.
pub(crate) type Exits = Queue<1>;

/// A first-in, first-out queue of threads. It is linked through their records, so adding to it
/// cannot fail. A thread is added to each kind of queue at most once. Iterating empties the queue.
#[derive(Default)]
pub(crate) struct Queue<const LINK: usize> {
    head: Option<ThreadRef>,
    tail: Option<ThreadRef>,
    length: usize,
}

impl<const LINK: usize> Queue<LINK> {
    pub(super) fn push(&mut self, thread: ThreadRef) {
        match self.tail.replace(thread.clone()) {
            Some(last) => last.extra.locked.lock().links[LINK] = Some(thread),
            None => self.head = Some(thread),
        }
        self.length += 1;
    }

    pub(super) fn len(&self) -> usize {
        self.length
    }
}

impl<const LINK: usize> Iterator for Queue<LINK> {
    type Item = ThreadRef;

    fn next(&mut self) -> Option<ThreadRef> {
        let first = self.head.take()?;
        self.head = first.extra.locked.lock().links[LINK].take();
        self.length -= 1;
        self.tail.take_if(|_| self.head.is_none());
        Some(first)
    }
}

impl<const LINK: usize> Drop for Queue<LINK> {
    fn drop(&mut self) {
        // Dropping the head of a long chain would recurse through all of it.
        self.by_ref().for_each(drop);
    }
}
