// SPDX-License-Identifier: GPL-2.0

//! An optional `Arc` that context switches read without a lock, and that can be replaced meanwhile.

use crate::os::{
    atomic_context::interrupts_are_off,
    cpu::{HotplugLock, Local},
    rounds,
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
/// Each pointer is null, or a reference from [`Arc::into_raw`] that this value owns.
pub(crate) struct Published<T> {
    value: AtomicPtr<T>,
    /// A value that has been withdrawn, and that a reader may still be using.
    withdrawn: AtomicPtr<T>,
    _owns: PhantomData<Arc<T>>,
}

/// # Safety
///
/// `pointer` is null, or a reference from [`Arc::into_raw`] that the caller owns and no reader is using.
unsafe fn release<T>(pointer: *mut T) {
    if !pointer.is_null() {
        // SAFETY: The caller hands over the reference.
        drop(unsafe { Arc::from_raw(pointer) });
    }
}

impl<T> Published<T> {
    /// Makes a pointer with no value published.
    pub(crate) fn new() -> Self {
        Self {
            value: AtomicPtr::default(),
            withdrawn: AtomicPtr::default(),
            _owns: PhantomData,
        }
    }

    /// Borrows the value for as long as this CPU keeps its interrupts off.
    #[inline(always)]
    pub(crate) fn get<'a>(&'a self, _: &'a Local) -> Option<&'a T> {
        // SAFETY: A pointer that is not null holds a reference. `set` gives that up only once every
        // CPU has had its interrupts on, and they stay off here for all of `'a`.
        unsafe { self.value.load(Acquire).as_ref() }
    }

    /// Replaces the value, and then runs `action` on every online CPU. On return none is using an earlier value.
    ///
    /// A caller with interrupts off could itself be borrowing one, which is then leaked.
    pub(crate) fn set(
        &self,
        value: Option<Arc<T>>,
        _: &HotplugLock,
        action: &(dyn Fn(&Local) + Sync),
    ) {
        let new = value.map_or(ptr::null(), Arc::into_raw);
        let old = [
            self.withdrawn.swap(ptr::null_mut(), AcqRel),
            self.value.swap(new.cast_mut(), AcqRel),
        ];
        if !interrupts_are_off() {
            // With hotplug held off, every CPU that could be using an old value is online, and answers.
            rounds::run_on_each(action);
            for pointer in old {
                // SAFETY: The swaps have taken over the references. Every CPU, this one included, has had its
                // interrupts on since then, so no borrow from `get` is left.
                unsafe { release(pointer) };
            }
        }
    }

    /// Takes the value away, and interrupts nobody. It is dropped at the next [`Self::set`].
    ///
    /// A call that overlaps one of that could leak a value.
    pub(crate) fn withdraw(&self) {
        let old = self.value.swap(ptr::null_mut(), AcqRel);
        if !old.is_null() {
            self.withdrawn.swap(old, AcqRel);
        }
    }
}

impl<T> Drop for Published<T> {
    fn drop(&mut self) {
        for pointer in [*self.value.get_mut(), *self.withdrawn.get_mut()] {
            // SAFETY: `self` owns the reference. Every reader borrows `self`, so none is left.
            unsafe { release(pointer) };
        }
    }
}
