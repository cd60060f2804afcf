// SPDX-License-Identifier: GPL-2.0

//! Counting one function of a target's program, from each entry to its return.

mod probes;

pub(super) use probes::FunctionProbes;

use super::member::{without_sleeping, Member};
use crate::{
    abi::limits,
    function::calls::{Call, Calls, Counts, Detour, Progress},
    os::uprobe::Return,
};
use kernel::prelude::*;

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
