// SPDX-License-Identifier: GPL-2.0

//! The hooks on fork, exec and exit, and attaching to threads that exist already.
//!
//! # Why attaching is exact
//!
//! A new set is first announced to the fork hook, and then the kernel's list of threads is walked. Take
//! any thread that should belong:
//!
//! 1. If its fork hook looked before the announcement, it is in the kernel's list, and the walk finds
//!    it.
//! 2. If its fork hook looks afterwards, the hook adds it, whether or not the walk has reached its
//!    parent. Once the walk has ended, the parent has a link for the child to inherit. The hook looks
//!    at the announcements before the links, so it cannot miss both.
//! 3. It can be met both ways, since it is in the list before its hook runs. It joins only once.

use super::{
    sets::{Backwards, Link, Record, TaskSet, ThreadRef},
    threads::{pace, Threads},
};
use crate::{
    abi::{refusal::Refusal, text::Comm},
    ledger::{Counts, Phase, Scope},
    os::{
        atomic_context::without_sleeping,
        cgroup, cpu,
        irq_lock::IrqLock,
        task::{self, TaskRef},
        task_list,
        tracepoint::Lifecycle,
        worker::Trigger,
    },
    switch::Accounting,
};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use kernel::{alloc::AllocError, prelude::*, sync::Arc, task::Task};

/// A set that takes in new threads whose parents may have no link to it.
struct Announced {
    set: Arc<TaskSet>,
    /// For a process's set, while it is being attached: one of the process's threads.
    process: Option<TaskRef>,
}

/// The program of `task`, if its process has this `name`.
///
/// The kernel names many of its threads after a CPU or a device, as in `ksoftirqd/3`. Those are all one
/// program, since a large machine has enough of them to fill a target's table.
fn program_named(task: &Task, mut name: Comm) -> Comm {
    if task::is_kernel_thread(task) {
        if let Some(slash) = name.0.iter().position(|&byte| byte == b'/') {
            name.0[slash..].fill(0);
        }
    }
    name
}

/// Keeps the sets of all live targets in step with the kernel's threads.
#[pin_data]
pub(crate) struct Tracker {
    pub(crate) threads: Arc<Threads>,
    /// Runs the job of `threads` after a while, so that one run deals with many exits.
    sweep: Trigger,
    /// Tells the manager that a set has lost its last thread.
    set_ended: Trigger,
    /// How many times a set could not take in a new thread.
    missed: AtomicUsize,
    #[pin]
    announced: IrqLock<KVec<Announced>>,
}

impl Tracker {
    pub(crate) fn new(
        threads: Arc<Threads>,
        sweep: Trigger,
        set_ended: Trigger,
    ) -> Result<Arc<Self>, AllocError> {
        let tracker = pin_init!(Self {
            threads,
            sweep,
            set_ended,
            missed: AtomicUsize::new(0),
            announced <- IrqLock::new(KVec::new()),
        });
        Arc::pin_init(tracker, GFP_KERNEL).map_err(|_| AllocError)
    }

    pub(crate) fn accounting(&self) -> &Arc<Accounting<Record>> {
        &self.threads.accounting
    }

    /// How many times a set could not take in a new thread.
    pub(crate) fn missed(&self) -> u64 {
        self.missed.load(Relaxed) as u64
    }

    fn announce(&self, set: &Arc<TaskSet>, process: Option<&Task>) -> Result<(), AllocError> {
        let new = Announced {
            set: set.clone(),
            process: process.map(TaskRef::from),
        };
        self.announced
            .with(|list| list.push(new, without_sleeping()))
    }

    fn withdraw(&self, set: &TaskSet) {
        // The caller's reference keeps the set from being freed under the lock.
        let is_other = |announced: &mut Announced| !core::ptr::eq(&*announced.set, set);
        self.announced.with(|list| list.retain(is_other));
    }

    /// The announced sets that `is_wanted` accepts, one at a time and with no lock held.
    fn announced<'a>(
        &'a self,
        is_wanted: impl Fn(&Announced) -> bool + 'a,
    ) -> impl Iterator<Item = Arc<TaskSet>> + 'a {
        let mut cursor = Backwards::new();
        core::iter::from_fn(move || {
            self.announced.with(|list| loop {
                let announced = &list[cursor.next(list.len())?];
                if is_wanted(announced) {
                    return Some(announced.set.clone());
                }
            })
        })
    }

    /// The sets that add their threads up by cgroup.
    pub(super) fn system_wide_sets(&self) -> impl Iterator<Item = Arc<TaskSet>> + '_ {
        self.announced(|announced| announced.set.rules.scope == Scope::System)
    }

    /// Puts `task`, or all the threads of its process, in `set`. This sleeps. After an error the caller
    /// still calls [`Self::detach`].
    pub(crate) fn attach_process(&self, set: &Arc<TaskSet>, task: &Task) -> Result<(), Refusal> {
        if set.rules.is_one_thread {
            return self.join_existing(set, task);
        }
        self.announce(set, Some(task))?;
        let threads = task_list::threads_of(task).map_err(Refusal::from);
        let outcome = threads.and_then(|threads| self.join_all(set, threads));
        self.withdraw(set);
        outcome
    }

    /// The same for every thread, present and future, and for a system-wide target every cgroup.
    pub(crate) fn attach_everyone(&self, set: &Arc<TaskSet>) -> Result<(), Refusal> {
        self.announce(set, None)?;
        if set.rules.scope == Scope::System {
            let mut outcome = Ok(());
            cgroup::for_each(|cgroup| {
                outcome = outcome.and(set.ledger.with(|books| books.add_cgroup(cgroup)))
            });
            outcome?;
        }
        self.join_all(set, task_list::all_threads()?)?;
        // A task that is far into its teardown is in none of the kernel's lists.
        for (_, task) in self.threads.dying() {
            self.join_existing(set, &task)?;
        }
        Ok(())
    }

    fn join_all(&self, set: &Arc<TaskSet>, tasks: task_list::Tasks) -> Result<(), Refusal> {
        for (index, task) in tasks.into_iter().enumerate() {
            pace(index);
            self.join_existing(set, &task)?;
        }
        Ok(())
    }

    fn join_existing(&self, set: &Arc<TaskSet>, task: &Task) -> Result<(), Refusal> {
        let program = program_named(task, task::process_name(task));
        self.threads.join(task, program, Link::original(set), false)
    }

    /// Takes every thread out of `set`, whose ledger is closed. This sleeps.
    pub(crate) fn detach(&self, set: &TaskSet) {
        self.withdraw(set);
        self.threads.empty(set);
        self.sweep.schedule();
    }

    /// Puts `child`, which has just been forked, in the set that `link` leads to.
    fn join_child(
        &self,
        (parent, child, is_thread): (&Task, &Task, bool),
        parents_entry: Option<&ThreadRef>,
        link: Link,
    ) {
        let name = task::comm(child).zero_padded();
        // Only a kernel thread starts with a name of its own.
        let program = if !is_thread && name != task::comm(parent).zero_padded() {
            program_named(child, name)
        } else if let Some(entry) = parents_entry {
            entry.extra.locked.lock().program
        } else {
            program_named(parent, task::process_name(parent))
        };
        let set = link.set.clone();
        if let Err(why) = self.threads.join(child, program, link, !is_thread) {
            self.missed.fetch_add(1, Relaxed);
            set.note_missed(why);
            self.sweep.schedule();
        }
    }

    /// Tells each of the thread's sets that it runs its program, in its phase there, from `counts` on.
    fn post_exec(thread: &ThreadRef, counts: &Counts) {
        thread.extra.for_each_link(|record, index| {
            let link = &record.links[index];
            link.set
                .ledger
                .with(|books| books.exec(thread.extra.id, counts, record.program, link.phase));
        });
    }
}

impl Lifecycle for Tracker {
    fn forked(&self, parent: &Task, child: &Task, is_thread: bool) {
        // The idle task of a new CPU is forked too.
        if task::is_idle(child) {
            return;
        }
        let (fork, table) = ((parent, child, is_thread), &self.accounting().threads);
        let concerns_parent = |announced: &Announced| {
            let process = announced.process.as_ref();
            process.is_none_or(|task| task::is_same_process(task, parent))
        };
        for set in self.announced(concerns_parent) {
            let entry = table.get(parent);
            let has_link = |entry: &ThreadRef| entry.extra.with_caller(&set, |_| ()).is_some();
            let link = if set.is_everyone() {
                Some(Link::original(&set))
            } else if entry.as_ref().is_some_and(has_link) {
                // The walk has reached the parent, so the child inherits its link below.
                None
            } else {
                Link::original(&set).inherited(is_thread)
            };
            if let Some(link) = link {
                self.join_child(fork, entry.as_ref(), link);
            }
        }
        let Some(entry) = table.get(parent) else {
            return;
        };
        let mut cursor = Backwards::new();
        loop {
            // The parent's lock is not held while the child's is taken.
            let record = entry.extra.locked.lock();
            let Some(index) = cursor.next(record.links.len()) else {
                return;
            };
            let link = &record.links[index];
            if link.set.is_everyone() {
                continue;
            }
            if let Some(link) = link.inherited(is_thread) {
                drop(record);
                self.join_child(fork, Some(&entry), link);
            }
        }
    }

    fn did_exec(&self, task: &Task, name: Comm) {
        let Some(thread) = self.accounting().threads.get(task) else {
            return;
        };
        let mut counts = Counts::default();
        {
            let record = &mut *thread.extra.locked.lock();
            record.program = name;
            for link in record.links.iter_mut() {
                if let Some(spans) = &mut link.spans {
                    spans.abandon();
                }
                if link.phase == Phase::Waiting {
                    link.phase = Phase::Counted;
                }
            }
            let clock = record.clock();
            cpu::run_here(|local| {
                self.accounting().start_counting(local, || {
                    counts.read(&thread, task, clock);
                    record.update_interest(&thread);
                });
            });
        }
        Self::post_exec(&thread, &counts);
    }

    /// Corrects the program of a thread that a walk met between [`Self::did_exec`] and the change of name,
    /// and hides a secret program from unprivileged users. Their targets count only user mode, so the
    /// exec itself has added nothing.
    fn finished_exec(&self, task: &Task, is_secret: bool) {
        let Some(thread) = self.accounting().threads.get(task) else {
            return;
        };
        let mut counts = Counts::default();
        {
            let record = &mut *thread.extra.locked.lock();
            let name = task::comm(task).zero_padded();
            if record.program == name && !is_secret {
                return;
            }
            record.program = name;
            for link in record.links.iter_mut() {
                if is_secret && link.set.rules.quota.user().is_some() {
                    link.phase = Phase::Stopped;
                }
            }
            cpu::run_here(|local| self.accounting().charge_so_far(local));
            counts.read(&thread, task, record.clock());
        }
        Self::post_exec(&thread, &counts);
    }

    fn exited(&self, task: &Task) {
        if let Some(was_last) = self.threads.exit(task) {
            self.sweep.schedule();
            if was_last {
                self.set_ended.schedule();
            }
        }
    }
}
