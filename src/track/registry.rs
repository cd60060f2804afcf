// SPDX-License-Identifier: GPL-2.0

//! All the targets, and which threads they include.
//!
//! One spinlock guards this. The fork and exit hooks always take it, so a thread that starts or
//! ends while its process is being attached is met exactly once. A switch never takes it.

use super::{
    member::{Key, Member, Phase},
    slices::Slices,
    target::{Scope, Target, TargetId},
    thread::{Share, Thread},
};
use crate::{
    abi::{flaw::Flaw, limits, refusal::Refusal},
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
        place: Place,
    ) -> Result<(), Refusal> {
        let (counting, share) = (place.phase == Phase::Counting, target.share(place.phase));
        let known = slices
            .threads
            .get(task)
            .inspect(|thread| thread.add_target(share));
        let thread = match &known {
            Some(thread) => thread.clone(),
            None if self.followed == self.limit => return Err(Refusal::TooManyThreads(self.limit)),
            None => {
                let inserted = slices.threads.insert(task, Thread::new(share));
                inserted
                    .inspect(|_| self.followed += 1)
                    .map_err(|_| Refusal::NoMemory)?
            }
        };
        let mut member = Member::new(task, thread.clone(), place.phase, place.own);
        let started = if counting && known.is_some() {
            member.restart()
        } else {
            Ok(())
        };
        started
            .and_then(|()| target.join(member, place.first))
            .inspect_err(|_| self.unfollow(slices, task, &thread, share))
    }

    fn unfollow(&mut self, slices: &Slices, task: &Task, thread: &Thread, share: Share) {
        if thread.remove_target(share) {
            slices.threads.remove(task);
            self.followed -= 1;
        }
    }

    fn unfollow_all(&mut self, slices: &Slices, target: &Target) {
        for member in target.members.values() {
            self.unfollow(
                slices,
                &member.task,
                &member.thread,
                target.share(member.phase),
            );
        }
    }
}

/// How a thread joins a target.
#[derive(Clone, Copy)]
struct Place {
    phase: Phase,
    /// It is of the target's own process.
    own: bool,
    /// It is the first of another process.
    first: bool,
}

impl Place {
    /// The place of any thread, in a target that includes them all.
    fn for_all(scope: Scope) -> Option<Self> {
        let phase = match scope {
            Scope::Everyone => Phase::Counting,
            Scope::Client { tasks: true } => Phase::Followed,
            _ => return None,
        };
        Some(Self {
            phase,
            own: false,
            first: false,
        })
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

    /// What is wrong with a target that includes every thread, which has no file to say so in.
    pub(super) fn flaw_of_all(&mut self) -> Option<Flaw> {
        self.targets()
            .filter(|target| target.pid == 0)
            .find_map(|target| target.flaw)
    }

    /// Refuses a new target, if there is a reason to.
    pub(super) fn admit(&mut self, scope: Scope, pid: u32, owned: bool) -> Result<(), Refusal> {
        for rival in self.targets().filter(|target| !owned && !target.owned) {
            if rival.pid == pid && rival.has_own_process() {
                return Err(Refusal::AlreadyCounted(pid));
            }
            if scope == Scope::Everyone && rival.scope == scope {
                return Err(Refusal::AllCounted);
            }
        }
        match self.targets.len() < limits::TARGETS {
            true => Ok(()),
            false => Err(Refusal::TooManyTargets),
        }
    }

    /// Adds `target` with its threads: those of `process`, in the given phase, or as its scope says.
    pub(super) fn attach(
        &mut self,
        slices: &Slices,
        mut target: KBox<Target>,
        process: Option<(&Task, Phase)>,
    ) -> Result<(), Refusal> {
        self.admit(target.scope, target.pid, target.owned)?;
        let (rcu, scope) = (rcu::read_lock(), target.scope);
        // A thread that is exiting may be past the hook that would take it out of the table, unless
        // it is still in there. One that execs meanwhile may be met twice.
        let mut follow_all = |process, place| {
            task::threads(process, &rcu).try_for_each(|thread| {
                let is_gone = task::is_exiting(thread) && slices.threads.get(thread).is_none();
                if is_gone || target.members.get(&Key::of(thread)).is_some() {
                    return Ok(());
                }
                self.census.follow(slices, &mut target, thread, place)
            })
        };
        let followed = match (process, Place::for_all(scope)) {
            (Some((task, phase)), _) => follow_all(
                task,
                Place {
                    phase,
                    own: true,
                    first: false,
                },
            ),
            (None, Some(place)) => {
                task::processes(&rcu).try_for_each(|task| follow_all(task, place))
            }
            (None, None) => Ok(()),
        };
        followed.inspect_err(|_| self.census.unfollow_all(slices, &target))?;
        if target.has_ended() {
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
        // A new CPU's idle task is forked too.
        for target in self.targets.iter_mut().filter(|_| child_key.pid != 0) {
            let place = match target.scope {
                Scope::Process { children: false } if !is_thread => None,
                Scope::Process { .. } => target.members.get(&parent_key).map(|parent| Place {
                    phase: parent.phase,
                    own: parent.own && is_thread,
                    first: !is_thread,
                }),
                scope => Place::for_all(scope),
            };
            // A thread is in its process's list before this hook, so `attach` may have found it.
            let Some(place) = place.filter(|_| target.members.get(&child_key).is_none()) else {
                continue;
            };
            if let Err(refusal) = self.census.follow(slices, target, child, place) {
                self.census.missed += 1;
                target.spoil(Flaw::ThreadMissed(refusal));
            }
        }
    }

    pub(super) fn will_exec(&mut self, task: &Task) {
        let key = Key::of(task);
        self.targets().for_each(|target| target.arm(&key));
    }

    pub(super) fn renamed(&mut self, slices: &Slices, task: &Task) {
        let key = Key::of(task);
        cpu::run_here(|local| {
            slices.start_counting(local, || {
                self.targets().for_each(|target| target.start(&key))
            })
        });
    }

    /// Ends the current task's entry. Tells, if it had one, whether a target has ended with it.
    pub(super) fn exited(&mut self, slices: &Slices, task: &Task) -> Option<bool> {
        slices.threads.get(task)?;
        slices.exit(task);
        self.census.followed -= 1;
        let key = Key::of(task);
        Some(
            self.targets()
                .fold(false, |any, target| target.end(&key) | any),
        )
    }
}
