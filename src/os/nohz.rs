// SPDX-License-Identifier: GPL-2.0

//! What the kernel knows about a `nohz_full` CPU without interrupting it.

use super::bindings;
use kernel::cpu::CpuId;

/// Whether `cpu` is in the kernel's `nohz_full=` list.
pub(crate) fn is_full(cpu: CpuId) -> bool {
    // SAFETY: A `CpuId` is below `nr_cpu_ids`, so it is a valid index into a CPU mask.
    unsafe { bindings::pmccount_is_nohz_full(cpu.as_u32()) }
}

/// Whether [`times`] may be called. On some kernels it may not be during a suspend.
pub(crate) fn has_times() -> bool {
    // SAFETY: The shim only reads a global variable.
    unsafe { bindings::pmccount_has_idle_time() }
}

/// The monotonic time, and the time that the `nohz_full` CPU `cpu` has spent in user mode or idle,
/// both in nanoseconds. The kernel's vtime accounting keeps the second current without a tick.
///
/// This waits for a context switch on `cpu` to finish, so the `sched_switch` hook must not call it.
pub(crate) fn times(cpu: CpuId) -> (u64, u64) {
    // SAFETY: The fast clock can be read in any context, and a `CpuId` is a valid per-CPU index.
    unsafe {
        (
            bindings::ktime_get_mono_fast_ns(),
            bindings::pmccount_time_outside_kernel(cpu.as_u32()),
        )
    }
}
