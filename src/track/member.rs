// SPDX-License-Identifier: GPL-2.0

//! A live thread, as one target sees it.

use super::{function::CallStack, thread::ThreadRef};
use crate::{
    abi::{
        refusal::Refusal,
        report::{Row, State},
        tally::Tally,
    },
    os::task,
};
use kernel::{alloc::Flags, prelude::*, sync::aref::ARef, task::Task};

/// Threads are met under a spinlock. A failure is reported in the result, not by a stack dump.
pub(super) fn without_sleeping() -> Flags {
    GFP_ATOMIC | __GFP_NOWARN
}

/// What identifies a member. The threads of a process sort together.
///
/// A thread's own number will not do: it changes when a thread that is not the leader execs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key {
    pub(super) pid: u32,
    address: usize,
}

impl Key {
    /// Sorts before every thread of process `pid`.
    pub(super) fn before(pid: u32) -> Self {
        Self { pid, address: 0 }
    }

    pub(super) fn of(task: &Task) -> Self {
        Self {
            pid: task::pid(task),
            address: task.as_ptr() as usize,
        }
    }
}

/// How far a member is from being counted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    Waiting,
    /// In the exec that will start it.
    Armed,
    Counting,
    /// Kept in the table for another module, and never counted here.
    Followed,
}

pub(super) struct Member {
    pub(super) task: ARef<Task>,
    pub(super) thread: ThreadRef,
    pub(super) phase: Phase,
    /// It belongs to the target's own process, not to a child, which could reuse the number.
    pub(super) own: bool,
    /// What the thread had done before it counted for this target. Nearly always nothing.
    baseline: Option<KBox<Tally>>,
    /// Its calls of the target's function, from the first.
    pub(super) calls: Option<KBox<CallStack>>,
}

impl Member {
    pub(super) fn new(task: &Task, thread: ThreadRef, phase: Phase, own: bool) -> Self {
        Self {
            task: task.into(),
            thread,
            phase,
            own,
            baseline: None,
            calls: None,
        }
    }

    /// The baseline, made if need be. Once this has succeeded it cannot fail.
    pub(super) fn baseline(&mut self) -> Result<&mut Tally, Refusal> {
        let baseline = match self.baseline.take() {
            Some(baseline) => baseline,
            None => KBox::new(Tally::default(), without_sleeping())?,
        };
        Ok(self.baseline.insert(baseline))
    }

    /// Counts from where the thread's tally was `start`.
    pub(super) fn count_from(&mut self, start: &Tally) -> Result<(), Refusal> {
        if self.baseline.is_some() || *start != Tally::default() {
            *self.baseline()? = *start;
        }
        Ok(())
    }

    /// Sets its counts to zero.
    pub(super) fn restart(&mut self) -> Result<(), Refusal> {
        self.count_from(&self.thread.tally.read())
    }

    /// Its counts when the thread's tally was `tally`.
    pub(super) fn counts_at(&self, tally: Tally) -> Tally {
        match (self.phase, &self.baseline) {
            (Phase::Counting, Some(baseline)) => tally - baseline,
            (Phase::Counting, None) => tally,
            _ => Tally::default(),
        }
    }

    pub(super) fn row(&self) -> Row {
        Row {
            pid: task::pid(&self.task),
            tid: self.task.pid() as u32,
            state: if self.phase == Phase::Counting {
                State::Running
            } else {
                State::Waiting
            },
            comm: task::comm(&self.task),
            tally: self.counts_at(self.thread.tally.read()),
        }
    }
}
