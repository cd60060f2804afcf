// SPDX-License-Identifier: GPL-2.0

//! Tells the late NMI of a handled overflow from an NMI that belongs to someone else.

use crate::abi::limits::SLOTS;

/// How long after its overflow an interrupt may still come, in nanoseconds.
const WINDOW: u64 = 100_000_000;

/// The interrupts that may still be on their way for overflows that have already been handled.
///
/// An NMI does not say where it came from. An NMI that finds no overflow is claimed only while
/// such an interrupt is outstanding, so every other NMI goes on to the kernel's handlers.
#[derive(Clone, Copy, Default)]
pub(crate) struct LateNmiWindow {
    outstanding: u32,
    deadline: u64,
}

impl LateNmiWindow {
    /// Records handled `overflows` whose interrupts may not have arrived yet.
    pub(crate) fn expect(&mut self, overflows: u32, now: u64) {
        if overflows != 0 {
            let earlier = if now < self.deadline {
                self.outstanding
            } else {
                0
            };
            self.outstanding = (earlier + overflows).min(SLOTS as u32);
            self.deadline = now.saturating_add(WINDOW);
        }
    }

    /// Tells whether an interrupt that found no overflow is an outstanding one, and counts it off.
    pub(crate) fn claim(&mut self, now: u64) -> bool {
        let ours = self.outstanding != 0 && now < self.deadline;
        self.outstanding -= u32::from(ours);
        ours
    }
}
