// SPDX-License-Identifier: GPL-2.0

//! Which CPU is of which kind. Each CPU is asked once, the first time that it is seen online.

use super::{arch, first_refusal::try_in_parallel, kinds::Kinds};
use crate::{
    abi::refusal::Refusal,
    os::{cpu::PerCpu, release::SetOnce, rounds::CpuSet},
};
use kernel::{
    cpu::CpuId,
    new_spinlock,
    prelude::*,
    sync::{Arc, SpinLock},
};

/// The kinds of all the CPUs that have been online since the module was loaded.
#[pin_data]
pub(crate) struct CoreMap {
    #[pin]
    kinds: SpinLock<Kinds>,
    numbers: PerCpu<SetOnce<usize>>,
}

impl CoreMap {
    pub(crate) fn new() -> Result<Arc<Self>, Refusal> {
        let numbers = PerCpu::new(SetOnce::new)?;
        let map = pin_init!(Self { kinds <- new_spinlock!(Kinds::default()), numbers });
        Arc::pin_init(map, GFP_KERNEL).map_err(|_| Refusal::NoMemory)
    }

    /// The kinds so far.
    pub(crate) fn kinds(&self) -> Kinds {
        *self.kinds.lock()
    }

    /// The number of the kind of `cpu`, if that is known.
    pub(crate) fn known_kind_of(&self, cpu: CpuId) -> Option<usize> {
        self.numbers.of(cpu).copy()
    }

    /// Finds the kind of each of `cpus` that is online. This can sleep.
    pub(super) fn identify(&self, cpus: &CpuSet<'_>) -> Result<(), Refusal> {
        let unknown: &CpuSet<'_> = &|cpu| cpus.has(cpu) && self.known_kind_of(cpu).is_none();
        if unknown.iter().next().is_none() {
            return Ok(());
        }
        let found = PerCpu::new(SetOnce::new)?;
        try_in_parallel(unknown, &|cpu| {
            if let Some(kind) = arch::identify(cpu)? {
                found.of(cpu).populate(kind);
            }
            Ok(())
        })?;
        // The kinds are numbered in the order of their first CPUs.
        for (cpu, kind) in found.iter() {
            if let Some(kind) = kind.copy() {
                let number = self.kinds.lock().number_of(kind);
                self.numbers
                    .of(cpu)
                    .populate(number.ok_or(Refusal::TooManyKinds(cpu.as_u32()))?);
            }
        }
        Ok(())
    }

    /// Finds the kind of every online CPU.
    pub(crate) fn survey(&self) -> Result<(), Refusal> {
        self.identify(CpuSet::online())
    }
}
