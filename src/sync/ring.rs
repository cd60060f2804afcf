// SPDX-License-Identifier: GPL-2.0

//! A lock-free ring buffer with one writer, which is a CPU's context switch, and one reader.
//!
//! ```text
//!   writer                                  reader
//!   1. loads `tail` (acquire)               a. loads `head` (acquire)
//!   2. writes a record                      b. reads a record
//!   3. stores `head` (release)              c. stores `tail` (release)
//! ```
//!
//! (3) pairs with (a), so the reader sees a whole record. (c) pairs with (1), so the writer never
//! overwrites a record that is still being read.

use super::wide::Wide;
use core::{
    ops::Deref,
    sync::atomic::{
        AtomicU32, AtomicUsize,
        Ordering::{Acquire, Relaxed, Release},
    },
};

/// A ring of records of up to `MAX_WORDS` words each.
///
/// A record is never split. One that would cross the end runs on into `MAX_WORDS` spare words, and
/// the same number of words at the start go unused on that pass.
pub(crate) struct Ring<S, const MAX_WORDS: usize> {
    /// The number of words ever written.
    head: AtomicUsize,
    /// The number of words ever read.
    tail: AtomicUsize,
    dropped: AtomicU32,
    mask: u32,
    words: S,
}

impl<S: Deref<Target = [Wide]>, const MAX_WORDS: usize> Ring<S, MAX_WORDS> {
    /// Makes a ring in `words`, whose length is a power of two, up to 2^32, plus `MAX_WORDS`.
    pub(crate) fn new(words: S) -> Self {
        Self {
            head: AtomicUsize::new(0),
            tail: AtomicUsize::new(0),
            dropped: AtomicU32::new(0),
            mask: (words.len() - MAX_WORDS - 1) as u32,
            words,
        }
    }

    #[inline(always)]
    fn at(&self, position: usize) -> Option<&[Wide; MAX_WORDS]> {
        let start = position & self.mask as usize;
        self.words
            .get(start..start.wrapping_add(MAX_WORDS))?
            .first_chunk()
    }

    /// Appends a record of `length` words, or counts a drop if there is no room. `fill` writes the
    /// words, and is also passed the number of drops so far. Only the writer calls this.
    #[inline(always)]
    pub(crate) fn push(&self, length: usize, fill: impl FnOnce(&[Wide; MAX_WORDS], u32)) {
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

    /// Returns the oldest record. If the ring is empty, returns the number of drops so far, modulo
    /// 2^32: no record from before those drops is still to come. Only the reader calls this.
    pub(crate) fn peek(&self) -> Result<&[Wide; MAX_WORDS], u32> {
        let dropped = self.dropped.load(Acquire);
        let tail = self.tail.load(Relaxed);
        let record = (self.head.load(Acquire) != tail).then(|| self.at(tail));
        record.flatten().ok_or(dropped)
    }

    /// Frees the oldest record, which has `length` words. Only the reader calls this.
    pub(crate) fn pop(&self, length: usize) {
        self.tail
            .store(self.tail.load(Relaxed).wrapping_add(length), Release);
    }

    /// The number of records that have been dropped, modulo 2^32.
    pub(crate) fn dropped(&self) -> u32 {
        self.dropped.load(Relaxed)
    }
}
