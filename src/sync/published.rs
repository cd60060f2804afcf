// SPDX-License-Identifier: GPL-2.0

//! An optional `Arc` that context switches read without a lock, and that can be replaced meanwhile.

use crate::os::{
    atomic_context::interrupts_are_off,
    cpu::{self, HotplugLock, Local},
};
use core::{
    marker::PhantomData,
    ptr,
    sync::atomic::{
        AtomicPtr,
        Ordering::{AcqRel, Acquire},
    },
};
use kernel::sync::Arc;

/// Works like an RCU pointer whose readers have interrupts off. The grace period is an IPI to each
/// CPU.
///
/// # Invariants
///
/// The pointer is null, or a reference from [`Arc::into_raw`] that this value owns.
pub(crate) struct Published<T>(AtomicPtr<T>, PhantomData<Arc<T>>);

impl<T> Published<T> {
    /// Makes a pointer with no value published.
    pub(crate) fn new() -> Self {
        Self(AtomicPtr::default(), PhantomData)
    }

    /// Borrows the value for as long as this CPU keeps its interrupts off.
    #[inline(always)]
    pub(crate) fn get<'a>(&'a self, _: &'a Local) -> Option<&'a T> {
        // SAFETY: A pointer that is not null holds a reference. `set` gives that up only once every
        // CPU has had its interrupts on, and they stay off here for all of `'a`.
        unsafe { self.0.load(Acquire).as_ref() }
    }

    /// Replaces the value. If there was one, this interrupts every CPU, and on return none is using
    /// it.
    ///
    /// A caller with interrupts off could itself be borrowing the old value, which is then leaked.
    pub(crate) fn set(&self, value: Option<Arc<T>>, _: &HotplugLock) {
        let new = value.map_or(ptr::null(), Arc::into_raw);
        let old = self.0.swap(new.cast_mut(), AcqRel);
        if !old.is_null() && !interrupts_are_off() {
            // With hotplug held off, every CPU that could be using the old value is online, and
            // answers.
            cpu::run_on_each(|_| ());
            // SAFETY: The swap has taken over the reference from `Arc::into_raw`. Every CPU, this
            // one included, has had its interrupts on since then, so no borrow from `get` is left.
            drop(unsafe { Arc::from_raw(old) });
        }
    }
}

impl<T> Drop for Published<T> {
    fn drop(&mut self) {
        let pointer = *self.0.get_mut();
        if !pointer.is_null() {
            // SAFETY: `set` made the pointer with `Arc::into_raw`, and `self` still owns that
            // reference. Every reader borrows `self`, so none is left.
            drop(unsafe { Arc::from_raw(pointer) });
        }
    }
}
