// SPDX-License-Identifier: GPL-2.0

//! The log of context switches.

pub(crate) mod stored;
