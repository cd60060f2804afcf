// SPDX-License-Identifier: GPL-2.0

//! What the file formats of a trace have in common.

use pmccount_client::log::Record;
use std::io::{self, Write};

/// A file format for the switch log's records.
pub trait Format: Send {
    /// Writes whatever comes before the first record.
    fn begin(&mut self, output: &mut dyn Write) -> io::Result<()>;
    /// Writes one record.
    fn put(&mut self, output: &mut dyn Write, record: &Record) -> io::Result<()>;
    /// Writes a final entry that says why the counts can't be trusted. `time` is that of the last
    /// record.
    fn mark_invalid(&mut self, output: &mut dyn Write, time: u64, reason: &str) -> io::Result<()>;
}
