// SPDX-License-Identifier: GPL-2.0

//! The module's single handler of overflow interrupts.
//!
//! Neither an NMI nor a per-CPU IRQ passes its handler a pointer of the caller's choice, so the
//! handler is kept in a static.

use super::cpu::Local;
use core::{
    ptr,
    sync::atomic::{
        AtomicPtr,
        Ordering::{AcqRel, Acquire, Release},
    },
};
use kernel::{prelude::*, sync::Arc};

/// The handler of an overflow interrupt.
pub(crate) trait Handler: Send + Sync + 'static {
    /// Handles the interrupt, and tells whether it was this handler's. On x86 this runs in an NMI.
    fn interrupted(&self, local: &Local) -> bool;
}

static HANDLER: AtomicPtr<()> = AtomicPtr::new(ptr::null_mut());

/// Keeps a handler in [`HANDLER`]. Only one can exist at a time.
///
/// # Invariants
///
/// `HANDLER` points to this value's `H`.
pub(super) struct Installed<H: Handler> {
    _handler: Arc<H>,
}

impl<H: Handler> Installed<H> {
    pub(super) fn new(handler: Arc<H>) -> Result<Self> {
        let pointer = Arc::as_ptr(&handler).cast_mut().cast();
        match HANDLER.compare_exchange(ptr::null_mut(), pointer, AcqRel, Acquire) {
            Ok(_) => Ok(Self { _handler: handler }),
            Err(_) => Err(EBUSY),
        }
    }

    /// Calls the handler.
    ///
    /// # Safety
    ///
    /// An `Installed<H>` lives throughout the call, and interrupts are off.
    pub(super) unsafe fn call() -> bool {
        // SAFETY: While an `Installed<H>` lives, `HANDLER` points to the `H` that it keeps alive.
        // The caller has interrupts off.
        unsafe { (*HANDLER.load(Acquire).cast::<H>()).interrupted(&Local::here()) }
    }
}

impl<H: Handler> Drop for Installed<H> {
    fn drop(&mut self) {
        HANDLER.store(ptr::null_mut(), Release);
    }
}
