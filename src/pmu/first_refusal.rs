// SPDX-License-Identifier: GPL-2.0

//! Gathers the outcomes of something that many CPUs have done at once.

use crate::{
    abi::refusal::Refusal,
    os::{
        cpu::{self, Local},
        rounds::CpuSet,
    },
    sync::try_lock::TryLock,
};
use kernel::cpu::CpuId;

/// The refusal of the CPU with the lowest number, so that a message does not depend on which was quickest.
#[derive(Default)]
struct FirstRefusal(TryLock<Option<(u32, Refusal)>>);

impl FirstRefusal {
    fn note(&self, cpu: CpuId, outcome: Result<(), Refusal>) {
        let (number, Err(refusal)) = (cpu.as_u32(), outcome) else {
            return;
        };
        let keep_lower = |first: &mut Option<(u32, Refusal)>| {
            if first.is_none_or(|(other, _)| number < other) {
                *first = Some((number, refusal));
            }
        };
        // Whoever holds the lock has interrupts off, and so lets go of it at once.
        while cpu::run_here(|_| self.0.try_with(keep_lower)).is_none() {
            core::hint::spin_loop();
        }
    }

    fn outcome(self) -> Result<(), Refusal> {
        match self.0.try_with(Option::take).flatten() {
            Some((_, refusal)) => Err(refusal),
            None => Ok(()),
        }
    }
}

/// Like [`CpuSet::run`], for an `action` that can be refused.
#[inline(never)]
pub(super) fn try_round(
    cpus: &CpuSet<'_>,
    action: &(dyn Fn(&Local) -> Result<(), Refusal> + Sync),
) -> Result<(), Refusal> {
    let first = FirstRefusal::default();
    cpus.run(&|local| first.note(local.cpu(), action(local)));
    first.outcome()
}

/// Like [`CpuSet::in_parallel`], for an `action` that can be refused.
#[inline(never)]
pub(super) fn try_in_parallel(
    cpus: &CpuSet<'_>,
    action: &(dyn Fn(CpuId) -> Result<(), Refusal> + Sync),
) -> Result<(), Refusal> {
    let first = FirstRefusal::default();
    cpus.in_parallel(&|cpu| first.note(cpu, action(cpu)));
    first.outcome()
}
