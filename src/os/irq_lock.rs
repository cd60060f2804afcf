// SPDX-License-Identifier: GPL-2.0

//! A spinlock that is taken with `spin_lock_irqsave`, which the `kernel` crate lacks.

use super::bindings;
use core::cell::UnsafeCell;
use kernel::{prelude::*, types::Opaque};

/// A lock that the cgroup tracepoints and an ordinary `irq_work` may take. Whoever holds it may
/// allocate without sleeping. All such locks are of one lockdep class, so they must not nest.
#[pin_data]
pub(crate) struct IrqLock<T> {
    #[pin]
    lock: Opaque<bindings::spinlock_t>,
    value: UnsafeCell<T>,
}

// SAFETY: A spinlock belongs to no thread, and the value is `Send`.
unsafe impl<T: Send> Send for IrqLock<T> {}
// SAFETY: Only the holder of the lock reaches the value, which is `Send`.
unsafe impl<T: Send> Sync for IrqLock<T> {}

impl<T> IrqLock<T> {
    /// Makes the lock, around `value`.
    pub(crate) fn new(value: T) -> impl PinInit<Self> {
        pin_init!(Self {
            // SAFETY: `ffi_init` passes a pointer to pinned memory with room for a lock.
            lock <- Opaque::ffi_init(|lock| unsafe { bindings::pmccount_lock_init(lock) }),
            value: UnsafeCell::new(value),
        })
    }

    /// Runs `action` on the value, under the lock.
    pub(crate) fn with<R>(&self, action: impl FnOnce(&mut T) -> R) -> R {
        // SAFETY: `new` initialised the lock. It is held from before the reference is made until
        // after `action`, which cannot keep that reference.
        unsafe {
            let flags = bindings::pmccount_lock_irqsave(self.lock.get());
            let result = action(&mut *self.value.get());
            bindings::pmccount_unlock_irqrestore(self.lock.get(), flags);
            result
        }
    }
}
