// SPDX-License-Identifier: GPL-2.0

//! Counts hardware events exactly, through the pmccount kernel module. It prints nothing.

#![forbid(unsafe_code)]

pub mod events;
pub mod module;
pub mod process;
pub mod real_perf;
pub mod scratch;
pub mod text;

pub use pmccount_abi as abi;
