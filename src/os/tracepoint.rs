// SPDX-License-Identifier: GPL-2.0

//! Probes on the scheduler's tracepoints.

use super::{bindings, cpu::Local};
use core::ptr;
use kernel::{error::to_result, prelude::*, sync::Arc, task::Task};

// The probes take references where the tracepoints pass pointers, and CFI would trap on that
// mismatch.
#[cfg(CONFIG_CFI)]
compile_error!("pmccount does not support kernels built with CONFIG_CFI");

/// Why a probe could not be attached.
pub(crate) enum ProbeError {
    NoSuchTracepoint(&'static str),
    NotRegistered(Error),
}

/// One context switch.
#[derive(Clone, Copy)]
pub(crate) struct Switch<'a> {
    /// The outgoing task.
    pub(crate) previous: &'a Task,
    /// The incoming task.
    pub(crate) next: &'a Task,
    preempted: bool,
    state: c_uint,
}

impl Switch<'_> {
    /// Whether the outgoing task is still runnable.
    #[inline(always)]
    pub(crate) fn is_involuntary(&self) -> bool {
        self.preempted || self.state == bindings::TASK_RUNNING
    }
}

/// The handler of `sched_switch`. It runs under the runqueue's lock, so it must not lock, allocate,
/// print or wake anything.
pub(crate) trait OnSwitch<T> {
    /// Whether [`Self::switched_plainly`] can handle the next switch.
    fn is_plain(data: &T) -> bool;

    /// The fast path: handles a context switch on this CPU in the common case.
    fn switched_plainly(data: &T, local: &Local, switch: Switch<'_>);

    /// The slow path: handles any context switch on this CPU.
    fn switched(data: &T, local: &Local, switch: Switch<'_>);
}

/// The handlers of fork, exec and exit. None of them may sleep.
pub(crate) trait Lifecycle: Send + Sync + 'static {
    /// `parent`, the current task, has made `child`, which has not yet run.
    fn forked(&self, parent: &Task, child: &Task, is_thread: bool);

    /// The current task is about to replace its program.
    fn will_exec(&self, task: &Task);

    /// The current task is being renamed, which in an exec is just after perf starts counting.
    fn renamed(&self, task: &Task);

    /// The current task is exiting, and perf is about to stop counting it.
    fn exited(&self, task: &Task);
}

/// # Invariants
///
/// `function` is registered on `tracepoint` with `data`.
struct Probe {
    tracepoint: *mut bindings::tracepoint,
    function: *mut c_void,
    data: *mut c_void,
}

impl Probe {
    /// # Safety
    ///
    /// `function` must take `data` and then the tracepoint's arguments. `data` must stay valid
    /// until the probe has been dropped and the tracepoints synchronised.
    unsafe fn new<T>(
        name: &'static str,
        function: *const (),
        data: &T,
    ) -> Result<Self, ProbeError> {
        type Search = (&'static str, *mut bindings::tracepoint);

        /// # Safety
        ///
        /// `tracepoint` is one of the kernel's, and `search` points to a `Search`.
        unsafe extern "C" fn compare(tracepoint: *mut bindings::tracepoint, search: *mut c_void) {
            // SAFETY: The kernel's tracepoints and their names are static. `search` points to the
            // local variable in `new`, which nothing else uses during the walk.
            let (name, search) = unsafe {
                (
                    CStr::from_char_ptr((*tracepoint).name),
                    &mut *search.cast::<Search>(),
                )
            };
            if name.to_bytes() == search.0.as_bytes() {
                search.1 = tracepoint;
            }
        }

        // The scheduler's tracepoints are not exported, so they are found by name.
        let mut search: Search = (name, ptr::null_mut());
        // SAFETY: `compare` is passed a pointer to a `Search`, and is called only before this
        // returns.
        unsafe { bindings::for_each_kernel_tracepoint(Some(compare), (&raw mut search).cast()) };
        let tracepoint = search.1;
        if tracepoint.is_null() {
            return Err(ProbeError::NoSuchTracepoint(name));
        }
        let (function, data) = (
            function.cast_mut().cast(),
            ptr::from_ref(data).cast_mut().cast(),
        );
        // SAFETY: `tracepoint` is one of the kernel's. The caller guarantees that `function` has
        // its prototype, and that `data` outlives every call.
        to_result(unsafe { bindings::tracepoint_probe_register(tracepoint, function, data) })
            .map_err(ProbeError::NotRegistered)?;
        Ok(Self {
            tracepoint,
            function,
            data,
        })
    }
}

impl Drop for Probe {
    fn drop(&mut self) {
        // SAFETY: `new` registered this function and data on this tracepoint, and only this `drop`
        // unregisters them.
        unsafe { bindings::tracepoint_probe_unregister(self.tracepoint, self.function, self.data) };
    }
}

/// Unregisters `probes`, and waits for those that are running.
fn remove(probes: &mut [Option<Probe>]) {
    probes.fill_with(|| None);
    // SAFETY: The shim takes no arguments, and only waits for grace periods.
    unsafe { bindings::pmccount_tracepoint_synchronize() };
}

/// The scheduler's probes. Dropping it waits for those that are running.
pub(crate) struct Probes<S, L> {
    probes: [Option<Probe>; 5],
    switches: Arc<S>,
    lifecycle: Arc<L>,
}

// SAFETY: Any thread may unregister a probe, and the bounds make the `Arc` fields `Send`.
unsafe impl<S: Send + Sync, L: Lifecycle> Send for Probes<S, L> {}
// SAFETY: `Probes` has no method that takes `&self`, so a shared reference gives access to nothing.
unsafe impl<S, L> Sync for Probes<S, L> {}

impl<S: Send + Sync + 'static, L: Lifecycle> Probes<S, L> {
    /// Calls `F` with `switches` at each switch, and `lifecycle` at each fork, exec and exit.
    pub(crate) fn new<F: OnSwitch<S>>(
        switches: Arc<S>,
        lifecycle: Arc<L>,
    ) -> Result<Self, ProbeError> {
        let mut this = Self {
            probes: Default::default(),
            switches,
            lifecycle,
        };
        let (switches, life) = (&*this.switches, &*this.lifecycle);
        // SAFETY: Each function has the prototype of its tracepoint, in `trace/events/sched.h` or
        // `task.h`. `this` keeps the data until its `drop` has synchronised, on an error too.
        unsafe {
            this.probes[0] = Some(Probe::new(
                "sched_switch",
                switch::<S, F> as *const (),
                switches,
            )?);
            this.probes[1] = Some(Probe::new(
                "sched_process_exit",
                exit::<L> as *const (),
                life,
            )?);
            this.probes[2] = Some(Probe::new("task_newtask", fork::<L> as *const (), life)?);
            this.probes[3] = Some(Probe::new("task_rename", rename::<L> as *const (), life)?);
            this.probes[4] = Some(Probe::new(
                "sched_prepare_exec",
                exec::<L> as *const (),
                life,
            )?);
        }
        Ok(this)
    }
}

impl<S, L> Probes<S, L> {
    /// Unregisters the probes. Some may be running still, so dropping this value waits all the same.
    pub(crate) fn detach(&mut self) {
        self.probes.fill_with(|| None);
    }
}

impl<S, L> Drop for Probes<S, L> {
    fn drop(&mut self) {
        remove(&mut self.probes);
    }
}

impl<'a> Switch<'a> {
    /// # Safety
    ///
    /// The arguments must be those of a running `sched_switch` probe, which the results must not
    /// outlive.
    #[inline(always)]
    unsafe fn of(
        preempted: bool,
        previous: &'a Task,
        next: &'a Task,
        state: c_uint,
    ) -> (Local, Self) {
        // SAFETY: The scheduler has interrupts off, and `previous` is still this CPU's current
        // task, so this is the number that `smp_processor_id` gives, without the call.
        let local = unsafe { Local::on((*previous.as_ptr()).thread_info.cpu) };
        (
            local,
            Self {
                previous,
                next,
                preempted,
                state,
            },
        )
    }
}

/// # Safety
///
/// Only the `sched_switch` tracepoint may call this.
unsafe extern "C" fn switch<S, F: OnSwitch<S>>(
    data: &S,
    preempted: bool,
    previous: &Task,
    next: &Task,
    state: c_uint,
) {
    if !F::is_plain(data) {
        // With the same arguments this is a jump, so the fast path has no registers to save.
        // SAFETY: This is `switch`, and it passes its own arguments.
        return unsafe { switch_slowly::<S, F>(data, preempted, previous, next, state) };
    }
    // SAFETY: The `sched_switch` tracepoint passed these arguments, and the results end with this
    // call.
    let (local, switch) = unsafe { Switch::of(preempted, previous, next, state) };
    F::switched_plainly(data, &local, switch);
}

/// # Safety
///
/// Only [`switch`] may call this, with its own arguments.
#[cold]
#[inline(never)]
unsafe extern "C" fn switch_slowly<S, F: OnSwitch<S>>(
    data: &S,
    preempted: bool,
    previous: &Task,
    next: &Task,
    state: c_uint,
) {
    // SAFETY: `switch` passed on the tracepoint's arguments, and the results end with this call.
    let (local, switch) = unsafe { Switch::of(preempted, previous, next, state) };
    F::switched(data, &local, switch);
}

extern "C" fn fork<L: Lifecycle>(data: &L, child: &Task, flags: u64) {
    data.forked(
        current!(),
        child,
        flags & u64::from(bindings::CLONE_THREAD) != 0,
    );
}

extern "C" fn exec<L: Lifecycle>(data: &L, task: &Task, _: *mut kernel::bindings::linux_binprm) {
    data.will_exec(task);
}

extern "C" fn rename<L: Lifecycle>(data: &L, task: &Task, _: *const c_char) {
    if *task == **current!() {
        data.renamed(task);
    }
}

extern "C" fn exit<L: Lifecycle>(data: &L, task: &Task, _group_dead: bool) {
    data.exited(task);
}

/// The handler of the system call tracepoints.
pub(crate) trait OnSyscall: Send + Sync + 'static {
    /// The current task is entering or leaving a system call. This must not sleep.
    fn at_syscall(&self, task: &Task);
}

/// The probes on system calls. While they are registered, every task's system calls take the
/// kernel's slow path.
pub(crate) struct SyscallProbes<T> {
    probes: [Option<Probe>; 2],
    data: Arc<T>,
}

// SAFETY: Any thread may unregister a probe, and the bounds make the `Arc` fields `Send`.
unsafe impl<T: OnSyscall> Send for SyscallProbes<T> {}

impl<T: OnSyscall> SyscallProbes<T> {
    /// Calls `data` at each system call's entry and exit, until the result is dropped.
    pub(crate) fn new(data: Arc<T>) -> Result<Self, ProbeError> {
        let mut this = Self {
            probes: Default::default(),
            data,
        };
        for (probe, name) in this.probes.iter_mut().zip(["sys_enter", "sys_exit"]) {
            // SAFETY: Both tracepoints have this prototype, in `trace/events/syscalls.h`. `this`
            // keeps the data until its `drop` has synchronised, on an error too.
            *probe = Some(unsafe { Probe::new(name, syscall::<T> as *const (), &*this.data) }?);
        }
        Ok(this)
    }
}

impl<T> Drop for SyscallProbes<T> {
    fn drop(&mut self) {
        remove(&mut self.probes);
    }
}

/// # Safety
///
/// `registers` must be the current task's saved registers.
unsafe extern "C" fn syscall<T: OnSyscall>(data: &T, registers: *mut bindings::pt_regs, _: c_long) {
    // SAFETY: The tracepoint passes the current task's saved registers, which are valid during the
    // call.
    if !unsafe { bindings::pmccount_in_trampoline_syscall(registers) } {
        data.at_syscall(current!());
    }
}
