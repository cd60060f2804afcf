// SPDX-License-Identifier: GPL-2.0

//! What the reader of a target needs of the PMU: its checks, and what they have found.

use super::{integrity::proof::Effort, monitor::Monitor};
use crate::{
    abi::{columns::SlotSet, flaw::Flaw},
    os::{
        clock,
        cpu::{self, Local},
        rounds::CpuSet,
    },
};
use kernel::sync::Arc;

/// Checks the counters, with no lock. A clone has to be dropped before the PMU is given back, since it
/// keeps the driver.
#[derive(Clone)]
pub(crate) struct Checker(pub(super) Arc<Monitor>);

impl Checker {
    /// Checks this CPU's counters, or only their selectors if it is parked. The `sched_switch` hook
    /// must not call this.
    pub(crate) fn check_here(&self, local: &Local) {
        self.0.check_here(local, Effort::Routine);
    }

    /// Interrupts and checks each CPU that is not parked. Afterwards [`Self::flaw`] covers every
    /// slice that had ended before the call. This can sleep.
    pub(crate) fn check_active_cpus(&self) {
        let active: &CpuSet<'_> = &|cpu| !self.0.counters.is_parked(cpu);
        active.run(&|local| self.0.check_here(local, Effort::Final));
    }

    /// The nanoseconds that one read of a counter takes here, unless none is running.
    pub(crate) fn time_a_read(&self) -> Option<u64> {
        const READS: u64 = 8;
        let counters = &self.0.counters;
        let time = |local: &Local| {
            let (slot, began) = (
                counters.local(local).counting().iter().next()?,
                clock::now(local),
            );
            for _ in 0..READS {
                core::hint::black_box(counters.now(local, slot));
            }
            Some(clock::now(local).saturating_sub(began) >> READS.ilog2())
        };
        (0..4).filter_map(|_| cpu::run_here(time)).min()
    }

    /// The first flaw that any check has found.
    pub(crate) fn flaw(&self) -> Option<Flaw> {
        self.0.verdict.flaw()
    }

    /// The slots whose events have not been seen to count, as of each CPU's last check.
    pub(crate) fn unproven(&self) -> SlotSet {
        self.0.evidence.unproven()
    }

    /// The longest period that throttling has given `slot`.
    pub(crate) fn throttled(&self, slot: usize) -> Option<u32> {
        self.0.driver.throttled(slot)
    }
}
