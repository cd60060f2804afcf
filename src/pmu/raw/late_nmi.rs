// SPDX-License-Identifier: GPL-2.0

//! Telling an overflow's late interrupt from someone else's.

use crate::abi::limits::SLOTS;

/// How long after its overflow an interrupt may still come, in nanoseconds.
const WINDOW: u64 = 100_000_000;

/// The interrupts that may still be on their way for overflows that have been dealt with.
///
/// An NMI does not say where it came from. One that finds no overflow is taken as ours only while
/// one of these is outstanding, so every other NMI goes on to the kernel's handlers.
#[derive(Clone, Copy, Default)]
pub(crate) struct LateNmiWindow {
    outstanding: u32,
    deadline: u64,
}

impl LateNmiWindow {
    /// Notes `overflows` whose interrupts have perhaps not arrived.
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

    /// Whether an interrupt that found no overflow is one of them.
    pub(crate) fn claim(&mut self, now: u64) -> bool {
        let ours = self.outstanding != 0 && now < self.deadline;
        self.outstanding -= u32::from(ours);
        ours
    }
}
