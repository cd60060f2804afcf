// SPDX-License-Identifier: GPL-2.0

//! Which CPU is of which kind. Each CPU is asked once, the first time that it is seen online.

use super::{arch, kinds::Kinds};
use crate::{
    abi::refusal::Refusal,
    os::{
        cpu::{self, PerCpu},
        release::SetOnce,
    },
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

    /// The same, but a CPU that is online is asked if it has to be. This can sleep.
    pub(super) fn kind_of(&self, cpu: CpuId) -> Result<Option<usize>, Refusal> {
        if self.known_kind_of(cpu).is_none() {
            if let Some(kind) = arch::identify(cpu)? {
                let number = self.kinds.lock().number_of(kind);
                let number = number.ok_or(Refusal::TooManyKinds(cpu.as_u32()))?;
                self.numbers.of(cpu).populate(number);
            }
        }
        Ok(self.known_kind_of(cpu))
    }

    /// Finds the kind of every online CPU.
    pub(crate) fn survey(&self) -> Result<(), Refusal> {
        cpu::all().try_for_each(|cpu| self.kind_of(cpu).map(drop))
    }
}
