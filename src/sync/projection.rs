// SPDX-License-Identifier: GPL-2.0

//! A reference to one field of an `Arc`'s value, which keeps the `Arc` alive.

use core::ptr::NonNull;
use kernel::sync::Arc;

/// Dereferences to a `T` inside an `O`, in one step however deeply the `T` is nested.
///
/// # Invariants
///
/// `field` is a shared reference that is valid for as long as `_owner` is held.
pub(crate) struct Projection<O, T> {
    field: NonNull<T>,
    _owner: Arc<O>,
}

// SAFETY: A projection is an `Arc<O>` and a `&T`, and these bounds make both `Send`.
unsafe impl<O: Send + Sync, T: Sync> Send for Projection<O, T> {}
// SAFETY: A projection is an `Arc<O>` and a `&T`, and these bounds make both `Sync`.
unsafe impl<O: Send + Sync, T: Sync> Sync for Projection<O, T> {}

impl<O, T> Projection<O, T> {
    /// Projects `owner` to the field that `pick` returns.
    pub(crate) fn new(owner: Arc<O>, pick: impl FnOnce(&O) -> &T) -> Self {
        // INVARIANT: An `Arc`'s value never moves, and is never borrowed mutably.
        Self {
            field: pick(&owner).into(),
            _owner: owner,
        }
    }
}

impl<O, T> core::ops::Deref for Projection<O, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: `field` was borrowed from the value of `_owner`, which `self` keeps alive and in
        // place.
        unsafe { self.field.as_ref() }
    }
}
