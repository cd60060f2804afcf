// SPDX-License-Identifier: GPL-2.0

//! Counting one function of a target's program, from each entry to its return.
//!
//! A uprobe calls in at the function's entry and at its return, and each time the calling thread's
//! counts are read. Every thread keeps its own open calls and its own totals, so calls on different
//! CPUs share no lock and write no common memory. A reader adds the threads' totals up.
//!
//! - `calls` is the arithmetic, with the corrections for the probes' own instructions.
//! - `stack` is one thread's open calls and totals.
//! - `probes` is the uprobe and the system call probes.

mod calls;
mod probes;
mod stack;

pub(crate) use calls::{CallReport, Calls, Counts};
pub(crate) use probes::{find_program, Caller, Callers, FunctionProbes};
pub(crate) use stack::{CallStack, Function};
