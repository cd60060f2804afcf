// SPDX-License-Identifier: GPL-2.0

//! The files `trace` and `trace.bin`, and the same records through the device.

use crate::{
    abi::{record::BINARY_HEADER, refusal::Refusal},
    os::{
        stream::{Flow, Producer, LONGEST_READ},
        text::Text,
    },
    targets::Manager,
};
use kernel::{prelude::*, sync::Arc};

/// Produces the log's records, as text or in the binary format.
pub(super) struct Records {
    pub(super) manager: Arc<Manager>,
    pub(super) is_binary: bool,
}

impl Records {
    /// Answers `show trace` or `show trace.bin` with the records that are there, without waiting for more.
    pub(super) fn reply(&self, reply: &mut Text) -> Result<(), Refusal> {
        let has_ended = self.flow() == Flow::Ended;
        writeln!(reply, "ok {}", if has_ended { "end" } else { "more" })?;
        reply.put(self.header())?;
        if has_ended {
            return Ok(());
        }
        self.append(LONGEST_READ, reply)
    }

    /// Moves about `wanted` bytes of records, or what there is, to the end of `text`.
    fn append(&self, wanted: usize, text: &mut Text) -> Result<(), Refusal> {
        let Some(log) = self.manager.log() else {
            return Ok(());
        };
        if !log.may_read() {
            return Err(Refusal::LogOwned);
        }
        let (start, mut outcome) = (text.bytes().len(), Ok(()));
        log.drain(|record| {
            let before = text.bytes().len();
            outcome = if self.is_binary {
                record.write_binary(|bytes| text.put(bytes))
            } else {
                write!(text, "{record}")
            };
            // A record that does not fit stays in the log, unless it is the first of this read.
            let is_taken =
                outcome.is_ok() && (before == start || text.bytes().len() - start <= wanted);
            if !is_taken {
                text.truncate(before);
            }
            is_taken
        });
        // An error is reported only if no record was taken, because those would otherwise be lost.
        if text.bytes().len() == start {
            outcome?;
        }
        Ok(())
    }
}

impl Producer for Records {
    fn header(&self) -> &'static [u8] {
        if self.is_binary {
            BINARY_HEADER
        } else {
            b""
        }
    }

    fn flow(&self) -> Flow {
        match self.manager.log() {
            None => Flow::Ended,
            Some(log) if log.has_records() => Flow::Ready,
            Some(_) => Flow::Waiting,
        }
    }

    fn take(&self, wanted: usize, text: &mut Text) -> Result {
        Ok(self.append(wanted, text)?)
    }
}
