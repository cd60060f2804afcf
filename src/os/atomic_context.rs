// SPDX-License-Identifier: GPL-2.0

//! For code that cannot sleep, or has to know whether it may.

use super::bindings;
use kernel::{alloc::Flags, prelude::*};

/// The flags for an allocation in a hook. Its failure is reported in a result, not by a stack dump.
///
/// The memory is charged to the current task's cgroup. The kernel lets an atomic charge go over the
/// cgroup's limit, so nobody can make such an allocation fail by filling their own cgroup.
pub(crate) fn without_sleeping() -> Flags {
    let charged = GFP_KERNEL_ACCOUNT & !GFP_KERNEL;
    GFP_ATOMIC | __GFP_NOWARN | charged
}

/// Whether this CPU has its interrupts off.
pub(crate) fn interrupts_are_off() -> bool {
    // SAFETY: The shim only reads this CPU's flags.
    unsafe { bindings::pmccount_irqs_disabled() }
}
