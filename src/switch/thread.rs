// SPDX-License-Identifier: GPL-2.0

//! A tracked thread, as a context switch sees it.

use crate::{
    abi::tally::{ByKind, Tally, MIGRATIONS},
    os::{cpu::Local, release::SetOnce},
    pmu::CpuCounters,
    sync::{
        live_tally::{LiveTally, Parts},
        snapshot::Bookmark,
        split::Split,
        table_entry::Entry,
    },
    trace::{Interest, Traced},
};
use core::sync::atomic::{AtomicI32, Ordering::Relaxed};
use kernel::{
    alloc::{AllocError, Flags},
    cpu::CpuId,
    prelude::*,
};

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
    interest: AtomicI32,
    pub(super) bookmark: Bookmark,
    /// The tally's tag is the number of the CPU on which the thread runs, or last ran.
    pub(crate) tally: LiveTally,
    /// Only on a machine with several kinds of core. A switch touches it only at a migration.
    split: Option<KBox<Split>>,
    /// Only once a target with `irq=split` has followed the thread. A switch never touches it.
    parts: SetOnce<KBox<Parts>>,
    #[pin]
    pub(crate) extra: X,
}

// All that an ordinary switch touches of an entry is in two cache lines. They also hold the `Arc`'s
// reference count, which is no smaller than the pointer `split` that they may leave out.
static_assert!(size_of::<Entry<Thread<()>>>() - size_of::<SetOnce<KBox<Parts>>>() <= 128);

impl<X> Thread<X> {
    /// Makes a thread that has counted nothing yet.
    pub(crate) fn new(split: Option<KBox<Split>>, extra: impl PinInit<X>) -> impl PinInit<Self> {
        let tally = LiveTally::default();
        tally.tag.store(NO_CPU, Relaxed);
        pin_init!(Self {
            interest: AtomicI32::new(Interest::None as i32),
            bookmark: Bookmark::default(),
            tally,
            split,
            parts: SetOnce::new(),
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

    /// The CPU on which the thread runs, or last ran.
    pub(super) fn last_cpu(&self) -> Option<CpuId> {
        CpuId::from_u32(self.tally.tag.load(Relaxed))
    }

    /// The interrupts' parts of the tally, if they are kept.
    pub(super) fn parts(&self) -> Option<&Parts> {
        self.parts.as_ref().map(|parts| &**parts)
    }

    /// Keeps the interrupts' parts of the tally from now on.
    pub(crate) fn split_interrupts(&self, flags: Flags) -> Result<(), AllocError> {
        if self.parts().is_none() {
            self.parts.populate(KBox::new(Parts::default(), flags)?);
        }
        Ok(())
    }

    /// Reads all that the thread has been charged so far. A tally that is not split by kind of core
    /// leaves `by_kind` as it is.
    pub(crate) fn read(&self, tally: &mut Tally, by_kind: &mut ByKind) {
        match &self.split {
            Some(split) => split.read(&self.tally, self.parts(), tally, by_kind),
            None => self.tally.read_into(self.parts(), tally),
        }
    }

    /// Notes a further target's `interest` in the thread.
    pub(crate) fn add_interest(&self, interest: Interest) {
        self.interest.fetch_max(interest as i32, Relaxed);
    }

    /// Sets the greatest interest that any process target has in the thread.
    pub(crate) fn set_interest(&self, interest: Interest) {
        self.interest.store(interest as i32, Relaxed);
    }
}

impl<X> Traced for Thread<X> {
    #[inline(always)]
    fn tally(&self) -> &LiveTally {
        &self.tally
    }

    #[inline(always)]
    fn interest(&self) -> i32 {
        self.interest.load(Relaxed)
    }
}
