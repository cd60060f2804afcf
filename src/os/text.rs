// SPDX-License-Identifier: GPL-2.0

//! Text of any length, for a reader in user space.

use core::fmt::{self, Arguments, Write};
use kernel::prelude::*;

/// A buffer that grows as it is written to. Writing can sleep.
#[derive(Default)]
pub(crate) struct Text(KVVec<u8>);

impl Text {
    /// Appends formatted text, so that `write!` works and fails with `ENOMEM`.
    pub(crate) fn write_fmt(&mut self, text: Arguments<'_>) -> Result {
        fmt::write(self, text).map_err(|_| ENOMEM)
    }

    /// Appends bytes, which need not be UTF-8.
    pub(crate) fn put(&mut self, bytes: &[u8]) -> Result {
        Ok(self.0.extend_from_slice(bytes, GFP_KERNEL)?)
    }

    /// Drops all but the first `length` bytes.
    pub(crate) fn truncate(&mut self, length: usize) {
        self.0.truncate(length);
    }

    /// The bytes that have been written.
    pub(crate) fn bytes(&self) -> &[u8] {
        &self.0
    }
}

impl Write for Text {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.put(text.as_bytes()).map_err(|_| fmt::Error)
    }
}
