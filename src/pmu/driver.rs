// SPDX-License-Identifier: GPL-2.0

//! The operations that raw mode and shared mode each implement.

use super::integrity::{
    checks::Phase,
    proof::{Effort, Proved},
};
use crate::{
    abi::{columns::SlotSet, encoding::Encoding, flaw::Flaw, refusal::Refusal},
    os::cpu::Local,
};
use kernel::cpu::CpuId;

/// A counter that is to be started.
#[derive(Clone, Copy)]
pub(super) struct Order {
    pub(super) slot: usize,
    pub(super) event: Encoding,
    /// Whether it was asked for with no other event.
    pub(super) is_alone: bool,
}

/// One mode's way of keeping counters running.
///
/// The methods that take a `CpuId` can sleep. They are called one at a time, for a CPU that stays
/// online and is not parked. The methods that take a `Local` act on that CPU, and can't sleep.
pub(super) trait Driver: Send + Sync {
    /// Gets `cpu` ready to count.
    fn add_cpu(&self, cpu: CpuId) -> Result<(), Refusal>;

    /// Undoes [`Self::add_cpu`], once the CPU's counters have been stopped.
    fn remove_cpu(&self, cpu: CpuId);

    /// The slots in which `cpu` could count `event`. The CPU may be parked.
    fn slots_for(&self, cpu: CpuId, event: Encoding) -> Result<SlotSet, Refusal>;

    /// Starts a counter in one of those slots, proves that it counts, and adds the slot to the CPU's
    /// deltas.
    fn start(&self, cpu: CpuId, order: Order) -> Result<Proved, Refusal>;

    /// Removes the slot from the CPU's deltas and stops its counter, if it was started.
    fn stop(&self, cpu: CpuId, slot: usize);

    /// Checks that the counters are still as they were programmed. Unless the CPU is parked, this
    /// also carries them.
    fn check(&self, local: &Local, phase: Phase) -> Result<(), Flaw>;

    /// Checks that the counters of this active CPU still count.
    fn check_progress(&self, local: &Local, effort: Effort) -> Result<(), Flaw>;

    /// Whether the counters interrupt when they overflow. If not, only checks carry them.
    fn has_overflow_interrupt(&self, local: &Local) -> bool;

    /// Keeps the counters from interrupting the CPU, which is being parked. They go on counting.
    fn mask_overflows(&self, local: &Local);

    /// Forgets the overflows since [`Self::mask_overflows`], and lets new ones interrupt.
    fn unmask_overflows(&self, local: &Local);

    /// Saves the counts, because the CPU may be about to lose its registers.
    fn sleep(&self, local: &Local);

    /// Gets the counters running again. This can be called without [`Self::sleep`].
    fn wake(&self, local: &Local);

    /// The longest period that throttling has given `slot` on any CPU.
    fn throttled(&self, _slot: usize) -> Option<u32> {
        None
    }
}
