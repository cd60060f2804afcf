// SPDX-License-Identifier: GPL-2.0

//! What the reader of a target needs of the PMU: its checks, and what they have found.

use super::{integrity::proof::Effort, monitor::Monitor};
use crate::{
    abi::{columns::SlotSet, flaw::Flaw},
    os::cpu::{self, Local},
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
    /// slice that had ended before the call.
    pub(crate) fn check_active_cpus(&self) {
        for cpu in cpu::all().filter(|&cpu| !self.0.counters.is_parked(cpu)) {
            cpu::run_on(cpu, |local| self.0.check_here(local, Effort::Final));
        }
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
