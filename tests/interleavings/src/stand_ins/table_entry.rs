// SPDX-License-Identifier: GPL-2.0

//! A stand-in for `sync/table_entry.rs`, whose entries detect a use after free.

use super::kernel::{prelude::Result, sync::Arc};
use loom::sync::atomic::{AtomicPtr, Ordering};

/// With one bucket, all tasks collide, and loom has few atomics to track.
pub(crate) const MIN_BUCKETS: usize = 1;

pub(crate) struct Entry<T> {
    pub(crate) key: Key,
    pub(crate) next: AtomicPtr<Self>,
    pub(crate) value: T,
}

pub(crate) struct NewEntry<T>(Entry<T>);

impl<T> NewEntry<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(Entry {
            key: Key(AtomicPtr::default()),
            next: AtomicPtr::default(),
            value,
        })
    }
}

impl<T> From<NewEntry<T>> for Arc<Entry<T>> {
    fn from(entry: NewEntry<T>) -> Self {
        Self::new(entry.0)
    }
}

impl<T> Drop for Entry<T> {
    /// Freeing counts as a plain write to both words, so loom fails any access that races with it.
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.key.0.with_mut(|key| *key = POISON);
            self.next.with_mut(|_| ());
        }
    }
}

/// The key of an entry that has been freed.
const POISON: *mut () = 0xdead as *mut ();

/// An entry's key. Every search reads it first, so this is where a freed entry is noticed.
pub(crate) struct Key(AtomicPtr<()>);

impl Key {
    pub(crate) fn load(&self, order: Ordering) -> *mut () {
        let key = self.0.load(order);
        assert_ne!(key, POISON, "an entry was used after it was freed");
        key
    }

    pub(crate) fn store(&self, key: *mut (), order: Ordering) {
        self.0.store(key, order);
    }
}

pub(crate) fn empty_buckets<T>(count: usize) -> Result<Vec<AtomicPtr<Entry<T>>>> {
    Ok((0..count).map(|_| AtomicPtr::default()).collect())
}
