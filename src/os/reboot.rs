// SPDX-License-Identifier: GPL-2.0

//! The notifier for a reboot, a power-off or a kexec.

use super::bindings::{self, notifier_block};
use kernel::{alloc::AllocError, prelude::*, sync::Arc, types::Opaque};

/// The callback of a [`RebootNotifier`].
pub(crate) trait BeforeReboot: Send + Sync + 'static {
    /// The kernel is about to stop. All CPUs are still running, and this can sleep.
    fn shutting_down(&self);
}

#[repr(C)]
struct Instance<T> {
    notifier: Opaque<notifier_block>,
    owner: Arc<T>,
}

/// Calls a [`BeforeReboot`] until it is dropped. The drop waits for a call in progress.
///
/// # Invariants
///
/// The instance's notifier is registered, and only this value's `drop` unregisters it.
pub(crate) struct RebootNotifier<T: BeforeReboot>(Pin<KBox<Instance<T>>>);

// SAFETY: The kernel uses the notifier only under its own lock, and any thread may unregister it.
unsafe impl<T: BeforeReboot> Send for RebootNotifier<T> {}
// SAFETY: The type has no method that takes `&self`.
unsafe impl<T: BeforeReboot> Sync for RebootNotifier<T> {}

impl<T: BeforeReboot> RebootNotifier<T> {
    /// Calls `owner` from now on.
    pub(crate) fn new(owner: Arc<T>) -> Result<Self, AllocError> {
        let notifier = Opaque::<notifier_block>::zeroed();
        let instance = KBox::pin(Instance { notifier, owner }, GFP_KERNEL)?;
        let notifier = core::ptr::from_ref(&*instance)
            .cast_mut()
            .cast::<notifier_block>();
        // SAFETY: The notifier starts a pinned instance, and `drop` unregisters it before that is
        // freed. The call fails only for a notifier that is registered already.
        unsafe {
            (*notifier).notifier_call = Some(Self::notify);
            bindings::register_reboot_notifier(notifier);
        }
        Ok(Self(instance))
    }

    /// # Safety
    ///
    /// `notifier` starts a live `Instance<T>`.
    unsafe extern "C" fn notify(
        notifier: *mut notifier_block,
        _: c_ulong,
        _: *mut c_void,
    ) -> c_int {
        // SAFETY: The caller passes the start of a live instance.
        unsafe { &(*notifier.cast::<Instance<T>>()).owner }.shutting_down();
        bindings::NOTIFY_OK as c_int
    }
}

impl<T: BeforeReboot> Drop for RebootNotifier<T> {
    fn drop(&mut self) {
        // SAFETY: `new` registered the notifier. The call takes the chain's semaphore for writing,
        // so no callback is running once it returns.
        unsafe { bindings::unregister_reboot_notifier(self.0.notifier.get()) };
    }
}
