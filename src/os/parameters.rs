// SPDX-License-Identifier: GPL-2.0

//! The module's string parameters, which `shims.c` declares.

use super::bindings;
use kernel::prelude::*;

/// The text of each parameter that was given.
pub(crate) struct Strings {
    pub(crate) pid: Option<&'static [u8]>,
    pub(crate) events: Option<&'static [u8]>,
    pub(crate) mode: Option<&'static [u8]>,
}

/// Reads them.
pub(crate) fn strings() -> Strings {
    // SAFETY: The kernel sets each to null or a C string before the module starts, and frees it
    // after the module ends. They have no file in sysfs, so nothing changes them in between.
    let [pid, events, mode] = unsafe {
        [
            bindings::pmccount_pid,
            bindings::pmccount_events,
            bindings::pmccount_mode,
        ]
        .map(|text| (!text.is_null()).then(|| CStr::from_char_ptr(text).to_bytes()))
    };
    Strings { pid, events, mode }
}
