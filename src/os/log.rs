// SPDX-License-Identifier: GPL-2.0

//! The kernel's log, for values that have `core`'s `Display`.

use super::bindings;
use core::fmt::Arguments;
use kernel::prelude::*;

/// Logs something worth knowing.
pub(crate) fn info(line: Arguments<'_>) {
    pr_info!("{}\n", line);
}

/// Logs something that went wrong.
pub(crate) fn error(line: Arguments<'_>) {
    pr_err!("{}\n", line);
}

/// Whether a line that users can cause at will may be logged now: ten may in five seconds.
pub(crate) fn is_allowed() -> bool {
    // SAFETY: The call has no requirements.
    unsafe { bindings::pmccount_may_log() }
}
