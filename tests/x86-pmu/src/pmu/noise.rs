// SPDX-License-Identifier: GPL-2.0

//! The cycles that a physical CPU takes beyond the emulator's two for each instruction.
//!
//! Each stretch in one address space has a pace of its own, which is up to 2% slower. It also starts with cold
//! caches, for longer if the stretch before it was long.

use super::counter::ByRing;

/// An instruction takes up to this many more cycles, in units of 1/1024.
const MOST_SLOWDOWN: u64 = 41;
/// The most instructions that take one more cycle each for cold caches.
const MOST_COLD: u64 = 2000;

#[derive(Default)]
pub struct Noise {
    /// The state of a linear congruential generator.
    random: u64,
    address_space: u64,
    /// The instructions since the address space changed.
    stretch: u64,
    slowdown: u64,
    /// The part of a cycle that has not been counted yet, in the same units.
    fraction: u64,
    cold: u64,
}

impl Noise {
    /// Notes that the CPU is in the address space with this CR3.
    pub fn enter(&mut self, address_space: u64) {
        if std::mem::replace(&mut self.address_space, address_space) != address_space {
            let stretch = std::mem::take(&mut self.stretch);
            self.random = self
                .random
                .wrapping_mul(6_364_136_223_846_793_005)
                .wrapping_add(stretch | 1);
            self.slowdown = (self.random >> 32) % (MOST_SLOWDOWN + 1);
            self.cold = (stretch / 64).min(MOST_COLD);
        }
    }

    /// The extra cycles that so many `instructions` take.
    pub fn cycles_of(&mut self, instructions: ByRing) -> ByRing {
        let [user, kernel] = [instructions.user, instructions.kernel].map(|count| {
            let (cold, slow) = (self.cold.min(count), self.fraction + count * self.slowdown);
            (self.cold, self.fraction) = (self.cold - cold, slow % 1024);
            self.stretch += count;
            cold + slow / 1024
        });
        ByRing { user, kernel }
    }
}
