// SPDX-License-Identifier: GPL-2.0

//! Reading the kernel's settings whose variables are not exported.

use super::bindings;
use kernel::prelude::*;

/// The first byte of the file at `path` in `filesystem`, which is `proc` or `sysfs`. It uses a
/// private mount, so it makes no difference what the caller has mounted. It can sleep.
pub(crate) fn first_byte(filesystem: &CStr, path: &CStr) -> Option<u8> {
    // SAFETY: Both arguments are C strings, which the shim uses only during the call.
    let byte =
        unsafe { bindings::pmccount_first_byte(filesystem.as_char_ptr(), path.as_char_ptr()) };
    u8::try_from(byte).ok()
}
