// SPDX-License-Identifier: GPL-2.0

//! A stand-in for the `SetOnce` of Linux 7.0. That of 6.19 is not `Sync`.

use core::{
    cell::UnsafeCell,
    sync::atomic::{
        AtomicU32,
        Ordering::{Acquire, Relaxed, Release},
    },
};

const EMPTY: u32 = 0;
const BEING_FILLED: u32 = 1;
const FILLED: u32 = 2;

/// A value that any context can set, once, without waiting.
///
/// # Invariants
///
/// Only the call that moves `state` on from [`EMPTY`] writes `value`, and it does so before [`FILLED`].
pub(crate) struct SetOnce<T> {
    state: AtomicU32,
    value: UnsafeCell<Option<T>>,
}

// SAFETY: Sharing this lets another thread put a `T` in, or borrow the one that is there.
unsafe impl<T: Send + Sync> Sync for SetOnce<T> {}

impl<T> SetOnce<T> {
    pub(crate) const fn new() -> Self {
        Self {
            state: AtomicU32::new(EMPTY),
            value: UnsafeCell::new(None),
        }
    }

    /// Stores `value` if this is the first call, and returns whether it is.
    pub(crate) fn populate(&self, value: T) -> bool {
        let claim = self
            .state
            .compare_exchange(EMPTY, BEING_FILLED, Relaxed, Relaxed);
        if claim.is_ok() {
            // SAFETY: No other call has moved the state on, and no reader looks before the store below.
            unsafe { self.value.get().write(Some(value)) };
            self.state.store(FILLED, Release);
        }
        claim.is_ok()
    }

    pub(crate) fn as_ref(&self) -> Option<&T> {
        // SAFETY: The state is `FILLED`, so the only write has happened before this.
        (self.state.load(Acquire) == FILLED)
            .then(|| unsafe { &*self.value.get() })?
            .as_ref()
    }

    pub(crate) fn copy(&self) -> Option<T>
    where
        T: Copy,
    {
        self.as_ref().copied()
    }
}
