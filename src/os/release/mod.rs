// SPDX-License-Identifier: GPL-2.0

//! What differs from one release of Linux to another. Kbuild looks for each feature in the kernel's
//! headers or Rust metadata, and sets a `has_` flag if it is there.

#[cfg(not(has_set_once))]
mod set_once;

use kernel::{bindings, fs::File, prelude::*, rbtree::RBTree, workqueue::Queue};

#[cfg(has_set_once)]
pub(crate) use kernel::sync::SetOnce;
#[cfg(not(has_set_once))]
pub(crate) use set_once::SetOnce;

#[cfg(all(CONFIG_X86, not(has_syscore_data)))]
pub(super) use super::bindings::{
    pmccount_register_syscore as register_syscore, pmccount_syscore as syscore,
    pmccount_syscore_ops as syscore_ops, pmccount_unregister_syscore as unregister_syscore,
};
#[cfg(all(CONFIG_X86, has_syscore_data))]
pub(super) use super::bindings::{register_syscore, syscore, syscore_ops, unregister_syscore};

#[cfg(has_local_interrupt_disable)]
pub(super) use kernel::interrupt::local_interrupt_disable;

/// Turns interrupts off until the result is dropped.
///
/// Dropping two results out of order would turn interrupts on too early, so this is private to `os`.
#[cfg(not(has_local_interrupt_disable))]
pub(super) fn local_interrupt_disable() -> kernel::types::ScopeGuard<c_ulong, impl FnOnce(c_ulong)>
{
    use super::bindings::{pmccount_irq_restore, pmccount_irq_save};

    // SAFETY: The only caller, `cpu::run_here`, keeps the guard in a local variable. So the flags are
    // restored on the same CPU, and nested guards are dropped innermost first.
    unsafe {
        kernel::types::ScopeGuard::new_with_data(pmccount_irq_save(), |flags| {
            pmccount_irq_restore(flags)
        })
    }
}

/// Passes `visit` the entries of `tree` in order, from the key `from` on, until it returns false.
/// Returns the key of the entry after that one, if there is any.
#[inline(always)]
pub(crate) fn visit_from<K: Ord + Copy, V>(
    tree: &mut RBTree<K, V>,
    from: K,
    mut visit: impl FnMut(&K, &mut V) -> bool,
) -> Option<K> {
    #[cfg(has_cursor_mut)]
    let mut cursor = tree.cursor_lower_bound_mut(&from)?;
    #[cfg(not(has_cursor_mut))]
    let mut cursor = tree.cursor_lower_bound(&from)?;
    loop {
        let (key, value) = cursor.current_mut();
        let goes_on = visit(key, value);
        cursor = cursor.move_next()?;
        if !goes_on {
            return Some(*cursor.current().0);
        }
    }
}

// Only some releases' crates wrap the C that the rest of this file uses, so it goes to C in all of them.

pub(crate) fn synchronize_rcu() {
    // SAFETY: `synchronize_rcu` takes no arguments, and only waits.
    unsafe { bindings::synchronize_rcu() };
}

/// The workqueue whose items run on any CPU.
pub(super) fn system_dfl() -> &'static Queue {
    // SAFETY: The queue is made early in the boot, and never destroyed.
    unsafe { Queue::from_raw(bindings::system_dfl_wq) }
}

/// Spins for some `microseconds`, which must be fewer than 1,000.
pub(crate) fn udelay(microseconds: u16) {
    // SAFETY: The shim only spins, which any context may do.
    unsafe { super::bindings::pmccount_udelay(microseconds.into()) };
}

/// This module, for the kernel to count references to.
pub(super) const fn this_module() -> *mut bindings::module {
    (&raw const bindings::__this_module).cast_mut()
}

/// Copies up to `size` of `bytes` from `position` on to a reader's `buffer`, and advances `position`.
pub(super) fn copy_to_reader(
    bytes: &[u8],
    position: &mut bindings::loff_t,
    buffer: *mut c_char,
    size: usize,
) -> isize {
    // SAFETY: `bytes` is readable for its length, and the call checks the user's address.
    unsafe {
        bindings::simple_read_from_buffer(
            buffer.cast(),
            size,
            position,
            bytes.as_ptr().cast(),
            bytes.len(),
        )
    }
}

/// Makes a misc device's file keep the module loaded if it has been `opened`, and returns that result.
///
/// Before Linux 7.3 the crate's operations name no owner, so the file is given a copy of them that
/// does. After a failure it is left with none, because the kernel goes on to look for their owner, and
/// by then the module may have been freed.
///
/// # Safety
///
/// The caller must be the `open` of the module's only misc device, and must return the result.
pub(super) unsafe fn keep_module_for<T>(file: &File, opened: Result<T>) -> Result<T> {
    static mut OWNED: bindings::file_operations = pin_init::zeroed();

    let (file, owned) = (file.as_ptr(), &raw mut OWNED);
    // SAFETY: `misc_mtx` is held, so the module cannot finish unloading, and the copy is made once,
    // before any file uses it. The kernel puts the reference after the file's release. After a failed
    // `open` it gives the operations only to `fops_put`, which accepts null.
    unsafe {
        if !(*(*file).f_op).owner.is_null() {
            return opened;
        }
        if opened.is_err() || !bindings::try_module_get(this_module()) {
            (*file).f_op = core::ptr::null();
            return opened.and(Err(ENODEV));
        }
        if (*owned).owner.is_null() {
            *owned = bindings::file_operations {
                owner: this_module(),
                ..*(*file).f_op
            };
        }
        (*file).f_op = owned;
    }
    opened
}
