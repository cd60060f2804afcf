// SPDX-License-Identifier: GPL-2.0

//! The notifiers for a reboot and for the loading of KVM.

use super::bindings::{self, notifier_block};
use kernel::{alloc::AllocError, prelude::*, sync::Arc, types::Opaque};

/// What a [`Notifier`] listens for.
#[derive(Clone, Copy)]
pub(crate) enum Notice {
    /// The kernel is about to reboot, power off or kexec. All CPUs are still running.
    Reboot,
    /// The init function of `kvm_intel` or `kvm_amd` has just succeeded.
    KvmLoaded,
}

/// The callback of a [`Notifier`].
pub(crate) trait Listener: Send + Sync + 'static {
    /// This can sleep.
    fn notified(&self, notice: Notice);
}

#[repr(C)]
struct Instance<T> {
    notifier: Opaque<notifier_block>,
    notice: Notice,
    owner: Arc<T>,
}

/// Calls a [`Listener`] until it is dropped. The drop waits for a call in progress.
///
/// # Invariants
///
/// The instance's notifier is registered, and only this value's `drop` unregisters it.
pub(crate) struct Notifier<T: Listener>(Pin<KBox<Instance<T>>>);

// SAFETY: The kernel uses the notifier only under its own lock, and any thread may unregister it.
unsafe impl<T: Listener> Send for Notifier<T> {}
// SAFETY: The type has no method that takes `&self`.
unsafe impl<T: Listener> Sync for Notifier<T> {}

impl<T: Listener> Notifier<T> {
    /// Calls `owner` from now on.
    pub(crate) fn new(notice: Notice, owner: Arc<T>) -> Result<Self, AllocError> {
        let notifier = Opaque::<notifier_block>::zeroed();
        let instance = KBox::pin(
            Instance {
                notifier,
                notice,
                owner,
            },
            GFP_KERNEL,
        )?;
        let notifier = core::ptr::from_ref(&*instance)
            .cast_mut()
            .cast::<notifier_block>();
        // SAFETY: The notifier starts a pinned instance, and `drop` unregisters it before that is
        // freed. The call fails only for a notifier that is registered already.
        unsafe {
            (*notifier).notifier_call = Some(Self::notify);
            match notice {
                Notice::Reboot => bindings::register_reboot_notifier(notifier),
                Notice::KvmLoaded => bindings::register_module_notifier(notifier),
            };
        }
        Ok(Self(instance))
    }

    /// # Safety
    ///
    /// `notifier` starts a live `Instance<T>`, and the other arguments are those of its chain.
    unsafe extern "C" fn notify(
        notifier: *mut notifier_block,
        action: c_ulong,
        data: *mut c_void,
    ) -> c_int {
        // SAFETY: The caller passes the start of a live instance.
        let instance = unsafe { &*notifier.cast::<Instance<T>>() };
        let applies = match instance.notice {
            Notice::Reboot => true,
            // SAFETY: The chain for modules passes a module, which lasts until it returns.
            Notice::KvmLoaded => unsafe { bindings::pmccount_is_kvm_going_live(action, data) },
        };
        if applies {
            instance.owner.notified(instance.notice);
        }
        bindings::NOTIFY_OK as c_int
    }
}

impl<T: Listener> Drop for Notifier<T> {
    fn drop(&mut self) {
        // SAFETY: `new` registered the notifier. The call takes the chain's semaphore for writing,
        // so no callback is running once it returns.
        unsafe {
            match self.0.notice {
                Notice::Reboot => bindings::unregister_reboot_notifier(self.0.notifier.get()),
                Notice::KvmLoaded => bindings::unregister_module_notifier(self.0.notifier.get()),
            }
        };
    }
}
