// SPDX-License-Identifier: GPL-2.0

//! A direct way to something deep inside a shared value.

use core::ptr::NonNull;
use kernel::sync::Arc;

/// # Invariants
///
/// `part` is a reference that lasts as long as the owner does.
pub(crate) struct Projection<O, T> {
    part: NonNull<T>,
    _owner: Arc<O>,
}

// SAFETY: It is an `Arc<O>` and a `&T`.
unsafe impl<O: Send + Sync, T: Sync> Send for Projection<O, T> {}
// SAFETY: As above.
unsafe impl<O: Send + Sync, T: Sync> Sync for Projection<O, T> {}

impl<O, T> Projection<O, T> {
    /// Keeps what `pick` chooses of `owner`.
    pub(crate) fn new(owner: Arc<O>, pick: impl FnOnce(&O) -> &T) -> Self {
        // An `Arc`'s value never moves, and is only ever shared.
        Self {
            part: pick(&owner).into(),
            _owner: owner,
        }
    }
}

impl<O, T> core::ops::Deref for Projection<O, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: By the invariant.
        unsafe { self.part.as_ref() }
    }
}
