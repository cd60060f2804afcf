// SPDX-License-Identifier: GPL-2.0

//! Probes on instructions of a user's program.

use super::{address_space::AddressSpace, bindings};
use kernel::{
    error::{from_err_ptr, to_result},
    prelude::*,
    sync::{Arc, Mutex},
    task::Task,
    types::Opaque,
};

/// The state of a thread at a breakpoint.
pub(crate) struct Hit {
    pub(crate) address: usize,
    pub(crate) stack_pointer: usize,
    /// What [`last_stepped`] gives.
    pub(crate) last_stepped: usize,
    /// Tells apart the probes that are on one instruction, each of which is told of the same trap.
    pub(crate) probe: usize,
}

/// The address of the last probed instruction that the current task has stepped, or 0. The kernel
/// emulates the others.
pub(super) fn last_stepped() -> usize {
    // SAFETY: The shim only reads the current task's own state.
    unsafe { bindings::pmccount_last_stepped() }
}

/// What the kernel should do about a breakpoint that has been hit.
pub(crate) enum Verdict {
    Keep,
    /// The process is of no interest, and its breakpoint can go.
    Stranger,
}

/// A uprobe's handlers. That for a hit runs in the task that hit the probe.
pub(crate) trait Probed: Send + Sync + 'static {
    /// Whether a process that maps the instruction should get the breakpoint.
    fn wants(&self, space: AddressSpace) -> bool;

    /// Such a process gets no breakpoint after all, because the file has changed.
    fn has_been_left_out(&self);

    /// `task` is about to execute the probed instruction.
    fn reached(&self, task: &Task, hit: &Hit) -> Verdict;
}

/// The address of the inode and the stamp of every [`Program`].
pub(crate) type ProbedFiles = Mutex<KVec<(usize, [i64; 3])>>;

/// An executable or library that can be probed.
///
/// # Invariants
///
/// `path` holds references to a file's dentry and mount.
pub(crate) struct Program {
    path: bindings::path,
    /// Its time of change and its size, when it was found.
    stamp: [i64; 3],
    /// The list that it is in, and its inode there.
    listed: Option<(Arc<ProbedFiles>, usize)>,
}

// SAFETY: Any thread may put a path.
unsafe impl Send for Program {}
// SAFETY: A shared `Program` only reads its fields, which never change.
unsafe impl Sync for Program {}

impl Program {
    /// Finds a regular file, as the current task sees it.
    pub(crate) fn find(name: &CStr) -> Result<Self> {
        let mut path = core::mem::MaybeUninit::uninit();
        // SAFETY: `name` is a C string. `path` is read only if `kern_path` succeeded, in which case
        // it has been filled in.
        let mut program = unsafe {
            to_result(bindings::kern_path(
                name.as_char_ptr(),
                bindings::PMCCOUNT_LOOKUP_FOLLOW,
                path.as_mut_ptr(),
            ))?;
            Self {
                path: path.assume_init(),
                stamp: [0; 3],
                listed: None,
            }
        };
        // SAFETY: `kern_path` filled in the path, whose reference keeps the dentry alive.
        if !unsafe { bindings::pmccount_is_regular(&program.path) } {
            return Err(ENOEXEC);
        }
        // SAFETY: The path's references keep the file alive.
        to_result(unsafe { bindings::pmccount_query_change_time(&program.path) })?;
        program.stamp = program.stamp_now();
        Ok(program)
    }

    /// Adds this to `files`, unless an earlier version of the same file is there. Linux has one uprobe for each
    /// place in a file, with one copy of the instruction, so that version's could be stepped in this one.
    pub(crate) fn claim(
        &mut self,
        files: &Arc<ProbedFiles>,
    ) -> Result<bool, kernel::alloc::AllocError> {
        let (mut list, inode) = (files.lock(), self.inode() as usize);
        if list
            .iter()
            .any(|&(other, stamp)| other == inode && stamp != self.stamp)
        {
            return Ok(false);
        }
        list.push((inode, self.stamp), GFP_KERNEL)?;
        self.listed = Some((files.clone(), inode));
        Ok(true)
    }

    fn stamp_now(&self) -> [i64; 3] {
        let mut stamp = bindings::pmccount_stamp {
            seconds: 0,
            nanoseconds: 0,
            size: 0,
        };
        // SAFETY: The path's reference keeps the inode alive, and `stamp` is writable.
        unsafe { bindings::pmccount_stamp_inode(self.inode(), &mut stamp) };
        [stamp.seconds, stamp.nanoseconds, stamp.size]
    }

    /// Whether the file may have been written since it was found. A uprobe has the old offset and a copy of
    /// the old instruction, so its breakpoint would then corrupt the program.
    fn has_changed(&self) -> bool {
        self.stamp_now() != self.stamp
    }

    /// Runs `action` with the file mapped in the current process, if it can be mapped.
    ///
    /// The kernel examines a probed instruction only when it sets the first breakpoint. If that is at
    /// a program's exec, a refusal goes unreported. A mapping makes it happen at registration.
    pub(crate) fn while_mapped<R>(&self, action: impl FnOnce() -> R) -> R {
        let mut length = 0;
        // SAFETY: The path's references keep the file alive, and `length` is writable.
        let address = unsafe { bindings::pmccount_map_file(&self.path, &mut length) };
        let outcome = action();
        if from_err_ptr(address as *mut c_void).is_ok() {
            // SAFETY: The call changes only the user memory of the current process.
            unsafe { bindings::pmccount_unmap(address, length) };
        }
        outcome
    }

    /// The inode that holds the file's data, which is what a uprobe belongs to.
    fn inode(&self) -> *mut bindings::inode {
        // SAFETY: The path's reference keeps the dentry alive.
        unsafe { bindings::pmccount_real_inode(&self.path) }
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        if let Some((files, inode)) = &self.listed {
            let mut list = files.lock();
            if let Some(index) = list.iter().position(|(other, _)| other == inode) {
                _ = list.remove(index);
            }
        }
        // SAFETY: `kern_path` took these references, and only this `drop` puts them.
        unsafe { bindings::path_put(&self.path) };
    }
}

/// The kernel's consumer, followed by the handlers that its callbacks find from its address.
#[repr(C)]
struct Instance<T> {
    consumer: Opaque<bindings::uprobe_consumer>,
    owner: T,
    program: Arc<Program>,
}

/// # Invariants
///
/// The instance's consumer is registered with `uprobe`, on the file that the instance keeps.
struct Registered<T> {
    uprobe: *mut bindings::uprobe,
    instance: Pin<KBox<Instance<T>>>,
    offset: u64,
}

/// Some registered uprobes. Dropping the set waits for running handlers, once for all of them.
pub(crate) struct Uprobes<T: Probed>(KVec<Registered<T>>);

// SAFETY: The kernel does its own locking of a consumer, any thread may unregister one, and `T` is
// `Send` and `Sync`.
unsafe impl<T: Probed> Send for Uprobes<T> {}

impl<T: Probed> Default for Uprobes<T> {
    fn default() -> Self {
        Self(KVec::new())
    }
}

impl<T: Probed> Uprobes<T> {
    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    /// The handlers of the probe at `offset` in `program`, if the set has one.
    pub(crate) fn at(&self, program: &Program, offset: u64) -> Option<&T> {
        let is_there = |probe: &&Registered<T>| {
            probe.offset == offset && probe.instance.program.inode() == program.inode()
        };
        Some(&self.0.iter().find(is_there)?.instance.owner)
    }

    /// Probes the instruction that is `offset` bytes into `program`.
    pub(crate) fn add(&mut self, program: &Arc<Program>, offset: u64, owner: T) -> Result {
        let position = i64::try_from(offset).map_err(|_| EINVAL)?;
        self.0.reserve(1, GFP_KERNEL)?;
        let consumer = Opaque::zeroed();
        let instance = KBox::pin(
            Instance {
                consumer,
                owner,
                program: program.clone(),
            },
            GFP_KERNEL,
        )?;
        let consumer = core::ptr::from_ref(&*instance)
            .cast_mut()
            .cast::<bindings::uprobe_consumer>();
        // SAFETY: The consumer is the `Opaque` first field of a pinned instance that nothing else
        // uses yet. There is room for it in the set, whose `drop` unregisters it before the instance
        // or the file is released. A call that fails has waited for any handler.
        let uprobe = from_err_ptr(unsafe {
            (*consumer).filter = Some(Self::filter);
            (*consumer).handler = Some(Self::enter);
            bindings::pmccount_uprobe_register(program.inode(), position, consumer)
        })?;
        _ = self.0.push_within_capacity(Registered {
            uprobe,
            instance,
            offset,
        });
        Ok(())
    }

    /// # Safety
    ///
    /// `consumer` must be the first field of an `Instance<T>` that is alive for `'a`.
    unsafe fn instance<'a>(consumer: *mut bindings::uprobe_consumer) -> &'a Instance<T> {
        // SAFETY: `Instance` is `repr(C)` with the consumer first, so the two have the same
        // address. The caller guarantees that the instance is alive.
        unsafe { &*consumer.cast::<Instance<T>>() }
    }

    /// # Safety
    ///
    /// Only the kernel may call this, as the `filter` of a consumer that [`Self::add`] registered.
    unsafe extern "C" fn filter(
        consumer: *mut bindings::uprobe_consumer,
        mm: *mut bindings::mm_struct,
    ) -> bool {
        // SAFETY: The kernel passes the consumer that `add` registered, and `drop` waits for this
        // call before it frees the instance.
        let Instance { owner, program, .. } = unsafe { Self::instance(consumer) };
        if !owner.wants(AddressSpace::from_pointer(mm)) {
            return false;
        }
        if program.has_changed() {
            owner.has_been_left_out();
            return false;
        }
        true
    }

    /// # Safety
    ///
    /// Only the kernel may call this, as the `handler` of a consumer that [`Self::add`] registered.
    unsafe extern "C" fn enter(
        consumer: *mut bindings::uprobe_consumer,
        registers: *mut bindings::pt_regs,
        _cookie: *mut u64,
    ) -> c_int {
        // SAFETY: The kernel passes the consumer that `add` registered, which `drop` does not free
        // during the call, with the current task's registers.
        let (owner, hit) = unsafe {
            let hit = Hit {
                address: bindings::pmccount_user_address(registers),
                stack_pointer: bindings::pmccount_user_stack(registers),
                last_stepped: last_stepped(),
                probe: consumer as usize,
            };
            (&Self::instance(consumer).owner, hit)
        };
        match owner.reached(current!(), &hit) {
            Verdict::Keep => 0,
            Verdict::Stranger => bindings::UPROBE_HANDLER_REMOVE as c_int,
        }
    }
}

impl<T: Probed> Drop for Uprobes<T> {
    fn drop(&mut self) {
        for probe in self.0.iter().rev() {
            // SAFETY: `add` registered this consumer on this uprobe, and only this `drop` unregisters
            // it. The instance and the file are released after the wait below.
            unsafe {
                bindings::pmccount_uprobe_unregister(probe.uprobe, probe.instance.consumer.get())
            };
        }
        // SAFETY: The shim takes no arguments, and only waits for running handlers.
        unsafe { bindings::pmccount_uprobe_wait() };
    }
}
