// SPDX-License-Identifier: GPL-2.0

//! A thread that is being followed.

use crate::{
    model::tally::{LiveTally, MIGRATIONS},
    os::{cpu::Local, task_map::Entry},
};
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use kernel::{cpu::CpuId, prelude::*, sync::Arc};

/// In place of a CPU's number: the thread has not been seen to run.
const NOWHERE: u32 = u32::MAX;

/// In [`Thread::targets`], one target that includes the thread, and one that counts it already.
const INCLUDED: u32 = 1;
const COUNTED: u32 = 1 << 16;

/// What a thread has done since it was first followed, in every slot of the pool.
///
/// There is one of these however many targets include the thread, so their number makes no
/// difference to a switch. Each target subtracts a baseline of its own.
#[repr(C)]
pub(super) struct Thread {
    /// The registry's lock guards changes to this.
    targets: AtomicU32,
    /// One more than its place in the snapshot that is being taken, until it is copied there.
    pub(super) snapshot_place: AtomicU32,
    /// Its tag is the CPU where the thread runs, or ran last.
    pub(super) tally: LiveTally,
}

// With its reference count, an entry fits two cache lines and the 128-byte slab.
static_assert!(size_of::<Entry<Thread>>() + 8 <= 128);

/// A reference to a thread's entry in the table.
pub(super) type ThreadRef = Arc<Entry<Thread>>;

fn share(counting: bool) -> u32 {
    INCLUDED + COUNTED * u32::from(counting)
}

impl Thread {
    /// A thread with one target, which may be `counting` it already.
    pub(super) fn new(counting: bool) -> Self {
        let tally = LiveTally::default();
        tally.tag.store(NOWHERE, Relaxed);
        Self {
            targets: AtomicU32::new(share(counting)),
            snapshot_place: AtomicU32::new(0),
            tally,
        }
    }

    /// Notes that the thread runs on this CPU from now on.
    #[inline(always)]
    pub(super) fn arrive(&self, local: &Local) {
        let before = self.tally.tag.load(Relaxed);
        if before != local.number() {
            self.tally.tag.store(local.number(), Relaxed);
            self.tally
                .charge()
                .add(MIGRATIONS, (before != NOWHERE).into());
        }
    }

    /// Where it runs, or ran last.
    pub(super) fn cpu(&self) -> Option<CpuId> {
        CpuId::from_u32(self.tally.tag.load(Relaxed))
    }

    /// Whether any target counts it, and does not merely wait for its exec.
    #[inline(always)]
    pub(super) fn is_counted(&self) -> bool {
        self.targets.load(Relaxed) >= COUNTED
    }

    pub(super) fn add_target(&self, counting: bool) {
        self.targets.fetch_add(share(counting), Relaxed);
    }

    /// Notes that a target that was waiting now counts it.
    pub(super) fn start_counting(&self) {
        self.targets.fetch_add(COUNTED, Relaxed);
    }

    /// Tells whether that was the last.
    pub(super) fn remove_target(&self, counting: bool) -> bool {
        self.targets.fetch_sub(share(counting), Relaxed) == share(counting)
    }
}
