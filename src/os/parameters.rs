// SPDX-License-Identifier: GPL-2.0

//! The module's parameters, which `shims.c` declares.

use super::bindings;
use kernel::prelude::*;

/// The parameters' values. A string parameter that was not given is `None`.
pub(crate) struct Given {
    pub(crate) pid: Option<&'static [u8]>,
    pub(crate) events: Option<&'static [u8]>,
    pub(crate) mode: Option<&'static [u8]>,
    pub(crate) children: bool,
    pub(crate) period: u64,
    pub(crate) max_threads: u32,
    pub(crate) fast_read: bool,
}

/// Reads the parameters.
pub(crate) fn given() -> Given {
    // SAFETY: The kernel sets the variables before the module starts, each string to null or a C
    // string that it frees after the module ends. They have no file in sysfs, so nothing changes
    // them meanwhile.
    unsafe {
        let text =
            |text: *mut c_char| (!text.is_null()).then(|| CStr::from_char_ptr(text).to_bytes());
        Given {
            pid: text(bindings::pmccount_pid),
            events: text(bindings::pmccount_events),
            mode: text(bindings::pmccount_mode),
            children: bindings::pmccount_children,
            period: bindings::pmccount_period,
            max_threads: bindings::pmccount_max_threads,
            fast_read: bindings::pmccount_fast_read,
        }
    }
}
