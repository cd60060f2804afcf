// SPDX-License-Identifier: GPL-2.0

//! Counts a vCPU's instructions and branches, with one addition in generated code and no call.
//!
//! The vCPU's word has four fields of 16 bits:
//!
//! ```text
//! 63           48 47               32 31       16 15            0
//! | instructions | user instructions | branches | user branches |
//! ```
//!
//! The top field starts a budget below [`DUE`], so one comparison with a constant tells when the
//! budget is spent. No other field grows faster than the top one.

use crate::pmu::{ByRing, Retired, Ring};
use crate::qemu::{Cpu, Word};

pub const DUE: u64 = 1 << 63;

const INSTRUCTIONS: u32 = 48;
const USER_INSTRUCTIONS: u32 = 32;
const BRANCHES: u32 = 16;
const USER_BRANCHES: u32 = 0;

/// The budget is checked before each block, and QEMU's blocks have at most 512 instructions, so no
/// field overflows.
const LARGEST_BUDGET: u64 = 1 << 15;

/// What one instruction adds to the word.
pub fn step(ring: Ring, is_branch: bool) -> u64 {
    let user = u64::from(ring == Ring::User);
    let instruction = (1 << INSTRUCTIONS) | (user << USER_INSTRUCTIONS);
    let branch = (1 << BRANCHES) | (user << USER_BRANCHES);
    instruction | if is_branch { branch } else { 0 }
}

/// Splits a sum of steps into its fields.
fn unpack(steps: u64) -> Retired {
    let field = |shift: u32| u64::from((steps >> shift) as u16);
    let by_ring = |all, user| ByRing {
        user: field(user),
        kernel: field(all) - field(user),
    };
    Retired {
        instructions: by_ring(INSTRUCTIONS, USER_INSTRUCTIONS),
        branches: by_ring(BRANCHES, USER_BRANCHES),
    }
}

pub struct Meter {
    word: Word,
    start: u64,
}

impl Meter {
    pub fn new(word: Word) -> Self {
        Self { word, start: 0 }
    }

    /// Returns what has retired since the last call.
    pub fn take(&mut self, cpu: &Cpu) -> Retired {
        let now = self.word.get(cpu);
        unpack(now - std::mem::replace(&mut self.start, now))
    }

    /// Makes the word due after `budget` more instructions. Nothing may be left to take.
    pub fn set_budget(&mut self, cpu: &Cpu, budget: u64) {
        self.start = DUE - (budget.min(LARGEST_BUDGET) << INSTRUCTIONS);
        self.word.set(cpu, self.start);
    }

    /// Takes back the last instruction, which started but did not retire. A fault with no
    /// instruction behind it, as in the delivery of an interrupt, may find none to take back.
    pub fn retract(&mut self, cpu: &Cpu, ring: Ring, is_branch: bool) {
        let now = self.word.get(cpu);
        let added = unpack(now - self.start);
        if added.instructions.of(ring) > 0 {
            let is_branch = is_branch && added.branches.of(ring) > 0;
            self.word.set(cpu, now - step(ring, is_branch));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fields_keep_the_four_kinds_of_step_apart() {
        let retired = unpack(
            30_000 * step(Ring::User, true)
                + 3_000 * step(Ring::User, false)
                + 200 * step(Ring::Kernel, true)
                + 80 * step(Ring::Kernel, false),
        );
        let counts = [retired.instructions, retired.branches].map(|it| (it.user, it.kernel));
        assert_eq!(counts, [(33_000, 280), (30_000, 200)]);
    }
}
