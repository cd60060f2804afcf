// SPDX-License-Identifier: GPL-2.0

//! One thread's calls of a counted function, and the totals that all threads hand theirs in to.
//!
//! A call is known by the stack pointer at its entry, which is the same again at its return and at a
//! tail call. Nothing in the program is changed but the probed instructions, so a call that is left
//! by an exception or a `longjmp` simply never returns. It is found out when another call begins
//! with its stack pointer, or when an outer call returns. A higher stack pointer proves nothing, since
//! a signal handler or a coroutine may be running on another stack.

use super::totals::{Moment, PossibleEnd, Readings, Span, Totals};
use crate::{
    abi::{
        columns::Columns,
        limits,
        site::{Role, Roles},
    },
    os::atomic_context::without_sleeping,
};
use core::sync::atomic::AtomicU32;
use kernel::{
    alloc::AllocError,
    new_spinlock,
    prelude::*,
    sync::{Arc, SpinLock},
};

/// The totals of a target's functions. A thread hands its calls in when it exits or someone reads
/// them, so an ordinary call writes nothing here.
#[pin_data]
pub(crate) struct Functions {
    /// Totals of no calls, which say which events are counted and in which slots.
    pub(crate) no_calls: Totals,
    /// A bit for the index of each function that has been given a probe.
    pub(crate) probed: AtomicU32,
    /// The same for each that has gone without its breakpoints, because its file has changed.
    pub(crate) changed: AtomicU32,
    #[pin]
    handed_in: SpinLock<KVec<Totals>>,
}

impl Functions {
    #[inline(never)]
    pub(crate) fn new(
        columns: &Columns,
        kernel_parts: Option<&Columns>,
    ) -> Result<Arc<Self>, AllocError> {
        let no_calls = Totals::new(columns, kernel_parts);
        let handed_in = KVec::from_elem(no_calls, limits::FUNCTIONS, GFP_KERNEL)?;
        let functions = pin_init!(Self {
            no_calls,
            probed: AtomicU32::new(0),
            changed: AtomicU32::new(0),
            handed_in <- new_spinlock!(handed_in, "pmccount functions"),
        });
        Arc::pin_init(functions, GFP_KERNEL).map_err(|_| AllocError)
    }

    /// Adds to `sum` the calls that have been handed in of the function with this `index`.
    pub(crate) fn add_to(&self, index: usize, sum: &mut Totals) {
        sum.merge(&self.handed_in.lock()[index]);
    }

    /// Notes a call that was not measured because its thread had no memory.
    pub(super) fn note_skipped(&self, index: usize) {
        self.handed_in.lock()[index].skipped += 1;
    }

    /// Forgets the calls that have been handed in.
    pub(crate) fn reset(&self) {
        for totals in self.handed_in.lock().iter_mut() {
            totals.reset();
        }
    }
}

/// A call that has not returned.
struct Frame {
    stack_pointer: usize,
    span: Span,
    /// Whether its last site was a [`Role::Jump`].
    is_jumping: bool,
    /// Set if its last site was a [`Role::Escape`].
    escape: Option<PossibleEnd>,
}

/// One thread's open calls of a function, and the totals of those that have ended and have not been
/// handed in. Dropping it abandons the open ones, and hands all of them in.
pub(super) struct FunctionCalls {
    functions: Arc<Functions>,
    index: usize,
    totals: Totals,
    /// The outermost call comes first.
    frames: KVec<Frame>,
}

impl Drop for FunctionCalls {
    fn drop(&mut self) {
        self.unwind(0);
        self.hand_in();
    }
}

impl FunctionCalls {
    /// Starts with no calls of the function with this `index`, unless there is no memory.
    #[inline(never)]
    pub(super) fn new(functions: &Arc<Functions>, index: usize) -> Option<KBox<Self>> {
        Some(KBox::new_uninit(without_sleeping()).ok()?.write(Self {
            functions: functions.clone(),
            index,
            totals: functions.no_calls,
            frames: KVec::new(),
        }))
    }

    fn hand_in(&mut self) {
        self.functions.handed_in.lock()[self.index].merge(&self.totals);
        self.totals.reset();
    }

    /// Hands in the calls that have ended, and adds to `sum` those that may have been cut short.
    /// Returns the number that are in progress.
    #[inline(never)]
    pub(super) fn read(&mut self, sum: &mut Totals) -> usize {
        self.hand_in();
        let mut open = 0;
        for frame in &self.frames {
            match &frame.escape {
                Some(end) => sum.add_cut_short(&mut { frame.span }, end),
                None => open += 1,
            }
        }
        open
    }

    fn position(&self, stack_pointer: usize) -> Option<usize> {
        let is_there = |frame: &Frame| frame.stack_pointer == stack_pointer;
        self.frames.iter().rposition(is_there)
    }

    /// Drops the innermost frame, after passing it to `count`.
    fn pop(&mut self, count: impl FnOnce(&mut Totals, &mut Frame)) {
        if let Some((frame, outer)) = self.frames.split_last_mut() {
            count(&mut self.totals, frame);
            if let Some(outer) = outer.last_mut() {
                outer.span.absorb(&frame.span);
            }
            let keep = outer.len();
            self.frames.truncate(keep);
        }
    }

    /// Ends all but the outermost `keep` open calls, which will never return.
    #[inline(never)]
    pub(super) fn unwind(&mut self, keep: usize) {
        while self.frames.len() > keep {
            self.pop(|totals, frame| match &frame.escape {
                Some(end) => totals.add_cut_short(&mut frame.span, end),
                None => totals.abandoned += 1,
            });
        }
    }

    /// Ends the innermost calls that began at or below `stack_pointer`.
    fn unwind_to(&mut self, stack_pointer: usize) {
        let is_outer = |frame: &Frame| frame.stack_pointer > stack_pointer;
        let outer = self.frames.iter().rposition(is_outer);
        self.unwind(outer.map_or(0, |index| index + 1));
    }

    /// Begins a call.
    #[inline(never)]
    fn enter(&mut self, stack_pointer: usize, now: &Moment) {
        if self.frames.len() == limits::CALL_DEPTH {
            self.unwind_to(stack_pointer);
        }
        if let Some(outer) = self.frames.last_mut() {
            outer.span.has_inner_spans = true;
        }
        let frame = Frame {
            stack_pointer,
            span: Span::new(now),
            is_jumping: false,
            escape: None,
        };
        let is_measured = self.frames.len() < limits::CALL_DEPTH
            && self.frames.push(frame, without_sleeping()).is_ok();
        self.totals.skipped += u64::from(!is_measured);
    }

    /// Ends the call that began with `stack_pointer`. A child that was forked inside a call returns
    /// from it too, and has no frame for it.
    fn leave(&mut self, stack_pointer: usize, end: &Moment) {
        if let Some(index) = self.position(stack_pointer) {
            self.unwind(index + 1);
            self.pop(|totals, frame| totals.add(&mut frame.span, end));
        }
    }

    /// Follows the thread through a site with `roles`. `now` is the moment of the breakpoint, and
    /// `end` is just after the probed instruction.
    pub(super) fn pass(&mut self, roles: Roles, stack_pointer: usize, now: &Moment, end: &Moment) {
        if roles.has(Role::Entry) || roles.has(Role::Landing) {
            let earlier = self.position(stack_pointer);
            if !earlier.is_some_and(|index| self.frames[index].is_jumping) {
                self.unwind(earlier.unwrap_or(usize::MAX));
                if roles.has(Role::Entry) {
                    self.enter(stack_pointer, now);
                }
            }
        }
        if roles.has(Role::Return) {
            self.leave(stack_pointer, end);
        } else if let Some(index) = self.position(stack_pointer) {
            let frame = &mut self.frames[index];
            frame.is_jumping = roles.has(Role::Jump);
            frame.escape = None;
            if roles.has(Role::Escape) {
                frame.escape = Some(frame.span.possible_end(end));
            }
        }
    }

    /// Notes that the innermost open call, if there is one, is entering or leaving a system call.
    pub(super) fn at_syscall(&mut self, now: impl FnOnce() -> Readings) {
        let innermost = self.frames.last_mut();
        if let Some(frame) = innermost.filter(|frame| frame.escape.is_none()) {
            frame.span.syscall(now());
        }
    }
}
