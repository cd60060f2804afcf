// SPDX-License-Identifier: GPL-2.0

//! A tally: the counts that have been charged to a thread.

use super::limits::{KINDS, SLOTS};

/// The column that counts counter overflows. Each column before it belongs to a slot of the counter
/// pool.
pub const OVERFLOWS: usize = SLOTS;
/// The column that counts context switches away from the thread.
pub const SWITCHES: usize = SLOTS + 1;
/// The column that counts how often the thread was switched in on a different CPU from its last.
pub const MIGRATIONS: usize = SLOTS + 2;
/// The number of columns that every thread has. The rest are the parts of [`Interrupt`]s.
pub const PLAIN_COLUMNS: usize = SLOTS + 3;
/// The number of columns.
pub const COLUMNS: usize = PLAIN_COLUMNS + Interrupt::ALL.len() * SLOTS;

/// A kind of interrupt, whose part of each event's count `irq=split` shows apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interrupt {
    Hard,
    Soft,
}

impl Interrupt {
    pub const ALL: [Self; 2] = [Self::Hard, Self::Soft];

    /// The column that has this kind's part of the count in `slot`.
    pub const fn column(self, slot: usize) -> usize {
        PLAIN_COLUMNS + self as usize * SLOTS + slot
    }

    /// What follows an event's name in the name of this part.
    pub fn suffix(self) -> &'static str {
        match self {
            Self::Hard => ".hardirq",
            Self::Soft => ".softirq",
        }
    }
}

/// One count for each column.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally(pub [u64; COLUMNS]);

/// The events of a tally, split by the kind of core that counted them. The first index is a kind's
/// number, and the second is a slot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ByKind(pub [[u64; SLOTS]; KINDS]);

impl ByKind {
    /// Adds the events of `tally` to those of `kind`.
    pub fn add(&mut self, kind: usize, tally: &Tally) {
        for (count, &operand) in self.0[kind].iter_mut().zip(&tally.0) {
            *count = count.wrapping_add(operand);
        }
    }
}
