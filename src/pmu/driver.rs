// SPDX-License-Identifier: GPL-2.0

//! The operations that raw mode and shared mode each implement.

use super::integrity::{
    checks::Phase,
    proof::{Effort, Proved},
};
use crate::{
    abi::{columns::SlotSet, encoding::Encoding, flaw::Flaw, refusal::Refusal},
    os::{cpu::Local, rounds::CpuSet},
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
/// The methods that take a `Local` act on that CPU, and can't sleep. The pool calls them for all CPUs at once.
/// The others can sleep, and are called one at a time, for CPUs that stay online.
pub(super) trait Driver: Send + Sync {
    /// Gets this CPU ready to count. [`Self::attach`] and [`Self::listen`] follow.
    fn take(&self, local: &Local) -> Result<(), Refusal>;

    /// Requests the overflow interrupt of `cpu`.
    fn attach(&self, _: CpuId) -> Result<(), Refusal> {
        Ok(())
    }

    /// Turns that interrupt on.
    fn listen(&self, _: &Local) -> Result<(), Refusal> {
        Ok(())
    }

    /// Undoes [`Self::attach`], if that has been done.
    fn detach(&self, _: CpuId) {}

    /// Undoes as much of the rest as has been done, once the CPU's counters have been stopped.
    fn give_back(&self, _: &Local) {}

    /// The slots in which this CPU could count `event`.
    fn slots_for(&self, local: &Local, event: Encoding) -> Result<SlotSet, Refusal>;

    /// Gets from perf what `cpus` need for [`Self::start`].
    fn open(
        &self,
        _cpus: &CpuSet<'_>,
        _order_of: &(dyn Fn(CpuId) -> Option<Order> + Sync),
    ) -> Result<(), Refusal> {
        Ok(())
    }

    /// Starts a counter in one of those slots, proves that it counts, and adds the slot to the deltas of this
    /// CPU, which is not parked.
    fn start(&self, local: &Local, order: Order) -> Result<Proved, Refusal>;

    /// Removes the slot from this CPU's deltas and stops its counter, if it was started.
    fn stop(&self, local: &Local, slot: usize);

    /// Clears up after `slots` have been stopped on `cpus`.
    fn close(&self, cpus: &CpuSet<'_>, slots: SlotSet);

    /// Whether the counters leave out KVM's guests, although there has turned out to be no need. With
    /// `has_kvm`, KVM is known to be loaded, so a failure to read its setting counts as such a case.
    fn misses_guests(&self, _has_kvm: bool) -> bool {
        false
    }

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
