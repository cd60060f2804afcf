// SPDX-License-Identifier: GPL-2.0

//! The instructions that reach the PMU, for the architecture that is being built.

#[cfg(CONFIG_ARM64)]
pub(super) use super::arm64::*;
#[cfg(CONFIG_ARM)]
pub(super) use super::armv7::*;
