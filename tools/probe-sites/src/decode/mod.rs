// SPDX-License-Identifier: GPL-2.0

//! A decoder for each architecture. The tests use them all, on any host.

pub mod arm;
pub mod arm64;
mod instruction;
#[cfg(target_arch = "x86_64")]
pub mod x86;

pub use instruction::{Address, Decoder, Exclusive, Flow, Instruction};

#[cfg(target_arch = "arm")]
pub use arm::DECODER as NATIVE;
#[cfg(target_arch = "aarch64")]
pub use arm64::DECODER as NATIVE;
#[cfg(target_arch = "x86_64")]
pub use x86::DECODER as NATIVE;
