// SPDX-License-Identifier: GPL-2.0

//! x86: keeping perf off a counter.

use super::bindings;

/// The kernel's reservation of one counter, on all CPUs.
///
/// # Invariants
///
/// Both registers are reserved by this value.
pub(crate) struct Reservation {
    selector: u32,
    value: u32,
}

impl Reservation {
    /// Reserves the counter with these registers, unless someone else has.
    pub(crate) fn new(selector: u32, value: u32) -> Option<Self> {
        // SAFETY: The calls only set or clear a bit for the address, and ignore an unknown one,
        // and only what was reserved here is released.
        unsafe {
            if bindings::reserve_perfctr_nmi(value) == 0 {
                return None;
            }
            if bindings::reserve_evntsel_nmi(selector) == 0 {
                bindings::release_perfctr_nmi(value);
                return None;
            }
        }
        Some(Self { selector, value })
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        // SAFETY: `new` reserved both registers, and only this `drop` releases them.
        unsafe {
            bindings::release_evntsel_nmi(self.selector);
            bindings::release_perfctr_nmi(self.value);
        }
    }
}
