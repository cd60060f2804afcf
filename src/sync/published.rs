// SPDX-License-Identifier: GPL-2.0

//! A value that comes and goes while context switches use it.

use crate::os::cpu::{self, HotplugLock, Local};
use core::{
    marker::PhantomData,
    ptr,
    sync::atomic::{
        AtomicPtr,
        Ordering::{AcqRel, Acquire},
    },
};
use kernel::sync::Arc;

/// # Invariants
///
/// The pointer is null, or a reference from [`Arc::into_raw`] that this value owns.
pub(crate) struct Published<T>(AtomicPtr<T>, PhantomData<Arc<T>>);

impl<T> Published<T> {
    /// Starts with nothing.
    pub(crate) fn new() -> Self {
        Self(AtomicPtr::default(), PhantomData)
    }

    /// The value.
    #[inline(always)]
    pub(crate) fn get<'a>(&'a self, _: &'a Local) -> Option<&'a T> {
        // SAFETY: `set` keeps the reference until this CPU has had its interrupts on.
        unsafe { self.0.load(Acquire).as_ref() }
    }

    /// Replaces the value. On return no CPU is using the old one. It does not sleep.
    pub(crate) fn set(&self, value: Option<Arc<T>>, _: &HotplugLock) {
        let new = value.map_or(ptr::null(), Arc::into_raw);
        let old = self.0.swap(new.cast_mut(), AcqRel);
        if !old.is_null() {
            // With hotplug held off, every CPU that can be switching is online, and answers.
            cpu::run_on_each(|_| ());
            // SAFETY: By the invariant, and no reader is left.
            drop(unsafe { Arc::from_raw(old) });
        }
    }
}

impl<T> Drop for Published<T> {
    fn drop(&mut self) {
        let pointer = *self.0.get_mut();
        if !pointer.is_null() {
            // SAFETY: By the invariant. Every reader borrows this value, so none is left.
            drop(unsafe { Arc::from_raw(pointer) });
        }
    }
}
