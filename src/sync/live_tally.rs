// SPDX-License-Identifier: GPL-2.0

//! A tally under a seqcount.

use super::wide::Wide;
use crate::abi::{
    limits::SLOTS,
    tally::{Interrupt, Tally, PLAIN_COLUMNS},
};
use core::sync::atomic::{
    fence, AtomicU32,
    Ordering::{Acquire, Relaxed, Release},
};

/// A tally that one CPU at a time adds to, while any other CPU may read it. The sequence number is
/// odd during an update, and a reader retries until it has read between two updates.
///
/// It has the first `N` columns of a [`Tally`].
pub(crate) struct LiveTally<const N: usize = PLAIN_COLUMNS> {
    sequence: AtomicU32,
    /// A spare word for the tally's owner, in space that would otherwise be padding.
    pub(crate) tag: AtomicU32,
    columns: [Wide; N],
}

impl<const N: usize> Default for LiveTally<N> {
    fn default() -> Self {
        Self {
            sequence: AtomicU32::default(),
            tag: AtomicU32::default(),
            columns: core::array::from_fn(|_| Wide::default()),
        }
    }
}

/// The interrupts' parts of a tally's events. They are written and read under that tally's seqcount.
#[derive(Default)]
pub(crate) struct Parts([[Wide; SLOTS]; Interrupt::ALL.len()]);

impl Parts {
    /// Adds `amount` to the part that `kind` has of `column`, if that is an event's column.
    #[inline(always)]
    pub(crate) fn add(&self, kind: Interrupt, column: usize, amount: u64) {
        if let Some(part) = self.0[kind as usize].get(column) {
            part.add(amount);
        }
    }

    /// Copies the parts to their columns in `tally`.
    pub(crate) fn copy_to(&self, tally: &mut Tally) {
        for (count, part) in tally.0[PLAIN_COLUMNS..]
            .iter_mut()
            .zip(self.0.as_flattened())
        {
            *count = part.get();
        }
    }
}

/// An update of a [`LiveTally`] in progress. Readers see all of it at once, when this is dropped.
pub(crate) struct Charge<'a, const N: usize = PLAIN_COLUMNS> {
    tally: &'a LiveTally<N>,
}

impl<const N: usize> LiveTally<N> {
    /// Begins an update. The caller must be the only writer. No reader may preempt it, because that
    /// reader would spin for ever.
    #[inline(always)]
    pub(crate) fn charge(&self) -> Charge<'_, N> {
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

    /// A number that changes with every update.
    #[inline(always)]
    pub(crate) fn version(&self) -> u32 {
        self.sequence.load(Acquire)
    }

    /// Whether an update has begun and not ended.
    pub(crate) fn is_being_charged(&self) -> bool {
        self.sequence.load(Relaxed) & 1 != 0
    }

    /// Adds all of `tally`, in one update.
    pub(crate) fn add(&self, tally: &Tally) {
        let charge = self.charge();
        for (column, &amount) in tally.0.iter().enumerate() {
            charge.add(column, amount);
        }
    }

    /// Reads the columns, together with the tally's `parts`, if it has any.
    pub(crate) fn read(&self, parts: Option<&Parts>) -> Tally {
        let mut tally = Tally::default();
        self.read_into(parts, &mut tally);
        tally
    }

    /// The same without a copy on the stack. Without `parts`, their columns of `tally` stay as they are.
    pub(crate) fn read_into(&self, parts: Option<&Parts>, tally: &mut Tally) {
        self.read_with(|| self.copy_to(parts, tally));
    }

    /// Copies the columns and the `parts`, for a caller within [`Self::read_with`].
    #[inline(always)]
    pub(crate) fn copy_to(&self, parts: Option<&Parts>, tally: &mut Tally) {
        for (count, column) in tally.0.iter_mut().zip(&self.columns) {
            *count = column.get();
        }
        if let Some(parts) = parts {
            parts.copy_to(tally);
        }
    }

    /// Runs `read` until it has run between two updates. It may read whatever is written only during one.
    #[inline(always)]
    pub(crate) fn read_with(&self, mut read: impl FnMut()) {
        loop {
            let before = self.sequence.load(Acquire);
            read();
            fence(Acquire);
            if before & 1 == 0 && self.sequence.load(Relaxed) == before {
                return;
            }
            core::hint::spin_loop();
        }
    }
}

impl<const N: usize> Charge<'_, N> {
    /// Adds `amount` to `column`.
    #[inline(always)]
    pub(crate) fn add(&self, column: usize, amount: u64) {
        if let Some(column) = self.tally.columns.get(column) {
            column.add(amount);
        }
    }
}

impl<const N: usize> Drop for Charge<'_, N> {
    #[inline(always)]
    fn drop(&mut self) {
        let next = self.tally.sequence.load(Relaxed).wrapping_add(1);
        self.tally.sequence.store(next, Release);
    }
}
