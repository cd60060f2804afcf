// SPDX-License-Identifier: GPL-2.0

//! Probes on the scheduler's tracepoints.

use super::{bindings, cpu::Local, failed_to};
use crate::model::refusal::Refusal;
use core::ptr;
use kernel::{error::to_result, prelude::*, sync::Arc, task::Task};

/// One context switch.
pub(crate) struct Switch<'a> {
    /// The task that comes in.
    pub(crate) next: &'a Task,
}

/// A function for `sched_switch`. It runs under the runqueue's lock, so it must not lock, allocate,
/// print or wake anything.
pub(crate) trait OnSwitch<T> {
    /// Notes a switch on this CPU.
    fn switched(data: &T, local: &Local, switch: Switch<'_>);
}

/// Functions for the events of a task's life. None of them may sleep.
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
    /// `function` takes `data` and then the tracepoint's arguments. `data` stays valid until the
    /// probe has been dropped and the tracepoints synchronised.
    unsafe fn new<T>(name: &'static str, function: *const (), data: &T) -> Result<Self, Refusal> {
        type Search = (&'static str, *mut bindings::tracepoint);

        /// # Safety
        ///
        /// `tracepoint` is one of the kernel's, and `search` points to a `Search`.
        unsafe extern "C" fn compare(tracepoint: *mut bindings::tracepoint, search: *mut c_void) {
            // SAFETY: By the function's requirements.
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
        // SAFETY: `compare` gets what it needs, during this call only.
        unsafe { bindings::for_each_kernel_tracepoint(Some(compare), (&raw mut search).cast()) };
        let tracepoint = search.1;
        if tracepoint.is_null() {
            return Err(Refusal::NoTracepoint(name));
        }
        let (function, data) = (
            function.cast_mut().cast(),
            ptr::from_ref(data).cast_mut().cast(),
        );
        // SAFETY: By the function's requirements.
        to_result(unsafe { bindings::tracepoint_probe_register(tracepoint, function, data) })
            .map_err(failed_to("attach a probe"))?;
        Ok(Self {
            tracepoint,
            function,
            data,
        })
    }
}

impl Drop for Probe {
    fn drop(&mut self) {
        // SAFETY: By the invariant.
        unsafe { bindings::tracepoint_probe_unregister(self.tracepoint, self.function, self.data) };
    }
}

/// All the probes. Dropping it waits for those that are running.
pub(crate) struct Probes<S, L> {
    probes: [Option<Probe>; 5],
    switches: Arc<S>,
    lifecycle: Arc<L>,
}

// SAFETY: Any thread may unregister a probe, and the rest is `Send`.
unsafe impl<S: Send + Sync, L: Lifecycle> Send for Probes<S, L> {}
// SAFETY: A shared reference gives access to nothing.
unsafe impl<S, L> Sync for Probes<S, L> {}

impl<S: Send + Sync + 'static, L: Lifecycle> Probes<S, L> {
    /// Calls `F` with `switches` at each switch, and `lifecycle` at each fork, exec and exit.
    pub(crate) fn new<F: OnSwitch<S>>(
        switches: Arc<S>,
        lifecycle: Arc<L>,
    ) -> Result<Self, Refusal> {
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

impl<S, L> Drop for Probes<S, L> {
    fn drop(&mut self) {
        self.probes = Default::default();
        // SAFETY: The call has no requirements but that the caller can sleep.
        unsafe { bindings::pmccount_tracepoint_synchronize() };
    }
}

extern "C" fn switch<S, F: OnSwitch<S>>(
    data: &S,
    _preempt: bool,
    prev: &Task,
    next: &Task,
    _: c_uint,
) {
    // SAFETY: The scheduler has interrupts off, and `prev` is still this CPU's current task, so
    // this is the number that `smp_processor_id` gives, without the call.
    let local = unsafe { Local::on((*prev.as_ptr()).thread_info.cpu) };
    F::switched(data, &local, Switch { next });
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
