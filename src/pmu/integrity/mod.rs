// SPDX-License-Identifier: GPL-2.0

//! The integrity checks, which find counters that can no longer be trusted.

pub(super) mod checks;
pub(super) mod evidence;
pub(super) mod proof;
pub(super) mod stall;
pub(super) mod thresholds;
pub(super) mod verdict;
