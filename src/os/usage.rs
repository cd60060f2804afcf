// SPDX-License-Identifier: GPL-2.0

//! Reading the time and the page faults that the kernel counts for every task and CPU anyway.

use super::bindings;
use crate::abi::usage::Usage;
use kernel::{
    cpu::CpuId,
    prelude::*,
    task::Task,
    time::{ClockSource, Monotonic},
};

/// Whether the scheduler's clock for tasks stops during interrupts, or while a hypervisor has taken
/// the CPU away. It then lags the CPU's clock, by an amount that a module can't read.
const TASK_CLOCK_LAGS: bool = cfg!(any(
    CONFIG_IRQ_TIME_ACCOUNTING,
    CONFIG_PARAVIRT_TIME_ACCOUNTING
));

/// Which of a running task's time to read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Clock {
    /// The scheduler's own sum, which it brings up to date at each tick, switch and wake-up.
    Scheduler,
    /// That sum, and the time since its last update. The function that does the update at other times
    /// is not exported. Where the clocks differ, the addition is bounded by the times since the
    /// switch and since the tick.
    Now,
}

/// The nanoseconds for which `task` has run, and for which it has waited to run.
fn runtime_and_wait(task: &Task, clock: Clock) -> (u64, u64) {
    // SAFETY: The reference keeps the task alive. The volatile read is a `READ_ONCE`, as is the shim.
    let sums = || unsafe {
        (
            (&raw const (*task.as_ptr()).se.sum_exec_runtime).read_volatile(),
            bindings::pmccount_run_delay(task.as_ptr().cast()),
        )
    };
    loop {
        let (runtime, wait) = sums();
        let pending = if clock == Clock::Now {
            unaccounted_time(task)
        } else {
            0
        };
        // Another CPU may have updated the task meanwhile, and a 32-bit CPU reads each sum in halves.
        if sums() == (runtime, wait) {
            return (runtime + pending, wait);
        }
    }
}

/// The nanoseconds for which `task` had run at the scheduler's last update.
pub(crate) fn runtime(task: &Task) -> u64 {
    runtime_and_wait(task, Clock::Scheduler).0
}

/// The nanoseconds for which the children that the current process has waited for have run.
pub(crate) fn runtime_of_children() -> u64 {
    // SAFETY: The shim only reads the current process's own state.
    unsafe { bindings::pmccount_waited_children_time() }
}

/// The most bytes that the current process has had resident, as `getrusage` gives them. That of `getrusage`
/// itself includes the parent's from before the exec.
pub(crate) fn peak_memory() -> u64 {
    // SAFETY: The shim only reads the current task's own address space, which lasts until its `exit_mm`.
    widen(unsafe { bindings::pmccount_peak_pages() }) * kernel::page::PAGE_SIZE as u64
}

/// For how long `task` has run since the scheduler last added to its sum.
fn unaccounted_time(task: &Task) -> u64 {
    let mut times = bindings::pmccount_times {
        since_update: 0,
        since_switch: 0,
        since_tick: 0,
    };
    // SAFETY: The reference keeps the task alive, and the shim only reads it.
    unsafe { bindings::pmccount_task_times(task.as_ptr().cast(), &mut times) };
    let mut pending = times.since_update;
    if TASK_CLOCK_LAGS {
        pending = pending.min(times.since_switch).min(times.since_tick);
    }
    (pending as i64).max(0) as u64
}

/// Widens one of the kernel's `unsigned long` counts.
fn widen(count: c_ulong) -> u64 {
    count as u64
}

/// What `task` has used since its fork.
pub(crate) fn of_task(task: &Task, clock: Clock) -> Usage {
    // SAFETY: The reference keeps the task alive. The volatile reads are `READ_ONCE`s of aligned
    // words.
    let (minor, major) = unsafe {
        (
            (&raw const (*task.as_ptr()).min_flt).read_volatile(),
            (&raw const (*task.as_ptr()).maj_flt).read_volatile(),
        )
    };
    let (runtime, wait) = runtime_and_wait(task, clock);
    Usage([runtime, widen(minor) + widen(major), widen(major), wait])
}

/// The monotonic time, and the page faults of `cpu`, from an arbitrary start. When a CPU goes
/// offline, the kernel moves its faults to another.
pub(crate) fn of_cpu(cpu: CpuId) -> Usage {
    // SAFETY: A `CpuId` is a valid per-CPU index.
    let faults = |major| widen(unsafe { bindings::pmccount_cpu_faults(cpu.as_u32(), major) });
    Usage([
        Monotonic::ktime_get() as u64,
        faults(false),
        faults(true),
        0,
    ])
}
