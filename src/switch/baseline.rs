// SPDX-License-Identifier: GPL-2.0

//! A baseline: the part of a thread's tally that some target leaves out.

use super::thread::Thread;
use crate::abi::{
    tally::{ByKind, Tally},
    usage::Usage,
};
use kernel::{
    alloc::{AllocError, Flags},
    prelude::*,
};

/// A thread's tally at one moment, and its split by kind of core if the thread has one.
pub(crate) struct Baseline {
    pub(crate) tally: Tally,
    pub(crate) by_kind: Option<KBox<ByKind>>,
    pub(crate) usage: Usage,
}

impl Baseline {
    /// Makes a baseline with no split, for a target that never reads a thread's.
    pub(crate) fn of(tally: Tally) -> Result<KBox<Self>, AllocError> {
        KBox::new(
            Self {
                tally,
                by_kind: None,
                usage: Usage::default(),
            },
            GFP_KERNEL,
        )
    }

    /// Makes a baseline of zero, with room for [`Self::take_from`] to fill in.
    pub(crate) fn room_for<X>(thread: &Thread<X>, flags: Flags) -> Result<KBox<Self>, AllocError> {
        let by_kind = thread
            .is_split()
            .then(|| KBox::new(ByKind::default(), flags));
        let (tally, by_kind) = (Tally::default(), by_kind.transpose()?);
        KBox::new(
            Self {
                tally,
                by_kind,
                usage: Usage::default(),
            },
            flags,
        )
    }

    /// Makes this the baseline of all that `thread` has been charged so far.
    pub(crate) fn take_from<X>(&mut self, thread: &Thread<X>) {
        self.tally = match &mut self.by_kind {
            Some(by_kind) => thread.read_by_kind(by_kind),
            None => thread.read(),
        };
    }

    /// Makes the counts those of `other`, or zero.
    pub(crate) fn copy_from(&mut self, other: Option<&Self>) {
        self.tally = other.map_or(Tally::default(), |other| other.tally);
        if let Some(by_kind) = &mut self.by_kind {
            **by_kind = ByKind::default();
            other.inspect(|other| other.add_to(by_kind));
        }
    }

    /// Adds the baseline to `counts`.
    pub(crate) fn add_to(&self, counts: &mut ByKind) {
        match &self.by_kind {
            Some(by_kind) => *counts += by_kind,
            None => counts.add(0, &self.tally),
        }
    }

    /// The baseline of all that `thread` has been charged so far. A thread that has not run since
    /// it entered the task table needs none, and most have not.
    pub(crate) fn now<X>(thread: &Thread<X>) -> Result<Option<KBox<Self>>, AllocError> {
        if thread.read() == Tally::default() {
            return Ok(None);
        }
        let mut baseline = Self::room_for(thread, GFP_KERNEL)?;
        baseline.take_from(thread);
        Ok(Some(baseline))
    }

    /// Subtracts the baseline from `counts`.
    pub(crate) fn subtract_from(&self, counts: &mut ByKind) {
        match &self.by_kind {
            Some(by_kind) => *counts -= by_kind,
            None => counts.add(0, &(Tally::default() - &self.tally)),
        }
    }
}
