// SPDX-License-Identifier: GPL-2.0

//! The hot path: reading the running counters, at a context switch or for another module.
//!
//! Nothing that a switch calls here takes a lock, allocates, writes a PMU register or can panic.

pub(crate) mod counters;
pub(super) mod cpu_counters;
pub(crate) mod event_reader;
pub(crate) mod slot;
