// SPDX-License-Identifier: GPL-2.0

//! What each CPU counts that belongs to no entry of the task table.

use crate::{
    abi::tally::Tally,
    sync::live_tally::{LiveTally, Parts},
};

/// A tally, and the interrupts' parts of it.
#[derive(Default)]
pub(super) struct Bucket {
    pub(super) tally: LiveTally,
    pub(super) parts: Parts,
}

impl Bucket {
    pub(super) fn read(&self) -> Tally {
        self.tally.read(Some(&self.parts))
    }
}

/// Where a CPU charges the slices of tasks that are not in the table. Only that CPU writes it.
#[derive(Default)]
pub(super) struct Untracked {
    pub(super) idle: Bucket,
    /// While all tasks are tracked, this holds only the teardown of threads that had begun to exit
    /// before then. At other times nobody reads it.
    pub(super) teardown: Bucket,
    /// The interrupts' parts of all that the CPU has charged, to anyone.
    pub(super) all_parts: Parts,
}

impl Untracked {
    /// A tally that has only [`Self::all_parts`]. The caller is this CPU, or it is offline.
    pub(super) fn interrupts(&self) -> Tally {
        let mut tally = Tally::default();
        self.all_parts.copy_to(&mut tally);
        tally
    }
}
