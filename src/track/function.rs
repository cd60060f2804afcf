// SPDX-License-Identifier: GPL-2.0

//! Counting one function of a target's program, from each entry to its return.

use super::{
    control::Control,
    member::{without_sleeping, Key, Member, Phase},
    slices::Slices,
    target::TargetId,
    Tracker,
};
use crate::{
    model::{
        calls::{Call, Calls, Counts, Detour, Progress},
        flaw::Flaw,
        limits,
        pool::Columns,
        refusal::Refusal,
    },
    os::{
        cpu,
        deferred::Deferred,
        tracepoint::{OnSyscall, SyscallProbes},
        uprobe::{Probed, Program, Return, Space, Uprobe, Verdict},
    },
};
use kernel::{prelude::*, sync::Arc, task::Task};

struct Frame {
    cookie: u64,
    stack: usize,
    call: Call,
}

/// One thread's open calls, outermost first.
#[derive(Default)]
pub(super) struct CallStack {
    progress: Progress,
    frames: KVec<Frame>,
}

/// A target's function.
pub(super) struct Function {
    calls: Calls,
    last_cookie: u64,
    /// Some thread has been seen to step the first instruction.
    stepped: bool,
}

impl Function {
    /// Gives up on all but the outermost `keep` calls of `stack`.
    fn unwind(&mut self, stack: &mut CallStack, keep: usize) {
        self.calls.abandoned += (stack.frames.len() - keep) as u64;
        stack.frames.truncate(keep);
    }

    /// Notes that none of `member`'s open calls will return.
    pub(super) fn abandon(&mut self, member: &mut Member) {
        if let Some(mut stack) = member.calls.take() {
            self.unwind(&mut stack, 0);
        }
    }

    /// Forgets every call, the open ones too.
    pub(super) fn reset<'a>(&mut self, members: impl Iterator<Item = &'a mut Member>) {
        members.for_each(|member| member.calls = None);
        self.calls.reset();
    }

    fn enter(
        &mut self,
        member: &mut Member,
        pointer: usize,
        now: impl FnOnce() -> Counts,
    ) -> Option<u64> {
        if member.calls.is_none() {
            member.calls = KBox::new(CallStack::default(), without_sleeping()).ok();
        }
        let stack = member.calls.as_mut()?;
        // Stacks grow downwards, so a call that began at or below this one is over: by `longjmp`.
        let alive = stack
            .frames
            .iter()
            .take_while(|frame| frame.stack > pointer)
            .count();
        self.unwind(stack, alive);
        let has_room =
            alive < limits::CALL_DEPTH && stack.frames.reserve(1, without_sleeping()).is_ok();
        self.last_cookie += 1;
        let frame = Frame {
            cookie: self.last_cookie,
            stack: pointer,
            call: stack.progress.enter(now()),
        };
        (has_room && stack.frames.push_within_capacity(frame).is_ok()).then_some(self.last_cookie)
    }

    fn leave(
        &mut self,
        stack: &mut CallStack,
        cookie: u64,
        now: &Counts,
        how: &Return,
    ) -> Option<()> {
        // A child that was forked inside a call returns from it too, and has no frame.
        let place = stack
            .frames
            .iter()
            .rposition(|frame| frame.cookie == cookie)?;
        self.unwind(stack, place + 1);
        self.stepped |= how.stepped;
        // x86-64's trampoline has five instructions up to its system call and three after it. The
        // others are one trap.
        let (before, after) = if how.by_syscall { (5, 3) } else { (1, 0) };
        // The CPU never counts an instruction that the kernel emulates. ARMv7 cannot step, so there
        // a second trap follows one that the CPU runs.
        let first = if self.stepped {
            cfg!(CONFIG_ARM).into()
        } else {
            -1
        };
        let frame = stack.frames.pop()?;
        self.calls.add(
            &frame.call,
            &mut stack.progress,
            now,
            Detour {
                before,
                after,
                first,
            },
        );
        Some(())
    }
}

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
pub(super) struct FunctionProbes {
    pub(super) target: TargetId,
    /// The counters that were acquired to measure the probes' own cost.
    pub(super) kernel_parts: Option<Columns>,
    uprobe: Option<Uprobe<Hooks>>,
    syscalls: Option<SyscallProbes<Hooks>>,
}

fn find_program(path: &[u8]) -> Result<Program, Refusal> {
    let mut terminated = KVec::from_elem(0, path.len() + 1, GFP_KERNEL)?;
    terminated[..path.len()].copy_from_slice(path);
    let name = CStr::from_bytes_with_nul(&terminated).map_err(|_| Refusal::BadFunction)?;
    Program::find(name).map_err(|error| Refusal::NoProgram(path.into(), error.to_errno()))
}

impl Tracker {
    /// Has a live target's calls of the function at `offset` in the file `path` counted.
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
            probes.uprobe = Some(uprobe.map_err(|error| Refusal::CannotProbe(error.to_errno()))?);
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
