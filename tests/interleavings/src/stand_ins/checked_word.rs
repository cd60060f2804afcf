// SPDX-License-Identifier: GPL-2.0

//! A stand-in for `sync/wide.rs` that is not atomic.

use loom::cell::UnsafeCell;

/// A word of plain memory. Loom fails the test unless barriers order each write to it against every
/// other access, even if the values that were read happen to be right.
pub(crate) struct Wide(UnsafeCell<u64>);

// SAFETY: Loom runs one thread at a time, and panics before an access that would be a data race.
unsafe impl Sync for Wide {}

impl Wide {
    pub(crate) fn new(value: u64) -> Self {
        Self(UnsafeCell::new(value))
    }

    pub(crate) fn get(&self) -> u64 {
        // SAFETY: The pointer is to the cell's value, and loom has checked that nobody is writing
        // it.
        self.0.with(|word| unsafe { *word })
    }

    pub(crate) fn set(&self, value: u64) {
        // SAFETY: The pointer is to the cell's value, and loom has checked that nobody else is
        // using it.
        self.0.with_mut(|word| unsafe { *word = value });
    }
}
