// SPDX-License-Identifier: GPL-2.0

//! A table from tasks to values that the scheduler can search without a lock.

use super::table_entry::{Entry, NewEntry};
use crate::os::{
    cpu::{Local, PerCpu},
    release::synchronize_rcu,
};
use core::{
    marker::PhantomData,
    ptr,
    sync::atomic::{
        AtomicPtr,
        Ordering::{Acquire, Relaxed, Release},
    },
};
use kernel::{
    cpu::CpuId,
    new_spinlock,
    prelude::*,
    sync::{rcu, Arc, ArcBorrow, SpinLock},
    task::Task,
};

const MOST_BUCKETS: usize = 1 << 20;

/// A hash table keyed by the address of a task, with a cursor for each CPU.
///
/// A cursor remembers the entry of the task that its CPU runs, so that a switch needs one search.
/// Beside it is an `L`, for whatever else a switch needs of that CPU. The owner removes a task's entry
/// before the task can be freed, and calls [`Self::sweep`] now and then.
///
/// # Invariants
///
/// - There are `mask + 1` buckets.
/// - The map holds one reference to each entry that is linked in a bucket or listed in `removed`.
/// - Links change only under the `removed` lock.
/// - An entry's reference is dropped only after a grace period in which neither a link nor a cursor
///   led to it.
pub(crate) struct TaskTable<T, L> {
    buckets: KVVec<AtomicPtr<Entry<T>>>,
    mask: u32,
    cursors: PerCpu<Station<T, L>>,
    removed: Pin<KBox<SpinLock<AtomicPtr<Entry<T>>>>>,
    _owns: PhantomData<Arc<Entry<T>>>,
}

#[repr(C)]
struct Station<T, L> {
    pointer: AtomicPtr<Entry<T>>,
    beside: L,
}

/// A CPU's cursor, while that CPU has interrupts off and so is an RCU reader.
pub(crate) struct Cursor<'a, T, L> {
    map: &'a TaskTable<T, L>,
    pointer: &'a AtomicPtr<Entry<T>>,
    pub(crate) beside: &'a L,
}

/// An entry that has been found through a [`Cursor`], or none.
pub(crate) struct Found<'a, T> {
    entry: *mut Entry<T>,
    cursor: &'a AtomicPtr<Entry<T>>,
}

impl<'a, T: Send + Sync, L> Cursor<'a, T, L> {
    /// The value that it points at.
    #[inline(always)]
    pub(crate) fn get(&self) -> Option<&'a T> {
        let (entry, cursor) = (self.pointer.load(Relaxed), self.pointer);
        Found { entry, cursor }.get()
    }

    /// Finds `task`'s entry.
    #[inline(always)]
    pub(crate) fn find(&self, task: &Task) -> Found<'a, T> {
        Found {
            // SAFETY: Interrupts are off for `'a`.
            entry: unsafe { self.map.search(task) }.1,
            cursor: self.pointer,
        }
    }
}

impl<'a, T> Found<'a, T> {
    /// The value.
    #[inline(always)]
    pub(crate) fn get(&self) -> Option<&'a T> {
        // SAFETY: The pointer came from a link or a cursor during the RCU section `'a`.
        unsafe { self.entry.as_ref() }.map(|entry| &entry.value)
    }

    /// Points the cursor at it. Whoever sees that also sees what the CPU wrote before.
    #[inline(always)]
    pub(crate) fn make_current(&self) {
        self.cursor.store(self.entry, Release);
    }
}

impl<T: Send + Sync, L> TaskTable<T, L> {
    /// Makes a map in which a search takes about one step with `capacity` entries.
    pub(crate) fn new(capacity: u32, beside: impl Fn(CpuId) -> L) -> Result<Self> {
        let count = (capacity as usize)
            .clamp(1 << 10, MOST_BUCKETS)
            .next_power_of_two();
        let mut buckets = KVVec::with_capacity(count, GFP_KERNEL)?;
        let spare = &mut buckets.spare_capacity_mut()[..count];
        // SAFETY: Zero bytes are a null `AtomicPtr`, so `count` elements are initialised.
        unsafe {
            spare.as_mut_ptr().write_bytes(0, count);
            buckets.inc_len(count);
        }
        Ok(Self {
            buckets,
            mask: count as u32 - 1,
            cursors: PerCpu::try_new(|cpu| {
                Ok(Station {
                    pointer: AtomicPtr::default(),
                    beside: beside(cpu),
                })
            })?,
            removed: KBox::pin_init(new_spinlock!(AtomicPtr::default()), GFP_KERNEL)?,
            _owns: PhantomData,
        })
    }

    #[inline(always)]
    fn bucket(&self, key: *mut ()) -> &AtomicPtr<Entry<T>> {
        // Fibonacci hashing: the multiplier is 2^32 divided by the golden ratio.
        let hash = (key as u32).wrapping_mul(0x9e37_79b9) >> (u32::BITS - MOST_BUCKETS.ilog2());
        let index = (hash & self.mask) as usize;
        // SAFETY: By the invariant.
        unsafe { self.buckets.get_unchecked(index) }
    }

    /// Returns the link that leads to `task`'s entry and the entry, or else the last link and null.
    ///
    /// # Safety
    ///
    /// The caller is an RCU reader or holds the lock, for as long as it uses the result.
    #[inline(always)]
    unsafe fn search(&self, task: &Task) -> (&AtomicPtr<Entry<T>>, *mut Entry<T>) {
        let key = task.as_ptr().cast();
        let mut link = self.bucket(key);
        loop {
            let pointer = link.load(Acquire);
            // SAFETY: By the invariants, an entry that a link leads to outlives the caller's use.
            match unsafe { pointer.as_ref() } {
                Some(entry) if entry.key.load(Relaxed) != key => link = &entry.next,
                _ => return (link, pointer),
            }
        }
    }

    /// This CPU's cursor.
    #[inline(always)]
    pub(crate) fn cursor<'a>(&'a self, local: &'a Local) -> Cursor<'a, T, L> {
        let Station { pointer, beside } = self.cursors.local(local);
        Cursor {
            map: self,
            pointer,
            beside,
        }
    }

    /// The value that this CPU's cursor points at.
    #[inline(always)]
    pub(crate) fn current<'a>(&'a self, local: &'a Local) -> Option<&'a T> {
        self.cursor(local).get()
    }

    /// Whether the cursor of `cpu` points at any entry.
    pub(crate) fn has_current_on(&self, cpu: CpuId) -> bool {
        !self.cursors.of(cpu).pointer.load(Relaxed).is_null()
    }

    /// A reference to the entry that the cursor of `cpu` points at. If that is not some entry, whatever
    /// the CPU wrote before it left that entry is visible to the caller.
    pub(crate) fn current_on(&self, cpu: CpuId) -> Option<Arc<Entry<T>>> {
        let _rcu = rcu::read_lock();
        let entry = self.cursors.of(cpu).pointer.load(Acquire);
        // SAFETY: The table keeps its reference to an entry until a grace period after the last cursor
        // has left it, and this is an RCU reader.
        (!entry.is_null()).then(|| unsafe { ArcBorrow::from_raw(entry) }.into())
    }

    /// Points the cursor of `cpu`, which is offline, at no entry.
    pub(crate) fn clear_current(&self, cpu: CpuId) {
        self.cursors.of(cpu).pointer.store(ptr::null_mut(), Release);
    }

    /// A reference to `task`'s entry.
    pub(crate) fn get(&self, task: &Task) -> Option<Arc<Entry<T>>> {
        let _rcu = rcu::read_lock();
        // SAFETY: This is an RCU reader, so the map's own reference lasts while another is taken.
        unsafe {
            let entry = self.search(task).1;
            (!entry.is_null()).then(|| ArcBorrow::from_raw(entry).into())
        }
    }

    /// Makes `entry` the entry of `task`, which has none. It does not sleep.
    pub(crate) fn insert(&self, task: &Task, entry: NewEntry<T>) -> Arc<Entry<T>> {
        let (key, entry) = (task.as_ptr().cast(), Arc::<Entry<T>>::from(entry));
        entry.key.store(key, Relaxed);
        let bucket = self.bucket(key);
        let _lock = self.removed.lock();
        entry.next.store(bucket.load(Relaxed), Relaxed);
        bucket.store(Arc::into_raw(entry.clone()).cast_mut(), Release);
        entry
    }

    /// Unlinks `task`'s entry. A cursor may still point at it until the next [`Self::sweep`].
    pub(crate) fn remove(&self, task: &Task) {
        self.remove_within(task, |unlink| unlink());
    }

    /// The same, at the moment that `around` chooses. It runs under the map's lock.
    pub(crate) fn remove_within(&self, task: &Task, around: impl FnOnce(&dyn Fn())) {
        let removed = self.removed.lock();
        around(&|| {
            // SAFETY: The lock is held.
            let (link, pointer) = unsafe { self.search(task) };
            // SAFETY: As above.
            if let Some(entry) = unsafe { pointer.as_ref() } {
                // The entry keeps its own link, for searches that have already reached it.
                link.store(entry.next.load(Relaxed), Release);
                entry
                    .key
                    .store(removed.swap(pointer, Relaxed).cast(), Relaxed);
            }
        });
    }

    /// Frees the entries that have been removed. It sleeps.
    pub(crate) fn sweep(&self) {
        let list = self.removed.lock().swap(ptr::null_mut(), Relaxed);
        if list.is_null() {
            return;
        }
        // After this no search can find them, so no cursor can come to point at one.
        synchronize_rcu();
        // Nor is any search still on one, so their links are free to mark them. An entry that was
        // removed later keeps its cursor: its task may be about to charge its last slice to it.
        let mut pointer = list;
        // SAFETY: The list is this call's alone, and holds a reference to each entry.
        while let Some(entry) = unsafe { pointer.as_ref() } {
            entry.next.store(pointer, Relaxed);
            pointer = entry.key.load(Relaxed).cast();
        }
        for (
            _,
            Station {
                pointer: cursor, ..
            },
        ) in self.cursors.iter()
        {
            let _rcu = rcu::read_lock();
            let pointer = cursor.load(Acquire);
            // SAFETY: The pointer came from a cursor during this RCU section.
            if unsafe { pointer.as_ref() }.is_some_and(|entry| entry.next.load(Relaxed) == pointer)
            {
                let _ = cursor.compare_exchange(pointer, ptr::null_mut(), Relaxed, Relaxed);
            }
        }
        // After this no CPU uses one that it took from its cursor.
        synchronize_rcu();
        // SAFETY: The list is this call's alone, and nothing else leads to its entries.
        unsafe { free(list, |entry| entry.key.load(Relaxed).cast()) };
    }
}

/// Drops the map's reference to each entry of a list.
///
/// # Safety
///
/// The caller owns those references, and `next` gives the entry after its argument, or null.
unsafe fn free<T>(mut list: *mut Entry<T>, next: impl Fn(&Entry<T>) -> *mut Entry<T>) {
    while !list.is_null() {
        // SAFETY: By the function's requirements.
        let entry = unsafe { Arc::from_raw(list) };
        list = next(&entry);
    }
}

impl<T, L> Drop for TaskTable<T, L> {
    fn drop(&mut self) {
        let removed = self.removed.lock().load(Relaxed);
        // SAFETY: Every reader borrows the map, so none is left, and each entry is on one list.
        unsafe {
            free(removed, |entry| entry.key.load(Relaxed).cast());
            for bucket in self.buckets.iter_mut() {
                free(*bucket.get_mut(), |entry| entry.next.load(Relaxed));
            }
        }
    }
}
