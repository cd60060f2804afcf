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
    cgroups::CgroupHooks,
    membership::{Family, Membership},
    news::{Inbox, Label, News, Unstamped},
    record::{Arrivals, Exits, Identity, Labels, ProcessKey, Record, ThreadRef},
    teardown,
};
use crate::{
    abi::{limits, refusal::Refusal, text::Comm},
    os::{
        atomic_context::without_sleeping,
        cgroup, cpu,
        task::{self, TaskRef},
        task_list,
        tracepoint::Lifecycle,
        worker::Trigger,
    },
    switch::{Accounting, Thread},
    sync::{
        split::Split,
        table_entry::{Entry, NewEntry},
    },
};
use core::mem;
use kernel::{
    alloc::AllocError,
    new_spinlock,
    prelude::*,
    sync::{Arc, SpinLock},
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
    pub(crate) news: News,
}

/// What the live targets need kept, beyond each thread's tally.
#[derive(Clone, Copy, Default)]
pub(crate) struct Needs {
    /// What threads do after their exit.
    pub(crate) teardown: bool,
    /// The interrupts' parts of each tally.
    pub(crate) interrupts: bool,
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
    pub(crate) labels: Labels,
}

/// The fields of the [`Tracker`] that its spinlock protects.
#[derive(Default)]
struct Locked {
    /// The number of threads in the task table.
    followed: u32,
    /// The number of targets that follow every thread.
    followers_of_all: u32,
    /// While the manager walks a new target's process: one of its threads, and the new family.
    attaching: Option<(TaskRef, Arc<Family>)>,
    needs: Needs,
    /// The entries that count a teardown. They become exits once their tasks are dead.
    dying: Exits,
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
    inbox: Arc<Inbox>,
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
        let inbox = Inbox::new(accounting.clone(), triggers.soon.clone())?;
        let tracker = pin_init!(Self {
            accounting,
            max_threads,
            triggers,
            inbox,
            locked <- new_spinlock!(Locked::default(), "pmccount tracker"),
        });
        Arc::pin_init(tracker, GFP_KERNEL).map_err(|_| AllocError)
    }

    /// The number of threads in the task table.
    pub(crate) fn followed(&self) -> u32 {
        self.locked.lock().followed
    }

    /// Says what is to be kept for the threads that are followed from now on.
    pub(crate) fn set_needs(&self, needs: Needs) {
        self.locked.lock().needs = needs;
    }

    /// Makes the hooks that add the changes to cgroups to the news.
    pub(crate) fn cgroup_hooks(&self) -> Result<Arc<CgroupHooks>, AllocError> {
        CgroupHooks::new(self.inbox.clone())
    }

    /// Takes all that the hooks have queued, at one moment. So nothing in a batch refers to a thread
    /// or a cgroup whose arrival is in a later one.
    pub(crate) fn take_changes(&self) -> Changes {
        let (mut changes, dying) = {
            let locked = &mut *self.locked.lock();
            locked.changes.news = self.inbox.take(true);
            (mem::take(&mut locked.changes), mem::take(&mut locked.dying))
        };
        for entry in dying {
            kernel::task::might_sleep();
            if teardown::end_if_dead(&self.accounting, &entry) {
                changes.exits.push(entry);
            } else {
                self.locked.lock().dying.push(entry);
            }
            // The job either frees the entry, or looks at it again.
            self.triggers.soon.schedule();
        }
        changes
    }

    /// Takes the news alone, except for the freed cgroups.
    pub(crate) fn take_news(&self) -> News {
        self.inbox.take(false)
    }

    /// Takes all but the exits and the freed cgroups.
    pub(crate) fn take_arrivals(&self) -> Changes {
        let changes = &mut self.locked.lock().changes;
        changes.news = self.take_news();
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
        // A task that is far into its teardown is in none of the kernel's lists.
        let dying = family
            .is_none()
            .then(|| mem::take(&mut self.locked.lock().dying));
        dying
            .into_iter()
            .flatten()
            .fold(outcome, |outcome, thread| {
                self.locked.lock().dying.push(thread.clone());
                outcome?;
                self.equip(&self.locked.lock(), &thread)?;
                let (has_history, labels) = (true, thread.extra.first_labels());
                accept(
                    prepare()?,
                    Attached {
                        thread,
                        has_history,
                        labels,
                    },
                );
                Ok(())
            })
    }

    /// Gives `thread` whatever the live targets need kept for it.
    fn equip(&self, locked: &Locked, thread: &Thread<Record>) -> Result<(), AllocError> {
        match locked.needs.interrupts {
            true => thread.split_interrupts(without_sleeping()),
            false => Ok(()),
        }
    }

    /// Follows `task`, which exists already, unless it is too far into its exit.
    fn attach(
        &self,
        task: &Task,
        family: Option<&Arc<Family>>,
    ) -> Result<Option<Attached>, Refusal> {
        let locked = &mut *self.locked.lock();
        let (thread, mut has_history) = match self.accounting.threads.get(task) {
            Some(thread) if thread.is_teardown() => return Ok(None),
            Some(thread) => (thread, true),
            None if task::is_exiting(task) => return Ok(None),
            None => (self.insert(locked, task, task::process_name(task))?, false),
        };
        self.equip(locked, &thread)?;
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
        let labels = Labels {
            program: thread.extra.program(),
            cgroup: cgroup::of_task(task),
        };
        Ok(Some(Attached {
            thread,
            has_history,
            labels,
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

    /// Gives `task`, which has no entry and is running `program`, a new one.
    fn insert(
        &self,
        locked: &mut Locked,
        task: &Task,
        program: Comm,
    ) -> Result<ThreadRef, Refusal> {
        if locked.followed == self.max_threads {
            return Err(Refusal::TooManyThreads(self.max_threads));
        }
        let entry = self.new_entry(locked, Record::new(task, ProcessKey::of(task), program))?;
        locked.followed += 1;
        let thread = self.accounting.threads.insert(task, entry);
        thread.extra.note_first_cgroup(task);
        Ok(thread)
    }

    fn new_entry(
        &self,
        locked: &Locked,
        record: impl PinInit<Record>,
    ) -> Result<NewEntry<Thread<Record>>, Refusal> {
        if locked.changes.exits.len() + locked.dying.len() >= limits::UNREAPED as usize {
            return Err(Refusal::TooManyExits);
        }
        let new_split = || KBox::new(Split::default(), without_sleeping());
        let split = self.accounting.splits_by_kind.then(new_split).transpose()?;
        let entry = Entry::new(Thread::new(split, record), without_sleeping());
        let entry = entry.map_err(|_| Refusal::NoMemory)?;
        self.equip(locked, &entry)?;
        Ok(entry)
    }

    /// The name of the program that `child`, which `parent` has just forked, is running.
    fn program_of(&self, parent: &Task, child: &Task, is_thread: bool) -> Comm {
        let name = task::comm(child).zero_padded();
        // Only a kernel thread starts with a name of its own.
        if !is_thread && name != task::comm(parent).zero_padded() {
            return name;
        }
        match self.accounting.threads.get(parent) {
            Some(parent) => parent.extra.program(),
            None => task::process_name(parent),
        }
    }

    /// Sets the `program` of `thread` to `name`. If that is a change, returns the news of it.
    fn rename(&self, thread: &ThreadRef, program: &mut Comm, name: Comm) -> Option<Unstamped> {
        let is_renamed = mem::replace(program, name) != name;
        is_renamed.then(|| self.inbox.prepare(thread, Label::Program(name)))?
    }

    /// Looks at two of the entries that count a teardown, since each exit adds one.
    ///
    /// Each keeps its task in memory. If they were all left to the manager, thousands would be freed at
    /// once, and the page allocator's large batches would hold up forks for over a millisecond.
    fn end_oldest_teardowns(&self, locked: &mut Locked) {
        for _ in 0..2 {
            match locked.dying.next() {
                Some(entry) if teardown::end_if_dead(&self.accounting, &entry) => {
                    locked.changes.exits.push(entry)
                }
                Some(entry) => locked.dying.push(entry),
                None => break,
            }
        }
    }

    /// Charges the last slice of `thread`, whose `task` is exiting, and has its teardown counted if
    /// that is needed.
    fn end_last_slice(&self, locked: &mut Locked, thread: &ThreadRef, task: &Task) {
        let successor = locked.needs.teardown.then(|| {
            let entry = self.new_entry(locked, teardown::record_after(thread, task));
            entry
                .inspect(|entry| teardown::mark(entry))
                .inspect_err(|_| self.inbox.note_loss())
                .ok()
        });
        if let Some(successor) = self.accounting.end_last_slice(task, successor.flatten()) {
            successor.extra.note_first_cgroup(task);
            locked.changes.arrivals.push(successor.clone());
            locked.dying.push(successor);
        }
    }

    /// Takes `thread` out of the table if it is alive and no target follows it, and returns whether
    /// it is unwanted. A fork hook and the manager can both come here for one thread.
    fn remove_if_unwanted(&self, locked: &mut Locked, thread: &ThreadRef) -> bool {
        let record = thread.extra.locked.lock();
        let is_wanted =
            locked.followers_of_all != 0 || thread.is_teardown() || !record.memberships.is_empty();
        let (false, Identity::Live(task)) = (is_wanted, &record.identity) else {
            return false;
        };
        let entry = self.accounting.threads.get(task);
        if entry.is_some_and(|entry| Arc::ptr_eq(&entry, thread)) {
            self.accounting.threads.remove(task);
            locked.followed -= 1;
        }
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
        // A child is in the kernel's list before it is in its cgroup, so the walk may have seen the root.
        if let Some(Ok(thread)) = &entry {
            self.inbox.restate_cgroup(thread, child);
        }
        let may_have_joined = entry.is_some() || attaching.is_some();
        let mut entry_for = |locked: &mut Locked| {
            entry
                .get_or_insert_with(|| {
                    self.insert(locked, child, self.program_of(parent, child, is_thread))
                })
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

    fn did_exec(&self, task: &Task, name: Comm) {
        let Some(thread) = self.accounting.threads.get(task) else {
            return;
        };
        let record = &mut *thread.extra.locked.lock();
        let relabelling = self.rename(&thread, &mut record.program, name);
        let memberships = &mut record.memberships;
        cpu::run_here(|local| {
            self.accounting.start_counting(local, || {
                memberships
                    .iter_mut()
                    .for_each(|membership| membership.finish_exec(&thread, task));
                thread.set_interest(memberships.interest());
            });
            if let Some(relabelling) = relabelling {
                self.inbox.stamp(local, relabelling);
            }
        });
    }

    /// Corrects the program of a thread that a walk met between [`Self::did_exec`] and the change of name,
    /// and hides a secret program from unprivileged users.
    fn finished_exec(&self, task: &Task, is_secret: bool) {
        let Some(thread) = self.accounting.threads.get(task) else {
            return;
        };
        let (record, name) = (
            &mut *thread.extra.locked.lock(),
            task::comm(task).zero_padded(),
        );
        if let Some(relabelling) = self.rename(&thread, &mut record.program, name) {
            cpu::run_here(|local| self.inbox.stamp(local, relabelling));
        }
        if is_secret {
            cpu::run_here(|local| self.accounting.charge_so_far(local));
            for membership in record.memberships.iter_mut() {
                membership.hide_program(&thread, task);
            }
        }
    }

    fn exited(&self, task: &Task) {
        let mut locked = self.locked.lock();
        let Some(thread) = self.accounting.threads.get(task) else {
            return;
        };
        self.end_oldest_teardowns(&mut locked);
        self.end_last_slice(&mut locked, &thread, task);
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
