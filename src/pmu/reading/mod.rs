// SPDX-License-Identifier: GPL-2.0

//! The hot path: reading the running counters, at a context switch or for another module.
//!
//! Nothing that a switch calls here takes a lock, allocates, writes a PMU register or can panic.
//!
//! The register reads here skip the test that the counter exists, which would cost instructions at
//! every switch. `Counters::add_slot` makes that test once, and the invariants of `CpuCounters`
//! record the result.

#![allow(unsafe_code)]

pub(crate) mod counters;
pub(super) mod cpu_counters;
pub(crate) mod event_reader;
pub(crate) mod slot;
