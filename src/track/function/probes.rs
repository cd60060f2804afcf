// SPDX-License-Identifier: GPL-2.0

//! The probes on a target's function, and the commands for them.

use super::Function;
use crate::{
    abi::{columns::Columns, flaw::Flaw, refusal::Refusal},
    function::calls::{Calls, Counts},
    os::{
        cpu,
        deferred::Deferred,
        refused_as,
        tracepoint::{OnSyscall, SyscallProbes},
        uprobe::{Probed, Program, Return, Space, Uprobe, Verdict},
    },
    track::{
        control::Control,
        member::{Key, Member, Phase},
        slices::Slices,
        TargetId, Tracker,
    },
};
use kernel::{prelude::*, sync::Arc, task::Task};

/// What the probes call.
struct Hooks {
    target: TargetId,
    slices: Arc<Slices>,
    control: Arc<Deferred<Control>>,
}

impl Hooks {
    /// The counts of the current task, up to now.
    fn now(&self) -> Counts {
        cpu::run_here(|local| {
            self.slices.update(local);
            let thread = self.slices.threads.current(local);
            core::array::from_fn(|slot| thread.map_or(0, |thread| thread.tally.column(slot)))
        })
    }

    /// Runs `action` if `task` is one of the target's threads.
    fn with_member<R>(
        &self,
        task: &Task,
        action: impl FnOnce(&mut Function, &mut Member) -> R,
    ) -> Option<R> {
        self.slices.threads.get(task)?;
        let mut registry = self.control.registry.lock();
        let target = registry.target(self.target)?;
        Some(action(
            target.function.as_mut()?,
            target.members.get_mut(&Key::of(task))?,
        ))
    }
}

impl Probed for Hooks {
    fn wants(&self, space: Space) -> bool {
        // A process that maps the file asks about itself, so a member needs no search.
        if space.holds(current!()) && self.with_member(current!(), |_, _| ()).is_some() {
            return true;
        }
        let mut registry = self.control.registry.lock();
        let members = registry.target(self.target).map(|target| &target.members);
        members.is_some_and(|members| members.values().any(|member| space.holds(&member.task)))
    }

    fn entered(&self, task: &Task, stack: usize) -> Verdict {
        let verdict = self.with_member(task, |function, member| {
            if member.phase != Phase::Counting {
                return Verdict::Skip;
            }
            let cookie = function.enter(member, stack, || self.now());
            function.calls.skipped += u64::from(cookie.is_none());
            cookie.map_or(Verdict::Skip, Verdict::Follow)
        });
        verdict.unwrap_or(Verdict::Stranger)
    }

    fn returned(&self, task: &Task, cookie: u64, how: Return) {
        let now = self.now();
        self.with_member(task, |function, member| {
            function.leave(member.calls.as_mut()?, cookie, &now, &how)
        });
    }
}

impl OnSyscall for Hooks {
    fn at_syscall(&self, task: &Task) {
        self.with_member(task, |_, member| {
            if let Some(frame) = member
                .calls
                .as_mut()
                .and_then(|stack| stack.frames.last_mut())
            {
                frame.call.syscall(self.now());
            }
        });
    }
}

/// The probes on a target's function, which stay until the target ends.
pub(in crate::track) struct FunctionProbes {
    pub(in crate::track) target: TargetId,
    /// The counters that were acquired to measure the probes' own cost.
    pub(in crate::track) kernel_parts: Option<Columns>,
    uprobe: Option<Uprobe<Hooks>>,
    syscalls: Option<SyscallProbes<Hooks>>,
}

fn find_program(path: &[u8]) -> Result<Program, Refusal> {
    let mut terminated = KVec::from_elem(0, path.len() + 1, GFP_KERNEL)?;
    terminated[..path.len()].copy_from_slice(path);
    let name = CStr::from_bytes_with_nul(&terminated).map_err(|_| Refusal::BadFunction)?;
    Program::find(name).map_err(refused_as(|errno| Refusal::NoProgram(path.into(), errno)))
}

impl Tracker {
    /// Has a live target's calls of the function at `offset` in the file `path` counted.
    #[inline(never)]
    pub(crate) fn count_function(
        &self,
        id: TargetId,
        offset: u64,
        path: &[u8],
    ) -> Result<(), Refusal> {
        let program = find_program(path)?;
        let state = &mut *self.lock();
        let target = self
            .0
            .registry
            .lock()
            .target(id)
            .map(|target| (target.pid, target.settled, target.columns));
        let (Some(session), Some((_, false, columns))) = (&mut state.session, target) else {
            return Err(Refusal::Exited(target.map_or(0, |target| target.0)));
        };
        let hooks = Hooks {
            target: id,
            slices: session.slices.clone(),
            control: self.0.clone(),
        };
        let hooks = Arc::new(hooks, GFP_KERNEL)?;
        let function = KBox::new_uninit(GFP_KERNEL)?;
        session.functions.reserve(1, GFP_KERNEL)?;

        // With no counter to spare, the calls are still counted and the probes' cost is unknown.
        let wanted = Calls::kernel_parts(&columns.events);
        let mut probes = FunctionProbes {
            target: id,
            kernel_parts: wanted.and_then(|events| session.pmu.acquire(&events).ok()),
            uprobe: None,
            syscalls: None,
        };
        let function = KBox::write(
            function,
            Function {
                calls: Calls::new(columns, probes.kernel_parts.as_ref()),
                last_cookie: 0,
                stepped: false,
            },
        );
        let set = |function| {
            self.0
                .registry
                .lock()
                .target(id)
                .map(|target| target.function = function)
        };
        set(Some(function));
        let attached = (|| {
            probes.syscalls = wanted
                .map(|_| SyscallProbes::new(hooks.clone()))
                .transpose()?;
            let uprobe = Uprobe::new(program, offset, hooks);
            probes.uprobe = Some(uprobe.map_err(refused_as(Refusal::CannotProbe))?);
            Ok(())
        })();
        _ = session.functions.push_within_capacity(probes);
        if attached.is_err() {
            session.release_function(id);
            set(None);
        }
        state.adjust_logging();
        attached
    }

    /// The calls of a target's function that have ended, the number still open, and any flaw.
    #[inline(never)]
    pub(crate) fn calls(&self, id: TargetId) -> Result<(Calls, usize, Option<Flaw>)> {
        let state = self.lock();
        self.refresh(&state, id)?;
        let mut registry = self.0.registry.lock();
        let target = registry.target(id).ok_or(ESRCH)?;
        let stacks = target
            .members
            .values()
            .filter_map(|member| member.calls.as_ref());
        let open = stacks.map(|stack| stack.frames.len()).sum();
        Ok((
            target.function.as_ref().ok_or(ESRCH)?.calls,
            open,
            target.flaw,
        ))
    }
}
