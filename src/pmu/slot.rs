// SPDX-License-Identifier: GPL-2.0

//! One counter of one CPU, and each mode's way to read it without a call.

use super::{
    carry::{Carried, Carry, Mark, Width},
    hal::Hal,
    Core,
};
use crate::{
    abi::mode::Mode,
    os::{cpu::Local, perf::Place},
    sync::wide::Wide,
};
use core::sync::atomic::{
    AtomicI32, AtomicU32,
    Ordering::{Relaxed, SeqCst},
};

/// In [`Slot::way`]: the counter is stopped, spoiled, or read through perf's callback.
const CLOSED: i32 = 0;
/// The two modes lie to either side, so that one comparison tells all three apart.
const RAW: i32 = -1;
const SHARED: i32 = 1;

/// What a read needs of a counter.
#[derive(Default)]
pub(crate) struct Slot {
    pub(super) mark: Mark,
    /// In raw mode.
    pub(super) carry: Carry,
    /// In shared mode.
    pub(super) place: Place,
    /// What turns the counter's own total into the CPU's, which goes on across stops and starts.
    pub(super) origin: Wide,
    /// These two are for [`Self::count`].
    way: AtomicI32,
    counter: AtomicU32,
}

impl Slot {
    /// Lets [`Self::count`] read the counter, which has started in place `number` of the pool.
    pub(super) fn open(&self, mode: Mode, number: usize) {
        self.counter.store(Core::counter_of(number), Relaxed);
        let way = match mode {
            Mode::Raw => RAW,
            Mode::Shared => SHARED,
        };
        self.way.store(way, SeqCst);
    }

    /// Undoes that. Any CPU may call it.
    pub(super) fn close(&self) {
        self.way.store(CLOSED, SeqCst);
    }

    /// The CPU's count if the slot is open, for a caller that knows neither its mode nor its place.
    #[inline(always)]
    pub(super) fn count(&self, reads: Reads<'_>) -> Option<u64> {
        let origin = self.origin.get();
        let total = match self.way.load(Relaxed) {
            SHARED.. => SharedReader::total(self, 0, reads),
            ..=RAW => self.carry.total(
                reads.width,
                Core::RAW_NMI && reads.is_wary,
                #[inline(always)]
                || Core::read_any(reads.local, reads.table, self.counter.load(Relaxed)),
            ),
            CLOSED => return None,
        };
        Some(total.wrapping_add(origin))
    }
}

/// What all the reads of a lap have in common, fetched once.
#[derive(Clone, Copy)]
pub(crate) struct Reads<'a> {
    pub(super) local: &'a Local,
    pub(super) width: Width,
    pub(super) table: <Core as Hal>::Table,
    /// Whether each read must itself notice an NMI that has carried its counter.
    pub(super) is_wary: bool,
}

/// A mode's way to read a counter.
pub(crate) trait Reader: 'static {
    /// The total of the active `slot`, whose place in the pool is `number`.
    fn total(slot: &Slot, number: usize, reads: Reads<'_>) -> u64;
}

/// Reads the counters that pmccount programs.
pub(crate) struct RawReader;

impl Reader for RawReader {
    #[inline(always)]
    fn total(slot: &Slot, number: usize, reads: Reads<'_>) -> u64 {
        slot.carry.total(
            reads.width,
            Core::RAW_NMI && reads.is_wary,
            #[inline(always)]
            || Core::read(reads.local, Core::counter_of(number)),
        )
    }
}

/// Reads the counters that perf programs, with perf's own carry.
pub(crate) struct SharedReader;

impl Reader for SharedReader {
    #[inline(always)]
    fn total(slot: &Slot, _: usize, reads: Reads<'_>) -> u64 {
        let event = slot.place.occupant(reads.local);
        event.total(
            reads.width,
            Core::PERF_NMI && reads.is_wary,
            #[inline(always)]
            || Core::read_any(reads.local, reads.table, Core::perf_counter(event)),
        )
    }
}
