// SPDX-License-Identifier: GPL-2.0

//! One consistent cut through the totals of all CPUs and threads.
//!
//! Threads keep running while a reader sums them, so a plain scan would not add up to what the CPUs
//! had counted at any moment. The reader publishes a [`Cut`] instead. Before a CPU next charges
//! anything, it saves its own totals there, and from then on it preserves each thread's tally
//! before it charges that thread. Every slice is therefore in both the CPUs' totals and the
//! threads', or in neither. No CPU is stopped, and forks and exits go on.

use super::{thread::Thread, untracked::Untracked};
use crate::{
    abi::{
        limits::SLOTS,
        tally::{COLUMNS, MIGRATIONS, SWITCHES},
        usage::Usage,
    },
    os::{
        cpu::{HotplugLock, PerCpu},
        usage,
    },
    pmu::Counters,
    sync::{
        live_tally::LiveTally,
        snapshot::{Preserved, Snapshot},
    },
};
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use kernel::{alloc::AllocError, cpu::CpuId, prelude::*, sync::Arc};

/// One CPU's totals at the cut, each from an arbitrary start.
#[derive(Default)]
pub(crate) struct SavedCpu {
    is_saved: AtomicU32,
    pub(crate) usage: Usage,
    pub(crate) idle: LiveTally<COLUMNS>,
    /// The teardown of the threads that have no entry in the task table.
    pub(crate) teardown: LiveTally<COLUMNS>,
    /// What the counters themselves have counted. It is not a sum of tallies.
    pub(crate) counted: LiveTally<COLUMNS>,
}

/// The totals of all CPUs and threads at the cut.
pub(crate) struct Cut {
    pub(crate) cpus: PerCpu<SavedCpu>,
    threads: Snapshot<KVVec<Preserved>>,
    /// How many times a CPU had gone offline, from an arbitrary start.
    pub(crate) deaths: u32,
}

impl Cut {
    /// Makes a cut during which up to `capacity` different threads may run.
    pub(super) fn new(capacity: usize, deaths: &AtomicU32) -> Result<Arc<Self>, AllocError> {
        let with_usage = |cpu| {
            Ok(SavedCpu {
                usage: usage::of_cpu(cpu),
                ..SavedCpu::default()
            })
        };
        // A dead CPU's faults are moved after its death is counted, and the lock keeps the two together.
        let hotplug = HotplugLock::new();
        let (cpus, deaths) = (PerCpu::try_new(with_usage)?, deaths.load(Relaxed));
        drop(hotplug);
        let mut copies = KVVec::with_capacity(capacity, GFP_KERNEL)?;
        for _ in 0..capacity {
            copies.push(Preserved::default(), GFP_KERNEL)?;
        }
        let cut = Self {
            cpus,
            threads: Snapshot::new(copies),
            deaths,
        };
        Arc::new(cut, GFP_KERNEL)
    }

    /// Saves the totals of `cpu`, unless they have been saved. The caller is that CPU, or it is
    /// offline.
    pub(super) fn save_cpu(&self, cpu: CpuId, counters: &Counters, untracked: &Untracked) {
        let saved = self.cpus.of(cpu);
        if saved.is_saved.swap(1, Relaxed) == 0 {
            let own = counters.of(cpu);
            saved.idle.add(&untracked.idle.read());
            saved.teardown.add(&untracked.teardown.read());
            saved.counted.add(&untracked.interrupts());
            let counted = saved.counted.charge();
            for slot in 0..SLOTS {
                counted.add(slot, counters.charged(cpu, slot));
            }
            counted.add(SWITCHES, own.switches.get());
            counted.add(MIGRATIONS, own.migrations.get());
        }
    }

    /// A CPU whose totals have been saved calls this before it charges `thread`.
    pub(super) fn preserve<X>(&self, thread: &Thread<X>) {
        self.threads
            .preserve(&thread.tally, thread.parts(), &thread.bookmark);
    }

    /// Whether few enough threads have run for every answer so far to be right.
    pub(crate) fn is_complete(&self) -> bool {
        self.threads.is_complete()
    }

    /// The tally of `thread` at the cut, if the thread has been charged since. If it has not, whatever
    /// the caller has read from its tally before this call is from before the cut.
    #[inline(always)]
    pub(crate) fn earlier_tally<X>(&self, thread: &Thread<X>) -> Option<&LiveTally<COLUMNS>> {
        self.threads.earlier(&thread.tally, &thread.bookmark)
    }
}
