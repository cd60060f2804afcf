// SPDX-License-Identifier: GPL-2.0

//! A copy-on-write snapshot of many tallies, which their writers go on charging.
//!
//! Each writer calls [`Snapshot::preserve`] before every charge that the snapshot must not include.
//! The first such call for a tally copies it. The reader takes the copy if there is one, and
//! otherwise the tally itself, which has then not changed. Nobody waits for anybody:
//!
//! ```text
//!   writer                                  reader
//!   1. fills in a copy                      a. reads the tally under its seqcount
//!   2. stores the copy's owner (release)    b. looks for a copy (acquire)
//!   3. charges the tally (release)
//! ```
//!
//! If (a) has seen (3), then (b) sees (2) and the reader uses the copy. If (a) has not, what it
//! read is the right value already.

use super::live_tally::{LiveTally, Parts};
use crate::abi::tally::COLUMNS;
use core::{
    ops::Deref,
    sync::atomic::{
        AtomicU32, AtomicUsize,
        Ordering::{Acquire, Relaxed, Release},
    },
};

/// Stored with each tally: the index of its copy, if it has one in the present snapshot.
///
/// It is never cleared. An index that is left from an earlier snapshot leads to a copy with another
/// owner, or to none. A new bookmark leads to none, so a tally cannot be mistaken for one that was
/// freed during the snapshot and had the same address.
pub(crate) struct Bookmark(AtomicU32);

impl Default for Bookmark {
    fn default() -> Self {
        Self(AtomicU32::new(u32::MAX))
    }
}

/// Room for the copy of one tally.
#[derive(Default)]
pub(crate) struct Preserved {
    /// The address of the tally, once the copy is complete.
    owner: AtomicUsize,
    tally: LiveTally<COLUMNS>,
}

/// The copies, in the storage `S`.
pub(crate) struct Snapshot<S> {
    copies: S,
    claimed: AtomicUsize,
}

fn address_of(tally: &LiveTally) -> usize {
    core::ptr::from_ref(tally) as usize
}

impl<S: Deref<Target = [Preserved]>> Snapshot<S> {
    /// Makes a snapshot that can preserve as many tallies as `copies` has elements.
    pub(crate) fn new(copies: S) -> Self {
        Self {
            copies,
            claimed: AtomicUsize::new(0),
        }
    }

    #[inline(always)]
    fn copy_of(&self, tally: &LiveTally, bookmark: &Bookmark) -> Option<&Preserved> {
        let copy = self.copies.get(bookmark.0.load(Relaxed) as usize)?;
        (copy.owner.load(Acquire) == address_of(tally)).then_some(copy)
    }

    /// Copies `tally` and its `parts`, unless they have been copied. The caller is their only writer.
    pub(crate) fn preserve(&self, tally: &LiveTally, parts: Option<&Parts>, bookmark: &Bookmark) {
        if self.copy_of(tally, bookmark).is_some() {
            return;
        }
        let index = self.claimed.fetch_add(1, Relaxed);
        if let Some(copy) = self.copies.get(index) {
            copy.tally.add(&tally.read(parts));
            copy.owner.store(address_of(tally), Release);
            bookmark.0.store(index as u32, Relaxed);
        }
    }

    /// The value of `tally` in the snapshot, if it may have changed since. Otherwise whatever the caller
    /// has read from `tally` before this call is that value. Both hold only if
    /// [`Self::is_complete`] afterwards.
    #[inline(always)]
    pub(crate) fn earlier(
        &self,
        tally: &LiveTally,
        bookmark: &Bookmark,
    ) -> Option<&LiveTally<COLUMNS>> {
        self.copy_of(tally, bookmark).map(|copy| &copy.tally)
    }

    /// Whether there has been room for every copy so far.
    pub(crate) fn is_complete(&self) -> bool {
        self.claimed.load(Relaxed) <= self.copies.len()
    }
}
