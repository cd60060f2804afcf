// SPDX-License-Identifier: GPL-2.0

//! The encoding of a slice in a CPU's ring buffer.

use crate::{
    abi::{
        limits::SLOTS,
        record::{Body, Slice, SwitchReason},
        text::Comm,
    },
    sync::wide::Wide,
};

/// The words before the counts: a header, two times, the IDs, and two words of the task's name.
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

/// An encoded slice that is still in a ring.
#[derive(Clone, Copy)]
pub(crate) struct Stored<'a>(pub(crate) &'a [Wide; MOST_WORDS]);

impl Stored<'_> {
    /// How many records the ring had dropped before this one, modulo 2^32.
    pub(crate) fn dropped(self) -> u32 {
        self.0[0].get() as u32
    }

    /// The record's length in words.
    pub(crate) fn length(self) -> usize {
        words_for((self.0[0].get() >> 40) as usize)
    }

    /// When the slice ended.
    pub(crate) fn time(self) -> u64 {
        self.0[2].get()
    }

    /// The slice, without its counts.
    fn slice(self) -> Slice {
        let [header, began, ended, ids, comm_low, comm_high] =
            core::array::from_fn(|word| self.0[word].get());
        Slice {
            began,
            ended,
            pid: (ids >> 32) as u32,
            tid: ids as u32,
            comm: Comm((u128::from(comm_high) << 64 | u128::from(comm_low)).to_le_bytes())
                .zero_padded(),
            why: SwitchReason::ALL[(header >> 32) as u8 as usize % SwitchReason::ALL.len()],
        }
    }

    /// Copies the slice out of the ring.
    pub(crate) fn to_body(self) -> Body {
        let pairs = self.0[FIXED_WORDS..self.length()].chunks_exact(2);
        let counts = pairs.map(|pair| (pair[0].get(), pair[1].get()));
        Body::Slice(self.slice(), counts.collect())
    }
}
