// SPDX-License-Identifier: GPL-2.0

//! A tally: the counts that have been charged to a thread, or a sum of such counts.

use super::limits::{KINDS, SLOTS};
use core::ops::{AddAssign, Sub, SubAssign};

/// The column that counts counter overflows. Each column before it belongs to a slot of the counter
/// pool.
pub(crate) const OVERFLOWS: usize = SLOTS;
/// The column that counts context switches away from the thread.
pub(crate) const SWITCHES: usize = SLOTS + 1;
/// The column that counts how often the thread was switched in on a different CPU from its last.
pub(crate) const MIGRATIONS: usize = SLOTS + 2;
/// The number of columns that every thread has. The rest are the parts of [`Interrupt`]s.
pub(crate) const PLAIN_COLUMNS: usize = SLOTS + 3;
/// The number of columns.
pub(crate) const COLUMNS: usize = PLAIN_COLUMNS + Interrupt::ALL.len() * SLOTS;

/// A kind of interrupt, whose part of each event's count `irq=split` shows apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Interrupt {
    Hard,
    Soft,
}

impl Interrupt {
    pub(crate) const ALL: [Self; 2] = [Self::Hard, Self::Soft];

    /// The column that has this kind's part of the count in `slot`.
    pub(crate) const fn column(self, slot: usize) -> usize {
        PLAIN_COLUMNS + self as usize * SLOTS + slot
    }

    /// What follows an event's name in the name of this part.
    pub(crate) fn suffix(self) -> &'static str {
        match self {
            Self::Hard => ".hardirq",
            Self::Soft => ".softirq",
        }
    }
}

/// One count for each column. Addition and subtraction wrap modulo 2^64.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Tally(pub(crate) [u64; COLUMNS]);

impl Tally {
    /// A tally that starts with `columns`, and is zero after them.
    pub(crate) fn of(columns: &[u64]) -> Self {
        let mut tally = Self::default();
        tally.add_columns(columns);
        tally
    }

    /// Adds `columns` to the first columns.
    #[inline(always)]
    pub(crate) fn add_columns(&mut self, columns: &[u64]) {
        for (count, &operand) in self.0.iter_mut().zip(columns) {
            *count = count.wrapping_add(operand);
        }
    }

    /// Given two readings of one thread's tally: whether this one was not taken after `other`.
    pub(crate) fn is_up_to(&self, other: &Self) -> bool {
        self.0.iter().zip(&other.0).all(|(own, other)| own <= other)
    }

    /// Given the result of a subtraction: the same, with zero in place of each negative count.
    pub(crate) fn at_least_zero(mut self) -> Self {
        for count in &mut self.0 {
            *count = (*count as i64).max(0) as u64;
        }
        self
    }
}

impl AddAssign<&Tally> for Tally {
    fn add_assign(&mut self, other: &Tally) {
        self.add_columns(&other.0);
    }
}

impl SubAssign<&Tally> for Tally {
    fn sub_assign(&mut self, other: &Tally) {
        for (count, &operand) in self.0.iter_mut().zip(&other.0) {
            *count = count.wrapping_sub(operand);
        }
    }
}

impl Sub<&Tally> for Tally {
    type Output = Tally;

    fn sub(mut self, other: &Tally) -> Tally {
        self -= other;
        self
    }
}

/// The events of a tally, split by the kind of core that counted them. The first index is a kind's
/// number, and the second is a slot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct ByKind(pub(crate) [[u64; SLOTS]; KINDS]);

impl ByKind {
    /// Adds the events of `tally` to those of `kind`.
    pub(crate) fn add(&mut self, kind: usize, tally: &Tally) {
        for (count, &operand) in self.0[kind].iter_mut().zip(&tally.0) {
            *count = count.wrapping_add(operand);
        }
    }

    fn combine(&mut self, other: &Self, operation: fn(u64, u64) -> u64) {
        let counts = self.0.as_flattened_mut().iter_mut();
        for (count, &operand) in counts.zip(other.0.as_flattened()) {
            *count = operation(*count, operand);
        }
    }
}

impl AddAssign<&ByKind> for ByKind {
    fn add_assign(&mut self, other: &Self) {
        self.combine(other, u64::wrapping_add);
    }
}

impl SubAssign<&ByKind> for ByKind {
    fn sub_assign(&mut self, other: &Self) {
        self.combine(other, u64::wrapping_sub);
    }
}
