// SPDX-License-Identifier: GPL-2.0

//! Counts a vCPU's instructions, with one addition in generated code and no call.
//!
//! The upper half of the vCPU's word counts every instruction, and the lower half those of user
//! mode. The upper half starts a budget below [`DUE`], so one comparison with a constant tells
//! when the budget is spent.

use crate::pmu::{Retired, Ring};
use crate::qemu::{Cpu, Word};

pub const DUE: u64 = 1 << 63;

/// Small enough that neither half overflows.
const LARGEST_BUDGET: u64 = 1 << 30;

/// What one instruction adds to the word.
pub fn step(ring: Ring) -> u64 {
    (1 << 32) | u64::from(ring == Ring::User)
}

pub struct Meter {
    word: Word,
    start: u64,
}

impl Meter {
    pub fn new(word: Word) -> Self {
        Self { word, start: 0 }
    }

    /// Returns the instructions since the last call.
    pub fn take(&mut self, cpu: &Cpu) -> Retired {
        let now = self.word.get(cpu);
        let added = now - std::mem::replace(&mut self.start, now);
        let user = u64::from(added as u32);
        Retired {
            user,
            kernel: (added >> 32) - user,
        }
    }

    /// Makes the word due after `budget` more instructions. Nothing may be left to take.
    pub fn set_budget(&mut self, cpu: &Cpu, budget: u64) {
        self.start = DUE - (budget.min(LARGEST_BUDGET) << 32);
        self.word.set(cpu, self.start);
    }

    /// Takes back the last instruction, which started but did not retire. A fault with no
    /// instruction behind it, as in the delivery of an interrupt, may find none to take back.
    pub fn retract(&mut self, cpu: &Cpu, ring: Ring) {
        let now = self.word.get(cpu);
        let added = now - self.start;
        if added >= step(ring) && (ring == Ring::Kernel || added as u32 > 0) {
            self.word.set(cpu, now - step(ring));
        }
    }
}
