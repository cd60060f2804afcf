// SPDX-License-Identifier: GPL-2.0

//! The files `trace` and `trace.bin`.

use crate::{
    abi::record::BINARY_HEADER,
    os::{
        debugfs::Folder,
        stream::{Flow, Producer, Stream},
        text::Text,
    },
    targets::Manager,
};
use kernel::{prelude::*, sync::Arc};

/// Produces the log's records, as text or in the binary format.
struct Records {
    manager: Arc<Manager>,
    binary: bool,
}

impl Producer for Records {
    fn header(&self) -> &'static [u8] {
        if self.binary {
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
        let (log, mut outcome) = (self.manager.log(), Ok(()));
        if log.as_ref().is_some_and(|log| !log.may_read()) {
            return Err(EBUSY);
        }
        log.inspect(|log| {
            log.drain(|record| {
                let before = text.bytes().len();
                outcome = match self.binary {
                    true => record.write_binary(|bytes| text.put(bytes)),
                    false => write!(text, "{record}"),
                };
                // A record that does not fit stays in the log, unless it is the first of this read.
                let taken = outcome.is_ok() && (before == 0 || text.bytes().len() <= wanted);
                if !taken {
                    text.truncate(before);
                }
                taken
            })
        });
        // An error is reported only if no record was taken, because those would otherwise be lost.
        outcome.or_else(|error| {
            if text.bytes().is_empty() {
                Err(error)
            } else {
                Ok(())
            }
        })
    }
}

/// Both files, which are removed when this is dropped.
pub(super) struct TraceFiles {
    _text: Stream<Records>,
    _binary: Stream<Records>,
}

impl TraceFiles {
    pub(super) fn new(folder: &Folder, manager: &Arc<Manager>) -> Result<Self> {
        let records = |binary| Records {
            manager: manager.clone(),
            binary,
        };
        Ok(Self {
            _text: Stream::new(folder, "trace", records(false))?,
            _binary: Stream::new(folder, "trace.bin", records(true))?,
        })
    }
}
