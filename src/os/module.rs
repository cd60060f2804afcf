// SPDX-License-Identifier: GPL-2.0

//! This module's own state and reference count.

use super::{bindings, release::this_module};
use kernel::{
    prelude::*,
    time::{delay::fsleep, Delta},
};

/// How many milliseconds [`wait_until_loaded`] waits at most.
const PATIENCE_MS: u32 = 200;

/// Succeeds once the load of this module can no longer fail. Every `open` calls it first.
///
/// An open file keeps a loaded module in memory, but the kernel frees a module whose `init` has
/// failed whatever its reference count. Closing such a file would then run freed code. The wait has
/// a limit because a failing `init` removes its files, and that in turn waits for the `open`.
pub(crate) fn wait_until_loaded() -> Result {
    for _ in 0..PATIENCE_MS {
        // SAFETY: The call only reads this module's state, and the module's code is running.
        if unsafe { bindings::pmccount_is_loaded() } {
            return Ok(());
        }
        fsleep(Delta::from_millis(1));
    }
    Err(EAGAIN)
}

/// A reference that keeps this module loaded.
///
/// # Invariants
///
/// The value owns one count of the module's reference count.
pub(crate) struct Reference(());

impl Reference {
    /// Takes a reference, unless the module is being unloaded.
    pub(crate) fn new() -> Result<Self> {
        // SAFETY: `this_module` points to the module whose code is running.
        match unsafe { kernel::bindings::try_module_get(this_module()) } {
            true => Ok(Self(())),
            false => Err(ENODEV),
        }
    }

    /// Gives the reference up.
    ///
    /// # Safety
    ///
    /// Something else keeps the module loaded until the caller has returned from the module's code.
    pub(crate) unsafe fn put(self) {
        // SAFETY: `new` took the count that this gives back, and the caller keeps the code loaded.
        unsafe { kernel::bindings::module_put(this_module()) };
    }
}
