// SPDX-License-Identifier: GPL-2.0

//! Splitting a thread's tally by kind of core, without charging anything twice.
//!
//! A thread keeps one tally, and an *offset* for each kind. Its count on a kind is that kind's
//! offset, plus the whole tally if the thread last ran there. So only a move between kinds has to
//! change the offsets:
//!
//! ```text
//!                                    tally    offsets: big  small      counts: big  small
//!   it counts 100 on a big core        100               0      0              100      0
//!   it moves to a small core           100             100   -100              100      0
//!   it counts 30 there                 130             100   -100              100     30
//! ```

use super::{
    live_tally::{LiveTally, Parts},
    wide::Wide,
};
use crate::abi::{
    limits::{KINDS, SLOTS},
    tally::{ByKind, Tally},
};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// One thread's offsets. They are written and read under the seqcount of the thread's tally.
#[derive(Default)]
pub(crate) struct Split {
    /// The kind of core on which the thread runs, or last ran.
    kind: AtomicUsize,
    offsets: [[Wide; SLOTS]; KINDS],
}

impl Split {
    /// Notes that what is charged to `tally` from now on is counted on cores of `kind`. The caller
    /// is the tally's only writer.
    pub(crate) fn move_to(&self, kind: usize, tally: &LiveTally) {
        let previous = self.kind.load(Relaxed);
        if previous == kind {
            return;
        }
        let _update = tally.charge();
        let offsets = self.offsets[previous % KINDS]
            .iter()
            .zip(&self.offsets[kind % KINDS]);
        for (slot, (left, entered)) in (0..SLOTS).zip(offsets) {
            left.add(tally.column(slot));
            entered.add(tally.column(slot).wrapping_neg());
        }
        self.kind.store(kind, Relaxed);
    }

    /// Reads `live` and its `parts` into `tally`, and fills `counts` with its split at the same moment.
    pub(crate) fn read(
        &self,
        live: &LiveTally,
        parts: Option<&Parts>,
        tally: &mut Tally,
        counts: &mut ByKind,
    ) {
        let mut kind = 0;
        live.read_with(|| {
            live.copy_to(parts, tally);
            let offsets = self.offsets.as_flattened();
            for (count, offset) in counts.0.as_flattened_mut().iter_mut().zip(offsets) {
                *count = offset.get();
            }
            kind = self.kind.load(Relaxed);
        });
        counts.add(kind % KINDS, tally);
    }
}
