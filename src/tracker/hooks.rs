// SPDX-License-Identifier: GPL-2.0

//! The hooks on fork, exec and exit, and attaching to threads that exist already.
//!
//! # Why attaching is exact
//!
//! The manager first announces a new target under the tracker's lock, and then walks the kernel's
//! list of threads without it. Take any thread that should belong:
//!
//! 1. If its fork hook ran before the announcement, it is in the kernel's list, and the walk finds
//!    it.
//! 2. If its fork hook runs afterwards, the hook adds it, whether or not the walk has reached its
//!    parent.
//! 3. It can be met both ways, since it is in the list before its hook runs. It joins only once.
//!
//! The walk skips a thread that has begun to exit and is not in the table, because its exit hook
//! may have run already. That test and the hook both take the lock, so no entry outlives its task.

use super::{
    membership::{Family, Membership},
    record::{Arrivals, Exits, Identity, Record, ThreadRef},
};
use crate::{
    abi::{limits, refusal::Refusal},
    os::{
        atomic_context::without_sleeping, cpu, task, task_list, tracepoint::Lifecycle,
        worker::Trigger,
    },
    switch::{Accounting, Thread},
    sync::{split::Split, table_entry::Entry},
};
use core::mem;
use kernel::{
    alloc::AllocError,
    new_spinlock,
    prelude::*,
    sync::{aref::ARef, Arc, SpinLock},
    task::Task,
};

/// How the hooks ask the manager to empty their queues.
#[derive(Clone)]
pub(crate) struct Triggers {
    /// For any change. The delay lets one run deal with many threads.
    pub(crate) soon: Trigger,
    /// For a target's last exit, after which its counters can be given back.
    pub(crate) now: Trigger,
}

/// What the hooks have seen since the manager last asked.
#[derive(Default)]
pub(crate) struct Changes {
    pub(crate) arrivals: Arrivals,
    pub(crate) exits: Exits,
    /// How many times a target could not include a new thread.
    pub(crate) missed: u64,
    /// Why a new thread could not be followed, if that happened while all threads were to be.
    pub(crate) missed_by_all: Option<Refusal>,
}

/// The threads that one target has the tracker follow.
#[derive(Clone, Copy)]
pub(crate) enum Following<'a> {
    /// This task, or all the threads of its process, as members of this family.
    Process(&'a Task, &'a Arc<Family>),
    /// Every thread.
    All,
}

/// A thread that existed before its target was added.
pub(crate) struct Attached {
    pub(crate) thread: ThreadRef,
    /// Whether it was in the table for another target, so that its tally may hold earlier counts.
    pub(crate) has_history: bool,
}

/// The fields of the [`Tracker`] that its spinlock protects.
#[derive(Default)]
struct Locked {
    /// The number of threads in the task table.
    followed: u32,
    /// The number of targets that follow every thread.
    followers_of_all: u32,
    /// While the manager walks a new target's process: one of its threads, and the new family.
    attaching: Option<(ARef<Task>, Arc<Family>)>,
    changes: Changes,
}

/// Frees a page, for the sake of latency during a long run of allocations.
///
/// The page allocator refills a CPU's free list with interrupts off, and doubles the batch at each
/// refill until a page is freed. At its largest, one refill holds a real-time thread up for over
/// half a millisecond.
fn keep_page_batches_small() {
    drop(kernel::page::Page::alloc_page(GFP_KERNEL | __GFP_NOWARN));
}

/// Keeps the task table in step with the threads of all live targets.
#[pin_data]
pub(crate) struct Tracker {
    accounting: Arc<Accounting<Record>>,
    max_threads: u32,
    triggers: Triggers,
    #[pin]
    locked: SpinLock<Locked>,
}

impl Tracker {
    /// Makes a tracker that puts up to `max_threads` threads in the table of `accounting`.
    pub(crate) fn new(
        accounting: Arc<Accounting<Record>>,
        max_threads: u32,
        triggers: Triggers,
    ) -> Result<Arc<Self>, AllocError> {
        let tracker = pin_init!(Self {
            accounting,
            max_threads,
            triggers,
            locked <- new_spinlock!(Locked::default(), "pmccount tracker"),
        });
        Arc::pin_init(tracker, GFP_KERNEL).map_err(|_| AllocError)
    }

    /// The number of threads in the task table.
    pub(crate) fn followed(&self) -> u32 {
        self.locked.lock().followed
    }

    /// Takes all that the hooks have queued. A thread's arrival is never in a later batch than its
    /// exit.
    pub(crate) fn take_changes(&self) -> Changes {
        mem::take(&mut self.locked.lock().changes)
    }

    /// The same, but leaves the exits in their queue.
    pub(crate) fn take_arrivals(&self) -> Changes {
        let changes = &mut self.locked.lock().changes;
        let exits = mem::take(&mut changes.exits);
        mem::replace(
            changes,
            Changes {
                exits,
                ..Changes::default()
            },
        )
    }

    /// Starts to follow threads for a new target. It sleeps, and only one call may run at a time.
    ///
    /// `prepare` runs before each thread that exists already is followed, so that `accept` can then
    /// take the thread without failing. Threads that are forked meanwhile come as arrivals, and may
    /// come both ways. After an error the caller still undoes the call, with
    /// [`Self::stop_following`].
    pub(crate) fn follow<P>(
        &self,
        following: Following<'_>,
        prepare: impl Fn() -> Result<P, AllocError>,
        mut accept: impl FnMut(P, Attached),
    ) -> Result<(), Refusal> {
        let (tasks, family) = match following {
            Following::Process(task, family) if family.rules.is_one_thread => {
                (task_list::only(task), Some(family))
            }
            Following::Process(task, family) => {
                self.locked.lock().attaching = Some((task.into(), family.clone()));
                (task_list::threads_of(task), Some(family))
            }
            Following::All => {
                self.locked.lock().followers_of_all += 1;
                (task_list::all_threads(), None)
            }
        };
        let outcome = tasks.map_err(Refusal::from).and_then(|tasks| {
            tasks.into_iter().enumerate().try_for_each(|(index, task)| {
                if index % 128 == 0 {
                    keep_page_batches_small();
                }
                let prepared = prepare()?;
                if let Some(attached) = self.attach(&task, family)? {
                    accept(prepared, attached);
                }
                Ok(())
            })
        });
        let attaching = self.locked.lock().attaching.take();
        drop(attaching);
        outcome
    }

    /// Follows `task`, which exists already, unless it is too far into its exit.
    fn attach(
        &self,
        task: &Task,
        family: Option<&Arc<Family>>,
    ) -> Result<Option<Attached>, Refusal> {
        let locked = &mut *self.locked.lock();
        let (thread, mut has_history) = match self.accounting.threads.get(task) {
            Some(thread) => (thread, true),
            None if task::is_exiting(task) => return Ok(None),
            None => (self.insert(locked, task)?, false),
        };
        match family {
            // The thread has been forked during this walk.
            Some(family) if thread.extra.is_own_in(family).is_some() => has_history = false,
            Some(family) => {
                let mut membership = Membership::original(family);
                membership.start_details(task);
                Self::join(&thread, membership)
                    .inspect_err(|_| _ = self.remove_if_unwanted(locked, &thread))?;
            }
            None => {}
        }
        Ok(Some(Attached {
            thread,
            has_history,
        }))
    }

    /// Stops new threads from joining `family`, or with `None`, from being followed for one of the
    /// targets that follow them all. The caller then takes the arrivals, and calls
    /// [`Self::release`] for each of the target's threads.
    pub(crate) fn stop_following(&self, family: Option<&Family>) {
        let mut locked = self.locked.lock();
        match family {
            Some(family) => family.close(),
            None => locked.followers_of_all -= 1,
        }
    }

    /// Takes `thread` out of `family`, if one is given, and out of the table if no target follows
    /// it.
    pub(crate) fn release(&self, thread: &ThreadRef, family: Option<&Family>) {
        let locked = &mut *self.locked.lock();
        if let Some(family) = family {
            let memberships = &mut thread.extra.locked.lock().memberships;
            memberships.leave(family);
            thread.set_interest(memberships.interest());
        }
        self.remove_if_unwanted(locked, thread);
    }

    /// Gives `task`, which has no entry, a new one.
    fn insert(&self, locked: &mut Locked, task: &Task) -> Result<ThreadRef, Refusal> {
        if locked.followed == self.max_threads {
            return Err(Refusal::TooManyThreads(self.max_threads));
        }
        if locked.changes.exits.len() >= limits::UNREAPED as usize {
            return Err(Refusal::TooManyExits);
        }
        let new_split = || KBox::new(Split::default(), without_sleeping());
        let split = self.accounting.splits_by_kind.then(new_split).transpose()?;
        let entry = Entry::new(Thread::new(split, Record::new(task)), without_sleeping());
        let entry = entry.map_err(|_| Refusal::NoMemory)?;
        locked.followed += 1;
        Ok(self.accounting.threads.insert(task, entry))
    }

    /// Takes `thread` out of the table if it is alive and no target follows it, and returns whether
    /// it did. No target keeps a reference to such a thread, so this happens once.
    fn remove_if_unwanted(&self, locked: &mut Locked, thread: &ThreadRef) -> bool {
        let record = thread.extra.locked.lock();
        let is_wanted = locked.followers_of_all != 0 || !record.memberships.is_empty();
        let (false, Identity::Live(task)) = (is_wanted, &record.identity) else {
            return false;
        };
        self.accounting.threads.remove(task);
        locked.followed -= 1;
        true
    }

    fn join(thread: &ThreadRef, membership: Membership) -> Result<(), Refusal> {
        let (mut record, interest) = (thread.extra.locked.lock(), membership.interest());
        record.memberships.join(membership)?;
        thread.add_interest(interest);
        Ok(())
    }

    /// Passes `each` the memberships that a new child of `parent` inherits.
    fn for_each_inherited(
        &self,
        attaching: Option<Arc<Family>>,
        parent: &Task,
        is_thread: bool,
        mut each: impl FnMut(Membership),
    ) {
        if let Some(parent) = self.accounting.threads.get(parent) {
            // The parent's lock is not held while `each` takes the child's. The tracker's lock
            // keeps the list from changing.
            let inherit = |index: usize| {
                let record = parent.extra.locked.lock();
                Some(record.memberships.get(index)?.inherited(is_thread))
            };
            (0..).map_while(inherit).flatten().for_each(&mut each);
        }
        // The walk may not have reached the parent. If it has, the child has joined just above.
        let original = attaching.map(|family| Membership::original(&family));
        if let Some(membership) = original.and_then(|original| original.inherited(is_thread)) {
            each(membership);
        }
    }
}

impl Lifecycle for Tracker {
    fn forked(&self, parent: &Task, child: &Task, is_thread: bool) {
        // The idle task of a new CPU is forked too.
        if task::is_idle(child) {
            return;
        }
        let locked = &mut *self.locked.lock();
        let attaching = locked
            .attaching
            .as_ref()
            .filter(|(task, _)| task::is_same_process(task, parent));
        let attaching = attaching.map(|(_, family)| family.clone());

        // The child has an entry already if a walk has found it. Otherwise it gets one when the
        // first target turns out to want it.
        let mut entry = self.accounting.threads.get(child).map(Ok);
        let may_have_joined = entry.is_some() || attaching.is_some();
        let mut entry_for = |locked: &mut Locked| {
            entry
                .get_or_insert_with(|| self.insert(locked, child))
                .clone()
        };
        if locked.followers_of_all != 0 {
            if let Err(why) = entry_for(locked) {
                locked.changes.missed += u64::from(locked.followers_of_all);
                locked.changes.missed_by_all.get_or_insert(why);
            }
        }
        self.for_each_inherited(attaching, parent, is_thread, |membership| {
            let family = membership.family.clone();
            let joined = entry_for(locked).and_then(|thread| {
                match may_have_joined && thread.extra.is_own_in(&family).is_some() {
                    true => Ok(()),
                    false => Self::join(&thread, membership),
                }
            });
            if let Err(why) = joined {
                locked.changes.missed += 1;
                family.note_missed(why);
            }
        });

        if let Some(Ok(thread)) = entry {
            if !self.remove_if_unwanted(locked, &thread) {
                locked.changes.arrivals.push(thread);
            }
        }
    }

    fn will_exec(&self, task: &Task) {
        if let Some(thread) = self.accounting.threads.get(task) {
            let memberships = &mut thread.extra.locked.lock().memberships;
            memberships
                .iter_mut()
                .for_each(|membership| membership.begin_exec(&thread));
        }
    }

    fn renamed(&self, task: &Task) {
        let Some(thread) = self.accounting.threads.get(task) else {
            return;
        };
        let memberships = &mut thread.extra.locked.lock().memberships;
        if !memberships.iter().any(Membership::is_in_exec) {
            return;
        }
        cpu::run_here(|local| {
            self.accounting.start_counting(local, || {
                memberships
                    .iter_mut()
                    .for_each(|membership| membership.finish_exec(&thread, task));
                thread.set_interest(memberships.interest());
            })
        });
    }

    fn exited(&self, task: &Task) {
        let mut locked = self.locked.lock();
        let Some(thread) = self.accounting.threads.get(task) else {
            return;
        };
        self.accounting.end_last_slice(task);
        let has_ended_a_family = {
            let mut record = thread.extra.locked.lock();
            record.identity.freeze();
            record.memberships.end(task)
        };
        locked.followed -= 1;
        locked.changes.exits.push(thread);
        drop(locked);
        match has_ended_a_family {
            true => self.triggers.now.schedule(),
            false => self.triggers.soon.schedule(),
        }
    }
}
