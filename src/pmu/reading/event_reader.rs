// SPDX-License-Identifier: GPL-2.0

//! The in-kernel API's fast path: reading one event's count on the current CPU.

use super::{counters::Counters, cpu_counters::CpuCounters, slot::Slot};
use crate::{
    abi::limits::SLOTS,
    os::cpu::{Local, PerCpu},
    sync::projection::Projection,
};
use kernel::{alloc::AllocError, sync::Arc};

/// Reads one slot of the pool. It keeps a pointer to that slot of each CPU, to save the indexing.
pub(crate) struct EventReader {
    cpus: PerCpu<(
        Projection<Counters, Slot>,
        Projection<Counters, CpuCounters>,
    )>,
    counters: Arc<Counters>,
    number: usize,
}

impl EventReader {
    /// Makes a reader of slot `number` in the pool.
    pub(crate) fn new(counters: &Arc<Counters>, number: usize) -> Result<Self, AllocError> {
        let pointers_of = |cpu| {
            let slot = Projection::new(counters.clone(), |all| &all.of(cpu).slots[number]);
            Ok((slot, Projection::new(counters.clone(), |all| all.of(cpu))))
        };
        Ok(Self {
            cpus: PerCpu::try_new(pointers_of)?,
            counters: counters.clone(),
            number,
        })
    }

    /// The slot's number in the pool.
    #[inline(always)]
    pub(crate) fn slot(&self) -> usize {
        self.number % SLOTS
    }

    /// This CPU's count, unless the counters are spoiled. An NMI handler must not call this.
    pub(crate) fn read(&self, local: &Local) -> Option<u64> {
        (!self.counters.is_spoiled()).then(|| self.counters.now(local, self.slot()))
    }

    /// Like [`Self::read`], but without calling a function. After `None` the caller uses `read`.
    #[inline(always)]
    pub(crate) fn read_quickly(&self, local: &Local) -> Option<u64> {
        let (slot, counters) = self.cpus.local(local);
        // SAFETY: `new` gave each CPU a pointer to its own slot, and this is the current CPU's.
        let count = unsafe { slot.count(counters.fast_reads(local)) }?;
        (!counters.may_be_torn()).then_some(count)
    }
}
