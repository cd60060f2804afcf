// SPDX-License-Identifier: GPL-2.0

//! What differs from one release of Linux to another. Kbuild sets `linux_7_2` for that one.

pub(crate) use this::*;

#[cfg(not(linux_7_2))]
mod this {
    use kernel::{bindings, fs::File, prelude::*};
    pub(crate) use kernel::{
        interrupt::local_interrupt_disable, sync::rcu::synchronize_rcu, workqueue::system_dfl,
    };

    /// Tells `smp_call_function_single` to wait.
    pub(crate) const WAIT: bool = true;

    /// This module, for the kernel to count references to.
    pub(crate) const fn this_module() -> *mut bindings::module {
        kernel::module::this_module::<crate::LocalModule>().as_ptr()
    }

    /// Has a misc device's file keep the module loaded, which it does already.
    ///
    /// # Safety
    ///
    /// `file` is in the `open` of the module's only misc device, which then succeeds.
    pub(crate) unsafe fn keep_module_for(_file: &File) -> Result {
        Ok(())
    }
}

#[cfg(linux_7_2)]
mod this {
    use crate::os::bindings as shims;
    pub(crate) use kernel::workqueue::system_unbound as system_dfl;
    use kernel::{bindings, fs::File, prelude::*, types::ScopeGuard};

    pub(crate) const WAIT: c_int = 1;

    /// Turns interrupts off until the result is dropped.
    pub(crate) fn local_interrupt_disable() -> ScopeGuard<c_ulong, impl FnOnce(c_ulong)> {
        // SAFETY: The callers drop it on the same CPU, in the order of their calls.
        unsafe {
            ScopeGuard::new_with_data(shims::pmccount_irq_save(), |flags| {
                shims::pmccount_irq_restore(flags)
            })
        }
    }

    pub(crate) fn synchronize_rcu() {
        // SAFETY: The call has no requirements but that the caller can sleep.
        unsafe { bindings::synchronize_rcu() };
    }

    pub(crate) const fn this_module() -> *mut bindings::module {
        (&raw const bindings::__this_module).cast_mut()
    }

    /// Has a misc device's file keep the module loaded. The `kernel` crate's operations name no
    /// owner here, so the file is given a copy of them that does.
    ///
    /// # Safety
    ///
    /// `file` is in the `open` of the module's only misc device, which then succeeds.
    pub(crate) unsafe fn keep_module_for(file: &File) -> Result {
        static mut OWNED: bindings::file_operations = pin_init::zeroed();

        let (file, owned) = (file.as_ptr(), &raw mut OWNED);
        // SAFETY: `misc_mtx` is held, so the module cannot finish unloading, and the copy is made
        // once, before any file uses it. The kernel puts the reference after the file's release.
        unsafe {
            if !bindings::try_module_get(this_module()) {
                return Err(ENODEV);
            }
            if (*owned).owner.is_null() {
                *owned = bindings::file_operations {
                    owner: this_module(),
                    ..*(*file).f_op
                };
            }
            (*file).f_op = owned;
        }
        Ok(())
    }
}
