// SPDX-License-Identifier: GPL-2.0

//! A thread that is being followed.

use crate::{
    abi::{limits, tally::MIGRATIONS},
    os::cpu::Local,
    sync::{live_tally::LiveTally, task_table::Entry},
};
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use kernel::{cpu::CpuId, prelude::*, sync::Arc};

/// In place of a CPU's number: the thread has not been seen to run.
const NOWHERE: u32 = u32::MAX;

/// What one target adds to [`Thread::targets`], which has a count of ten bits for each kind. Each
/// kind says more than the one before.
#[derive(Clone, Copy)]
pub(super) struct Share(u32);

impl Share {
    /// The target includes the thread.
    pub(super) const INCLUDED: Self = Self(1);
    /// It counts the thread, and does not merely wait for its exec.
    pub(super) const COUNTED: Self = Self(1 << 10);
    /// It belongs to the owner of the log.
    pub(super) const CHOSEN: Self = Self(1 << 20);
}

static_assert!(limits::TARGETS < 1 << 10);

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

impl Thread {
    /// A thread with one target.
    pub(super) fn new(share: Share) -> Self {
        let tally = LiveTally::default();
        tally.tag.store(NOWHERE, Relaxed);
        Self {
            targets: AtomicU32::new(share.0),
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

    /// Whether any target has this `share` of it, or a greater.
    #[inline(always)]
    pub(super) fn has(&self, share: Share) -> bool {
        self.targets.load(Relaxed) >= share.0
    }

    pub(super) fn add_target(&self, share: Share) {
        self.targets.fetch_add(share.0, Relaxed);
    }

    /// Tells whether that was the last.
    pub(super) fn remove_target(&self, share: Share) -> bool {
        self.targets.fetch_sub(share.0, Relaxed) == share.0
    }
}
