// SPDX-License-Identifier: GPL-2.0

//! What differs from one release of Linux to another. Kbuild sets `linux_7_2` when it builds for
//! 7.2.

pub(crate) use this::*;

#[cfg(not(linux_7_2))]
mod this {
    pub(in crate::os) use kernel::interrupt::local_interrupt_disable;
    use kernel::{bindings, fs::File, prelude::*};
    pub(crate) use kernel::{sync::rcu::synchronize_rcu, workqueue::system_dfl};

    /// Tells `smp_call_function_single` to wait.
    pub(crate) const WAIT: bool = true;

    /// This module, for the kernel to count references to.
    pub(crate) const fn this_module() -> *mut bindings::module {
        kernel::module::this_module::<crate::LocalModule>().as_ptr()
    }

    /// Makes a misc device's open file keep the module loaded. This release does that itself.
    ///
    /// # Safety
    ///
    /// The caller must be the `open` of the module's only misc device, and must then succeed.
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
    ///
    /// Dropping two results out of order would turn interrupts on too early, so this is private to
    /// `os`.
    pub(in crate::os) fn local_interrupt_disable() -> ScopeGuard<c_ulong, impl FnOnce(c_ulong)> {
        // SAFETY: The only caller, `cpu::run_here`, keeps the guard in a local variable. So the
        // flags are restored on the same CPU, and nested guards are dropped innermost first.
        unsafe {
            ScopeGuard::new_with_data(shims::pmccount_irq_save(), |flags| {
                shims::pmccount_irq_restore(flags)
            })
        }
    }

    pub(crate) fn synchronize_rcu() {
        // SAFETY: `synchronize_rcu` takes no arguments, and only waits.
        unsafe { bindings::synchronize_rcu() };
    }

    pub(crate) const fn this_module() -> *mut bindings::module {
        (&raw const bindings::__this_module).cast_mut()
    }

    /// Makes a misc device's open file keep the module loaded. The `kernel` crate's operations name
    /// no owner here, so the file is given a copy of them that does.
    ///
    /// # Safety
    ///
    /// The caller must be the `open` of the module's only misc device, and must then succeed.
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
