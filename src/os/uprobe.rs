// SPDX-License-Identifier: GPL-2.0

//! A probe on the entry and the return of a function in a user's program.

use super::{address_space::AddressSpace, bindings};
use kernel::{
    error::{from_err_ptr, to_result},
    prelude::*,
    sync::Arc,
    task::Task,
    types::Opaque,
};

/// How a probed function has returned.
pub(crate) struct Return {
    /// The kernel's trampoline made a system call, as it does on x86-64, and did not trap.
    pub(crate) by_syscall: bool,
    /// The thread has stepped the function's first instruction: the kernel does not emulate it.
    pub(crate) stepped: bool,
}

/// What the kernel should do about a call that has hit the breakpoint.
pub(crate) enum Verdict {
    /// Report its return, with this cookie.
    Follow(u64),
    /// Do not report its return.
    Skip,
    /// The process is of no interest, and its breakpoint can go.
    Stranger,
}

/// A uprobe's handlers. Those for entry and return run in the task that hit the probe.
pub(crate) trait Probed: Send + Sync + 'static {
    /// Whether a process that maps the function should get the breakpoint.
    fn wants(&self, space: AddressSpace) -> bool;

    /// `task` has entered the function, with this stack pointer.
    fn entered(&self, task: &Task, stack: usize) -> Verdict;

    /// `task` has returned from it.
    fn returned(&self, task: &Task, cookie: u64, how: Return);
}

/// An executable or library that can be probed.
///
/// # Invariants
///
/// The path holds references to a file's dentry and mount.
pub(crate) struct Program(bindings::path);

// SAFETY: Any thread may put a path.
unsafe impl Send for Program {}

impl Program {
    /// Finds a regular file, as the current task sees it.
    pub(crate) fn find(name: &CStr) -> Result<Self> {
        let mut path = core::mem::MaybeUninit::uninit();
        // SAFETY: `name` is a C string. `path` is read only if `kern_path` succeeded, in which case
        // it has been filled in.
        let program = unsafe {
            to_result(bindings::kern_path(
                name.as_char_ptr(),
                bindings::PMCCOUNT_LOOKUP_FOLLOW,
                path.as_mut_ptr(),
            ))?;
            Self(path.assume_init())
        };
        // SAFETY: `kern_path` filled in the path, whose reference keeps the dentry alive.
        match unsafe { bindings::pmccount_is_regular(&program.0) } {
            true => Ok(program),
            false => Err(ENOEXEC),
        }
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // SAFETY: `kern_path` took these references, and only this `drop` puts them.
        unsafe { bindings::path_put(&self.0) };
    }
}

/// The kernel's consumer, followed by the handlers that its callbacks find from its address.
#[repr(C)]
struct Instance<T> {
    consumer: Opaque<bindings::uprobe_consumer>,
    owner: Arc<T>,
}

/// A registered uprobe. Dropping it waits for running handlers.
///
/// # Invariants
///
/// The instance's consumer is registered with `uprobe`, on the file that `_program` keeps.
pub(crate) struct Uprobe<T: Probed> {
    uprobe: *mut bindings::uprobe,
    instance: Pin<KBox<Instance<T>>>,
    _program: Program,
}

// SAFETY: The kernel does its own locking of the consumer, any thread may unregister it, and `T` is
// `Send` and `Sync`.
unsafe impl<T: Probed> Send for Uprobe<T> {}

impl<T: Probed> Uprobe<T> {
    /// Probes the function that starts `offset` bytes into `program`.
    pub(crate) fn new(program: Program, offset: u64, owner: Arc<T>) -> Result<Self> {
        let offset = i64::try_from(offset).map_err(|_| EINVAL)?;
        let consumer = Opaque::zeroed();
        let instance = KBox::pin(Instance { consumer, owner }, GFP_KERNEL)?;
        let consumer = core::ptr::from_ref(&*instance)
            .cast_mut()
            .cast::<bindings::uprobe_consumer>();
        // SAFETY: The consumer is the `Opaque` first field of a pinned instance that nothing else
        // uses yet. `drop` unregisters it before the instance or the file is released.
        let uprobe = from_err_ptr(unsafe {
            (*consumer).filter = Some(Self::filter);
            (*consumer).handler = Some(Self::enter);
            (*consumer).ret_handler = Some(Self::leave);
            bindings::pmccount_uprobe_register(&program.0, offset, consumer)
        })?;
        Ok(Self {
            uprobe,
            instance,
            _program: program,
        })
    }

    /// # Safety
    ///
    /// `consumer` must be the first field of an `Instance<T>` that is alive for `'a`.
    unsafe fn owner<'a>(consumer: *mut bindings::uprobe_consumer) -> &'a T {
        // SAFETY: `Instance` is `repr(C)` with the consumer first, so the two have the same
        // address. The caller guarantees that the instance is alive.
        unsafe { &(*consumer.cast::<Instance<T>>()).owner }
    }

    /// # Safety
    ///
    /// Only the kernel may call this, as the `filter` of a consumer that [`Self::new`] registered.
    unsafe extern "C" fn filter(
        consumer: *mut bindings::uprobe_consumer,
        mm: *mut bindings::mm_struct,
    ) -> bool {
        // SAFETY: The kernel passes the consumer that `new` registered, and `drop` waits for this
        // call before it frees the instance.
        unsafe { Self::owner(consumer) }.wants(AddressSpace::from_pointer(mm))
    }

    /// # Safety
    ///
    /// Only the kernel may call this, as the `handler` of a consumer that [`Self::new`] registered.
    unsafe extern "C" fn enter(
        consumer: *mut bindings::uprobe_consumer,
        registers: *mut bindings::pt_regs,
        cookie: *mut u64,
    ) -> c_int {
        // SAFETY: The kernel passes the consumer that `new` registered, which `drop` does not free
        // during the call, with the current task's registers and a cookie that only this call uses.
        let (owner, stack, cookie) = unsafe {
            (
                Self::owner(consumer),
                bindings::pmccount_user_stack(registers),
                &mut *cookie,
            )
        };
        match owner.entered(current!(), stack) {
            Verdict::Follow(value) => {
                *cookie = value;
                0
            }
            Verdict::Skip => bindings::UPROBE_HANDLER_IGNORE as c_int,
            Verdict::Stranger => bindings::UPROBE_HANDLER_REMOVE as c_int,
        }
    }

    /// # Safety
    ///
    /// Only the kernel may call this, as the `ret_handler` of a consumer that [`Self::new`]
    /// registered.
    unsafe extern "C" fn leave(
        consumer: *mut bindings::uprobe_consumer,
        function: c_ulong,
        registers: *mut bindings::pt_regs,
        cookie: *mut u64,
    ) -> c_int {
        // SAFETY: The kernel passes the consumer that `new` registered, which `drop` does not free
        // during the call, with the current task's registers and a valid or null cookie. A task in
        // a uprobe handler has the `utask` that `pmccount_last_stepped` reads.
        let (owner, cookie, how) = unsafe {
            let how = Return {
                by_syscall: bindings::pmccount_returns_by_syscall(registers),
                stepped: bindings::pmccount_last_stepped() == function,
            };
            (Self::owner(consumer), cookie.as_ref(), how)
        };
        if let Some(&cookie) = cookie {
            owner.returned(current!(), cookie, how);
        }
        0
    }
}

impl<T: Probed> Drop for Uprobe<T> {
    fn drop(&mut self) {
        // SAFETY: `new` registered this consumer on this uprobe, and only this `drop` unregisters
        // it. The call waits for running handlers, and the instance and the file are released after
        // it.
        unsafe { bindings::pmccount_uprobe_unregister(self.uprobe, self.instance.consumer.get()) };
    }
}
