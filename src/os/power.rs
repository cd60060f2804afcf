// SPDX-License-Identifier: GPL-2.0

//! Notifiers for a CPU that may lose its registers: `cpu_pm` on Arm, for deep idle and suspend, and
//! `syscore` on x86, for suspend.

#[cfg(any(CONFIG_ARM64, CONFIG_ARM))]
use super::bindings;
use super::cpu::Local;
use kernel::{alloc::AllocError, prelude::*, sync::Arc, types::Opaque};

/// The callbacks of a [`Registration`]. No context switch happens between `sleep` and `wake`.
pub(crate) trait Power: Send + Sync + 'static {
    /// On Arm, whether to be called before the notifiers of default priority, which include perf's.
    /// x86 has no priorities: there the last to be registered is the first to hear of a suspend.
    #[cfg_attr(CONFIG_X86, allow(dead_code))]
    const IS_EARLY: bool = false;

    /// The CPU may be about to lose power.
    fn sleep(&self, local: &Local);

    /// The CPU has power again, or never lost it. This can be called without [`Self::sleep`].
    fn wake(&self, local: &Local);
}

#[cfg(CONFIG_X86)]
type Notifier = super::release::syscore;
#[cfg(any(CONFIG_ARM64, CONFIG_ARM))]
type Notifier = bindings::notifier_block;

#[repr(C)]
struct Instance<T> {
    notifier: Opaque<Notifier>,
    owner: Arc<T>,
}

/// Calls a [`Power`] until it is dropped. The drop waits for calls in progress.
///
/// # Invariants
///
/// The instance's notifier is registered, and only this value's `drop` unregisters it.
pub(crate) struct Registration<T: Power>(Pin<KBox<Instance<T>>>);

// SAFETY: The kernel uses the notifier only under its own locks, and any thread may unregister it.
unsafe impl<T: Power> Send for Registration<T> {}
// SAFETY: The type has no method that takes `&self`.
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
        // SAFETY: `new` registered the notifier. A suspend calls its handlers with one CPU online
        // and interrupts off, so no call can overlap this one.
        #[cfg(CONFIG_X86)]
        unsafe {
            super::release::unregister_syscore(self.0.notifier.get())
        };
        #[cfg(all(any(CONFIG_ARM64, CONFIG_ARM), CONFIG_CPU_PM))]
        {
            // SAFETY: `new` registered the notifier, and it stays allocated until the wait below.
            unsafe { bindings::cpu_pm_unregister_notifier(self.0.notifier.get()) };
            // Not every kernel release waits for notifiers that are running. They run with
            // interrupts off, so an IPI to each CPU does.
            super::rounds::run_on_each(&|_| {});
        }
    }
}

#[cfg(CONFIG_X86)]
impl<T: Power> Instance<T> {
    const OPERATIONS: &'static super::release::syscore_ops = &super::release::syscore_ops {
        suspend: Some(Self::suspend),
        resume: Some(Self::resume),
        shutdown: None,
    };

    /// # Safety
    ///
    /// `notifier` starts an `Instance<T>` that stays in place until it is unregistered.
    unsafe fn register(notifier: *mut Notifier) {
        // SAFETY: The caller passes a notifier that is allocated, unused and will stay in place.
        unsafe {
            (*notifier).ops = Self::OPERATIONS;
            (*notifier).data = notifier.cast();
            super::release::register_syscore(notifier);
        }
    }

    /// # Safety
    ///
    /// `this` is a live instance, and interrupts are off.
    unsafe extern "C" fn suspend(this: *mut c_void) -> c_int {
        // SAFETY: The caller passes a live instance, and has interrupts off.
        unsafe { (*this.cast::<Self>()).owner.sleep(&Local::here()) };
        0
    }

    /// # Safety
    ///
    /// `this` is a live instance, and interrupts are off.
    unsafe extern "C" fn resume(this: *mut c_void) {
        // SAFETY: The caller passes a live instance, and has interrupts off.
        unsafe { (*this.cast::<Self>()).owner.wake(&Local::here()) };
    }
}

#[cfg(any(CONFIG_ARM64, CONFIG_ARM))]
impl<T: Power> Instance<T> {
    /// # Safety
    ///
    /// `notifier` starts an `Instance<T>` that stays in place until it is unregistered.
    unsafe fn register(notifier: *mut Notifier) {
        // SAFETY: The caller passes a notifier that is allocated, unused and will stay in place.
        unsafe {
            (*notifier).notifier_call = Some(Self::notify);
            (*notifier).priority = T::IS_EARLY.into();
        }
        // SAFETY: The notifier has its callback, and stays in place until it is unregistered. The
        // call fails only for a notifier that is registered already.
        #[cfg(CONFIG_CPU_PM)]
        unsafe {
            bindings::cpu_pm_register_notifier(notifier)
        };
    }

    /// # Safety
    ///
    /// `notifier` starts a live instance, and interrupts are off.
    unsafe extern "C" fn notify(notifier: *mut Notifier, event: c_ulong, _: *mut c_void) -> c_int {
        // SAFETY: The caller passes a live instance, and has interrupts off.
        let (owner, local) = unsafe { (&(*notifier.cast::<Self>()).owner, Local::here()) };
        match event as bindings::cpu_pm_event {
            bindings::CPU_PM_ENTER => owner.sleep(&local),
            bindings::CPU_PM_EXIT | bindings::CPU_PM_ENTER_FAILED => owner.wake(&local),
            _ => {}
        }
        bindings::NOTIFY_OK as c_int
    }
}
