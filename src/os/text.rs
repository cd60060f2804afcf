// SPDX-License-Identifier: GPL-2.0

//! Text of any length, for a reader in user space.

use super::quota::{Quota, Reserved, Shortage};
use crate::abi::limits::Resource;
use core::fmt::{self, Arguments, Write};
use kernel::prelude::*;

/// A buffer that grows as it is written to, within a user's quota. Writing can sleep, and the memory
/// is charged to the writer's cgroup.
pub(crate) struct Text {
    bytes: KVVec<u8>,
    reserved: Reserved,
    /// Why the last write failed, which [`fmt::Error`] cannot say.
    shortage: Shortage,
}

impl Default for Text {
    fn default() -> Self {
        Self::within(&Quota::default())
    }
}

impl Text {
    /// Makes an empty text, whose memory counts towards `quota`.
    pub(crate) fn within(quota: &Quota) -> Self {
        Self {
            bytes: KVVec::new(),
            reserved: quota.reserve_none(Resource::Replies),
            shortage: Shortage::NoMemory,
        }
    }

    /// The quota of the text's reader.
    pub(crate) fn quota(&self) -> &Quota {
        &self.reserved.quota
    }

    /// Appends what `print` writes.
    pub(crate) fn print(
        &mut self,
        print: impl FnOnce(&mut dyn Write) -> fmt::Result,
    ) -> Result<(), Shortage> {
        print(self).map_err(|_| self.shortage)
    }

    /// Appends formatted text, so that `write!` works.
    pub(crate) fn write_fmt(&mut self, text: Arguments<'_>) -> Result<(), Shortage> {
        self.print(|out| out.write_fmt(text))
    }

    /// Appends bytes, which need not be UTF-8.
    pub(crate) fn put(&mut self, bytes: &[u8]) -> Result<(), Shortage> {
        self.reserved
            .make_room(&mut self.bytes, bytes.len(), GFP_KERNEL_ACCOUNT)?;
        Ok(self.bytes.extend_from_slice(bytes, GFP_KERNEL_ACCOUNT)?)
    }

    /// Drops all but the first `length` bytes.
    pub(crate) fn truncate(&mut self, length: usize) {
        self.bytes.truncate(length);
    }

    /// The bytes that have been written.
    pub(crate) fn bytes(&self) -> &[u8] {
        &self.bytes
    }
}

impl Write for Text {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if let Err(shortage) = self.put(text.as_bytes()) {
            self.shortage = shortage;
            return Err(fmt::Error);
        }
        Ok(())
    }
}
