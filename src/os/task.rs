// SPDX-License-Identifier: GPL-2.0

//! Operations on tasks that the `kernel` crate's `Task` lacks.

use super::bindings;
use crate::abi::text::Comm;
use core::ops::Deref;
use kernel::{
    pid_namespace::PidNamespace,
    prelude::*,
    sync::{aref::ARef, rcu},
    task::Task,
};

/// A counted reference to a task, for use in data that a lock protects.
#[derive(Clone)]
pub(crate) struct TaskRef(ARef<Task>);

// From Linux 6.19 a guard changes only data that is `Unpin`, which an `ARef<Task>` is not before 7.0.
impl Unpin for TaskRef {}

impl From<&Task> for TaskRef {
    fn from(task: &Task) -> Self {
        Self(task.into())
    }
}

impl Deref for TaskRef {
    type Target = Task;

    fn deref(&self) -> &Task {
        &self.0
    }
}

/// Finds the task whose ID is `pid` in the caller's PID namespace.
pub(crate) fn find(pid: u32) -> Option<ARef<Task>> {
    let _rcu = rcu::read_lock();
    // SAFETY: Both lookups are made under RCU, and `pid_task` accepts null. A task that is found
    // keeps a reference until a grace period after it is unhashed, so another can be taken.
    unsafe {
        let task = bindings::pid_task(bindings::find_vpid(pid as c_int), bindings::PIDTYPE_PID);
        task.cast::<Task>().as_ref().map(ARef::from)
    }
}

/// Whether `task` has been forked but not yet woken. If not, its `task_newtask` tracepoint has
/// fired.
pub(crate) fn is_new(task: &Task) -> bool {
    // SAFETY: The reference keeps the task alive, and the shim only reads its state.
    unsafe { bindings::pmccount_is_new(task.as_ptr().cast()) }
}

/// Whether two tasks are threads of one process.
pub(crate) fn is_same_process(one: &Task, other: &Task) -> bool {
    // SAFETY: The references keep both tasks alive, and a task's `signal` never changes.
    unsafe { (*one.as_ptr()).signal == (*other.as_ptr()).signal }
}

/// When `task`'s process started, in nanoseconds, or 0 if `task` has been reaped. An exec does not
/// change it.
pub(crate) fn process_start_time(task: &Task) -> u64 {
    let _rcu = rcu::read_lock();
    // SAFETY: The reference keeps the task alive, and this is an RCU reader, as the shim requires.
    unsafe { bindings::pmccount_process_start_time(task.as_ptr().cast()) }
}

/// The process ID and thread ID of `task`, in the initial namespace. Both are 0 for an idle task.
#[inline(always)]
pub(crate) fn ids(task: &Task) -> (u32, u32) {
    // SAFETY: The reference keeps the task alive. The volatile reads are `READ_ONCE`s of aligned
    // words.
    unsafe {
        let pid = (&raw const (*task.as_ptr()).tgid).read_volatile();
        (
            pid as u32,
            (&raw const (*task.as_ptr()).pid).read_volatile() as u32,
        )
    }
}

/// The thread ID of `task` in `namespace`, or 0 if it has none there.
pub(crate) fn tid_in(task: &Task, namespace: &PidNamespace) -> u32 {
    // SAFETY: The references keep the task and the namespace alive.
    unsafe { bindings::pmccount_tid_in(task.as_ptr().cast(), namespace.as_ptr().cast()) }
}

/// The process ID of `task`, in the initial namespace.
pub(crate) fn pid(task: &Task) -> u32 {
    ids(task).0
}

/// Whether `task` is a CPU's idle task.
#[inline(always)]
pub(crate) fn is_idle(task: &Task) -> bool {
    ids(task).0 == 0
}

fn has_flag(task: &Task, flag: u32) -> bool {
    // SAFETY: The reference keeps the task alive. The volatile read is a `READ_ONCE` of an aligned
    // word.
    let flags = unsafe { (&raw const (*task.as_ptr()).flags).read_volatile() };
    flags & flag != 0
}

/// Whether `task` has begun to exit. If it has not, its `sched_process_exit` is still to come.
pub(crate) fn is_exiting(task: &Task) -> bool {
    has_flag(task, bindings::PF_EXITING)
}

pub(crate) fn is_kernel_thread(task: &Task) -> bool {
    has_flag(task, bindings::PF_KTHREAD)
}

/// Whether perf has any event open on `task`.
pub(crate) fn has_perf_events(task: &Task) -> bool {
    // SAFETY: The reference keeps the task alive, and the shim reads its context under RCU.
    unsafe { bindings::pmccount_has_perf_events(task.as_ptr().cast()) }
}

/// Whether `task` has left a CPU for the last time.
pub(crate) fn is_dead(task: &Task) -> bool {
    // SAFETY: The reference keeps the task's memory, and the shim only reads its state.
    unsafe { bindings::pmccount_is_dead(task.as_ptr().cast()) }
}

/// The name of `task`'s process, which is that of its leader.
pub(crate) fn process_name(task: &Task) -> Comm {
    let _rcu = rcu::read_lock();
    // SAFETY: The reference keeps the task alive, and this is an RCU reader, so the task that the
    // shim returns is in memory until `_rcu` is dropped.
    comm(unsafe { &*bindings::pmccount_leader(task.as_ptr().cast()).cast() }).zero_padded()
}

/// The name of `task`. During a rename it may mix the old name and the new, as it does for C code.
#[inline(always)]
pub(crate) fn comm(task: &Task) -> Comm {
    // SAFETY: The reference keeps the task alive, and any bytes are a valid name.
    Comm(unsafe { (&raw const (*task.as_ptr()).comm).read() })
}

/// Whether the caller has `CAP_SYS_ADMIN`, which placing a breakpoint in other programs needs.
pub(crate) fn may_administer() -> bool {
    // SAFETY: `capable` needs only a valid capability number, which `CAP_SYS_ADMIN` is.
    unsafe { bindings::capable(bindings::CAP_SYS_ADMIN as c_int) }
}

/// Whether the caller may use performance counters: root of a user namespace may not.
pub(crate) fn may_monitor() -> bool {
    [bindings::CAP_PERFMON, bindings::CAP_SYS_ADMIN]
        .into_iter()
        // SAFETY: `capable` needs only a valid capability number, which both of these are.
        .any(|capability| unsafe { bindings::capable(capability as c_int) })
}

/// How many seccomp filters the current task has. That never falls.
pub(crate) fn seccomp_filters() -> u32 {
    // SAFETY: The shim only reads the current task's own state.
    unsafe { bindings::pmccount_seccomp_filters() }
}

/// Whether `task` is the only thread of its process.
pub(crate) fn is_only_thread(task: &Task) -> bool {
    // SAFETY: A task's `signal` lasts as long as the task does. The volatile read is a `READ_ONCE`.
    unsafe { (&raw const (*(*task.as_ptr()).signal).nr_threads).read_volatile() == 1 }
}
