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
        core_report::CpuRow,
        limits::SLOTS,
        tally::{Tally, COLUMNS, MIGRATIONS, SWITCHES},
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

/// The totals of all CPUs together, each from an arbitrary start.
#[derive(Clone, Copy, Default)]
pub(crate) struct CpuTotals {
    pub(crate) idle: Tally,
    pub(crate) teardown: Tally,
    /// What the counters themselves have counted. It is not a sum of tallies.
    pub(crate) counted: Tally,
}

/// One CPU's totals at the cut.
#[derive(Default)]
struct SavedCpu {
    is_saved: AtomicU32,
    /// The number of its kind of core, or [`u32::MAX`] if that is not known.
    kind: AtomicU32,
    usage: Usage,
    idle: LiveTally<COLUMNS>,
    teardown: LiveTally<COLUMNS>,
    counted: LiveTally<COLUMNS>,
}

/// The totals of all CPUs and threads at the cut.
pub(crate) struct Cut {
    cpus: PerCpu<SavedCpu>,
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
            saved.kind.store(
                own.known_kind().map_or(u32::MAX, |kind| kind as u32),
                Relaxed,
            );
            saved.idle.add(&untracked.idle.read());
            saved.teardown.add(&untracked.teardown.read());
            saved.counted.add(&untracked.interrupts());
            let counted = saved.counted.charge();
            (0..SLOTS).for_each(|slot| counted.add(slot, counters.charged(cpu, slot)));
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
    pub(super) fn is_complete(&self) -> bool {
        self.threads.is_complete()
    }

    /// The tally of `thread` at the cut.
    pub(crate) fn tally_of<X>(&self, thread: &Thread<X>) -> Tally {
        let mut tally = Tally::default();
        self.add_to(&mut tally, thread);
        tally
    }

    /// Adds the tally of `thread` at the cut to `sum`.
    #[inline(always)]
    pub(crate) fn add_to<X>(&self, sum: &mut Tally, thread: &Thread<X>) {
        self.threads
            .add_to(sum, &thread.tally, thread.parts(), &thread.bookmark);
    }

    /// What each possible CPU had counted at the cut, from an arbitrary start.
    pub(crate) fn cpu_rows(&self) -> impl Iterator<Item = CpuRow> + '_ {
        self.cpus.iter().map(|(cpu, saved)| CpuRow {
            cpu: cpu.as_u32(),
            kind: Some(saved.kind.load(Relaxed))
                .filter(|&kind| kind != u32::MAX)
                .map(|kind| kind as usize),
            tally: saved.counted.read(),
            usage: saved.usage,
        })
    }

    /// The CPUs' totals at the cut.
    #[inline(never)]
    pub(crate) fn cpu_totals(&self) -> Result<KBox<CpuTotals>, AllocError> {
        let mut sum = KBox::new_uninit(GFP_KERNEL)?.write(CpuTotals::default());
        for (_, saved) in self.cpus.iter() {
            saved.idle.add_to(&mut sum.idle);
            saved.teardown.add_to(&mut sum.teardown);
            saved.counted.add_to(&mut sum.counted);
        }
        Ok(sum)
    }
}
