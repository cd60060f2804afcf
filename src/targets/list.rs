// SPDX-License-Identifier: GPL-2.0

//! All the targets, and how the hooks' changes are dealt out to them.

use super::{
    request::{Request, TargetId},
    target::{Scope, Target},
};
use crate::{
    abi::{columns::SlotSet, event::Event, flaw::Flaw, limits, refusal::Refusal},
    sync::stack::Stack,
    tracker::{CgroupChange, Changes, News, Relabelling},
};
use kernel::{prelude::*, sync::Arc};

/// The targets, oldest first. Those that have ended stay until they are removed.
#[derive(Default)]
pub(super) struct TargetList {
    targets: KVec<KBox<Target>>,
    /// How many times a target could not include a new thread, since the module was loaded.
    pub(super) missed_threads: u64,
    /// The relabellings that came after the moment which a read was about.
    pub(super) postponed: Stack<Relabelling>,
}

impl TargetList {
    pub(super) fn iter(&self) -> impl Iterator<Item = &Target> {
        self.targets.iter().map(|target| &**target)
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Target> {
        self.targets.iter_mut().map(|target| &mut **target)
    }

    /// The targets that hold counters.
    pub(super) fn live(&self) -> impl Iterator<Item = &Target> {
        self.iter().filter(|target| target.is_live)
    }

    /// The events that only unprivileged users' targets count, with their slots. One may come twice.
    pub(super) fn only_users_events(&self) -> impl Iterator<Item = (&Event, usize)> {
        let events = |of_users: bool| {
            self.live()
                .filter(move |target| target.scope.account().is_some() == of_users)
                .flat_map(|target| target.columns.iter())
        };
        let roots: SlotSet = events(false).map(|(_, slot)| slot).collect();
        events(true).filter(move |&(_, slot)| !roots.contains(slot))
    }

    fn live_mut(&mut self) -> impl Iterator<Item = &mut Target> {
        self.iter_mut().filter(|target| target.is_live)
    }

    pub(super) fn get_mut(&mut self, id: TargetId) -> Option<&mut Target> {
        self.iter_mut().find(|target| target.id == id)
    }

    /// Refuses a new target if there is a reason to, and otherwise makes room for [`Self::push`].
    pub(super) fn admit(&mut self, scope: &Scope, request: &Request) -> Result<(), Refusal> {
        let mut rivals = self
            .iter()
            .filter(|target| request.owner.is_none() && !target.is_owned);
        let conflict = rivals.find_map(|rival| rival.scope.conflict_with(scope));
        drop(rivals);
        conflict.map_or_else(|| self.check_limits(request), Err)?;
        Ok(self.targets.reserve(1, GFP_KERNEL)?)
    }

    /// Each unprivileged user has limits of their own, and takes nothing from those of root.
    fn check_limits(&self, request: &Request) -> Result<(), Refusal> {
        let account = request.account.as_ref().map(Arc::as_ptr);
        let own = || {
            self.iter()
                .filter(|target| target.scope.account().map(Arc::as_ptr) == account)
        };
        let events = || {
            let counted = own()
                .filter(|target| target.is_live)
                .flat_map(|target| target.columns.events.iter());
            Iterator::chain(counted, request.events.iter())
        };
        let different = events()
            .enumerate()
            .filter(|&(index, event)| events().take(index).all(|earlier| earlier != event));
        match account {
            None if own().count() == limits::TARGETS => Err(Refusal::TooManyTargets),
            Some(_) if own().count() == limits::USER_TARGETS => {
                Err(Refusal::UserLimit("targets", limits::USER_TARGETS as u32))
            }
            Some(_) if different.count() > limits::USER_EVENTS => Err(Refusal::TooManyUserEvents),
            _ => Ok(()),
        }
    }

    /// Adds a target that has just been admitted.
    pub(super) fn push(&mut self, target: KBox<Target>) {
        // `admit` has made room, so this cannot fail.
        _ = self.targets.push_within_capacity(target);
    }

    pub(super) fn remove(&mut self, id: TargetId) -> Option<KBox<Target>> {
        let index = self.iter().position(|target| target.id == id)?;
        self.targets.remove(index).ok()
    }

    fn add_and_remove_cgroups(&mut self, news: &mut News) {
        for node in core::mem::take(&mut news.cgroups).oldest_first() {
            for target in self.live_mut() {
                match (target.cgroups(), &node.value) {
                    (Some(tree), CgroupChange::Made(cgroup)) => {
                        target.has_lost_labels |= tree.add(cgroup).is_err()
                    }
                    (Some(tree), &CgroupChange::Removed(id)) => tree.remove(id),
                    (None, _) => {}
                }
            }
        }
        self.live_mut()
            .for_each(|target| target.has_lost_labels |= news.is_incomplete);
    }

    /// Tells the live targets of `news`, and of the relabellings that were postponed. Those that
    /// `is_due` does not accept are postponed.
    pub(super) fn apply_news(&mut self, mut news: News, is_due: &dyn Fn(&Relabelling) -> bool) {
        self.add_and_remove_cgroups(&mut news);
        let postponed = core::mem::take(&mut self.postponed);
        for node in Iterator::chain(postponed.oldest_first(), news.relabellings.oldest_first()) {
            match is_due(&node.value) {
                true => self
                    .live_mut()
                    .for_each(|target| target.relabel(&node.value)),
                false => self.postponed.push(node),
            }
        }
    }

    /// Tells the live targets of the threads and cgroups that have come and gone. `is_due` is as for
    /// [`Self::apply_news`], and accepts everything if there are exits.
    ///
    /// All arrivals come before all exits. So a thread's counts can pass to any thread of its
    /// process that outlived it, and a process target never looks empty while one of its threads is
    /// alive.
    pub(super) fn apply(&mut self, mut changes: Changes, is_due: &dyn Fn(&Relabelling) -> bool) {
        let freed = core::mem::take(&mut changes.news.freed);
        self.add_and_remove_cgroups(&mut changes.news);
        let mut missed = changes.missed;
        for thread in changes.arrivals {
            kernel::task::might_sleep();
            for target in self.live_mut() {
                let flaw = target.thread_arrived(&thread).err().map(Flaw::ThreadMissed);
                missed += u64::from(flaw.is_some());
                target.spoil(flaw);
            }
        }
        self.apply_news(changes.news, is_due);
        for thread in changes.exits {
            kernel::task::might_sleep();
            for target in self.live_mut() {
                target.thread_exited(&thread);
            }
        }
        for node in freed.oldest_first() {
            self.live_mut()
                .filter_map(Target::cgroups)
                .for_each(|tree| tree.free(node.value));
        }
        for target in self.live_mut() {
            target.note_missed_threads(changes.missed_by_all);
        }
        self.missed_threads += missed;
    }
}
