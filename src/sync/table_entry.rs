// SPDX-License-Identifier: GPL-2.0

//! The task table's allocations: its entries and its buckets.
//!
//! They are kept apart from the algorithm in `task_table.rs` so that the loom tests can replace
//! them.

use core::sync::atomic::AtomicPtr;
use kernel::{alloc::Flags, prelude::*, sync::UniqueArc};

/// The number of buckets in the smallest table.
pub(super) const MIN_BUCKETS: usize = 1 << 10;

/// A value, and the two words that link it into a `TaskTable`.
#[pin_data]
#[repr(C)]
pub(crate) struct Entry<T> {
    /// While the entry is in a bucket, this is the address of its task. After its removal, this
    /// points to the next entry that is waiting to be freed, which no search can mistake for a
    /// task.
    pub(super) key: AtomicPtr<()>,
    /// The next entry in the same bucket.
    pub(super) next: AtomicPtr<Self>,
    #[pin]
    pub(super) value: T,
}

/// An entry that is in no table yet. The reference is unique, so it cannot be inserted twice.
pub(crate) type NewEntry<T> = Pin<UniqueArc<Entry<T>>>;

impl<T> Entry<T> {
    /// Allocates an entry.
    pub(crate) fn new(value: impl PinInit<T>, flags: Flags) -> Result<NewEntry<T>> {
        let entry = pin_init!(Self {
            key: AtomicPtr::default(),
            next: AtomicPtr::default(),
            value <- value,
        });
        UniqueArc::pin_init(entry, flags)
    }
}

impl<T> core::ops::Deref for Entry<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.value
    }
}

/// Allocates exactly `count` empty buckets.
pub(super) fn empty_buckets<T>(count: usize) -> Result<KVVec<AtomicPtr<Entry<T>>>> {
    let mut buckets = KVVec::<AtomicPtr<Entry<T>>>::with_capacity(count, GFP_KERNEL)?;
    let spare = &mut buckets.spare_capacity_mut()[..count];
    // SAFETY: `spare` has room for `count` elements. Zero bytes are a null `AtomicPtr`, so they are
    // all initialised before the length includes them.
    unsafe {
        spare.as_mut_ptr().write_bytes(0, count);
        buckets.inc_len(count);
    }
    Ok(buckets)
}
