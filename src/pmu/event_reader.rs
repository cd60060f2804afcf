// SPDX-License-Identifier: GPL-2.0

//! The shortest way from another module to one event's count.

use super::{
    counters::{Counters, CpuCounters},
    slot::Slot,
};
use crate::{
    abi::limits::SLOTS,
    os::cpu::{Local, PerCpu},
    sync::projection::Projection,
};
use kernel::{alloc::AllocError, sync::Arc};

/// One slot of every CPU.
pub(crate) struct EventReader {
    cpus: PerCpu<(
        Projection<Counters, Slot>,
        Projection<Counters, CpuCounters>,
    )>,
    counters: Arc<Counters>,
    number: usize,
}

impl EventReader {
    /// Makes a gauge of place `number` in the pool.
    pub(crate) fn new(counters: &Arc<Counters>, number: usize) -> Result<Self, AllocError> {
        let parts_of = |cpu| {
            let slot = Projection::new(counters.clone(), |all| &all.of(cpu).slots[number]);
            Ok((slot, Projection::new(counters.clone(), |all| all.of(cpu))))
        };
        Ok(Self {
            cpus: PerCpu::try_new(parts_of)?,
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
        let (slot, counters) = self.cpus.local(local);
        let count = slot.count(counters.quick_reads(local))?;
        (!counters.may_be_torn()).then_some(count)
    }
}
