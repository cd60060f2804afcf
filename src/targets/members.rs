// SPDX-License-Identifier: GPL-2.0

//! A target's threads, each with the baseline that the target subtracts from the thread's tally.

use super::{
    cgroup_tree::Place,
    programs::Program,
    rebase::{Change, Rebase},
};
use crate::{
    abi::{
        report::Details,
        tally::{ByKind, Tally},
        usage::Usage,
    },
    switch::{Baseline, Cut},
    tracker::{Family, ProcessKey, ThreadRef},
};
use kernel::{
    alloc::AllocError,
    prelude::*,
    rbtree::{Entry, RBTree, RBTreeNodeReservation},
    sync::Arc,
};

/// Identifies a member, and sorts the threads of a process together.
///
/// A thread's own number would not do, because it changes when a thread other than the leader
/// execs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key {
    process: ProcessKey,
    address: usize,
}

impl Key {
    fn of(thread: &ThreadRef) -> Self {
        Self {
            process: thread.extra.process,
            address: Arc::as_ptr(thread) as usize,
        }
    }
}

/// One of a target's threads.
pub(super) struct Member {
    pub(super) thread: ThreadRef,
    /// This is false while the target is waiting for the thread's exec.
    pub(super) is_counted: bool,
    /// Whether the thread is of a process target's own process.
    pub(super) is_own: bool,
    /// Whether another target was following the thread before this one was added.
    pub(super) has_history: bool,
    /// Whether the thread's tally is taken to be zero, because the target is paused.
    pub(super) is_paused: bool,
    /// The thread's place in the order in which the target met its threads.
    pub(super) serial: u32,
    /// The program and the cgroup of the thread, as of the last relabelling that has been applied.
    pub(super) program: Program,
    pub(super) cgroup: Place,
    /// The part of the thread's tally that is not this target's. Most threads have none.
    pub(super) baseline: Option<KBox<Baseline>>,
}

impl Member {
    /// Makes a member that is counted from its first slice.
    pub(super) fn new(thread: ThreadRef) -> Self {
        Self {
            thread,
            is_counted: true,
            is_own: false,
            has_history: false,
            is_paused: false,
            serial: 0,
            program: Program::OTHERS,
            cgroup: Place::default(),
            baseline: None,
        }
    }

    pub(super) fn process(&self) -> ProcessKey {
        self.thread.extra.process
    }

    /// The baseline, which is allocated if there is none. After one success this cannot fail.
    pub(super) fn baseline_mut(&mut self) -> Result<&mut Tally, AllocError> {
        match &mut self.baseline {
            Some(baseline) => Ok(&mut baseline.tally),
            none => Ok(&mut none.insert(Baseline::of(Tally::default())?).tally),
        }
    }

    /// The member's counts at the moment when its thread's tally was `tally`.
    pub(super) fn counts_at(&self, tally: Tally) -> Tally {
        let tally = if self.is_paused {
            Tally::default()
        } else {
            tally
        };
        match (self.is_counted, &self.baseline) {
            (true, Some(baseline)) => tally - &baseline.tally,
            (true, None) => tally,
            (false, _) => Tally::default(),
        }
    }

    /// The counts of a system-wide target's member, up to the last time that its thread was charged.
    pub(super) fn counts(&self) -> Tally {
        let mut counts = Tally::default();
        self.read_counts(None, &mut counts);
        counts
    }

    /// The same, into `counts`, which is zero. It takes less stack. A process target gives its `family`.
    pub(super) fn read_counts(&self, family: Option<&Family>, counts: &mut Tally) {
        if self.is_counted && !self.is_paused {
            self.thread.read_into(counts);
            let freeze = |last: Option<&Baseline>| match last {
                Some(last) => *counts = last.tally,
                None => counts.0.fill(0),
            };
            family.and_then(|family| self.thread.extra.if_stopped_in(family, freeze));
        }
        if let Some(baseline) = self.baseline.as_ref().filter(|_| self.is_counted) {
            *counts -= &baseline.tally;
        }
    }

    /// The tally of a process target's member, as far as `family` has counted it.
    pub(super) fn tally_in(&self, family: &Family) -> Tally {
        let mut tally = self.thread.read();
        let freeze =
            |last: Option<&Baseline>| tally = last.map_or(Tally::default(), |last| last.tally);
        self.thread.extra.if_stopped_in(family, freeze);
        tally
    }

    /// The member's counts when a relabelling was stamped. They are zero if that was before the
    /// member's start, or the last reset.
    pub(super) fn counts_before(&self, stamp: &Tally) -> Tally {
        self.counts_at(*stamp).at_least_zero()
    }

    /// Adds the counts at `cut` of a system-wide target's member to `sum`.
    #[inline(always)]
    pub(super) fn add_at(&self, cut: &Cut, sum: &mut Tally) {
        if !self.is_paused {
            cut.add_to(sum, &self.thread);
        }
        if let Some(baseline) = &self.baseline {
            *sum -= &baseline.tally;
        }
    }

    /// The member's time and page faults up to now, and its number, as a member of `family`.
    pub(super) fn details(&self, family: &Family) -> Details {
        let mut details = self.thread.extra.details_in(family);
        if self.is_paused || !self.is_counted {
            details.usage = Usage::default();
        }
        if let Some(baseline) = &self.baseline {
            details.usage = details.usage.since(&baseline.usage);
        }
        details
    }

    /// Adds the member's counts to `sum`, split by kind of core.
    #[inline(never)]
    pub(super) fn add_by_kind(&self, family: &Family, sum: &mut ByKind) {
        if self.is_counted {
            if !self.is_paused {
                let mut counts = ByKind::default();
                self.thread.read_by_kind(&mut counts);
                let add_last = |last: Option<&Baseline>| _ = last.inspect(|last| last.add_to(sum));
                if self.thread.extra.if_stopped_in(family, add_last).is_none() {
                    *sum += &counts;
                }
            }
            self.baseline
                .iter()
                .for_each(|baseline| baseline.subtract_from(sum));
        }
    }
}

/// The tallies of some members, each as it was read at one moment, in the members' order.
#[derive(Default)]
pub(super) struct Readings(KVVec<(Key, Tally)>);

impl Readings {
    /// Adds the reading of `member`, which comes after those so far.
    pub(super) fn push(&mut self, member: &Member, tally: &Tally) -> Result<(), AllocError> {
        self.0.push((Key::of(&member.thread), *tally), GFP_KERNEL)
    }

    /// The reading of `thread`, if it has one.
    pub(super) fn of(&self, thread: &ThreadRef) -> Option<&Tally> {
        let index = self
            .0
            .binary_search_by_key(&Key::of(thread), |(key, _)| *key);
        Some(&self.0[index.ok()?].1)
    }
}

/// A baseline for each member, in the members' order.
pub(super) type Baselines = KVVec<Option<KBox<Baseline>>>;

/// Memory for one more member.
pub(super) type Room = RBTreeNodeReservation<Key, Member>;

/// Allocates a [`Room`].
pub(super) fn make_room() -> Result<Room, AllocError> {
    Room::new(GFP_KERNEL).map_err(|_| AllocError)
}

/// The threads of a target whose exit has not been dealt with.
#[derive(Default)]
pub(super) struct Members {
    tree: RBTree<Key, Member>,
    count: usize,
    /// How many threads have ever been members.
    met: u32,
    pub(super) is_paused: bool,
}

impl Members {
    /// Makes an empty set, for a target that is paused or not.
    pub(super) fn new(is_paused: bool) -> Self {
        Self {
            is_paused,
            ..Self::default()
        }
    }

    /// How `change` is to be applied to these members.
    pub(super) fn rebase_for(&self, change: Change) -> Rebase {
        let is_paused = self.is_paused;
        Rebase { change, is_paused }
    }

    pub(super) fn len(&self) -> usize {
        self.count
    }

    pub(super) fn contains(&self, thread: &ThreadRef) -> bool {
        self.tree.get(&Key::of(thread)).is_some()
    }

    pub(super) fn get_mut(&mut self, thread: &ThreadRef) -> Option<&mut Member> {
        self.tree.get_mut(&Key::of(thread))
    }

    /// The members, with those of a process next to each other. Each step is a preemption point on
    /// kernels that need one.
    pub(super) fn iter(&self) -> impl Iterator<Item = &Member> {
        self.tree.values().inspect(|_| kernel::task::might_sleep())
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Member> {
        self.tree
            .values_mut()
            .inspect(|_| kernel::task::might_sleep())
    }

    /// Adds `member` and returns it, unless its thread is a member already.
    pub(super) fn insert(&mut self, room: Room, member: Member) -> Option<&mut Member> {
        let Entry::Vacant(place) = self.tree.entry(Key::of(&member.thread)) else {
            return None;
        };
        self.count += 1;
        self.met = self.met.wrapping_add(1);
        let (is_paused, serial) = (self.is_paused, self.met);
        Some(place.insert(
            Member {
                is_paused,
                serial,
                ..member
            },
            room,
        ))
    }

    pub(super) fn remove(&mut self, thread: &ThreadRef) -> Option<Member> {
        self.tree
            .remove(&Key::of(thread))
            .inspect(|_| self.count -= 1)
    }

    /// Runs `action` on one of the members that are threads of `process`, if there is any.
    pub(super) fn with_any_of<R>(
        &mut self,
        process: ProcessKey,
        action: impl FnOnce(&mut Member) -> R,
    ) -> Option<R> {
        let first = Key {
            process,
            address: 0,
        };
        let key = *self.tree.cursor_lower_bound(&first)?.current().0;
        self.tree
            .get_mut(&key)
            .filter(|_| key.process == process)
            .map(action)
    }

    /// The baseline that `make` gives for each member.
    pub(super) fn baselines(
        &self,
        mut make: impl FnMut(&Member) -> Result<Option<KBox<Baseline>>, AllocError>,
    ) -> Result<Baselines, AllocError> {
        let mut baselines = KVVec::with_capacity(self.count, GFP_KERNEL)?;
        for member in self.iter() {
            baselines.push(make(member)?, GFP_KERNEL)?;
        }
        Ok(baselines)
    }

    /// Gives the members their new `baselines`, which are for a target that is paused or not.
    pub(super) fn count_from(&mut self, baselines: Baselines, is_paused: bool) {
        self.is_paused = is_paused;
        for (member, baseline) in self.iter_mut().zip(baselines) {
            (member.baseline, member.is_paused) = (baseline, is_paused);
        }
    }
}
