// SPDX-License-Identifier: GPL-2.0

//! The queue of changes to which program and which cgroup a thread's counts belong to.
//!
//! A thread keeps one tally for life. When it execs or is moved, a hook *stamps* the change with that
//! tally, and queues it. The manager can then tell, at any later time, how much of the tally came
//! before the change.
//!
//! A stamp is taken and queued under one lock. So a reader that first reads a tally, and then empties
//! the queue, has every change whose stamp is below what it read.

use super::record::{Record, ThreadRef};
use crate::{
    abi::{limits, tally::Tally, text::Comm},
    os::{
        atomic_context::without_sleeping,
        cgroup::{self, Cgroup, CgroupId},
        cpu::{self, Local},
        irq_lock::IrqLock,
        irq_work::IrqJob,
        worker::Trigger,
    },
    switch::Accounting,
    sync::stack::{Node, Stack},
};
use core::mem;
use kernel::{alloc::AllocError, cpu::CpuId, prelude::*, sync::Arc, task::Task};

/// One of the things by which a thread's counts are added up.
#[derive(Clone, Copy)]
pub(crate) enum Label {
    Program(Comm),
    Cgroup(CgroupId),
}

/// What `thread` counts after its tally was `stamp` belongs to `label`.
pub(crate) struct Relabelling {
    pub(crate) thread: ThreadRef,
    pub(crate) label: Label,
    pub(crate) stamp: Tally,
    /// The CPU that is to take the stamp, if it has not been taken.
    stamper: Option<CpuId>,
}

/// A relabelling that is in no queue yet.
pub(super) type Unstamped = KBox<Node<Relabelling>>;

/// A change to the directories of the cgroup hierarchy.
pub(crate) enum CgroupChange {
    Made(Cgroup),
    Removed(CgroupId),
}

/// What has been queued since the manager last asked.
#[derive(Default)]
pub(crate) struct News {
    pub(crate) cgroups: Stack<CgroupChange>,
    pub(crate) relabellings: Stack<Relabelling>,
    /// The cgroups that the kernel has freed. Their threads have all exited or been moved.
    pub(crate) freed: Stack<CgroupId>,
    /// Whether anything could not be queued.
    pub(crate) is_incomplete: bool,
}

impl News {
    fn len(&self) -> usize {
        self.cgroups.len() + self.relabellings.len() + self.freed.len()
    }
}

#[derive(Default)]
struct Locked {
    news: News,
    /// The moves of threads that were running on other CPUs. Each waits for an IPI there.
    unstamped: Stack<Relabelling>,
}

/// Where the hooks put the news.
#[pin_data]
pub(super) struct Inbox {
    pub(super) accounting: Arc<Accounting<Record>>,
    /// Asks the manager to come for the news.
    soon: Trigger,
    #[pin]
    locked: IrqLock<Locked>,
}

impl Inbox {
    pub(super) fn new(
        accounting: Arc<Accounting<Record>>,
        soon: Trigger,
    ) -> Result<Arc<Self>, AllocError> {
        let inbox = pin_init!(Self { accounting, soon, locked <- IrqLock::new(Locked::default()) });
        Arc::pin_init(inbox, GFP_KERNEL).map_err(|_| AllocError)
    }

    fn with_news<R>(&self, action: impl FnOnce(&mut News) -> R) -> R {
        cpu::run_here(|local| self.locked.with(local, |locked| action(&mut locked.news)))
    }

    /// Takes the news. Without `takes_freed`, the freed cgroups stay for a later call.
    pub(super) fn take(&self, takes_freed: bool) -> News {
        self.with_news(|news| {
            let mut taken = mem::take(news);
            if !takes_freed {
                mem::swap(&mut taken.freed, &mut news.freed);
            }
            taken
        })
    }

    /// Notes that something could not be queued.
    pub(super) fn note_loss(&self) {
        self.with_news(|news| news.is_incomplete = true);
    }

    /// Allocates a node that the caller is about to queue, and has the manager come for it.
    fn make_node<T>(&self, value: T) -> Option<KBox<Node<T>>> {
        self.soon.schedule();
        let has_room = self.with_news(|news| news.len() < limits::UNREAPED as usize);
        let node = has_room
            .then(|| Node::new(value, without_sleeping()).ok())
            .flatten();
        if node.is_none() {
            self.note_loss();
        }
        node
    }

    /// Queues `value` on the stack that `choose` picks.
    pub(super) fn post<T>(&self, value: T, choose: fn(&mut News) -> &mut Stack<T>) {
        if let Some(node) = self.make_node(value) {
            self.with_news(|news| choose(news).push(node));
        }
    }

    /// Allocates a relabelling, which the caller then queues with interrupts off.
    pub(super) fn prepare(&self, thread: &ThreadRef, label: Label) -> Option<Unstamped> {
        self.make_node(Relabelling {
            thread: thread.clone(),
            label,
            stamp: Tally::default(),
            stamper: None,
        })
    }

    /// Stamps and queues `node`. Its thread has been charged up to now, or is not running.
    pub(super) fn stamp(&self, local: &Local, node: Unstamped) {
        self.locked
            .with(local, |locked| stamp_into(&mut locked.news, node));
    }

    /// Queues the present cgroup of `task`, which has not run yet. It is read under the lock, so the
    /// news of a move at the same time comes after this.
    pub(super) fn restate_cgroup(&self, thread: &ThreadRef, task: &Task) {
        let Some(mut node) = self.prepare(thread, Label::Cgroup(cgroup::root())) else {
            return;
        };
        self.with_news(|news| {
            node.value.label = Label::Cgroup(cgroup::of_task(task));
            stamp_into(news, node);
        });
    }

    /// If an earlier move of the thread is still waiting for its stamp, gives that one the label of
    /// `node`, and returns true. Queueing both could put them out of order.
    pub(super) fn amend(&self, local: &Local, node: &Unstamped) -> bool {
        let is_earlier = |other: &Relabelling| Arc::ptr_eq(&other.thread, &node.value.thread);
        self.locked.with(local, |locked| {
            let earlier = locked.unstamped.find_mut(is_earlier);
            earlier
                .map(|earlier| earlier.label = node.value.label)
                .is_some()
        })
    }

    /// Keeps `node` until [`Self::stamp_for`] is called for `stamper`, which is running its thread.
    pub(super) fn defer(&self, local: &Local, mut node: Unstamped, stamper: CpuId) {
        node.value.stamper = Some(stamper);
        self.locked
            .with(local, |locked| locked.unstamped.push(node));
    }

    /// Stamps and queues the relabellings that were deferred to `stamper`.
    pub(super) fn stamp_for(&self, local: &Local, stamper: CpuId) {
        self.locked.with(local, |locked| {
            for node in mem::take(&mut locked.unstamped) {
                match node.value.stamper == Some(stamper) {
                    true => stamp_into(&mut locked.news, node),
                    false => locked.unstamped.push(node),
                }
            }
        });
    }
}

fn stamp_into(news: &mut News, mut node: Unstamped) {
    node.value.stamp = node.value.thread.read();
    news.relabellings.push(node);
}

/// The IPI to a CPU whose running thread has been moved.
impl IrqJob for Inbox {
    fn run(&self, local: &Local) {
        self.accounting.charge_so_far(local);
        self.stamp_for(local, local.cpu());
    }
}
