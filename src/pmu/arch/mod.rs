// SPDX-License-Identifier: GPL-2.0

//! The PMU of each architecture.

#[cfg(any(CONFIG_ARM64, CONFIG_ARM))]
mod arm;
#[cfg(CONFIG_X86)]
mod x86;

#[cfg(any(CONFIG_ARM64, CONFIG_ARM))]
pub(super) use arm::{identify, objection_to_raw_mode, Claimed, Core};
#[cfg(CONFIG_X86)]
pub(super) use x86::{identify, objection_to_raw_mode, Claimed, Core};
