// SPDX-License-Identifier: GPL-2.0

//! Counting one function of a target's program.

pub(crate) mod calls;
