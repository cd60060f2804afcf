// SPDX-License-Identifier: GPL-2.0

//! Noticing a counter that can no longer be trusted.

use super::{
    carry::{Reading, Width},
    counters::Counters,
    hal::Hal,
    Core,
};
use crate::{abi::flaw::Flaw, os::cpu::Local};
use kernel::time::{delay::udelay, Delta};

/// The time in which a 32-bit counter could wrap, at 8 events a nanosecond.
const SHORTEST_WRAP_NS: u64 = 500_000_000;

/// A counter, and how it was set.
pub(super) struct Expected<F> {
    pub(super) slot: usize,
    pub(super) counter: u32,
    pub(super) selector: u64,
    pub(super) read: F,
}

/// Checks a running counter of this CPU.
pub(super) fn check<F: Fn() -> Reading>(
    counters: &Counters,
    core: &Core,
    local: &Local,
    expected: Expected<F>,
) -> Result<(), Flaw> {
    let cpu = local.number();
    let overwritten = |register| Flaw::Overwritten(cpu, register);
    core.verify(local, expected.counter, expected.selector)
        .map_err(overwritten)?;

    // Both modes preload a counter to the top half of its range, so the only honest way to the
    // bottom half is an overflow. The second read rules out one that an NMI has just handled, and
    // the second look a hypervisor that sets the flag late.
    let is_flagged = || {
        core.overflowed(local)
            .map(|flags| flags >> expected.counter & 1 != 0)
    };
    let is_low = || core.width().has_wrapped((expected.read)());
    let is_zeroed = || is_low() && is_flagged() == Some(false) && is_low();
    if is_zeroed() && {
        udelay(Delta::from_micros(100));
        is_zeroed()
    } {
        return Err(overwritten(core.name_of(expected.counter)));
    }

    let pace = counters
        .check_pace(local, expected.slot)
        .ok_or(Flaw::Jumped(cpu))?;
    // An overflow's interrupt that waited as long as this check did may have been served just before it.
    let has_overflowed = || is_flagged() == Some(true) || pace.was_carried && !Core::RAW_NMI;
    if core.width() == Width::of(32) && pace.nanoseconds > SHORTEST_WRAP_NS && has_overflowed() {
        return Err(Flaw::LateCarry(cpu));
    }
    Ok(())
}
