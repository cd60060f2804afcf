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
//! - `report` has the text formats.

mod function_calls;
mod open_regions;
mod regions;
mod report;
mod sites;
mod thread;
mod totals;

pub(crate) use function_calls::Functions;
pub(crate) use regions::Regions;
pub(crate) use report::{write_regions, CallReport};
pub(crate) use sites::{find_program, Callers, FunctionProbes};
pub(crate) use thread::{Caller, Marked, Spans};
pub(crate) use totals::{Readings, Times, Totals as SpanTotals};
