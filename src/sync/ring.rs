// SPDX-License-Identifier: GPL-2.0

//! A queue of records from one CPU's switches to one reader, with no lock.

use super::wide::Wide;
use core::{
    ops::Deref,
    sync::atomic::{
        AtomicU32, AtomicUsize,
        Ordering::{Acquire, Relaxed, Release},
    },
};

/// A ring of records of up to `MOST` words each.
///
/// A record is never split. One that would cross the end runs on into `MOST` spare words, and the
/// same number at the start go unused for that turn.
pub(crate) struct Ring<S, const MOST: usize> {
    /// The words ever written, and ever read.
    head: AtomicUsize,
    tail: AtomicUsize,
    dropped: AtomicU32,
    mask: u32,
    words: S,
}

impl<S: Deref<Target = [Wide]>, const MOST: usize> Ring<S, MOST> {
    /// Makes a ring in `words`, whose length is a power of two, up to 2^32, plus `MOST`.
    pub(crate) fn new(words: S) -> Self {
        Self {
            head: AtomicUsize::new(0),
            tail: AtomicUsize::new(0),
            dropped: AtomicU32::new(0),
            mask: (words.len() - MOST - 1) as u32,
            words,
        }
    }

    #[inline(always)]
    fn at(&self, position: usize) -> Option<&[Wide; MOST]> {
        let start = position & self.mask as usize;
        self.words
            .get(start..start.wrapping_add(MOST))?
            .first_chunk()
    }

    /// For the writer: has `fill` write the first `length` words, or counts a drop if there is no
    /// room. `fill` also gets the drops so far.
    #[inline(always)]
    pub(crate) fn push(&self, length: usize, fill: impl FnOnce(&[Wide; MOST], u32)) {
        let (head, dropped) = (self.head.load(Relaxed), self.dropped.load(Relaxed));
        let end = head.wrapping_add(length);
        let fits = end.wrapping_sub(self.tail.load(Acquire)) <= self.mask as usize;
        match self.at(head) {
            Some(words) if fits => {
                fill(words, dropped);
                self.head.store(end, Release);
            }
            _ => self.dropped.store(dropped.wrapping_add(1), Release),
        }
    }

    /// For the reader: the oldest record, or else the drops so far, all of which came after every
    /// record that has been read. The drops are counted modulo 2^32.
    pub(crate) fn peek(&self) -> Result<&[Wide; MOST], u32> {
        let dropped = self.dropped.load(Acquire);
        let tail = self.tail.load(Relaxed);
        let record = (self.head.load(Acquire) != tail).then(|| self.at(tail));
        record.flatten().ok_or(dropped)
    }

    /// For the reader: gives up the oldest record, which has `length` words.
    pub(crate) fn pop(&self, length: usize) {
        self.tail
            .store(self.tail.load(Relaxed).wrapping_add(length), Release);
    }

    /// The records that have been dropped, modulo 2^32.
    pub(crate) fn dropped(&self) -> u32 {
        self.dropped.load(Relaxed)
    }
}
