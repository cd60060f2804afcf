// SPDX-License-Identifier: GPL-2.0

//! The shortest way from another module to one event's count.

use super::{
    counters::Counters,
    hal::Hal,
    slot::{Reader, Reads, SharedReader, Slot},
    Core,
};
use crate::{
    model::{
        carry::{Carried, Width},
        limits::SLOTS,
        mode::Mode,
    },
    os::{
        cpu::{Local, PerCpu},
        part::Part,
    },
};
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use kernel::{alloc::AllocError, sync::Arc};

/// In [`Slot::way`]: the counter is stopped, spoiled, or read through perf's callback.
const CLOSED: i32 = 0;
/// The two modes lie to either side, so that one comparison tells all three apart.
const RAW: i32 = -1;
const SHARED: i32 = 1;

impl Slot {
    /// Lets gauges read the counter, which has started in place `number` of the pool.
    pub(super) fn open_to_gauges(&self, mode: Mode, number: usize, width: Width) {
        self.counter.store(Core::counter_of(number), Relaxed);
        self.width.set(width.0);
        let way = match mode {
            Mode::Raw => RAW,
            Mode::Shared => SHARED,
        };
        self.way.store(way, SeqCst);
    }

    /// Sends them the long way. Any CPU may call this.
    pub(super) fn close_to_gauges(&self) {
        self.way.store(CLOSED, SeqCst);
    }
}

/// One slot of every CPU.
pub(crate) struct Gauge {
    slots: PerCpu<Part<Counters, Slot>>,
    counters: Arc<Counters>,
    number: usize,
}

impl Gauge {
    /// Makes a gauge of place `number` in the pool.
    pub(crate) fn new(counters: &Arc<Counters>, number: usize) -> Result<Self, AllocError> {
        let slot_of = |cpu| {
            Ok(Part::new(counters.clone(), |all| {
                &all.of(cpu).slots[number]
            }))
        };
        Ok(Self {
            slots: PerCpu::try_new(slot_of)?,
            counters: counters.clone(),
            number,
        })
    }

    /// That place.
    #[inline(always)]
    pub(crate) fn slot(&self) -> usize {
        self.number % SLOTS
    }

    /// This CPU's count, unless the counters are spoiled. Not for an NMI.
    pub(crate) fn read(&self, local: &Local) -> Option<u64> {
        (!self.counters.is_spoiled()).then(|| self.counters.now(local, self.slot()))
    }

    /// The same, if it can be had with no call.
    #[inline(always)]
    pub(crate) fn read_quickly(&self, local: &Local) -> Option<u64> {
        let slot: &Slot = self.slots.local(local);
        let reads = Reads::new(
            local,
            Core::WIDTH.unwrap_or_else(|| Width(slot.width.get())),
        );
        let total = match slot.way.load(Relaxed) {
            SHARED.. => SharedReader::total(slot, self.number, reads),
            ..=RAW => slot.carry.total(
                reads.width,
                Core::RAW_NMI,
                #[inline(always)]
                || Core::read_any(local, reads.table, slot.counter.load(Relaxed)),
            ),
            CLOSED => return None,
        };
        Some(total.wrapping_add(slot.origin.get()))
    }
}
