// SPDX-License-Identifier: GPL-2.0

//! The kernel's log, for values that have `core`'s `Display`.

use super::bindings;
use core::fmt::Arguments;
use kernel::prelude::*;

/// Logs a line at `KERN_INFO`.
pub(crate) fn info(line: Arguments<'_>) {
    pr_info!("{}\n", line);
}

/// Logs a line at `KERN_ERR`.
pub(crate) fn error(line: Arguments<'_>) {
    pr_err!("{}\n", line);
}

/// The rate limit for lines that users can cause at will. It allows ten in five seconds.
pub(crate) fn is_allowed() -> bool {
    // SAFETY: The shim uses only its own static rate limit, which has its own lock.
    unsafe { bindings::pmccount_may_log() }
}
