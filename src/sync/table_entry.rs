// SPDX-License-Identifier: GPL-2.0

//! An entry of the task table: a value, and the two words that link it in.

use core::sync::atomic::AtomicPtr;
use kernel::{alloc::Flags, prelude::*, sync::UniqueArc};

/// A value with its place in a `TaskTable`.
#[pin_data]
#[repr(C)]
pub(crate) struct Entry<T> {
    /// While the entry is in a bucket, this is the address of its task. After that it points to the
    /// next entry that waits to be freed, which no search can mistake for a task.
    pub(super) key: AtomicPtr<()>,
    /// The next entry in the same bucket.
    pub(super) next: AtomicPtr<Self>,
    #[pin]
    pub(super) value: T,
}

/// An entry that is in no table yet. Being unique, it cannot be inserted twice.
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
