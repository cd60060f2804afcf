// SPDX-License-Identifier: GPL-2.0

//! What the kernel counts for itself, which is the source of perf's software events.

use core::ops::{AddAssign, Sub};

/// The names of the columns of a [`Usage`].
pub(crate) const USAGE_KEYS: [&str; 3] = ["clock", "page-faults", "major-faults"];

/// The nanoseconds on a CPU, all page faults, and the major ones. Arithmetic wraps modulo 2^64.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Usage(pub(crate) [u64; USAGE_KEYS.len()]);

impl Usage {
    /// The difference from `earlier`, which may be a baseline below zero. The clock of a running thread
    /// can step back a little, and a difference that this makes negative is taken as zero.
    pub(crate) fn since(self, earlier: &Self) -> Self {
        Self(
            (self - earlier)
                .0
                .map(|difference| (difference as i64).max(0) as u64),
        )
    }
}

impl AddAssign<&Usage> for Usage {
    fn add_assign(&mut self, other: &Usage) {
        self.0 = core::array::from_fn(|column| self.0[column].wrapping_add(other.0[column]));
    }
}

impl Sub<&Usage> for Usage {
    type Output = Usage;

    fn sub(self, other: &Usage) -> Usage {
        Self(core::array::from_fn(|column| {
            self.0[column].wrapping_sub(other.0[column])
        }))
    }
}
