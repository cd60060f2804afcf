// SPDX-License-Identifier: GPL-2.0

//! Which interrupt handler a CPU is in, as far as the probes of `irq=split` have seen.

use crate::{abi::tally::Interrupt, os::irq_probes};
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// For each kind of interrupt, how many handlers one CPU has entered and not left. Only that CPU
/// uses it, with interrupts off.
#[derive(Default)]
pub(super) struct Nesting([AtomicU32; Interrupt::ALL.len()]);

impl Nesting {
    /// The kind of the innermost handler, which is the one that is running.
    pub(super) fn innermost(&self) -> Option<Interrupt> {
        let [hard, soft] = self.0.each_ref().map(|depth| depth.load(Relaxed) != 0);
        match hard {
            true => Some(Interrupt::Hard),
            false => (soft && irq_probes::is_serving_softirq()).then_some(Interrupt::Soft),
        }
    }

    /// Notes the entry to a handler with a `step` of 1, and the exit from one with -1.
    pub(super) fn step(&self, kind: Interrupt, step: i32) {
        let depth = &self.0[kind as usize];
        depth.store(depth.load(Relaxed).saturating_add_signed(step), Relaxed);
    }

    /// Forgets the handlers whose exit was missed when the probes were last detached.
    pub(super) fn clear(&self) {
        self.0.iter().for_each(|depth| depth.store(0, Relaxed));
    }
}
