// SPDX-License-Identifier: GPL-2.0

//! A tracked thread, as a context switch sees it.

use crate::{
    abi::tally::{ByKind, Tally, MIGRATIONS},
    os::cpu::Local,
    pmu::CpuCounters,
    sync::{live_tally::LiveTally, snapshot::Bookmark, split::Split, table_entry::Entry},
    trace::{Interest, Traced},
};
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use kernel::prelude::*;

/// In place of a CPU's number, for a thread that has not been seen to run.
const NO_CPU: u32 = u32::MAX;

/// What a thread has done since it entered the task table, in every slot of the counter pool.
///
/// A thread has one of these however many targets include it, so their number makes no difference
/// to a switch. `X` is whatever the layer above keeps for each thread. A switch never touches it.
#[pin_data]
#[repr(C)]
pub(crate) struct Thread<X> {
    /// An [`Interest`], which decides whether the thread's slices are logged.
    interest: AtomicU32,
    pub(super) bookmark: Bookmark,
    /// The tally's tag is the number of the CPU on which the thread runs, or last ran.
    pub(crate) tally: LiveTally,
    /// Only on a machine with several kinds of core. A switch touches it only at a migration.
    split: Option<KBox<Split>>,
    #[pin]
    pub(crate) extra: X,
}

// All that an ordinary switch touches of an entry is in two cache lines. They also hold the `Arc`'s
// reference count, which is no smaller than the pointer `split` that they may leave out.
static_assert!(size_of::<Entry<Thread<()>>>() <= 128);

impl<X> Thread<X> {
    /// Makes a thread that has counted nothing yet.
    pub(crate) fn new(split: Option<KBox<Split>>, extra: impl PinInit<X>) -> impl PinInit<Self> {
        let tally = LiveTally::default();
        tally.tag.store(NO_CPU, Relaxed);
        pin_init!(Self {
            interest: AtomicU32::new(Interest::None as u32),
            bookmark: Bookmark::default(),
            tally,
            split,
            extra <- extra,
        })
    }

    /// Notes that the thread now runs on this CPU, and counts a migration if it last ran elsewhere.
    #[inline(always)]
    pub(super) fn arrive(&self, local: &Local, cpu: &CpuCounters) {
        let last_cpu = self.tally.tag.load(Relaxed);
        if last_cpu != local.number() {
            self.tally.tag.store(local.number(), Relaxed);
            let migrations = (last_cpu != NO_CPU).into();
            self.tally.charge().add(MIGRATIONS, migrations);
            cpu.migrations.add(migrations);
        }
    }

    /// Whether the thread runs, or last ran, on this CPU.
    #[inline(always)]
    pub(super) fn is_at_home(&self, local: &Local) -> bool {
        self.tally.tag.load(Relaxed) == local.number()
    }

    /// Like [`Self::arrive`], on any kind of core. While a CPU is coming online
    /// its kind is not known, and a split thread's arrival is left to its next switch there.
    #[inline(always)]
    pub(super) fn arrive_on_any_kind(&self, local: &Local, cpu: &CpuCounters) {
        if self.is_at_home(local) {
            return;
        }
        if let Some(split) = &self.split {
            let Some(kind) = cpu.known_kind() else {
                return;
            };
            split.move_to(kind, &self.tally);
        }
        self.arrive(local, cpu);
    }

    /// Whether the thread's tally is split by kind of core.
    pub(crate) fn is_split(&self) -> bool {
        self.split.is_some()
    }

    /// Reads the tally, and fills `counts` with its split at the same moment. A tally that is not
    /// split is all of the first kind.
    pub(crate) fn read_by_kind(&self, counts: &mut ByKind) -> Tally {
        let Some(split) = &self.split else {
            let tally = self.tally.read();
            *counts = ByKind::default();
            counts.add(0, &tally);
            return tally;
        };
        split.read(&self.tally, counts)
    }

    /// Notes a further target's `interest` in the thread.
    pub(crate) fn add_interest(&self, interest: Interest) {
        self.interest.fetch_max(interest as u32, Relaxed);
    }

    /// Sets the greatest interest that any process target has in the thread.
    pub(crate) fn set_interest(&self, interest: Interest) {
        self.interest.store(interest as u32, Relaxed);
    }
}

impl<X> Traced for Thread<X> {
    #[inline(always)]
    fn tally(&self) -> &LiveTally {
        &self.tally
    }

    #[inline(always)]
    fn interest(&self) -> u32 {
        self.interest.load(Relaxed)
    }
}
