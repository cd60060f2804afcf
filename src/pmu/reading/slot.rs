// SPDX-License-Identifier: GPL-2.0

//! One counter of one CPU, and how each mode reads it without calling a function.

use crate::{
    abi::mode::Mode,
    os::{
        cpu::Local,
        perf::{CounterCell, PerfEvent},
    },
    pmu::{
        arch::Core,
        carry::{Carried, Carry, Mark, Reading, Width},
        hal::Hal,
    },
    sync::wide::Wide,
};
use core::sync::atomic::{
    AtomicI32, AtomicU32,
    Ordering::{Relaxed, SeqCst},
};

// The values of `Slot::access`. The two modes lie on either side of zero, so that one comparison
// tells all three apart.

/// The counter is stopped, spoiled, or read through perf's callback.
const CLOSED: i32 = 0;
const RAW: i32 = -1;
const SHARED: i32 = 1;

/// The fields of a slot that a read needs.
#[derive(Default)]
pub(crate) struct Slot {
    pub(super) mark: Mark,
    /// The carry in raw mode.
    pub(super) carry: Carry,
    /// The event in shared mode, which holds perf's own carry.
    pub(super) event: CounterCell,
    /// The [`Width`] of the counter.
    pub(super) width: Wide,
    /// Added to the counter's total, this gives the CPU's count, which continues across stops and
    /// starts of the counter.
    pub(super) origin: Wide,
    /// How [`Self::count`] reads the counter.
    access: AtomicI32,
    /// In raw mode, the `Hal::read_number` of the slot's counter.
    pub(super) counter: AtomicU32,
}

impl Slot {
    #[inline(always)]
    pub(super) fn width(&self) -> Width {
        Core::WIDTH.unwrap_or_else(|| Width(self.width.get()))
    }

    /// Lets [`Self::count`] read the counter, which has started.
    pub(super) fn open(&self, mode: Mode) {
        let access = match mode {
            Mode::Raw => RAW,
            Mode::Shared => SHARED,
        };
        self.access.store(access, SeqCst);
    }

    /// Makes [`Self::count`] return `None`. Any CPU may call this.
    pub(super) fn close(&self) {
        self.access.store(CLOSED, SeqCst);
    }

    /// In raw mode, reads the register of this slot, whose number in the pool is `number`.
    ///
    /// # Safety
    ///
    /// Where an absent counter traps, the slot is in the current CPU's `CpuCounters`, and has been
    /// added for direct reads.
    #[inline(always)]
    pub(super) unsafe fn read_raw(&self, local: &Local, number: usize) -> Reading {
        let counter = Core::counter_of(number).unwrap_or_else(|| self.counter.load(Relaxed));
        // SAFETY: `add_slot` chose the counter in the same way, and `can_read` accepted it.
        unsafe { Core::read_unchecked(local, counter) }
    }

    /// The CPU's count if the slot is open, for a caller that knows neither the mode nor the slot's
    /// number at compile time.
    ///
    /// # Safety
    ///
    /// The slot is in the current CPU's `CpuCounters`.
    #[inline(always)]
    pub(super) unsafe fn count(&self, context: ReadContext<'_>) -> Option<u64> {
        let origin = self.origin.get();
        let total = match self.access.load(Relaxed) {
            // SAFETY: The slot is this CPU's and is open, so it has been added for direct reads.
            SHARED.. => unsafe { SharedReader::total(self, 0, context) },
            ..=RAW => self.carry.total(
                self.width(),
                Core::RAW_NMI && context.retries,
                #[inline(always)]
                || {
                    let counter = self.counter.load(Relaxed);
                    // SAFETY: The slot is this CPU's and is open, so `can_read` has accepted the
                    // counter that is stored here.
                    unsafe { Core::read_by_table(context.local, context.table, counter) }
                },
            ),
            CLOSED => return None,
        };
        Some(total.wrapping_add(origin))
    }
}

/// The values that all the reads of one switch need, which are loaded once.
#[derive(Clone, Copy)]
pub(crate) struct ReadContext<'a> {
    pub(super) local: &'a Local,
    pub(super) table: <Core as Hal>::Table,
    /// Whether each read must notice an NMI that carries its counter, and retry.
    pub(super) retries: bool,
}

/// How one mode reads a counter.
pub(crate) trait Reader: 'static {
    /// The total of `slot`, whose number in the pool is `number`. Shared mode ignores the number.
    ///
    /// # Safety
    ///
    /// Where an absent counter traps, the slot is in the current CPU's `CpuCounters`, and has been
    /// added for direct reads.
    unsafe fn total(slot: &Slot, number: usize, context: ReadContext<'_>) -> u64;
}

/// Reads the counters that pmccount programs.
pub(crate) struct RawReader;

impl Reader for RawReader {
    #[inline(always)]
    unsafe fn total(slot: &Slot, number: usize, context: ReadContext<'_>) -> u64 {
        slot.carry.total(
            slot.width(),
            Core::RAW_NMI && context.retries,
            #[inline(always)]
            || {
                // SAFETY: The caller guarantees that the slot was added for direct reads on this
                // CPU.
                unsafe { slot.read_raw(context.local, number) }
            },
        )
    }
}

/// Reads the counters that perf programs, and extends them with perf's own carry.
pub(crate) struct SharedReader;

impl Reader for SharedReader {
    #[inline(always)]
    unsafe fn total(slot: &Slot, _: usize, context: ReadContext<'_>) -> u64 {
        let event = slot.event.peek(context.local);
        event.total(
            slot.width(),
            Core::PERF_NMI && context.retries,
            #[inline(always)]
            || {
                let counter = Core::perf_counter(event);
                // SAFETY: The slot was added for direct reads on this CPU, so `can_read` has
                // accepted a counter here. A slot's cell holds only events of the slot's own CPU.
                unsafe { Core::read_by_table(context.local, context.table, counter) }
            },
        )
    }
}

impl Carried for PerfEvent {
    #[inline(always)]
    fn count(&self) -> u64 {
        self.event_count()
    }

    #[inline(always)]
    fn anchor(&self) -> Reading {
        Reading(self.prev_count())
    }
}
