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

/// Some CPUs, laid out as a `struct cpumask`.
#[derive(Clone)]
#[repr(transparent)]
pub(crate) struct CpuSet([c_ulong; (bindings::PMCCOUNT_NR_CPUS as usize).div_ceil(WORD)]);

impl CpuSet {
    /// The CPUs that `is_wanted` accepts.
    pub(crate) fn of(is_wanted: impl Fn(CpuId) -> bool) -> Self {
        let mut set = Self([0; (bindings::PMCCOUNT_NR_CPUS as usize).div_ceil(WORD)]);
        for cpu in cpu::all() {
            set.set(cpu, is_wanted(cpu));
        }
        set
    }

    /// The CPUs that are online, which can change unless hotplug is held off.
    pub(crate) fn online() -> Self {
        // SAFETY: A `CpuId` is a valid index of a mask.
        Self::of(|cpu| unsafe { bindings::pmccount_is_online(cpu.as_u32()) })
    }

    pub(crate) fn set(&mut self, cpu: CpuId, is_member: bool) {
        let number = cpu.as_u32() as usize;
        let word = &mut self.0[number / WORD];
        *word = *word & !(1 << (number % WORD)) | c_ulong::from(is_member) << (number % WORD);
    }

    pub(crate) fn has(&self, cpu: CpuId) -> bool {
        let number = cpu.as_u32() as usize;
        self.0[number / WORD] >> (number % WORD) & 1 != 0
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = CpuId> + '_ {
        cpu::all().filter(|&cpu| self.has(cpu))
    }

    /// Runs `action` in one round, on each of these CPUs that is online. The caller has interrupts on.
    pub(crate) fn run(&self, action: &(dyn Fn(&Local) + Sync)) {
        /// # Safety
        ///
        /// `action` points to a live reference of that type, and interrupts are off.
        unsafe extern "C" fn enter(action: *mut c_void) {
            // SAFETY: The caller guarantees both.
            unsafe { (*action.cast::<&(dyn Fn(&Local) + Sync)>())(&Local::here()) }
        }

        let action = (&raw const action).cast_mut().cast();
        // SAFETY: The set has the size of a mask. The kernel calls `enter` with interrupts off, and the shim
        // waits for every call. `action` is `Sync`.
        unsafe { bindings::pmccount_run_on_mask(self.0.as_ptr(), Some(enter), action) };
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
    CpuSet::of(|_| true).run(action);
}
