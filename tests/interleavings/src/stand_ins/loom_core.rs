// SPDX-License-Identifier: GPL-2.0

//! `core`, with loom's atomics.

pub(crate) use core::{array, marker, ops, ptr};
pub(crate) use loom::{hint, sync};
