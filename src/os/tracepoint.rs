// SPDX-License-Identifier: GPL-2.0

//! Probes on the scheduler's tracepoints.

pub(crate) use super::probe::{ProbeError, ProbeSet};

use super::{bindings, cpu::Local, probe::callback};
use crate::abi::text::Comm;
use kernel::{prelude::*, sync::Arc, task::Task};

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

/// One of the functions of [`OnSwitch`].
pub(crate) enum SwitchPath {
    Plain,
    ForAll,
    Slow,
}

/// The handler of `sched_switch`. It runs under the runqueue's lock, so it must not lock, allocate,
/// print or wake anything.
pub(crate) trait OnSwitch<T> {
    /// Which of the three functions is to handle the next switch.
    fn path(data: &T) -> SwitchPath;

    /// The fast path: handles a context switch on this CPU in the common case.
    fn switched_plainly(data: &T, local: &Local, switch: Switch<'_>);

    /// A second fast path, for the common case while every task is counted.
    fn switched_for_all(data: &T, local: &Local, switch: Switch<'_>);

    /// The slow path: handles any context switch on this CPU.
    fn switched(data: &T, local: &Local, switch: Switch<'_>);
}

/// The handlers of fork, exec and exit. None of them may sleep.
pub(crate) trait Lifecycle: Send + Sync + 'static {
    /// `parent`, the current task, has made `child`, which has not yet run.
    fn forked(&self, parent: &Task, child: &Task, is_thread: bool);

    /// The current task is taking the `name` of its new program, just after perf starts counting.
    fn did_exec(&self, task: &Task, name: Comm);

    /// The current task has its new name and program, and is about to return to user mode. The
    /// program `is_secret` if it has gained privilege, or if the task's user may not read it.
    fn finished_exec(&self, task: &Task, is_secret: bool);

    /// The current task is exiting, and perf is about to stop counting it.
    fn exited(&self, task: &Task);
}

/// The scheduler's probes, with the data of the switch and that of fork, exec and exit.
pub(crate) type SchedulerProbes<S, L> = ProbeSet<(Arc<S>, Arc<L>)>;

/// Calls `F` with `switches` at each switch, and `lifecycle` at each fork, exec and exit.
pub(crate) fn probe_scheduler<F: OnSwitch<S>, S: Send + Sync + 'static, L: Lifecycle>(
    switches: Arc<S>,
    lifecycle: Arc<L>,
) -> Result<SchedulerProbes<S, L>, ProbeError> {
    let data = Arc::new((switches, lifecycle), GFP_KERNEL);
    let mut probes = ProbeSet::new(data.map_err(|_| ProbeError::NotRegistered(ENOMEM))?);
    let at_switch = callback!(__traceiter_sched_switch(_, _, _, _), switch::<S, F>);
    // SAFETY: `switch` requires only that this tracepoint calls it.
    unsafe { probes.add::<S>(at_switch, |data| &data.0) }?;
    for callback in [
        callback!(__traceiter_sched_process_exit(_, _), exit::<L>),
        callback!(__traceiter_task_newtask(_, _), fork::<L>),
        callback!(__traceiter_sched_process_exec(_, _, _), end_exec::<L>),
        callback!(__traceiter_task_rename(_, _), rename::<L>),
    ] {
        // SAFETY: These tracepoints pass live tasks, the exec's own state, and a name that is a C
        // string.
        unsafe { probes.add::<L>(callback, |data| &data.1) }?;
    }
    Ok(probes)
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
    // With the same arguments each call is a jump, so the fast path has no registers to save.
    match F::path(data) {
        SwitchPath::Plain => {}
        SwitchPath::ForAll => {
            // SAFETY: This is `switch`, and it passes its own arguments.
            return unsafe { switch_for_all::<S, F>(data, preempted, previous, next, state) };
        }
        SwitchPath::Slow => {
            // SAFETY: This is `switch`, and it passes its own arguments.
            return unsafe { switch_slowly::<S, F>(data, preempted, previous, next, state) };
        }
    }
    // SAFETY: The `sched_switch` tracepoint passed these arguments, and the results end with this
    // call.
    let (local, switch) = unsafe { Switch::of(preempted, previous, next, state) };
    F::switched_plainly(data, &local, switch);
}

/// # Safety
///
/// Only [`switch`] may call this, with its own arguments.
#[cfg_attr(CONFIG_X86, inline(never))]
#[cfg_attr(any(CONFIG_ARM64, CONFIG_ARM), inline(always))]
unsafe extern "C" fn switch_for_all<S, F: OnSwitch<S>>(
    data: &S,
    preempted: bool,
    previous: &Task,
    next: &Task,
    state: c_uint,
) {
    // SAFETY: `switch` passed on the tracepoint's arguments, and the results end with this call.
    let (local, switch) = unsafe { Switch::of(preempted, previous, next, state) };
    F::switched_for_all(data, &local, switch);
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
    // SAFETY: The caller passed on the tracepoint's arguments, and the results end with this call.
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

/// # Safety
///
/// `program` must be the one that the current task is executing.
unsafe extern "C" fn end_exec<L: Lifecycle>(
    data: &L,
    task: &Task,
    _old_pid: c_int,
    program: *mut bindings::linux_binprm,
) {
    // SAFETY: The tracepoint passes the exec's own state, which lasts until the exec returns.
    data.finished_exec(task, unsafe { bindings::pmccount_is_secret_exec(program) });
}

/// # Safety
///
/// `name` must be a C string.
unsafe extern "C" fn rename<L: Lifecycle>(data: &L, task: &Task, name: *const c_char) {
    // SAFETY: The shim only reads a flag of the current task.
    if task.as_ptr() == current!().as_ptr() && unsafe { bindings::pmccount_in_execve() } {
        // SAFETY: The tracepoint passes the new name, which lasts until it returns.
        let name = unsafe { CStr::from_char_ptr(name) };
        data.did_exec(task, Comm::of(name.to_bytes()));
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

/// Calls `data` at each system call's entry and exit, until the result is dropped. Meanwhile every
/// task's system calls take the kernel's slow path.
pub(crate) fn probe_syscalls<T: OnSyscall>(data: Arc<T>) -> Result<ProbeSet<T>, ProbeError> {
    let mut probes = ProbeSet::new(data);
    for callback in [
        callback!(__traceiter_sys_enter(_, _), syscall::<T>),
        callback!(__traceiter_sys_exit(_, _), syscall::<T>),
    ] {
        // SAFETY: `syscall` is a safe function, and ignores the tracepoint's arguments.
        unsafe { probes.add(callback, |data| data) }?;
    }
    Ok(probes)
}

extern "C" fn syscall<T: OnSyscall>(data: &T, _registers: *mut bindings::pt_regs, _: c_long) {
    data.at_syscall(current!());
}
