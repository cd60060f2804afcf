// SPDX-License-Identifier: GPL-2.0

//! What the module's files find in place of `core`, `kernel` and their neighbours in the module.

pub(crate) mod checked_word;
pub(crate) mod kernel;
pub(crate) mod loom_core;
pub(crate) mod os;
pub(crate) mod rcu;
pub(crate) mod table_entry;
