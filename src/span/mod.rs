// SPDX-License-Identifier: GPL-2.0

//! Counting spans of a thread's work: the calls of a function, and the regions that a program marks.
//!
//! At each end of a span the thread enters the kernel, by a breakpoint or by a marker's system call,
//! and its counts are read. That takes instructions which the program would not have executed. They
//! are its *detours*, and are left out of every span that they fall in.
//!
//! - `totals` is the arithmetic.
//! - `function_calls` is one thread's open calls of a function, and `sites` has the uprobes.
//! - `regions` is a target's table of regions, and `open_regions` those that one thread is in.
//! - `thread` puts together all that is kept for a thread, and adds up its detours.

mod function_calls;
mod open_regions;
mod regions;
mod sites;
mod thread;
mod totals;

pub(crate) use regions::{RegionTable, Regions};
pub(crate) use sites::{find_program, Caller, Callers, FunctionProbes, Functions};
pub(crate) use thread::{Marked, Spans};
pub(crate) use totals::{CallReport, Counts, Totals as SpanTotals};
