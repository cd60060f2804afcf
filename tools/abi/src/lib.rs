// SPDX-License-Identifier: GPL-2.0

//! The events, commands, refusals and limits of the pmccount module, from the module's own source.

#[path = "../../../src/abi/mod.rs"]
mod abi;

pub use abi::*;
