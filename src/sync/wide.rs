// SPDX-License-Identifier: GPL-2.0

//! A 64-bit value that CPUs share, on 32-bit machines too.

use core::sync::atomic::Ordering::Relaxed;

#[cfg(target_pointer_width = "64")]
type Words = core::sync::atomic::AtomicU64;
#[cfg(target_pointer_width = "32")]
type Words = [core::sync::atomic::AtomicU32; 2];

/// A `u64` with one writer at a time, and no ordering of its own.
///
/// On a 32-bit CPU a read can tear, so a reader must either exclude the writer or retry under a
/// seqcount.
#[derive(Default)]
pub(crate) struct Wide(Words);

impl Wide {
    /// The value.
    #[inline(always)]
    pub(crate) fn get(&self) -> u64 {
        #[cfg(target_pointer_width = "64")]
        return self.0.load(Relaxed);
        #[cfg(target_pointer_width = "32")]
        return u64::from(self.0[1].load(Relaxed)) << 32 | u64::from(self.0[0].load(Relaxed));
    }

    /// Replaces the value.
    #[inline(always)]
    pub(crate) fn set(&self, value: u64) {
        #[cfg(target_pointer_width = "64")]
        self.0.store(value, Relaxed);
        #[cfg(target_pointer_width = "32")]
        {
            self.0[0].store(value as u32, Relaxed);
            self.0[1].store((value >> 32) as u32, Relaxed);
        }
    }

    /// Adds, modulo 2^64.
    #[inline(always)]
    pub(crate) fn add(&self, amount: u64) {
        self.set(self.get().wrapping_add(amount));
    }
}
