// SPDX-License-Identifier: GPL-2.0

//! Operations on tasks that the `kernel` crate's `Task` lacks.

use super::bindings;
use crate::abi::text::Comm;
use kernel::{
    alloc::AllocError,
    prelude::*,
    sync::{aref::ARef, rcu},
    task::Task,
};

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

/// The threads of `task`'s process. One that starts or ends meanwhile may be left out.
fn threads<'a>(task: &'a Task, _: &'a rcu::Guard) -> impl Iterator<Item = &'a Task> {
    // SAFETY: The list is walked under RCU, and its head lives as long as `task`.
    let first = unsafe {
        bindings::pmccount_first_thread(task.as_ptr().cast())
            .cast::<Task>()
            .as_ref()
    };
    core::iter::successors(first, |thread| {
        // SAFETY: The iterator borrows the RCU guard, so `thread` and the thread after it are not
        // freed during `'a`.
        unsafe {
            bindings::pmccount_next_thread(thread.as_ptr().cast())
                .cast::<Task>()
                .as_ref()
        }
    })
}

/// The leader of every process. One that starts or ends meanwhile may be left out.
fn processes(_: &rcu::Guard) -> impl Iterator<Item = &Task> {
    let head = &raw mut kernel::bindings::init_task;
    let after = move |task: *mut kernel::bindings::task_struct| {
        // SAFETY: The list is walked under RCU, from its head, which is the first idle task.
        let next = unsafe { &*bindings::pmccount_next_process(task.cast()).cast::<Task>() };
        (next.as_ptr() != head).then_some(next)
    };
    core::iter::successors(after(head), move |task| after(task.as_ptr()))
}

/// Takes a reference to each thread that `walk` passes to its callback under RCU.
///
/// An RCU reader cannot wait for memory. So a first walk counts the threads, and another is needed
/// if many more have started since.
fn list(
    walk: impl Fn(&rcu::Guard, &mut dyn FnMut(&Task)),
) -> Result<KVVec<ARef<Task>>, AllocError> {
    let mut tasks = KVVec::with_capacity(16, GFP_KERNEL)?;
    loop {
        let mut count = 0;
        walk(&rcu::read_lock(), &mut |task| {
            count += 1;
            if tasks.len() < tasks.capacity() {
                _ = tasks.push_within_capacity(task.into());
            }
        });
        if count == tasks.len() {
            return Ok(tasks);
        }
        tasks = KVVec::with_capacity(count + count / 8 + 64, GFP_KERNEL)?;
    }
}

/// The threads of `task`'s process. One that starts or ends during the call may be left out.
pub(crate) fn list_threads_of(task: &Task) -> Result<KVVec<ARef<Task>>, AllocError> {
    list(|rcu, each| threads(task, rcu).for_each(each))
}

/// Every thread but the idle tasks. One that starts or ends during the call may be left out, and
/// one that execs may be listed twice.
pub(crate) fn list_all_threads() -> Result<KVVec<ARef<Task>>, AllocError> {
    list(|rcu, each| {
        processes(rcu)
            .flat_map(|leader| threads(leader, rcu))
            .for_each(each)
    })
}

/// Whether `test` holds for any process. It gets the process's threads, under RCU.
pub(super) fn any_process(test: impl Fn(&mut dyn Iterator<Item = &Task>) -> bool) -> bool {
    let rcu = rcu::read_lock();
    let found = processes(&rcu).any(|leader| test(&mut threads(leader, &rcu)));
    found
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

/// The process ID of `task`, in the initial namespace.
pub(crate) fn pid(task: &Task) -> u32 {
    ids(task).0
}

/// Whether `task` is a CPU's idle task.
#[inline(always)]
pub(crate) fn is_idle(task: &Task) -> bool {
    ids(task).0 == 0
}

/// Whether `task` has begun to exit. If it has not, its `sched_process_exit` is still to come.
pub(crate) fn is_exiting(task: &Task) -> bool {
    // SAFETY: The reference keeps the task alive. The volatile read is a `READ_ONCE` of an aligned
    // word.
    let flags = unsafe { (&raw const (*task.as_ptr()).flags).read_volatile() };
    flags & bindings::PF_EXITING != 0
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
