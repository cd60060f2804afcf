// SPDX-License-Identifier: GPL-2.0

//! Putting threads in the task table and in sets, and taking them out again.
//!
//! A thread's [`Life`] changes under its own lock, together with its entry's place in the table. So
//! however an exit, a fork hook and the removal of a target meet, the entry is taken out once.

use super::sets::{Life, Link, Locked, Record, TaskSet, ThreadRef};
use crate::{
    abi::{
        limits::{self, Resource},
        refusal::Refusal,
        text::Comm,
    },
    ledger::{Counts, Newcomer, Phase, ProcessKey, ThreadId},
    os::{
        atomic_context::without_sleeping,
        quota::{allocated, Quota, Reserved},
        task::{self, TaskRef},
        usage,
        worker::Job,
    },
    switch::{Accounting, Thread},
    sync::{split::Split, table_entry::Entry},
};
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use kernel::{
    alloc::AllocError,
    new_spinlock,
    prelude::*,
    rbtree::{RBTree, RBTreeNodeReservation},
    sync::{Arc, SpinLock},
    task::Task,
};

/// Keeps others from waiting, at this `step` of a long run of allocations or frees. It can sleep.
///
/// The page allocator moves pages to and from a CPU's free list in batches, which it doubles for as long
/// as they all go one way. At their largest they hold others up for a millisecond.
pub(super) fn pace(step: usize) {
    if step % 32 == 0 {
        drop(kernel::page::Page::alloc_page(GFP_KERNEL | __GFP_NOWARN));
    }
    kernel::task::might_sleep();
}

/// The fields of [`Threads`] that its spinlock protects.
#[derive(Default)]
struct Shared {
    /// How many entries have ever been made.
    made: u64,
    /// The threads that have exited, and whose teardown is being counted. No hook runs at a thread's
    /// last context switch, so later exits and the job look for those that have made it.
    dying: RBTree<ThreadId, (ThreadRef, TaskRef)>,
    /// Where in `dying` the next exit is to look.
    next_dying: ThreadId,
}

impl Shared {
    /// The first of the dying threads from `id` on.
    fn dying_from(&mut self, id: ThreadId) -> Option<(ThreadRef, TaskRef)> {
        Some(self.dying.cursor_lower_bound(&id)?.current().1.clone())
    }
}

/// The threads in the task table.
#[pin_data]
pub(crate) struct Threads {
    pub(crate) accounting: Arc<Accounting<Record>>,
    max_threads: u32,
    /// How many entries are in the table.
    followed: AtomicU32,
    /// How many have left it and have yet to be freed, not counting those that a quota bounds.
    unswept: AtomicU32,
    /// It also makes the test whether a task is exiting, and the insertion of its entry, one step.
    #[pin]
    shared: SpinLock<Shared>,
}

impl Threads {
    /// Makes the owner of the table of `accounting`, which is to hold up to `max_threads` threads.
    pub(crate) fn new(
        accounting: Arc<Accounting<Record>>,
        max_threads: u32,
    ) -> Result<Arc<Self>, AllocError> {
        let threads = pin_init!(Self {
            accounting,
            max_threads,
            followed: AtomicU32::new(0),
            unswept: AtomicU32::new(0),
            shared <- new_spinlock!(Shared::default(), "pmccount threads"),
        });
        Arc::pin_init(threads, GFP_KERNEL).map_err(|_| AllocError)
    }

    /// The number of threads in the task table.
    pub(crate) fn followed(&self) -> u32 {
        self.followed.load(Relaxed)
    }

    /// Reserves an entry's memory, if `quota` is an unprivileged user's.
    fn reserve_entry(&self, quota: &Quota) -> Result<Option<Reserved>, Refusal> {
        if quota.user().is_none() {
            return Ok(None);
        }
        // An `Arc` has its count in front of the value.
        let entry = allocated(size_of::<(u64, Entry<Thread<Record>>)>());
        let split = allocated(size_of::<Split>()) * usize::from(self.accounting.splits_by_kind);
        Ok(Some(quota.reserve(Resource::ThreadMemory, entry + split)?))
    }

    /// The entry of `task`. If it has none it gets one from `quota`, unless it has begun to exit, since its
    /// exit hook may have run already.
    fn find_or_insert(
        &self,
        task: &Task,
        program: Comm,
        quota: &Quota,
    ) -> Result<Option<ThreadRef>, Refusal> {
        let mut shared = self.shared.lock();
        if let Some(thread) = self.accounting.threads.get(task) {
            return Ok(Some(thread));
        }
        if task::is_exiting(task) {
            return Ok(None);
        }
        if self.followed() >= self.max_threads {
            return Err(Refusal::TooManyThreads(self.max_threads));
        }
        if self.unswept.load(Relaxed) >= limits::UNREAPED {
            return Err(Refusal::TooManyExits);
        }
        let (memory, mut split) = (self.reserve_entry(quota)?, None);
        if self.accounting.splits_by_kind {
            split = Some(KBox::new(Split::default(), without_sleeping())?);
        }
        shared.made += 1;
        let id = ThreadId {
            process: ProcessKey::of(task),
            serial: shared.made,
        };
        let thread = Thread::new(split, Record::new(id, program, memory));
        let entry = Entry::new(thread, without_sleeping()).map_err(|_| Refusal::NoMemory)?;
        self.followed.fetch_add(1, Relaxed);
        Ok(Some(self.accounting.threads.insert(task, entry)))
    }

    /// Notes that the entry of the thread with `record` has left the table.
    fn note_gone(&self, record: &mut Locked) {
        record.life = Life::Gone;
        self.followed.fetch_sub(1, Relaxed);
        self.unswept
            .fetch_add(record.memory.is_none().into(), Relaxed);
    }

    /// Takes the entry of `task`, whose record this is, out of the table if it is in no set.
    fn remove_if_unwanted(&self, record: &mut Locked, task: &Task) {
        if record.links.is_empty() && record.life != Life::Gone {
            self.accounting.threads.remove(task);
            self.note_gone(record);
        }
    }

    /// Puts `task` in the set that `link` leads to, unless it is there already or is too far into its
    /// exit. If it has no entry yet, it is running `program`.
    pub(super) fn join(
        &self,
        task: &Task,
        program: Comm,
        link: Link,
        is_new_process: bool,
    ) -> Result<(), Refusal> {
        while let Some(thread) = self.find_or_insert(task, program, &link.set.rules.quota)? {
            let record = &mut *thread.extra.locked.lock();
            match record.life {
                // The entry has just been taken out, so the task needs a new one.
                Life::Gone => continue,
                Life::Dying if !link.set.is_everyone() => break,
                Life::Dying | Life::Live => {}
            }
            let outcome = self.add_link(&thread, record, task, link, is_new_process);
            self.remove_if_unwanted(record, task);
            return outcome;
        }
        Ok(())
    }

    fn add_link(
        &self,
        thread: &ThreadRef,
        record: &mut Locked,
        task: &Task,
        link: Link,
        is_new_process: bool,
    ) -> Result<(), Refusal> {
        let rules = &link.set.rules;
        if rules.columns.splits_interrupts {
            thread.split_interrupts(without_sleeping())?;
        }
        if record.memory.is_none() {
            record.memory = self.reserve_entry(&rules.quota)?;
        }
        record.links.reserve(1, without_sleeping())?;
        let newcomer = Newcomer {
            id: thread.extra.id,
            thread,
            task,
            program: record.program,
            phase: link.phase,
            is_own: link.is_own,
            is_new_process,
            has_exited: record.life == Life::Dying,
        };
        // The list of links can have room for twice as many as there are.
        let link_bytes = 2 * allocated(size_of::<Link>());
        if link
            .set
            .ledger
            .with(|books| books.add(newcomer, link_bytes))?
        {
            link.set.hold();
            if record.life == Life::Live {
                thread.add_interest(link.interest());
            }
            _ = record.links.push_within_capacity(link);
        }
        Ok(())
    }

    /// Removes the link with this `index`, and the thread from that set's ledger. Returns whether that
    /// was the set's last thread.
    fn unlink(&self, id: ThreadId, record: &mut Locked, index: usize) -> bool {
        let Ok(mut link) = record.links.remove(index) else {
            return false;
        };
        // This hands in the thread's calls, so a reader that no longer finds the thread has them.
        link.spans = None;
        let task = link.set.ledger.with(|books| books.remove(id));
        if record.links.is_empty() {
            record.links = KVec::new();
        }
        if let Some(task) = task {
            self.remove_if_unwanted(record, &task);
        }
        link.set.release()
    }

    /// Takes all the threads out of `set`, whose ledger is closed. This can sleep.
    pub(super) fn empty(&self, set: &TaskSet) {
        for (step, thread) in set.threads().enumerate() {
            pace(step);
            let record = &mut *thread.extra.locked.lock();
            if let Some(index) = record.links.iter().position(|link| link.is_to(set)) {
                self.unlink(thread.extra.id, record, index);
                record.update_interest(&thread);
            }
        }
    }

    /// Ends the counting of the current `task`, which is exiting. In the sets of everyone, its teardown
    /// is counted from here on. Returns `None` if it was in no set, and otherwise whether it was the last
    /// thread of one.
    pub(super) fn exit(&self, task: &Task) -> Option<bool> {
        let thread = {
            let _no_insertion = self.shared.lock();
            self.accounting.threads.get(task)?
        };
        let (id, mut counts, mut room) = (thread.extra.id, Counts::default(), None);
        {
            let record = &mut *thread.extra.locked.lock();
            if record.life == Life::Gone {
                return None;
            }
            if record.links.iter().any(|link| link.set.is_everyone()) {
                room = RBTreeNodeReservation::new(without_sleeping()).ok();
            }
            thread.extra.note_exit();
            self.accounting.end_last_slice(task, room.is_some());
            counts.read(&thread, task, record.clock());
            if room.is_some() {
                record.life = Life::Dying;
            } else {
                self.note_gone(record);
            }
        }
        let mut was_last = false;
        thread.extra.for_each_link(|record, index| {
            let (link, mut peak_memory) = (&record.links[index], 0);
            let set = &link.set;
            if link.phase == Phase::Counted && !set.is_everyone() {
                link.note_exit_for_spans(task, &thread.extra);
                peak_memory = usage::peak_memory();
            }
            let (local_tid, stays) = (set.local_tid(task), set.is_everyone() && room.is_some());
            set.ledger.with(|books| {
                books.exit(id, &counts, local_tid);
                books.census.peak_memory = books.census.peak_memory.max(peak_memory);
                books.census.has_lost_labels |= set.is_everyone() && !stays;
            });
            if !stays {
                was_last |= self.unlink(id, record, index);
            }
        });
        if let Some(room) = room {
            self.shared
                .lock()
                .dying
                .insert(room.into_node(id, (thread, task.into())));
            self.look_at_two_dying(&mut counts);
        }
        Some(was_last)
    }

    /// Looks at two of the dying threads, since each exit adds one.
    ///
    /// Each keeps its task in memory. If they were all left to the job, thousands would be freed at
    /// once, and the page allocator's large batches would hold up forks for over a millisecond.
    fn look_at_two_dying(&self, counts: &mut Counts) {
        for _ in 0..2 {
            let mut shared = self.shared.lock();
            let from = shared.next_dying;
            let next = shared.dying_from(from);
            let Some((thread, task)) = next.or_else(|| shared.dying_from(ThreadId::default()))
            else {
                return;
            };
            shared.next_dying = thread.extra.id.next();
            drop(shared);
            self.end_if_dead(&thread, &task, counts);
        }
    }

    /// If the `task` of a dying `thread` will never run again, posts its teardown and lets go of it.
    fn end_if_dead(&self, thread: &ThreadRef, task: &Task, counts: &mut Counts) {
        if !task::is_dead(task) {
            return;
        }
        let id = thread.extra.id;
        // A new set can link to the thread for as long as it has another link.
        loop {
            let record = &mut *thread.extra.locked.lock();
            let Some(link) = record.links.last() else {
                break;
            };
            link.set.ledger.with(|books| books.end_teardown(id, counts));
            self.unlink(id, record, record.links.len() - 1);
        }
        let ended = self.shared.lock().dying.remove(&id);
        drop(ended);
    }

    /// The threads whose teardown is being counted, with their tasks. This can sleep.
    pub(super) fn dying(&self) -> impl Iterator<Item = (ThreadRef, TaskRef)> + '_ {
        let mut from = ThreadId::default();
        core::iter::from_fn(move || {
            kernel::task::might_sleep();
            let (thread, task) = self.shared.lock().dying_from(from)?;
            from = thread.extra.id.next();
            Some((thread, task))
        })
    }
}

/// Ends the teardowns that no later exit has seen to, and frees the entries that have left the table.
impl Job for Threads {
    fn run(&self) {
        let mut counts = Counts::default();
        for (thread, task) in self.dying() {
            self.end_if_dead(&thread, &task, &mut counts);
        }
        let unswept = self.unswept.load(Relaxed);
        self.accounting.threads.sweep();
        self.unswept.fetch_sub(unswept, Relaxed);
    }

    fn repeats(&self) -> bool {
        !self.shared.lock().dying.is_empty()
    }
}
