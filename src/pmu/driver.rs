// SPDX-License-Identifier: GPL-2.0

//! What the two modes do, each in its own way.

use super::slots::SlotSet;
use crate::{
    abi::{event::Event, flaw::Flaw, refusal::Refusal},
    os::cpu::Local,
};
use kernel::cpu::CpuId;

/// A way to keep counters running. The calls that take a `CpuId` can sleep, are made one at a time,
/// and name a CPU that stays online meanwhile.
pub(super) trait Driver: Send + Sync {
    /// Gets `cpu` ready to count.
    fn enter(&self, cpu: CpuId) -> Result<(), Refusal>;

    /// Undoes [`Self::enter`], once the CPU's counters have been stopped.
    fn leave(&self, cpu: CpuId);

    /// The slots in which `cpu` could count `event`.
    fn slots_for(&self, cpu: CpuId, event: Event) -> Result<SlotSet, Refusal>;

    /// Starts a counter, in one of those slots, and activates it.
    fn start(&self, cpu: CpuId, slot: usize, event: Event) -> Result<(), Refusal>;

    /// Deactivates and stops a counter, if it was started.
    fn stop(&self, cpu: CpuId, slot: usize);

    /// Checks that this CPU's counters are still as they were set, and carries them.
    fn audit(&self, local: &Local) -> Result<(), Flaw>;

    /// The longest period that throttling has given `slot` on any CPU.
    fn throttled(&self, _slot: usize) -> Option<u32> {
        None
    }
}
