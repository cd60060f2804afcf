// SPDX-License-Identifier: GPL-2.0

//! One counter of one CPU, and each mode's way to read it without a call.

use super::{hal::Hal, Core};
use crate::{
    model::{
        carry::{Carried, Carry, Mark, Width},
        wide::Wide,
    },
    os::{cpu::Local, perf::Place},
};
use core::sync::atomic::{AtomicI32, AtomicU32};

/// What a read needs of a counter. It fills one cache line.
#[derive(Default)]
#[repr(align(64))]
pub(crate) struct Slot {
    pub(super) mark: Mark,
    /// In raw mode.
    pub(super) carry: Carry,
    /// In shared mode.
    pub(super) place: Place,
    /// What turns the counter's own total into the CPU's, which goes on across stops and starts.
    pub(super) origin: Wide,
    /// The rest is for a [`super::gauge::Gauge`], which sees nothing but the slot.
    pub(super) way: AtomicI32,
    pub(super) counter: AtomicU32,
    pub(super) width: Wide,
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

impl<'a> Reads<'a> {
    /// For reads that are right by themselves.
    #[inline(always)]
    pub(super) fn new(local: &'a Local, width: Width) -> Self {
        Self {
            local,
            width,
            table: Core::table(),
            is_wary: true,
        }
    }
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
