// SPDX-License-Identifier: GPL-2.0

//! A tally under a seqcount.

use super::wide::Wide;
use crate::abi::tally::{Tally, COLUMNS};
use core::sync::atomic::{
    fence, AtomicU32,
    Ordering::{Acquire, Relaxed, Release},
};

/// A tally that one CPU at a time adds to, while any other CPU may read it. The sequence number is
/// odd during an update, and a reader retries until it has read between two updates.
#[derive(Default)]
pub(crate) struct LiveTally {
    sequence: AtomicU32,
    /// A spare word for the tally's owner, in space that would otherwise be padding.
    pub(crate) tag: AtomicU32,
    columns: [Wide; COLUMNS],
}

/// An update of a [`LiveTally`] in progress. Readers see all of it at once, when this is dropped.
pub(crate) struct Charge<'a> {
    tally: &'a LiveTally,
}

impl LiveTally {
    /// Begins an update. The caller must be the only writer. No reader may preempt it, because that
    /// reader would spin for ever.
    #[inline(always)]
    pub(crate) fn charge(&self) -> Charge<'_> {
        let sequence = self.sequence.load(Relaxed);
        self.sequence.store(sequence.wrapping_add(1), Relaxed);
        fence(Release);
        Charge { tally: self }
    }

    /// Reads one column without the seqcount, which only the writing CPU may do.
    #[inline(always)]
    pub(crate) fn column(&self, column: usize) -> u64 {
        self.columns.get(column).map_or(0, Wide::get)
    }

    /// Whether an update has begun and not ended.
    pub(crate) fn is_being_charged(&self) -> bool {
        self.sequence.load(Relaxed) & 1 != 0
    }

    /// Adds all of `tally`, in one update.
    pub(crate) fn add(&self, tally: &Tally) {
        let charge = self.charge();
        tally
            .0
            .iter()
            .enumerate()
            .for_each(|(column, &amount)| charge.add(column, amount));
    }

    /// Reads all the columns as they were between two updates.
    pub(crate) fn read(&self) -> Tally {
        self.read_with(|| ()).0
    }

    /// The same, with what `read_more` finds in other data that is written only during an update.
    #[inline(always)]
    pub(crate) fn read_with<R>(&self, mut read_more: impl FnMut() -> R) -> (Tally, R) {
        loop {
            let before = self.sequence.load(Acquire);
            let tally = Tally(core::array::from_fn(|column| self.columns[column].get()));
            let more = read_more();
            fence(Acquire);
            if before & 1 == 0 && self.sequence.load(Relaxed) == before {
                return (tally, more);
            }
            core::hint::spin_loop();
        }
    }
}

impl Charge<'_> {
    /// Adds `amount` to `column`.
    #[inline(always)]
    pub(crate) fn add(&self, column: usize, amount: u64) {
        if let Some(column) = self.tally.columns.get(column) {
            column.add(amount);
        }
    }
}

impl Drop for Charge<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        let next = self.tally.sequence.load(Relaxed).wrapping_add(1);
        self.tally.sequence.store(next, Release);
    }
}
