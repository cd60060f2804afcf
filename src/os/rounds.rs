// SPDX-License-Identifier: GPL-2.0

//! Doing one thing for many CPUs at once.
//!
//! Waking a core from a deep idle state can take 300 µs, so a visit to each of 768 CPUs in turn could take a
//! quarter of a second. A *round* sends all its IPIs first, and then waits once.

use super::{
    bindings,
    cpu::{self, Local},
};
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use kernel::{cpu::CpuId, prelude::*};

const WORD: usize = c_ulong::BITS as usize;

/// The most kernel threads that [`CpuSet::in_parallel`] asks for.
const MOST_HELPERS: usize = 255;

/// A test of whether a CPU is in a [`CpuSet`].
pub(crate) trait HasCpu: Sync {
    fn has(&self, cpu: CpuId) -> bool;
}

impl<F: Fn(CpuId) -> bool + Sync> HasCpu for F {
    fn has(&self, cpu: CpuId) -> bool {
        self(cpu)
    }
}

/// A flag for each possible CPU.
impl HasCpu for KVec<bool> {
    fn has(&self, cpu: CpuId) -> bool {
        self[cpu.as_u32() as usize]
    }
}

/// Some CPUs. This is a test and not a mask, because a mask can take a kilobyte of the stack.
pub(crate) type CpuSet<'a> = dyn HasCpu + 'a;

impl CpuSet<'_> {
    /// The CPUs that are online, which can change unless hotplug is held off.
    pub(crate) fn online() -> &'static CpuSet<'static> {
        // SAFETY: A `CpuId` is a valid index of a mask.
        &|cpu: CpuId| unsafe { bindings::pmccount_is_online(cpu.as_u32()) }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = CpuId> + '_ {
        cpu::all().filter(|&cpu| self.has(cpu))
    }

    /// Runs `action` in one round, on each of these CPUs that is online. The caller has interrupts on.
    #[inline(never)]
    pub(crate) fn run(&self, action: &(dyn Fn(&Local) + Sync)) {
        self.run_within(|round| round(action));
    }

    /// Like [`Self::run`], but `around` starts the round, and so can hold a spinlock for that alone.
    #[inline(always)]
    pub(crate) fn run_within(&self, around: impl FnOnce(&dyn Fn(&(dyn Fn(&Local) + Sync)))) {
        /// # Safety
        ///
        /// `action` points to a live reference of that type, and interrupts are off.
        unsafe extern "C" fn enter(action: *mut c_void) {
            // SAFETY: The caller guarantees both.
            unsafe { (*action.cast::<&(dyn Fn(&Local) + Sync)>())(&Local::here()) }
        }

        let mut mask = [0; (bindings::PMCCOUNT_NR_CPUS as usize).div_ceil(WORD)];
        for number in self.iter().map(|cpu| cpu.as_u32() as usize) {
            mask[number / WORD] |= 1 << (number % WORD);
        }
        around(&|action| {
            let action = (&raw const action).cast_mut().cast();
            // SAFETY: `mask` has the size of a `cpumask`. The kernel calls `enter` with interrupts off, and the shim
            // waits for every call. `action` is `Sync`.
            unsafe { bindings::pmccount_run_on_mask(mask.as_ptr(), Some(enter), action) };
        });
    }

    /// Calls `action`, which can sleep, for each of these CPUs, and from many kernel threads at once. It is for
    /// perf's functions, which each send one CPU an IPI and wait for it.
    ///
    /// The caller takes CPUs too, so it never waits for a thread that has not started.
    pub(crate) fn in_parallel(&self, action: &(dyn Fn(CpuId) + Sync)) {
        /// # Safety
        ///
        /// `work` points to a live reference of that type.
        unsafe extern "C" fn enter(work: *mut c_void) {
            // SAFETY: The caller passes such a pointer.
            unsafe { (*work.cast::<&(dyn Fn() + Sync)>())() }
        }

        let next = AtomicU32::new(0);
        let work: &(dyn Fn() + Sync) = &|| {
            while let Some(cpu) = CpuId::from_u32(next.fetch_add(1, Relaxed)) {
                if self.has(cpu) {
                    action(cpu);
                }
            }
        };
        let helpers = self.iter().count().saturating_sub(1).min(MOST_HELPERS) as u32;
        let work = (&raw const work).cast_mut().cast();
        // SAFETY: The shim waits for every call of `enter` before it returns, and `work` is `Sync`.
        unsafe { bindings::pmccount_run_with_helpers(Some(enter), work, helpers) };
    }
}

/// Runs `action` in one round, on every online CPU.
pub(crate) fn run_on_each(action: &(dyn Fn(&Local) + Sync)) {
    CpuSet::online().run(action);
}
