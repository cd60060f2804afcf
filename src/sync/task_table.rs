// SPDX-License-Identifier: GPL-2.0

//! A hash table from tasks to values, which the scheduler searches under RCU.
//!
//! Each CPU has a *cursor*, which points at the entry of the task that the CPU is running. A
//! context switch therefore searches only for the incoming task. A cursor outlasts the RCU
//! read-side section that set it, so freeing an entry takes two grace periods:
//!
//! ```text
//!   remove   unlinks the entry     a search under way may still find it, and point a cursor at it
//!   sweep    1. grace period       no search is on it, so no other cursor can come to point at it
//!            2. clears cursors     a CPU may still be using what it has just read from its cursor
//!            3. grace period       nothing uses the entry
//!            4. drops the table's reference
//! ```
//!
//! Links and cursors are stored with release and followed with acquire, so whoever reaches an entry
//! sees it initialised. A CPU reads its own cursor without a barrier.

use super::table_entry::{empty_buckets, Entry, NewEntry, MIN_BUCKETS};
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

const MAX_BUCKETS: usize = 1 << 20;

/// A hash table keyed by the address of a task, with a cursor for each CPU.
///
/// Each CPU also has an `L`, for the other per-CPU data that a context switch needs. The table's
/// owner must remove a task's entry before the task is freed, and call [`Self::sweep`] from time to
/// time.
///
/// # Invariants
///
/// - There are `mask + 1` buckets.
/// - The table holds one reference to each entry that is linked in a bucket or listed in `removed`.
/// - Entries are linked and unlinked only under the `removed` lock.
/// - An entry's reference is dropped only after a grace period in which neither a link nor a cursor
///   led to it.
pub(crate) struct TaskTable<T, L> {
    buckets: KVVec<AtomicPtr<Entry<T>>>,
    mask: u32,
    cpus: PerCpu<PerCpuState<T, L>>,
    /// The head of the list of entries that have been unlinked and not yet swept.
    removed: Pin<KBox<SpinLock<AtomicPtr<Entry<T>>>>>,
    _owns: PhantomData<Arc<Entry<T>>>,
}

/// A CPU's cursor and its `L`. They are stored together so that one per-CPU lookup finds both.
#[repr(C)]
struct PerCpuState<T, L> {
    cursor: AtomicPtr<Entry<T>>,
    cpu_data: L,
}

/// Access to this CPU's cursor. Interrupts are off for `'a`, which makes `'a` an RCU read-side
/// section.
pub(crate) struct Cursor<'a, T, L> {
    table: &'a TaskTable<T, L>,
    pointer: &'a AtomicPtr<Entry<T>>,
    /// The data that the table's owner keeps for this CPU.
    pub(crate) cpu_data: &'a L,
}

/// The result of [`Cursor::find`]: an entry, or null if the task has none.
pub(crate) struct Found<'a, T> {
    entry: *mut Entry<T>,
    cursor: &'a AtomicPtr<Entry<T>>,
}

impl<'a, T: Send + Sync, L> Cursor<'a, T, L> {
    /// The value of the entry that the cursor points at.
    #[inline(always)]
    pub(crate) fn get(&self) -> Option<&'a T> {
        let (entry, cursor) = (self.pointer.load(Relaxed), self.pointer);
        Found { entry, cursor }.get()
    }

    /// Finds `task`'s entry.
    #[inline(always)]
    pub(crate) fn find(&self, task: &Task) -> Found<'a, T> {
        Found {
            // SAFETY: The cursor borrows a `Local`, so interrupts are off and the CPU is an RCU
            // reader for all of `'a`, which the result cannot outlive.
            entry: unsafe { self.table.search(task) }.1,
            cursor: self.pointer,
        }
    }
}

impl<'a, T> Found<'a, T> {
    /// The entry's value, if the task has an entry.
    #[inline(always)]
    pub(crate) fn get(&self) -> Option<&'a T> {
        // SAFETY: The pointer was read from a link or a cursor during the RCU read-side section
        // `'a`, and `sweep` waits for that section to end before it frees the entry.
        unsafe { self.entry.as_ref() }.map(|entry| &entry.value)
    }

    /// Points this CPU's cursor at the entry. Another CPU that sees the cursor move also sees
    /// everything that this CPU wrote before.
    #[inline(always)]
    pub(crate) fn make_current(&self) {
        self.cursor.store(self.entry, Release);
    }
}

impl<T: Send + Sync, L> TaskTable<T, L> {
    /// Makes a table in which a search takes about one step when it holds `capacity` entries.
    pub(crate) fn new(capacity: u32, cpu_data: impl Fn(CpuId) -> L) -> Result<Self> {
        let count = (capacity as usize)
            .clamp(MIN_BUCKETS, MAX_BUCKETS)
            .next_power_of_two();
        Ok(Self {
            buckets: empty_buckets(count)?,
            mask: count as u32 - 1,
            cpus: PerCpu::try_new(|cpu| {
                Ok(PerCpuState {
                    cursor: AtomicPtr::default(),
                    cpu_data: cpu_data(cpu),
                })
            })?,
            removed: KBox::pin_init(new_spinlock!(AtomicPtr::default()), GFP_KERNEL)?,
            _owns: PhantomData,
        })
    }

    #[inline(always)]
    fn bucket(&self, key: *mut ()) -> &AtomicPtr<Entry<T>> {
        // A task takes about this much memory or more, and slabs hold tasks side by side. So those that are
        // near each other get different buckets, with no multiplication.
        let hash = key as u32
            >> if cfg!(target_pointer_width = "32") {
                11
            } else {
                12
            };
        let index = (hash & self.mask) as usize;
        // SAFETY: `index` is at most `mask`, and `new` allocated `mask + 1` buckets.
        unsafe { self.buckets.get_unchecked(index) }
    }

    /// Returns the link that leads to `task`'s entry and the entry, or else the last link and null.
    ///
    /// # Safety
    ///
    /// The caller must be an RCU reader, or hold the `removed` lock, for as long as it uses the
    /// result.
    #[inline(always)]
    unsafe fn search(&self, task: &Task) -> (&AtomicPtr<Entry<T>>, *mut Entry<T>) {
        let key = task.as_ptr().cast();
        let mut link = self.bucket(key);
        loop {
            let pointer = link.load(Acquire);
            // SAFETY: An entry is freed only after it has been unlinked under the lock and a grace
            // period has passed. The caller holds off one or the other.
            match unsafe { pointer.as_ref() } {
                Some(entry) if entry.key.load(Relaxed) != key => link = &entry.next,
                _ => return (link, pointer),
            }
        }
    }

    /// This CPU's cursor.
    #[inline(always)]
    pub(crate) fn cursor<'a>(&'a self, local: &'a Local) -> Cursor<'a, T, L> {
        let PerCpuState { cursor, cpu_data } = self.cpus.local(local);
        Cursor {
            table: self,
            pointer: cursor,
            cpu_data,
        }
    }

    /// The value that this CPU's cursor points at.
    #[inline(always)]
    pub(crate) fn current<'a>(&'a self, local: &'a Local) -> Option<&'a T> {
        self.cursor(local).get()
    }

    /// Whether the cursor of `cpu` points at any entry.
    pub(crate) fn has_current_on(&self, cpu: CpuId) -> bool {
        !self.cpus.of(cpu).cursor.load(Relaxed).is_null()
    }

    /// Whether the cursor of `cpu` points at `entry`. If not, the caller sees everything that the CPU
    /// wrote before it moved on.
    pub(crate) fn is_current_on(&self, cpu: CpuId, entry: &Entry<T>) -> bool {
        ptr::eq(self.cpus.of(cpu).cursor.load(Acquire), entry)
    }

    /// Takes a reference to the entry that the cursor of `cpu` points at.
    ///
    /// If the result shows that the CPU has moved on from an entry, the caller also sees everything
    /// that the CPU wrote before it moved. So a thread that has left the CPU needs no IPI to be up
    /// to date.
    pub(crate) fn current_on(&self, cpu: CpuId) -> Option<Arc<Entry<T>>> {
        let _rcu = rcu::read_lock();
        let entry = self.cpus.of(cpu).cursor.load(Acquire);
        // SAFETY: The table keeps its reference to an entry until a grace period after the last
        // cursor has left it, and this is an RCU reader.
        (!entry.is_null()).then(|| unsafe { ArcBorrow::from_raw(entry) }.into())
    }

    /// Clears the cursor of `cpu`, which is offline and cannot do so itself.
    pub(crate) fn clear_current(&self, cpu: CpuId) {
        self.cpus.of(cpu).cursor.store(ptr::null_mut(), Release);
    }

    /// Takes a reference to `task`'s entry.
    pub(crate) fn get(&self, task: &Task) -> Option<Arc<Entry<T>>> {
        let _rcu = rcu::read_lock();
        // SAFETY: `_rcu` makes this an RCU reader, so the table's own reference to the entry, which
        // came from `Arc::into_raw`, lasts while another is taken.
        unsafe {
            let entry = self.search(task).1;
            (!entry.is_null()).then(|| ArcBorrow::from_raw(entry).into())
        }
    }

    /// Whether `task` has an entry, and `test` accepts its value. This writes to no memory.
    pub(crate) fn has_such(&self, task: &Task, test: impl FnOnce(&T) -> bool) -> bool {
        let _rcu = rcu::read_lock();
        // SAFETY: `_rcu` makes this an RCU reader, so the entry is not freed before `test` returns.
        unsafe { self.search(task).1.as_ref() }.is_some_and(|entry| test(&entry.value))
    }

    /// Makes `entry` the entry of `task`, which must not have one yet. This does not sleep.
    pub(crate) fn insert(&self, task: &Task, entry: NewEntry<T>) -> Arc<Entry<T>> {
        let entry = Arc::<Entry<T>>::from(entry);
        let _lock = self.removed.lock();
        let key = task.as_ptr().cast();
        let bucket = self.bucket(key);
        entry.key.store(key, Relaxed);
        entry.next.store(bucket.load(Relaxed), Relaxed);
        bucket.store(Arc::into_raw(entry.clone()).cast_mut(), Release);
        entry
    }

    /// Unlinks `task`'s entry. A cursor may still point at it until the next [`Self::sweep`].
    pub(crate) fn remove(&self, task: &Task) {
        self.remove_within(task, |unlink| unlink());
    }

    /// Like [`Self::remove`], but the caller chooses the moment: `around` runs under the table's lock,
    /// and is passed a function that makes the change.
    pub(crate) fn remove_within(&self, task: &Task, around: impl FnOnce(&mut dyn FnMut())) {
        let removed = self.removed.lock();
        around(&mut || {
            // SAFETY: The guard `removed` holds the lock until after this closure has returned.
            let (link, pointer) = unsafe { self.search(task) };
            // SAFETY: The entry was linked when the search found it, and `sweep` cannot take it
            // without the lock, which is still held.
            if let Some(entry) = unsafe { pointer.as_ref() } {
                // The entry keeps its own link, for searches that have already reached it.
                link.store(entry.next.load(Relaxed), Release);
                entry
                    .key
                    .store(removed.swap(pointer, Relaxed).cast(), Relaxed);
            }
        });
    }

    /// Frees the entries that have been removed. This sleeps for two grace periods.
    pub(crate) fn sweep(&self) {
        let list = self.removed.lock().swap(ptr::null_mut(), Relaxed);
        if list.is_null() {
            return;
        }
        // After this no search can find these entries, so no cursor can come to point at one.
        synchronize_rcu();
        // No search follows their links any more, so each is marked by linking it to itself. Only
        // cursors at marked entries are cleared: the task of an entry that was removed later may be
        // about to charge its last slice through its cursor.
        let mut pointer = list;
        // SAFETY: The swap above gave this call the list, which holds a reference to each entry.
        while let Some(entry) = unsafe { pointer.as_ref() } {
            entry.next.store(pointer, Relaxed);
            pointer = entry.key.load(Relaxed).cast();
        }
        for (_, PerCpuState { cursor, .. }) in self.cpus.iter() {
            let _rcu = rcu::read_lock();
            let pointer = cursor.load(Acquire);
            // SAFETY: The pointer was read from a cursor under `_rcu`, and an entry is freed only a
            // grace period after the last cursor has left it.
            if unsafe { pointer.as_ref() }.is_some_and(|entry| entry.next.load(Relaxed) == pointer)
            {
                let _ = cursor.compare_exchange(pointer, ptr::null_mut(), Relaxed, Relaxed);
            }
        }
        // After this no CPU is still using an entry that it read from its cursor before the
        // clearing.
        synchronize_rcu();
        // SAFETY: This call owns the list's references, which are chained through `key`. No link or
        // cursor has led to the entries for a grace period.
        unsafe { free(list, |entry| entry.key.load(Relaxed).cast()) };
    }
}

/// Drops the table's reference to each entry of a list.
///
/// # Safety
///
/// The caller must own those references, and no reader may still depend on them. `next` must return
/// the entry after its argument, or null.
unsafe fn free<T>(mut list: *mut Entry<T>, next: impl Fn(&Entry<T>) -> *mut Entry<T>) {
    while !list.is_null() {
        // SAFETY: `insert` made this reference with `Arc::into_raw`, and the caller has handed it
        // over.
        let entry = unsafe { Arc::from_raw(list) };
        list = next(&entry);
    }
}

impl<T, L> Drop for TaskTable<T, L> {
    fn drop(&mut self) {
        let removed = self.removed.lock().load(Relaxed);
        // SAFETY: Every reader borrows the table, so none is left. Each entry is either in one
        // bucket or on the `removed` list, so its reference is dropped once.
        unsafe {
            free(removed, |entry| entry.key.load(Relaxed).cast());
            for bucket in self.buckets.iter() {
                free(bucket.load(Relaxed), |entry| entry.next.load(Relaxed));
            }
        }
    }
}
