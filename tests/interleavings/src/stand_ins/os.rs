// SPDX-License-Identifier: GPL-2.0

//! The parts of `src/os` that the task table uses, for a machine on which one CPU switches tasks.

pub(crate) use super::rcu as release;

pub(crate) mod cpu {
    use crate::stand_ins::kernel::{cpu::CpuId, prelude::Result};

    pub(crate) struct Local;

    pub(crate) struct PerCpu<T>(T);

    impl<T> PerCpu<T> {
        pub(crate) fn try_new(make: impl Fn(CpuId) -> Result<T>) -> Result<Self> {
            make(()).map(Self)
        }

        pub(crate) fn of(&self, _: CpuId) -> &T {
            &self.0
        }

        pub(crate) fn local(&self, _: &Local) -> &T {
            &self.0
        }

        pub(crate) fn iter(&self) -> impl Iterator<Item = (CpuId, &T)> {
            [((), &self.0)].into_iter()
        }
    }
}
