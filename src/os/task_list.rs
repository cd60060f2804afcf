// SPDX-License-Identifier: GPL-2.0

//! Listing the threads of a process, or of the machine, without keeping the CPU from anyone.
//!
//! The kernel's lists are walked under RCU, and many kernels cannot preempt an RCU reader. So a
//! walk leaves its read-side section after every few tasks. It holds a reference to each task so
//! far, and goes on from the last of them that is still in the list.
//!
//! New tasks join the end of a list, and the others never change places. So every task that is in
//! the list throughout a walk is found, and one that starts or ends meanwhile may or may not be.

use super::{
    bindings::{self, task_struct},
    task::is_exiting,
};
use kernel::{
    alloc::AllocError,
    prelude::*,
    sync::{aref::ARef, rcu},
    task::Task,
};

/// The tasks that one RCU read-side section visits.
const STEP: usize = 128;

/// References to the tasks of a list, in its order.
pub(crate) type Tasks = KVVec<ARef<Task>>;

/// One of the kernel's lists of tasks.
#[derive(Clone, Copy)]
enum List<'a> {
    /// The threads of this task's process.
    ThreadsOf(&'a Task),
    /// The leader of every process. The idle tasks are not in it.
    Processes,
}

fn raw(task: &Task) -> *mut task_struct {
    task.as_ptr().cast()
}

impl List<'_> {
    /// Whether `task`, which was once in the list, still is. If so, its link stays good for as long
    /// as the RCU guard lives.
    fn holds(self, task: &Task, _: &rcu::Guard) -> bool {
        // SAFETY: The reference keeps the task alive, and the shims only read its fields.
        unsafe {
            bindings::pmccount_is_listed(raw(task))
                && (matches!(self, Self::ThreadsOf(_)) || bindings::pmccount_is_leader(raw(task)))
        }
    }

    /// The task after `previous`, or with `None` the first.
    ///
    /// # Safety
    ///
    /// `previous` has been in the list at some moment since `rcu` was taken.
    unsafe fn after<'a>(self, previous: Option<&Task>, _rcu: &'a rcu::Guard) -> Option<&'a Task> {
        // SAFETY: The head of a process's list lives as long as any of its tasks. The link of
        // `previous` leads to a task that was listed during this RCU section, and such a task is
        // not freed before the section ends.
        unsafe {
            let next = match (self, previous) {
                (Self::ThreadsOf(task), None) => bindings::pmccount_first_thread(raw(task)),
                (Self::ThreadsOf(_), Some(thread)) => bindings::pmccount_next_thread(raw(thread)),
                (Self::Processes, _) => {
                    bindings::pmccount_next_process(previous.map_or(core::ptr::null_mut(), raw))
                }
            };
            next.cast::<Task>().as_ref()
        }
    }

    /// Appends the list's tasks to `tasks`. It sleeps.
    fn append_to(self, tasks: &mut Tasks) -> Result<(), AllocError> {
        let start = tasks.len();
        loop {
            tasks.reserve(STEP, GFP_KERNEL_ACCOUNT)?;
            kernel::task::might_sleep();
            let rcu = rcu::read_lock();
            let last = tasks[start..].last();
            if last.is_some_and(|last| !self.holds(last, &rcu)) {
                drop(rcu);
                tasks.pop();
                continue;
            }
            // SAFETY: `holds` has just found `last` in the list, under this guard.
            let mut next = unsafe { self.after(last.map(|last| &**last), &rcu) };
            for _ in 0..STEP {
                let Some(task) = next else {
                    return Ok(());
                };
                tasks
                    .push_within_capacity(task.into())
                    .map_err(|_| AllocError)?;
                // SAFETY: `task` was reached through the list under this guard.
                next = unsafe { self.after(Some(task), &rcu) };
            }
        }
    }

    fn to_vec(self) -> Result<Tasks, AllocError> {
        let mut tasks = Tasks::new();
        self.append_to(&mut tasks).map(|()| tasks)
    }
}

/// The threads of `task`'s process.
pub(crate) fn threads_of(task: &Task) -> Result<Tasks, AllocError> {
    List::ThreadsOf(task).to_vec()
}

/// Passes `visit` the first threads of `task`'s process, up to `most` of them. It must not sleep.
pub(crate) fn visit_first_threads(task: &Task, most: usize, mut visit: impl FnMut(&Task)) {
    let (rcu, mut previous) = (rcu::read_lock(), None);
    for _ in 0..most {
        // SAFETY: `previous` was reached through the list under this guard.
        previous = unsafe { List::ThreadsOf(task).after(previous, &rcu) };
        let Some(thread) = previous else {
            return;
        };
        visit(thread);
    }
}

/// Every thread but the idle tasks.
pub(crate) fn all_threads() -> Result<Tasks, AllocError> {
    let mut tasks = Tasks::new();
    for leader in &List::Processes.to_vec()? {
        List::ThreadsOf(leader).append_to(&mut tasks)?;
    }
    Ok(tasks)
}

/// One thread of each process: its leader, or if that has begun to exit, a thread that has not.
pub(super) fn one_of_each_process() -> Result<Tasks, AllocError> {
    let mut tasks = List::Processes.to_vec()?;
    for task in tasks.iter_mut().filter(|task| is_exiting(task)) {
        if let Some(thread) = threads_of(task)?
            .into_iter()
            .find(|thread| !is_exiting(thread))
        {
            *task = thread;
        }
    }
    Ok(tasks)
}
