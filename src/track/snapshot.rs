// SPDX-License-Identifier: GPL-2.0

//! One cut through all CPUs and threads.
//!
//! The threads run on while they are read, so a plain scan would add up to no moment's total. A
//! reader publishes a [`Snapshot`] instead. Before a CPU next charges anything it copies its own
//! totals there, and before it charges a thread it copies that thread's. The reader copies whatever
//! is left. Every slice is then in both sums or in neither, and no CPU has been made to wait.

use super::thread::Thread;
use crate::{
    abi::{limits::SLOTS, tally::Tally},
    os::cpu::PerCpu,
    pmu::counters::Counters,
    sync::live_tally::LiveTally,
};
use core::sync::atomic::{
    AtomicU32,
    Ordering::{AcqRel, Relaxed},
};
use kernel::{alloc::AllocError, cpu::CpuId, prelude::*, sync::Arc};

/// A CPU's slices that belong to no thread in the table.
#[derive(Default)]
pub(super) struct Unfollowed {
    pub(super) idle: LiveTally,
    /// With every task followed, those of threads between their exit and their last switch.
    pub(super) teardown: LiveTally,
}

/// The CPUs' own counts, summed.
#[derive(Clone, Copy, Default)]
pub(super) struct Buckets {
    pub(super) idle: Tally,
    pub(super) teardown: Tally,
    /// From the counters, not from any tally.
    pub(super) total: Tally,
}

/// One CPU's own counts, at its cut.
#[derive(Default)]
struct Cut {
    made: AtomicU32,
    unfollowed: Unfollowed,
    total: LiveTally,
}

pub(super) struct Snapshot {
    cuts: PerCpu<Cut>,
    /// In the order of the target's members.
    pub(super) threads: KVVec<LiveTally>,
}

impl Snapshot {
    pub(super) fn new(capacity: usize) -> Result<Arc<Self>, AllocError> {
        let mut threads = KVVec::with_capacity(capacity, GFP_KERNEL)?;
        for _ in 0..capacity {
            threads.push(LiveTally::default(), GFP_KERNEL)?;
        }
        let cuts = PerCpu::new(Cut::default)?;
        Arc::new(Self { cuts, threads }, GFP_KERNEL)
    }

    /// The caller is `cpu`, or it is offline.
    pub(super) fn cut(&self, cpu: CpuId, counters: &Counters, unfollowed: &Unfollowed) {
        let cut = self.cuts.of(cpu);
        if cut.made.swap(1, Relaxed) == 0 {
            cut.unfollowed.idle.add(&unfollowed.idle.read());
            cut.unfollowed.teardown.add(&unfollowed.teardown.read());
            let total = cut.total.charge();
            (0..SLOTS).for_each(|slot| total.add(slot, counters.charged(cpu, slot)));
        }
    }

    /// A CPU calls this after its cut and before it charges `thread`. Only the first call copies.
    pub(super) fn copy(&self, thread: &Thread) {
        // Whoever wins the swap has read the tally before any charge that follows a cut, because
        // such a charge makes the same swap first.
        let tally = thread.tally.read();
        let place = thread.snapshot_place.swap(0, AcqRel) as usize;
        if let Some(copy) = self.threads.get(place.wrapping_sub(1)) {
            copy.add(&tally);
        }
    }

    /// Sums the cuts, once every CPU has made its own.
    pub(super) fn buckets(&self) -> Buckets {
        let mut sum = Buckets::default();
        for (_, cut) in self.cuts.iter() {
            sum.idle += &cut.unfollowed.idle.read();
            sum.teardown += &cut.unfollowed.teardown.read();
            sum.total += &cut.total.read();
        }
        sum
    }
}
