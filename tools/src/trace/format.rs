// SPDX-License-Identifier: GPL-2.0

//! What the file formats of a trace have in common.

use crate::module::log::Record;
use std::io::{self, Write};

/// A way to write records.
pub trait Format: Send {
    fn begin(&mut self, output: &mut dyn Write) -> io::Result<()>;
    fn put(&mut self, output: &mut dyn Write, record: &Record) -> io::Result<()>;
    /// Ends a trace whose counts cannot be trusted, at the `time` of its last record.
    fn disclaim(&mut self, output: &mut dyn Write, time: u64, reason: &str) -> io::Result<()>;
}
