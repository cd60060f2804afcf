// SPDX-License-Identifier: GPL-2.0

//! The records of the switch log, and their text and binary formats, which docs/interface.md describes.

use super::{
    event,
    limits::SLOTS,
    text::{Comm, Decimal},
};
use core::fmt::{self, Display, Formatter};

/// The header of the binary format: a magic string, the version, and four reserved bytes.
pub const BINARY_HEADER: &[u8; 16] = b"PMCCOUNT\x01\0\0\0\0\0\0\0";

/// Why a thread left its CPU. The values are those of the binary format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SwitchReason {
    Preempted = 0,
    Slept = 1,
    Exited = 2,
}

impl SwitchReason {
    /// Every reason, indexed by its value.
    pub const ALL: [Self; 3] = [Self::Preempted, Self::Slept, Self::Exited];

    /// Returns the value of `why=` in the text format.
    pub fn name(self) -> &'static str {
        match self {
            Self::Preempted => "preempted",
            Self::Slept => "slept",
            Self::Exited => "exited",
        }
    }
}

/// The `kind` field of a binary record that describes a slice.
pub const SLICE_KIND: u16 = 1;
/// The `kind` field of a binary record that reports dropped slices.
pub const DROPPED_KIND: u16 = 2;

/// A slice, without its counts. A slice is the time from a thread's switch in to its switch out.
#[derive(Clone, Copy)]
pub struct Slice {
    pub began: u64,
    pub ended: u64,
    pub pid: u32,
    pub tid: u32,
    pub comm: Comm,
    pub why: SwitchReason,
}

/// The [`event::Event::code`] and the count of each event of a slice.
#[derive(Clone, Copy, Default)]
pub struct Counts {
    pairs: [(u64, u64); SLOTS],
    length: usize,
}

impl FromIterator<(u64, u64)> for Counts {
    fn from_iter<I: IntoIterator<Item = (u64, u64)>>(pairs: I) -> Self {
        let mut counts = Self::default();
        for (entry, pair) in counts.pairs.iter_mut().zip(pairs) {
            *entry = pair;
            counts.length += 1;
        }
        counts
    }
}

impl core::ops::Deref for Counts {
    type Target = [(u64, u64)];

    fn deref(&self) -> &Self::Target {
        &self.pairs[..self.length]
    }
}

/// One record of the log.
pub struct Record {
    pub cpu: u32,
    pub body: Body,
}

/// The part of a record that depends on its kind.
pub enum Body {
    Slice(Slice, Counts),
    /// `count` slices were dropped because the ring buffer was full. They came after the slice that
    /// ended at `time`.
    Dropped {
        time: u64,
        count: u32,
    },
}

impl Record {
    /// Writes the record in the binary format, by calling `put` with each field's bytes in turn.
    pub fn write_binary<E>(&self, mut put: impl FnMut(&[u8]) -> Result<(), E>) -> Result<(), E> {
        let (kind, length, time): (u16, _, _) = match self.body {
            Body::Slice(slice, counts) => (SLICE_KIND, 56 + 16 * counts.len() as u16, slice.ended),
            Body::Dropped { time, .. } => (DROPPED_KIND, 24, time),
        };
        put(&kind.to_le_bytes())?;
        put(&length.to_le_bytes())?;
        put(&self.cpu.to_le_bytes())?;
        put(&time.to_le_bytes())?;
        let (slice, counts) = match &self.body {
            Body::Slice(slice, counts) => (slice, counts),
            Body::Dropped { count, .. } => return put(&u64::from(*count).to_le_bytes()),
        };
        put(&slice.ended.saturating_sub(slice.began).to_le_bytes())?;
        for field in [slice.pid, slice.tid, slice.why as u32, counts.len() as u32] {
            put(&field.to_le_bytes())?;
        }
        put(&slice.comm.0)?;
        let mut words = counts.iter().flat_map(|&(event, count)| [event, count]);
        words.try_for_each(|word| put(&word.to_le_bytes()))
    }
}

impl Display for Record {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (slice, counts) = match &self.body {
            Body::Slice(slice, counts) => (slice, counts),
            Body::Dropped { time, count } => {
                return writeln!(
                    f,
                    "time={} cpu={} dropped={count}",
                    Decimal(*time),
                    self.cpu
                );
            }
        };
        let Slice {
            began,
            ended,
            pid,
            tid,
            comm,
            why,
        } = *slice;
        let why = why.name();
        let (time, ran) = (Decimal(ended), Decimal(ended.saturating_sub(began)));
        write!(
            f,
            "time={time} cpu={} pid={pid} tid={tid} ran={ran} why={why}",
            self.cpu
        )?;
        for &(code, count) in counts.iter() {
            write!(f, " {}={}", event::decode(code), Decimal(count))?;
        }
        writeln!(f, " comm={comm}")
    }
}
