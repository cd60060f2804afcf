// SPDX-License-Identifier: GPL-2.0

//! Notice of a CPU losing its registers: in deep idle on Arm, and in suspend everywhere.

use super::{bindings, cpu::Local};
use kernel::{alloc::AllocError, prelude::*, sync::Arc, types::Opaque};

/// Something that keeps state in a CPU's registers. No task is switched between the two calls.
pub(crate) trait Power: Send + Sync + 'static {
    /// Whether to be told before perf's driver and the others here. On x86, where perf's is never
    /// told, that takes being registered after them.
    #[cfg_attr(CONFIG_X86, allow(dead_code))]
    const IS_EARLY: bool = false;

    /// The CPU may be about to lose power.
    fn sleep(&self, local: &Local);

    /// The CPU is back, or never went. This can come without [`Self::sleep`].
    fn wake(&self, local: &Local);
}

#[cfg(CONFIG_X86)]
type Notifier = bindings::syscore;
#[cfg(any(CONFIG_ARM64, CONFIG_ARM))]
type Notifier = bindings::notifier_block;

#[repr(C)]
struct Instance<T> {
    notifier: Opaque<Notifier>,
    owner: Arc<T>,
}

/// # Invariants
///
/// The instance's notifier is registered.
pub(crate) struct Registration<T: Power>(Pin<KBox<Instance<T>>>);

// SAFETY: The kernel locks the notifier for itself, and any thread may unregister it.
unsafe impl<T: Power> Send for Registration<T> {}
// SAFETY: A shared reference gives access to nothing.
unsafe impl<T: Power> Sync for Registration<T> {}

impl<T: Power> Registration<T> {
    /// Calls `owner` from now on.
    pub(crate) fn new(owner: Arc<T>) -> Result<Self, AllocError> {
        let notifier = Opaque::zeroed();
        let instance = KBox::pin(Instance { notifier, owner }, GFP_KERNEL)?;
        // SAFETY: The instance is pinned, and `drop` unregisters it before it is freed.
        unsafe { Instance::<T>::register(core::ptr::from_ref(&*instance).cast_mut().cast()) };
        Ok(Self(instance))
    }
}

impl<T: Power> Drop for Registration<T> {
    fn drop(&mut self) {
        // SAFETY: By the invariant. A suspend calls its handlers with one CPU and interrupts off,
        // so it cannot overlap this.
        #[cfg(CONFIG_X86)]
        unsafe {
            bindings::unregister_syscore(self.0.notifier.get())
        };
        #[cfg(all(any(CONFIG_ARM64, CONFIG_ARM), CONFIG_CPU_PM))]
        {
            // SAFETY: By the invariant.
            unsafe { bindings::cpu_pm_unregister_notifier(self.0.notifier.get()) };
            // Not every release waits for notifications in progress. They have interrupts off.
            super::cpu::run_on_each(|_| {});
        }
    }
}

#[cfg(CONFIG_X86)]
impl<T: Power> Instance<T> {
    const OPERATIONS: &'static bindings::syscore_ops = &bindings::syscore_ops {
        suspend: Some(Self::suspend),
        resume: Some(Self::resume),
        shutdown: None,
    };

    /// # Safety
    ///
    /// `notifier` starts an `Instance<T>` that stays in place until it is unregistered.
    unsafe fn register(notifier: *mut Notifier) {
        // SAFETY: By the function's requirements.
        unsafe {
            (*notifier).ops = Self::OPERATIONS;
            (*notifier).data = notifier.cast();
            bindings::register_syscore(notifier);
        }
    }

    /// # Safety
    ///
    /// `this` is a live instance, and interrupts are off.
    unsafe extern "C" fn suspend(this: *mut c_void) -> c_int {
        // SAFETY: By the function's requirements.
        unsafe { (*this.cast::<Self>()).owner.sleep(&Local::here()) };
        0
    }

    /// # Safety
    ///
    /// `this` is a live instance, and interrupts are off.
    unsafe extern "C" fn resume(this: *mut c_void) {
        // SAFETY: By the function's requirements.
        unsafe { (*this.cast::<Self>()).owner.wake(&Local::here()) };
    }
}

#[cfg(any(CONFIG_ARM64, CONFIG_ARM))]
impl<T: Power> Instance<T> {
    /// # Safety
    ///
    /// `notifier` starts an `Instance<T>` that stays in place until it is unregistered.
    unsafe fn register(notifier: *mut Notifier) {
        // SAFETY: By the function's requirements.
        unsafe {
            (*notifier).notifier_call = Some(Self::notify);
            (*notifier).priority = T::IS_EARLY.into();
        }
        // SAFETY: As above. It fails only for a notifier that is registered already.
        #[cfg(CONFIG_CPU_PM)]
        unsafe {
            bindings::cpu_pm_register_notifier(notifier)
        };
    }

    /// # Safety
    ///
    /// `notifier` starts a live instance, and interrupts are off.
    unsafe extern "C" fn notify(notifier: *mut Notifier, event: c_ulong, _: *mut c_void) -> c_int {
        // SAFETY: By the function's requirements.
        let (owner, local) = unsafe { (&(*notifier.cast::<Self>()).owner, Local::here()) };
        match event as bindings::cpu_pm_event {
            bindings::CPU_PM_ENTER => owner.sleep(&local),
            bindings::CPU_PM_EXIT | bindings::CPU_PM_ENTER_FAILED => owner.wake(&local),
            _ => {}
        }
        bindings::NOTIFY_OK as c_int
    }
}
