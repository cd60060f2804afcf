// SPDX-License-Identifier: GPL-2.0

//! What the kernel counts for itself, which is the source of perf's software events.

/// The names of the columns of a [`Usage`].
pub const USAGE_KEYS: [&str; 4] = ["clock", "page-faults", "major-faults", "wait"];

/// The columns that count page faults, and the one for the time spent waiting.
pub const FAULTS: core::ops::Range<usize> = 1..3;
pub const WAIT: usize = 3;

/// The nanoseconds on a CPU, all page faults, the major ones, and the nanoseconds for which a
/// thread was runnable but waiting for a CPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage(pub [u64; USAGE_KEYS.len()]);
