// SPDX-License-Identifier: GPL-2.0

//! The checks of one running counter, which are the same in both modes.

use super::thresholds::{is_plausible, Doubt, Overflow};
use crate::{
    abi::flaw::Flaw,
    os::{cpu::Local, release::udelay},
    pmu::{
        arch::Core,
        carry::{Reading, Width},
        hal::Hal,
        reading::counters::Counters,
    },
};

/// The state of the CPU that is being checked, which decides what its registers can prove.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Phase {
    /// The counters wrap unattended, so only their selectors mean anything.
    Parked,
    /// The counters are in use again, but their overflows from the parked time are still pending.
    JustUnparked,
    /// Overflows are being handled.
    Active {
        /// For a CPU with no tick, the longest that it can have had interrupts off since its last
        /// check. Otherwise the time since that check is the only bound.
        longest_stall: Option<u64>,
    },
}

/// A running counter, and how it was programmed.
pub(crate) struct Expected<F> {
    pub(crate) slot: usize,
    pub(crate) counter: u32,
    pub(crate) width: Width,
    pub(crate) selector: u64,
    /// When an overflow handler last carried the counter, or 0 if that is not known.
    pub(crate) carried_at: u64,
    /// Reads the counter's register.
    pub(crate) read: F,
}

/// The flaw that `overflow` shows, if any.
pub(crate) fn judge(local: &Local, overflow: &Overflow) -> Result<(), Flaw> {
    match overflow.doubt() {
        Some(Doubt::WrappedTwice) => Err(Flaw::LateCarry(local.number())),
        Some(Doubt::Zeroed) => Err(Flaw::Jumped(local.number())),
        None => Ok(()),
    }
}

/// Checks one of this CPU's counters against its last checkpoint.
pub(crate) fn check<F: Fn() -> Reading>(
    counters: &Counters,
    core: &Core,
    local: &Local,
    phase: Phase,
    expected: Expected<F>,
) -> Result<(), Flaw> {
    let (cpu, width) = (local.number(), expected.width);
    let shortest_wrap = core.shortest_wrap_ns(expected.counter);
    let overwritten = |register| Flaw::Overwritten(cpu, register);
    core.verify(local, expected.counter, expected.selector)
        .map_err(overwritten)?;
    if phase == Phase::Parked {
        return Ok(());
    }

    let flag = || {
        let flags = core.overflowed(local);
        flags.map(|flags| flags >> expected.counter & 1 != 0)
    };
    // Both modes preload a counter into the top half of its range, so only an overflow should take
    // it to the bottom half. The second read rules out an overflow that an NMI has just handled,
    // and the second attempt allows for a hypervisor that sets the flag late.
    let is_low = || width.has_wrapped((expected.read)());
    let is_zeroed = || is_low() && flag() == Some(false) && is_low();
    if phase != Phase::JustUnparked && is_zeroed() {
        udelay(100);
        if is_zeroed() {
            return Err(overwritten(core.name_of(expected.counter)));
        }
    }

    let last = counters.last_checkpoint(local, expected.slot);
    let now = counters.checkpoint_now(local, expected.slot);
    let elapsed = now.time.saturating_sub(last.time);
    if !is_plausible(now.total.wrapping_sub(last.total), elapsed) {
        return Err(Flaw::Jumped(cpu));
    }

    let flag = flag();
    if flag.unwrap_or_else(is_low) {
        let overflow = Overflow {
            width,
            shortest_wrap,
            is_flagged: core.has_overflow_flags(),
            events: now.total.wrapping_sub(now.carried),
            nanoseconds: now.time.saturating_sub(last.time.max(expected.carried_at)),
            skid: None,
        };
        judge(local, &overflow)?;
    }

    // An overflow IRQ that a stall has held off may have been handled just before this check, so a
    // carry since the last check is as suspect as a pending overflow. No stall holds off an NMI.
    let stall = match phase {
        Phase::Active {
            longest_stall: Some(stall),
        } => stall.min(elapsed),
        _ => elapsed,
    };
    let has_overflowed = flag == Some(true) || now.carried != last.carried && !Core::RAW_NMI;
    if width.is_narrow() && stall > shortest_wrap && has_overflowed {
        return Err(Flaw::LateCarry(cpu));
    }
    Ok(())
}
