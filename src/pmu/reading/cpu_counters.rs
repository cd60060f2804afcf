// SPDX-License-Identifier: GPL-2.0

//! One CPU's counters, and the straight-line code with which a context switch reads them.

use super::slot::{ReadContext, Reader, Slot};
use crate::{
    abi::{columns::SlotSet, limits::SLOTS},
    os::cpu::Local,
    pmu::{
        arch::Core,
        carry::{NmiFlag, Width},
        hal::Hal,
    },
    sync::wide::Wide,
};
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use kernel::cpu::CpuId;

// The bits of `CpuCounters::state`. A switch takes the fast path if nothing above the tag is set.

/// One bit for each slot that is counting.
pub(super) const COUNTING: u32 = (1 << SLOTS) - 1;
/// The width of the field above those, which holds the CPU's [`tag`].
const TAG_BITS: usize = 14;
/// Overflows, or the last events of a stopped counter, are waiting to be charged.
pub(super) const LEFTOVER: u32 = 1 << (SLOTS + TAG_BITS);
/// The CPU is parked: nothing carries its counters, and their events are charged to nobody.
pub(super) const PARKED: u32 = LEFTOVER << 1;
/// Shifted left by a slot's number: that slot is read through perf's callback.
pub(super) const BY_CALLBACK: u32 = PARKED << 1;

const _: () = assert!(BY_CALLBACK.leading_zeros() as usize >= SLOTS - 1);

/// Identifies a CPU in its state word, so that the comparison that chooses the fast path also
/// proves that the counters are the caller's own. That matters only where reading an absent counter
/// traps.
#[inline(always)]
fn tag(cpu: CpuId) -> u32 {
    match Core::ABSENT_COUNTERS_TRAP {
        true => cpu.as_u32(),
        false => 0,
    }
}

/// A counter's state at the end of its last integrity check, or when it started or was unparked.
#[derive(Clone, Copy)]
pub(crate) struct Checkpoint {
    /// The counter's total.
    pub(crate) total: u64,
    /// The part of the total that had been carried.
    pub(crate) carried: u64,
    /// The scheduler's clock.
    pub(crate) time: u64,
}

/// The fields of a slot that the fast path doesn't use, kept off its cache lines.
#[derive(Default)]
pub(super) struct ColdSlot {
    /// The events that a stopped counter had counted since its last delta.
    pub(super) leftover: Wide,
    checkpoint: [Wide; 3],
}

impl ColdSlot {
    pub(super) fn checkpoint(&self) -> Checkpoint {
        let [total, carried, time] = &self.checkpoint;
        Checkpoint {
            total: total.get(),
            carried: carried.get(),
            time: time.get(),
        }
    }

    pub(super) fn set_checkpoint(&self, checkpoint: Checkpoint) {
        let [total, carried, time] = &self.checkpoint;
        total.set(checkpoint.total);
        carried.set(checkpoint.carried);
        time.set(checkpoint.time);
    }
}

/// One CPU's counters. Only that CPU writes them, with interrupts off, except that any CPU may
/// close a slot, and another CPU takes the leftover of one that is dead, and the pool sets the kind.
///
/// # Invariants
///
/// - `state` holds the [`tag`] of the CPU that owns the counters.
/// - A slot is *added for direct reads* if `state` or `paused` has its bit in [`COUNTING`] but not
///   its [`BY_CALLBACK`] bit, or if the slot is open. For such a slot, `Hal::can_read` has returned
///   true on the owning CPU for the slot's `counter`, which is `Hal::counter_of(slot)` if that is
///   `Some`.
/// - In raw mode, every slot that is counting is added for direct reads.
/// - A slot's cell holds only perf events that are bound to the owning CPU.
#[derive(Default)]
#[repr(C)]
pub(crate) struct CpuCounters {
    pub(super) state: AtomicU32,
    /// The overflows that have not been charged yet.
    pub(super) overflows: AtomicU32,
    pub(crate) nmis: NmiFlag,
    pub(super) slots: [Slot; SLOTS],
    pub(super) cold: [ColdSlot; SLOTS],
    /// Nonzero while a carry or a register is half changed, so that an NMI must not read it.
    pub(super) edits: AtomicU32,
    /// The value of `state` before the CPU went into an idle state or a suspend.
    pub(super) paused: AtomicU32,
    /// Nonzero if the general way has been used to take deltas since the last pause.
    pub(super) has_charged: AtomicU32,
    /// The switches on this CPU while all tasks were counted, and the migrations of tracked threads
    /// to it.
    pub(crate) switches: Wide,
    pub(crate) migrations: Wide,
    /// One more than the number of the CPU's kind of core, or zero until that is known.
    kind: AtomicU32,
}

impl CpuCounters {
    /// Makes the counters of `cpu`, with no slot counting.
    pub(super) fn new(cpu: CpuId) -> Self {
        // No kernel configuration has so many CPUs that the tag overflows its field.
        let tag = tag(cpu) & ((1 << TAG_BITS) - 1);
        Self {
            state: AtomicU32::new(tag << SLOTS),
            ..Self::default()
        }
    }

    /// The fast way to read these counters, which are the current CPU's. `None` means that the
    /// switch has to use `Counters::take_deltas`.
    #[inline(always)]
    pub(crate) fn fast<'a>(&'a self, local: &'a Local) -> Option<FastCounters<'a>> {
        let state = self.state.load(Relaxed);
        (state >> SLOTS == tag(local.cpu())).then_some(FastCounters {
            counters: self,
            state,
            _local: core::marker::PhantomData,
        })
    }

    /// Whether any of the counters can wrap within seconds. Any CPU may ask.
    pub(crate) fn is_narrow(&self) -> bool {
        let in_use = SlotSet((self.state.load(Relaxed) | self.paused.load(Relaxed)) & COUNTING);
        in_use
            .iter()
            .any(|slot| self.slots[slot % SLOTS].width().is_narrow())
    }

    /// Sets the width of the counter of `slot`, which is about to start.
    pub(crate) fn set_width(&self, slot: usize, width: Width) {
        self.slots[slot].width.set(width.0);
    }

    /// The number of the CPU's kind of core. It is set before the CPU's first counter starts.
    pub(crate) fn known_kind(&self) -> Option<usize> {
        (self.kind.load(Relaxed) as usize).checked_sub(1)
    }

    /// The same, where any number will do for a CPU that has counted nothing.
    pub(crate) fn kind(&self) -> usize {
        self.known_kind().unwrap_or(0)
    }

    pub(crate) fn set_kind(&self, kind: usize) {
        self.kind.store(kind as u32 + 1, Relaxed);
    }

    /// The slots whose counters are running.
    #[inline(always)]
    pub(crate) fn counting(&self) -> SlotSet {
        SlotSet(self.state.load(Relaxed) & COUNTING)
    }

    /// Whether the counting `slot` is read from its register, and not through perf's callback.
    pub(super) fn is_direct(&self, slot: usize) -> bool {
        self.state.load(Relaxed) & BY_CALLBACK.wrapping_shl(slot as u32) == 0
    }

    /// Records overflows, to be charged to the running thread. An NMI handler may call this in the
    /// middle of a switch.
    pub(crate) fn add_overflows(&self, count: u32) {
        self.overflows.fetch_add(count, Relaxed);
        self.state.fetch_or(LEFTOVER, Relaxed);
    }

    /// The context for reads that retry when an NMI interrupts them.
    #[inline(always)]
    pub(super) fn retrying_reads<'a>(&self, local: &'a Local) -> ReadContext<'a> {
        ReadContext {
            local,
            table: Core::table(),
            retries: true,
        }
    }

    /// The context for reads that are right unless [`Self::may_be_torn`] is true afterwards.
    #[inline(always)]
    pub(super) fn fast_reads<'a>(&self, local: &'a Local) -> ReadContext<'a> {
        ReadContext {
            retries: !Core::FLAGS_NMIS,
            ..self.retrying_reads(local)
        }
    }

    /// Whether an NMI may have carried a counter in the middle of a fast read.
    #[inline(always)]
    pub(super) fn may_be_torn(&self) -> bool {
        Core::FLAGS_NMIS && self.nmis.is_raised()
    }

    /// The total of the counting `slot`, as `R` reads it.
    ///
    /// # Safety
    ///
    /// Where an absent counter traps, these are the current CPU's counters, and `slot` is added for
    /// direct reads.
    #[inline(always)]
    pub(super) unsafe fn total<R: Reader>(&self, local: &Local, slot: usize) -> u64 {
        // SAFETY: The caller guarantees that the slot is this CPU's, and is added for direct reads.
        unsafe { R::total(&self.slots[slot % SLOTS], slot, self.retrying_reads(local)) }
    }

    /// Moves the mark of `slot` to `total`, and returns the delta.
    #[inline(always)]
    pub(super) fn advance(&self, slot: usize, total: u64) -> u64 {
        self.slots[slot % SLOTS].mark.advance(total)
    }
}

/// The current CPU's counters, at a moment when a delta takes only a register read for each.
///
/// # Invariants
///
/// `state` is a value of the counters' state word that had the current CPU's tag and no
/// [`BY_CALLBACK`] bit. The borrowed `Local` keeps the value on that CPU.
pub(crate) struct FastCounters<'a> {
    counters: &'a CpuCounters,
    state: u32,
    _local: core::marker::PhantomData<&'a Local>,
}

impl FastCounters<'_> {
    /// Passes `charge` each slot's events since the last delta. After `false`, an NMI may have torn
    /// a read, and those charges are right only when added to the ones that [`Self::reread`] makes.
    #[inline(always)]
    #[must_use]
    pub(crate) fn take_deltas<R: Reader>(
        &self,
        local: &Local,
        charge: impl Fn(usize, u64),
    ) -> bool {
        self.read_each::<R>(
            local,
            #[inline(always)]
            |slot, total| charge(slot, self.counters.advance(slot, total)),
        );
        !self.counters.may_be_torn()
    }

    /// Like [`Self::take_deltas`], for a slice that is charged to nobody.
    #[inline(always)]
    #[must_use]
    pub(crate) fn discard_deltas<R: Reader>(&self, local: &Local) -> bool {
        self.read_each::<R>(
            local,
            #[inline(always)]
            |slot, total| self.counters.slots[slot % SLOTS].mark.set(total),
        );
        !self.counters.may_be_torn()
    }

    /// Takes the deltas again, with reads that no NMI can tear.
    #[inline(always)]
    pub(crate) fn reread<R: Reader>(&self, local: &Local, charge: impl Fn(usize, u64)) {
        self.counters.nmis.lower();
        for slot in SlotSet(self.state & COUNTING).iter() {
            // SAFETY: `fast` saw this CPU's tag, this slot's bit and no callback bit in `state`.
            let total = unsafe { self.counters.total::<R>(local, slot) };
            charge(slot, self.counters.advance(slot, total));
        }
    }

    /// Whether the reads can end at `slot`, which is not counting, because no later slot is.
    #[inline(always)]
    fn ends_before(&self, slot: usize) -> bool {
        match Core::ABSENT_COUNTERS_TRAP {
            // Slot 0 is often unused here, as it is only for cycles. Some later slot is in use
            // then.
            true => slot != 0 && self.state & COUNTING & u32::MAX << slot == 0,
            // With no tag, a comparison does it.
            false => self.state < 1 << slot,
        }
    }

    #[inline(always)]
    fn read_each<R: Reader>(&self, local: &Local, take: impl Fn(usize, u64)) {
        let context = self.counters.fast_reads(local);
        // The loop is unrolled, so that on arm64 each slot's register is named in its instruction.
        macro_rules! each_slot {
            ($($slot:literal)+) => {
                const _: [usize; SLOTS] = [$($slot),+];
                $(if self.state & 1 << $slot != 0 {
                    let slot = &self.counters.slots[$slot];
                    // SAFETY: `fast` saw this CPU's tag, this slot's bit and no callback bit in
                    // `state`.
                    take($slot, unsafe { R::total(slot, $slot, context) });
                } else if self.ends_before($slot) {
                    return;
                })+
            };
        }
        each_slot!(0 1 2 3 4 5 6 7);
    }
}
