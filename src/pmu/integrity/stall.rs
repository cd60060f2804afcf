// SPDX-License-Identifier: GPL-2.0

//! An upper bound on how long a CPU that has no tick can have had its interrupts off.
//!
//! A 32-bit counter loses a wrap if its overflow interrupt is held off for long enough. A tick that
//! comes on time proves that this has not happened. For a `nohz_full` CPU the proof comes from the
//! kernel's time accounting instead: interrupts are on in user mode and wake an idle CPU, so a
//! stall can be no longer than the kernel time between two moments at which the CPU was outside the
//! kernel.

use crate::pmu::carry::SHORTEST_WRAP_NS;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// Kernel time is kept in units of 2^20 ns, about a millisecond, so that it fits one atomic word.
const UNIT_SHIFT: u32 = 20;

/// The time between two samples. Twice this is well below [`SHORTEST_WRAP_NS`].
pub(crate) const POLL_MS: u32 = 50;

/// The bound at which a CPU is asked to check itself, well before it could become a flaw.
const CHECK_AFTER_NS: u64 = (POLL_MS as u64 + 5) * 1_000_000;

/// One reading of a CPU's time accounting, in nanoseconds.
#[derive(Clone, Copy, Default)]
pub(crate) struct Sample {
    pub(crate) now: u64,
    /// The CPU's time in user mode or idle.
    pub(crate) outside_kernel: u64,
}

impl Sample {
    fn kernel_time(self) -> u32 {
        (self.now.wrapping_sub(self.outside_kernel) >> UNIT_SHIFT) as u32
    }

    /// The CPU's kernel time since `earlier`. The accounting can step back a little when the CPU
    /// switches tasks, and that counts as none.
    fn nanoseconds_since(self, earlier: u32) -> u64 {
        let units = self.kernel_time().wrapping_sub(earlier) as i32;
        u64::from(units.max(0) as u32) << UNIT_SHIFT
    }
}

/// A CPU's kernel time at a moment before which no stall has gone unnoticed.
#[derive(Default)]
pub(crate) struct StallBound(AtomicU32);

impl StallBound {
    /// For the CPU itself, at a check. Returns the longest that a stall since the last check can
    /// have been, or a value that is past [`SHORTEST_WRAP_NS`] if any was that long.
    pub(crate) fn restart(&self, sample: Sample) -> u64 {
        sample.nanoseconds_since(self.0.swap(sample.kernel_time(), Relaxed))
    }

    /// For a housekeeping CPU, with two successive samples. Tells whether the CPU has to be
    /// interrupted for a check, because it has stayed in the kernel.
    pub(crate) fn observe(&self, earlier: Sample, later: Sample) -> bool {
        let mut start = self.0.load(Relaxed);
        let has_left_kernel = later.outside_kernel != earlier.outside_kernel;
        // A bound that has passed the limit stays, for the CPU's next check to find.
        if has_left_kernel
            && later.nanoseconds_since(start) <= SHORTEST_WRAP_NS
            && earlier.nanoseconds_since(start) != 0
        {
            // This fails if the CPU has just made a check, which is better evidence.
            let moved = earlier.kernel_time();
            start = match self.0.compare_exchange(start, moved, Relaxed, Relaxed) {
                Ok(_) => moved,
                Err(newer) => newer,
            };
        }
        later.nanoseconds_since(start) > CHECK_AFTER_NS
    }
}
