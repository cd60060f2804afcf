// SPDX-License-Identifier: GPL-2.0

//! A lock that never waits, for data that an NMI handler uses.

use core::{
    cell::UnsafeCell,
    sync::atomic::{
        AtomicU32,
        Ordering::{Acquire, Release},
    },
};

/// A `T` that one caller at a time may change. A second caller fails at once instead of waiting.
///
/// # Invariants
///
/// Only the caller that changed `held` from 0 to 1 uses `value`, until it changes it back.
#[derive(Default)]
pub(crate) struct TryLock<T> {
    held: AtomicU32,
    value: UnsafeCell<T>,
}

// SAFETY: Only the caller that set `held` can reach the value, and `held` is taken with acquire and
// cleared with release. So sharing the lock only moves the `T` between threads.
unsafe impl<T: Send> Sync for TryLock<T> {}

impl<T> TryLock<T> {
    /// Makes a lock that is not held.
    pub(crate) const fn new(value: T) -> Self {
        Self {
            held: AtomicU32::new(0),
            value: UnsafeCell::new(value),
        }
    }

    /// Runs `action` on the value, unless it is in use.
    pub(crate) fn try_with<R>(&self, action: impl FnOnce(&mut T) -> R) -> Option<R> {
        if self.held.swap(1, Acquire) != 0 {
            return None;
        }
        // SAFETY: This caller changed `held` from 0 to 1, so no other can reach the value until the
        // store below.
        let result = action(unsafe { &mut *self.value.get() });
        self.held.store(0, Release);
        Some(result)
    }
}
