// SPDX-License-Identifier: GPL-2.0

//! Probes on the entry to and the exit from interrupt handlers.

use super::{
    bindings,
    cpu::{self, Local},
    probe::{callback, ProbeError, ProbeSet},
};
use crate::abi::tally::Interrupt;
use kernel::{prelude::*, sync::Arc};

/// What is called around each handler, on its CPU. Handlers can nest, and NMIs are left out.
pub(crate) trait OnInterrupt: Send + Sync + 'static {
    /// A handler of `kind` is about to run.
    fn entered(&self, local: &Local, kind: Interrupt);

    /// A handler of `kind` has returned. It may have been entered before the probes were attached.
    fn left(&self, local: &Local, kind: Interrupt);
}

/// The names of the tracepoints at the entry and the exit of each of `$name`.
#[cfg(CONFIG_X86)]
macro_rules! pairs {
    ($($name:literal)*) => { &[$([concat!($name, "_entry"), concat!($name, "_exit")]),*] };
}

/// The interrupts that x86 handles outside the generic code. A kernel has only those that it is
/// configured for. On Arm the timer and the IPIs are ordinary handlers.
#[cfg(CONFIG_X86)]
const VECTORS: &[[&str; 2]] = pairs!(
    "local_timer" "reschedule" "call_function" "call_function_single" "irq_work"
    "x86_platform_ipi" "spurious_apic" "error_apic" "threshold_apic" "deferred_error_apic"
    "thermal_apic"
);

/// Calls `data` around each interrupt handler, until the result is dropped.
pub(crate) fn probe_interrupts<T: OnInterrupt>(data: Arc<T>) -> Result<ProbeSet<T>, ProbeError> {
    let mut probes = ProbeSet::new(data);
    // Each exit comes first, so that no handler is seen to enter and never to leave.
    for callback in [
        callback!(__traceiter_irq_handler_exit(_, _, _), handler_exit::<T>),
        callback!(__traceiter_irq_handler_entry(_, _), handler_entry::<T>),
        callback!(__traceiter_softirq_exit(_), softirq::<T, false>),
        callback!(__traceiter_softirq_entry(_), softirq::<T, true>),
    ] {
        // SAFETY: These are safe functions, which ignore the tracepoints' arguments.
        unsafe { probes.add(callback, |data| data) }?;
    }
    #[cfg(CONFIG_X86)]
    for &[entry, exit] in VECTORS {
        let at_exit = callback!(__traceiter_local_timer_exit(_), vector::<T, false>);
        let at_entry = callback!(__traceiter_local_timer_entry(_), vector::<T, true>);
        for (name, mut callback) in [(exit, at_exit), (entry, at_entry)] {
            callback.name = name;
            // SAFETY: One macro in `asm/trace/irq_vectors.h` declares the tracepoints of all these
            // vectors, so they have the timer's prototype. `vector` is a safe function.
            match unsafe { probes.add(callback, |data| data) } {
                Err(ProbeError::NoSuchTracepoint(_)) => {}
                added => added?,
            }
        }
    }
    Ok(probes)
}

/// Whether the current task is running softirqs. Under `PREEMPT_RT` another task can preempt it there.
pub(crate) fn is_serving_softirq() -> bool {
    // SAFETY: The shim only reads the current task's preemption count.
    unsafe { bindings::pmccount_in_serving_softirq() }
}

fn cross<T: OnInterrupt>(data: &T, kind: Interrupt, is_entry: bool) {
    // arm64's pseudo-NMIs pass the tracepoints of ordinary handlers.
    // SAFETY: The shim only reads the current task's preemption count.
    if !unsafe { bindings::pmccount_in_nmi() } {
        cpu::run_here(|local| match is_entry {
            true => data.entered(local, kind),
            false => data.left(local, kind),
        });
    }
}

extern "C" fn handler_entry<T: OnInterrupt>(
    data: &T,
    _irq: c_int,
    _action: *mut bindings::irqaction,
) {
    cross(data, Interrupt::Hard, true);
}

extern "C" fn handler_exit<T: OnInterrupt>(
    data: &T,
    _irq: c_int,
    _action: *mut bindings::irqaction,
    _: c_int,
) {
    cross(data, Interrupt::Hard, false);
}

#[cfg(CONFIG_X86)]
extern "C" fn vector<T: OnInterrupt, const IS_ENTRY: bool>(data: &T, _vector: c_int) {
    cross(data, Interrupt::Hard, IS_ENTRY);
}

extern "C" fn softirq<T: OnInterrupt, const IS_ENTRY: bool>(data: &T, _number: c_uint) {
    cross(data, Interrupt::Soft, IS_ENTRY);
}
