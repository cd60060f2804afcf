// SPDX-License-Identifier: GPL-2.0

//! All the targets, and which threads they include.
//!
//! One spinlock guards this. The fork and exit hooks always take it, so a thread that starts or
//! ends while its process is being attached is met exactly once. A switch never takes it.

use super::{
    member::{Key, Member, Phase},
    slices::Slices,
    target::{Target, TargetId},
    thread::Thread,
};
use crate::{
    model::{flaw::Flaw, limits, refusal::Refusal},
    os::{cpu, task},
};
use kernel::{alloc::AllocError, prelude::*, sync::rcu, task::Task};

/// How many threads are in the table.
#[derive(Clone, Copy)]
pub(crate) struct Census {
    pub(crate) followed: u32,
    pub(crate) limit: u32,
    /// The times that a target could not include a new thread.
    pub(crate) missed: u64,
}

impl Census {
    /// Has `target` include `task`, putting it in the table if it is the first to.
    fn follow(
        &mut self,
        slices: &Slices,
        target: &mut Target,
        task: &Task,
        (phase, own, first): (Phase, bool, bool),
    ) -> Result<(), Refusal> {
        let thread = match slices.threads.get(task) {
            Some(thread) => thread,
            None if self.followed == self.limit => return Err(Refusal::TooManyThreads(self.limit)),
            None => {
                let thread = slices
                    .threads
                    .insert(task, Thread::new())
                    .map_err(|_| Refusal::NoMemory)?;
                self.followed += 1;
                thread
            }
        };
        thread.add_target();
        Member::new(task, thread.clone(), phase, own)
            .and_then(|member| target.join(member, first))
            .inspect_err(|_| self.unfollow(slices, task, &thread))
    }

    fn unfollow(&mut self, slices: &Slices, task: &Task, thread: &Thread) {
        if thread.remove_target() {
            slices.threads.remove(task);
            self.followed -= 1;
        }
    }

    fn unfollow_all(&mut self, slices: &Slices, target: &Target) {
        for member in target.members.values() {
            self.unfollow(slices, &member.task, &member.thread);
        }
    }
}

pub(super) struct Registry {
    /// It has room for [`limits::TARGETS`] from the start.
    targets: KVec<KBox<Target>>,
    pub(super) census: Census,
}

impl Registry {
    pub(super) fn new(max_threads: u32) -> Result<Self, AllocError> {
        Ok(Self {
            targets: KVec::with_capacity(limits::TARGETS, GFP_KERNEL)?,
            census: Census {
                followed: 0,
                limit: max_threads,
                missed: 0,
            },
        })
    }

    pub(super) fn targets(&mut self) -> impl Iterator<Item = &mut Target> {
        self.targets.iter_mut().map(|target| &mut **target)
    }

    pub(super) fn target(&mut self, id: TargetId) -> Option<&mut Target> {
        self.targets().find(|target| target.id == id)
    }

    /// Refuses a new target for `pid`, if there is a reason to.
    pub(super) fn admit(&mut self, pid: u32) -> Result<(), Refusal> {
        if self
            .targets()
            .any(|target| target.pid == pid && target.has_own_process())
        {
            return Err(Refusal::AlreadyCounted(pid));
        }
        match self.targets.len() < limits::TARGETS {
            true => Ok(()),
            false => Err(Refusal::TooManyTargets),
        }
    }

    /// Adds `target`, with all the threads of `task`'s process.
    pub(super) fn attach(
        &mut self,
        slices: &Slices,
        mut target: KBox<Target>,
        task: &Task,
        phase: Phase,
    ) -> Result<(), Refusal> {
        self.admit(target.pid)?;
        let rcu = rcu::read_lock();
        // A thread that is exiting may be past the hook that would take it out of the table.
        task::threads(task, &rcu)
            .filter(|thread| !task::is_exiting(thread))
            .try_for_each(|thread| {
                self.census
                    .follow(slices, &mut target, thread, (phase, true, false))
            })
            .inspect_err(|_| self.census.unfollow_all(slices, &target))?;
        if target.members.is_empty() {
            return Err(Refusal::Exited(target.pid));
        }
        self.targets
            .push_within_capacity(target)
            .map_err(|_| Refusal::TooManyTargets)
    }

    /// Takes a target out. `slices` is there if any target is live.
    pub(super) fn detach(&mut self, slices: Option<&Slices>, id: TargetId) -> Option<KBox<Target>> {
        let position = self.targets.iter().position(|target| target.id == id)?;
        let target = self.targets.remove(position).ok()?;
        if let Some(slices) = slices {
            self.census.unfollow_all(slices, &target);
        }
        Some(target)
    }

    pub(super) fn forked(&mut self, slices: &Slices, parent: &Task, child: &Task, is_thread: bool) {
        let (parent_key, child_key) = (Key::of(parent), Key::of(child));
        for target in self
            .targets
            .iter_mut()
            .filter(|target| is_thread || target.follows_children)
        {
            let Some(parent) = target.members.get(&parent_key) else {
                continue;
            };
            // A thread is in its process's list before this hook, so `attach` may have found it.
            if target.members.get(&child_key).is_some() {
                continue;
            }
            let place = (parent.phase, parent.own && is_thread, !is_thread);
            if let Err(refusal) = self.census.follow(slices, target, child, place) {
                self.census.missed += 1;
                target.spoil(Flaw::ThreadMissed(refusal));
            }
        }
    }

    pub(super) fn will_exec(&mut self, task: &Task) {
        let key = Key::of(task);
        for member in self
            .targets()
            .filter_map(|target| target.members.get_mut(&key))
        {
            if member.phase == Phase::Waiting {
                member.phase = Phase::Armed;
            }
        }
    }

    pub(super) fn renamed(&mut self, slices: &Slices, task: &Task) {
        let key = Key::of(task);
        cpu::run_here(|local| slices.update(local));
        self.targets().for_each(|target| target.start(&key));
    }

    /// Ends the current task's entry. Tells, if it had one, whether a target has ended with it.
    pub(super) fn exited(&mut self, slices: &Slices, task: &Task) -> Option<bool> {
        slices.threads.get(task)?;
        slices.threads.remove(task);
        self.census.followed -= 1;
        cpu::run_here(|local| slices.update(local));
        let key = Key::of(task);
        Some(
            self.targets()
                .fold(false, |any, target| target.end(&key) | any),
        )
    }
}
