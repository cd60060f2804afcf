// SPDX-License-Identifier: GPL-2.0

//! A thread that is being followed.

use crate::{
    model::tally::{LiveTally, MIGRATIONS},
    os::{cpu::Local, task_map::Entry},
};
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use kernel::{cpu::CpuId, sync::Arc};

/// In place of a CPU's number: the thread has not been seen to run.
const NOWHERE: u32 = u32::MAX;

/// What a thread has done since it was first followed, in every slot of the pool.
///
/// There is one of these however many targets include the thread, so their number makes no
/// difference to a switch. Each target subtracts a baseline of its own.
#[repr(C)]
pub(super) struct Thread {
    cpu: AtomicU32,
    /// The targets that include it. The registry's lock guards this.
    targets: AtomicU32,
    pub(super) tally: LiveTally,
}

/// A reference to a thread's entry in the table.
pub(super) type ThreadRef = Arc<Entry<Thread>>;

impl Thread {
    pub(super) fn new() -> Self {
        Self {
            cpu: AtomicU32::new(NOWHERE),
            targets: AtomicU32::new(0),
            tally: LiveTally::default(),
        }
    }

    /// Notes that the thread runs on this CPU from now on.
    #[inline(always)]
    pub(super) fn arrive(&self, local: &Local) {
        let before = self.cpu.load(Relaxed);
        if before != local.number() {
            self.cpu.store(local.number(), Relaxed);
            self.tally
                .charge()
                .add(MIGRATIONS, (before != NOWHERE).into());
        }
    }

    /// Where it runs, or ran last.
    pub(super) fn cpu(&self) -> Option<CpuId> {
        CpuId::from_u32(self.cpu.load(Relaxed))
    }

    pub(super) fn add_target(&self) {
        self.targets.fetch_add(1, Relaxed);
    }

    /// Tells whether that was the last.
    pub(super) fn remove_target(&self) -> bool {
        self.targets.fetch_sub(1, Relaxed) == 1
    }
}
