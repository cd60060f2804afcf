// SPDX-License-Identifier: GPL-2.0

//! The records of the switch log: in a ring, as text, and in the binary form of docs/trace.md.

use super::{
    event::Event,
    limits::SLOTS,
    text::{Comm, Decimal},
    wide::Wide,
};
use core::fmt::{self, Display, Formatter};

/// What starts the binary form: a magic string, the version, and four reserved bytes.
pub(crate) const BINARY_HEADER: &[u8; 16] = b"PMCCOUNT\x01\0\0\0\0\0\0\0";

/// Why a thread left its CPU. The values are those of the binary form.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Why {
    Preempted = 0,
    Slept = 1,
    Exited = 2,
}

impl Why {
    /// Each, by its value.
    pub(crate) const ALL: [Self; 3] = [Self::Preempted, Self::Slept, Self::Exited];

    /// Its word in the text.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Preempted => "preempted",
            Self::Slept => "slept",
            Self::Exited => "exited",
        }
    }
}

/// In the binary form, the kind of a slice's record.
pub(crate) const SLICE_KIND: u16 = 1;
/// The kind of a record of drops.
pub(crate) const DROPPED_KIND: u16 = 2;

/// All of a slice but its counts.
#[derive(Clone, Copy)]
pub(crate) struct Slice {
    pub(crate) began: u64,
    pub(crate) ended: u64,
    pub(crate) pid: u32,
    pub(crate) tid: u32,
    pub(crate) comm: Comm,
    pub(crate) why: Why,
}

const FIXED_WORDS: usize = 6;

/// The most words that a slice takes in a ring.
pub(crate) const MOST_WORDS: usize = words_for(SLOTS);

/// The words that a slice with this many events takes in a ring.
#[inline(always)]
pub(crate) const fn words_for(events: usize) -> usize {
    events.wrapping_mul(2).wrapping_add(FIXED_WORDS)
}

impl Slice {
    /// Writes the slice to a ring. `counts` gives each event's [`Event::code`] and count.
    #[inline(always)]
    pub(crate) fn store(
        &self,
        words: &[Wide; MOST_WORDS],
        dropped: u32,
        counts: impl ExactSizeIterator<Item = (u64, u64)>,
    ) {
        let [header, began, ended, ids, comm_low, comm_high, pairs @ ..] = words;
        let comm = u128::from_le_bytes(self.comm.0);
        header.set(u64::from(dropped) | (self.why as u64) << 32 | (counts.len() as u64) << 40);
        began.set(self.began);
        ended.set(self.ended);
        ids.set(u64::from(self.tid) | u64::from(self.pid) << 32);
        comm_low.set(comm as u64);
        comm_high.set((comm >> 64) as u64);
        for (pair, (event, count)) in pairs.chunks_exact(2).zip(counts) {
            pair[0].set(event);
            pair[1].set(count);
        }
    }
}

/// A slice as it lies in a ring.
#[derive(Clone, Copy)]
pub(crate) struct Stored<'a>(pub(crate) &'a [Wide; MOST_WORDS]);

impl<'a> Stored<'a> {
    /// The ring's drops before it, modulo 2^32.
    pub(crate) fn dropped(self) -> u32 {
        self.0[0].get() as u32
    }

    /// Its length in words.
    pub(crate) fn length(self) -> usize {
        words_for((self.0[0].get() >> 40) as usize)
    }

    /// When it ended.
    pub(crate) fn time(self) -> u64 {
        self.0[2].get()
    }

    fn slice(self) -> Slice {
        let [header, began, ended, ids, comm_low, comm_high] =
            core::array::from_fn(|word| self.0[word].get());
        Slice {
            began,
            ended,
            pid: (ids >> 32) as u32,
            tid: ids as u32,
            comm: Comm((u128::from(comm_high) << 64 | u128::from(comm_low)).to_le_bytes())
                .cleaned(),
            why: Why::ALL[(header >> 32) as u8 as usize % Why::ALL.len()],
        }
    }

    fn counts(self) -> impl ExactSizeIterator<Item = (u64, u64)> + 'a {
        let pairs = self.0[FIXED_WORDS..self.length()].chunks_exact(2);
        pairs.map(|pair| (pair[0].get(), pair[1].get()))
    }
}

/// One record of the log.
pub(crate) struct Record<'a> {
    pub(crate) cpu: u32,
    pub(crate) body: Body<'a>,
}

/// What a record tells.
pub(crate) enum Body<'a> {
    Slice(Stored<'a>),
    /// `count` slices were dropped here, after the one that ended at `time`.
    Dropped {
        time: u64,
        count: u32,
    },
}

impl Record<'_> {
    /// Passes `put` the binary form, piece by piece.
    pub(crate) fn write_binary<E>(
        &self,
        mut put: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let (kind, length, time): (u16, _, _) = match self.body {
            Body::Slice(stored) => (
                SLICE_KIND,
                56 + 16 * stored.counts().len() as u16,
                stored.time(),
            ),
            Body::Dropped { time, .. } => (DROPPED_KIND, 24, time),
        };
        put(&kind.to_le_bytes())?;
        put(&length.to_le_bytes())?;
        put(&self.cpu.to_le_bytes())?;
        put(&time.to_le_bytes())?;
        let stored = match self.body {
            Body::Slice(stored) => stored,
            Body::Dropped { count, .. } => return put(&u64::from(count).to_le_bytes()),
        };
        let slice = stored.slice();
        put(&slice.ended.saturating_sub(slice.began).to_le_bytes())?;
        for field in [
            slice.pid,
            slice.tid,
            slice.why as u32,
            stored.counts().len() as u32,
        ] {
            put(&field.to_le_bytes())?;
        }
        put(&slice.comm.0)?;
        let mut words = stored.counts().flat_map(|(event, count)| [event, count]);
        words.try_for_each(|word| put(&word.to_le_bytes()))
    }
}

impl Display for Record<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let stored = match self.body {
            Body::Slice(stored) => stored,
            Body::Dropped { time, count } => {
                return writeln!(f, "time={} cpu={} dropped={count}", Decimal(time), self.cpu);
            }
        };
        let Slice {
            began,
            ended,
            pid,
            tid,
            comm,
            why,
        } = stored.slice();
        let why = why.name();
        let (time, ran) = (Decimal(ended), Decimal(ended.saturating_sub(began)));
        write!(
            f,
            "time={time} cpu={} pid={pid} tid={tid} ran={ran} why={why}",
            self.cpu
        )?;
        for (event, count) in stored.counts() {
            write!(f, " {}={}", Event::from_code(event), Decimal(count))?;
        }
        writeln!(f, " comm={comm}")
    }
}
