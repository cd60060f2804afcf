// SPDX-License-Identifier: GPL-2.0

//! One thread's calls of a counted function.

use super::calls::{Call, Calls, Counts, Detour, Progress};
use crate::{
    abi::limits,
    os::{atomic_context::without_sleeping, uprobe::Return},
};
use core::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};
use kernel::prelude::*;

/// What all the threads that call a function share. A call writes none of it, except a thread's
/// first.
pub(crate) struct Function {
    /// Totals of no calls, which say which events are counted and in which slots.
    pub(crate) no_calls: Calls,
    /// How many [`CallStack`]s have been made. It keeps their cookies apart.
    stacks: AtomicU32,
    /// Whether any thread has single-stepped the first instruction: the kernel does not emulate it.
    is_stepped: AtomicU32,
    /// Calls that were not measured because there was no memory for the thread's stack.
    unmeasured: AtomicUsize,
}

impl Function {
    /// Starts from `no_calls`.
    pub(crate) fn new(no_calls: Calls) -> Self {
        Self {
            no_calls,
            stacks: AtomicU32::new(0),
            is_stepped: AtomicU32::new(0),
            unmeasured: AtomicUsize::new(0),
        }
    }

    /// Makes the stack for a thread's first call. If there is no memory, the call counts as
    /// skipped.
    #[inline(never)]
    pub(super) fn new_stack(&self) -> Option<KBox<CallStack>> {
        let Ok(stack) = KBox::new_uninit(without_sleeping()) else {
            self.unmeasured.fetch_add(1, Relaxed);
            return None;
        };
        Some(stack.write(CallStack {
            totals: self.no_calls,
            progress: Progress::default(),
            frames: KVec::new(),
            last_cookie: u64::from(self.stacks.fetch_add(1, Relaxed)) << 32,
        }))
    }

    /// The calls that no [`CallStack`] knows of.
    pub(crate) fn unmeasured(&self) -> u64 {
        self.unmeasured.load(Relaxed) as u64
    }

    /// Forgets those calls.
    pub(crate) fn reset(&self) {
        self.unmeasured.store(0, Relaxed);
    }

    /// The user-mode instructions that the probes add to a call that has returned like this.
    pub(super) fn detour_of(&self, how: &Return) -> Detour {
        let was_stepped = self.is_stepped.load(Relaxed) != 0;
        if how.stepped && !was_stepped {
            self.is_stepped.store(1, Relaxed);
        }
        // x86-64's return trampoline has five instructions up to its system call, and three after
        // it. The other architectures' trampolines are one trap.
        let (before, after) = if how.by_syscall { (5, 3) } else { (1, 0) };
        // The CPU never counts a first instruction that the kernel emulates. ARMv7 cannot
        // single-step, so there a second trap follows a first instruction that the CPU executes.
        let first = match how.stepped || was_stepped {
            true => cfg!(CONFIG_ARM).into(),
            false => -1,
        };
        Detour {
            before,
            after,
            first,
        }
    }
}

/// A call that has not returned.
struct Frame {
    /// The kernel hands this back at the call's return.
    cookie: u64,
    stack_pointer: usize,
    call: Call,
}

/// One thread's open calls, and the totals of its calls that have ended.
pub(crate) struct CallStack {
    totals: Calls,
    progress: Progress,
    /// The outermost call comes first.
    frames: KVec<Frame>,
    last_cookie: u64,
}

impl CallStack {
    /// The totals of the calls that have ended.
    pub(crate) fn totals(&self) -> &Calls {
        &self.totals
    }

    /// The number of calls in progress.
    pub(crate) fn depth(&self) -> usize {
        self.frames.len()
    }

    /// Counts all but the outermost `keep` open calls as abandoned: they will never return.
    pub(crate) fn unwind(&mut self, keep: usize) {
        self.totals.abandoned += (self.frames.len() - keep) as u64;
        self.frames.truncate(keep);
    }

    /// Begins a call, and returns its cookie unless it is skipped. `now` reads the thread's counts,
    /// and is called last so that the call includes as little as possible of this work.
    pub(super) fn enter(
        &mut self,
        stack_pointer: usize,
        now: impl FnOnce() -> Counts,
    ) -> Option<u64> {
        // Stacks grow downwards, so `longjmp` has left any call that began at or below this one.
        let outer = self
            .frames
            .iter()
            .take_while(|frame| frame.stack_pointer > stack_pointer);
        self.unwind(outer.count());
        let has_room =
            self.depth() < limits::CALL_DEPTH && self.frames.reserve(1, without_sleeping()).is_ok();
        self.last_cookie = self.last_cookie.wrapping_add(1);
        let frame = Frame {
            cookie: self.last_cookie,
            stack_pointer,
            call: self.progress.enter(now()),
        };
        let is_measured = has_room && self.frames.push_within_capacity(frame).is_ok();
        self.totals.skipped += u64::from(!is_measured);
        is_measured.then_some(self.last_cookie)
    }

    /// Notes that the innermost open call, if there is one, is entering or leaving a system call.
    pub(super) fn at_syscall(&mut self, now: impl FnOnce() -> Counts) {
        if let Some(frame) = self.frames.last_mut() {
            frame.call.syscall(now());
        }
    }

    /// Ends the call with `cookie`, when the thread's counts are `now`.
    pub(super) fn leave(&mut self, cookie: u64, now: &Counts, detour: Detour) {
        // A child that was forked inside a call returns from it too, and has no frame for it.
        let Some(index) = self.frames.iter().rposition(|frame| frame.cookie == cookie) else {
            return;
        };
        self.unwind(index + 1);
        self.totals
            .add(&self.frames[index].call, &mut self.progress, now, detour);
        self.frames.truncate(index);
    }
}
