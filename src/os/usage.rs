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

fn times_of(task: &Task) -> bindings::pmccount_times {
    let mut times = core::mem::MaybeUninit::uninit();
    // SAFETY: The reference keeps the task alive. The shim only reads it, and sets every field.
    unsafe {
        bindings::pmccount_task_times(task.as_ptr().cast(), times.as_mut_ptr());
        times.assume_init()
    }
}

/// The nanoseconds for which `task` has run.
///
/// The scheduler brings its sum up to date at each tick, switch and wake-up, and does not export the
/// function that does so at other times. So for a running task this adds the time since the last
/// update. Where the clocks differ, that is bounded by the times since the switch and since the tick.
fn runtime_of(task: &Task) -> u64 {
    loop {
        let times = times_of(task);
        // Another CPU may have updated the task meanwhile, and a 32-bit CPU reads the sum in halves.
        if times_of(task).accounted != times.accounted {
            continue;
        }
        let pending = match TASK_CLOCK_LAGS {
            true => times
                .since_update
                .min(times.since_switch)
                .min(times.since_tick),
            false => times.since_update,
        };
        let is_sound = times.is_running && i64::try_from(pending).is_ok();
        return times.accounted + if is_sound { pending } else { 0 };
    }
}

/// Widens one of the kernel's `unsigned long` counts.
fn widen(count: c_ulong) -> u64 {
    count as u64
}

/// What `task` has used since its fork.
pub(crate) fn of_task(task: &Task) -> Usage {
    // SAFETY: The reference keeps the task alive. The volatile reads are `READ_ONCE`s of aligned
    // words.
    let (minor, major) = unsafe {
        (
            (&raw const (*task.as_ptr()).min_flt).read_volatile(),
            (&raw const (*task.as_ptr()).maj_flt).read_volatile(),
        )
    };
    Usage([runtime_of(task), widen(minor) + widen(major), widen(major)])
}

/// The monotonic time, and the page faults of `cpu`, from an arbitrary start. When a CPU goes
/// offline, the kernel moves its faults to another.
pub(crate) fn of_cpu(cpu: CpuId) -> Usage {
    // SAFETY: A `CpuId` is a valid per-CPU index.
    let faults = |major| widen(unsafe { bindings::pmccount_cpu_faults(cpu.as_u32(), major) });
    Usage([Monotonic::ktime_get() as u64, faults(false), faults(true)])
}

/// Corrects a difference of two results of [`of_cpu`] for a 32-bit kernel, whose counts wrap.
pub(crate) fn unwrapped(Usage([clock, faults, major]): Usage) -> Usage {
    Usage([clock, widen(faults as c_ulong), widen(major as c_ulong)])
}
