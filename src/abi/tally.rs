// SPDX-License-Identifier: GPL-2.0

//! What has been charged to a thread.

use super::limits::SLOTS;
use core::ops::{AddAssign, Sub, SubAssign};

/// The column of counter overflows. The columns before it are the pool's slots.
pub(crate) const OVERFLOWS: usize = SLOTS;
/// The column of times that the thread left a CPU.
pub(crate) const SWITCHES: usize = SLOTS + 1;
/// The column of times that the thread ran on another CPU than before.
pub(crate) const MIGRATIONS: usize = SLOTS + 2;
/// The number of columns.
pub(crate) const COLUMNS: usize = SLOTS + 3;

/// Counts at one moment. Their arithmetic is modulo 2^64.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Tally(pub(crate) [u64; COLUMNS]);

impl AddAssign<&Tally> for Tally {
    fn add_assign(&mut self, other: &Tally) {
        for (mine, theirs) in self.0.iter_mut().zip(other.0) {
            *mine = mine.wrapping_add(theirs);
        }
    }
}

impl SubAssign<&Tally> for Tally {
    fn sub_assign(&mut self, other: &Tally) {
        for (mine, theirs) in self.0.iter_mut().zip(other.0) {
            *mine = mine.wrapping_sub(theirs);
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
