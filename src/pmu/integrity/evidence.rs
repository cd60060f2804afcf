// SPDX-License-Identifier: GPL-2.0

//! Which events have been seen to count.
//!
//! No proof can make a cache miss happen, so for most events the only evidence is a count above
//! zero. Until there is one, a total of zero may mean that the event is filtered or does not exist.

use crate::abi::{columns::SlotSet, limits::KINDS};
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// For each kind of core, a set of slots.
type SlotSets = [AtomicU32; KINDS];

/// What is known of each slot's event, on each kind of core that counts it.
#[derive(Default)]
pub(crate) struct Evidence {
    started: SlotSets,
    seen: SlotSets,
}

impl Evidence {
    /// Notes that cores of `kind` count the event in `slot`.
    pub(crate) fn started(&self, kind: usize, slot: usize) {
        self.started[kind % KINDS].fetch_or(1 << slot, Relaxed);
    }

    /// Notes that a core of `kind` has counted some of the event in `slot`.
    pub(crate) fn saw(&self, kind: usize, slot: usize) {
        let seen = &self.seen[kind % KINDS];
        // All CPUs share the word, so it is written only when it changes.
        if !SlotSet(seen.load(Relaxed)).contains(slot) {
            seen.fetch_or(1 << slot, Relaxed);
        }
    }

    /// Forgets `slots`, whose counters have stopped on every CPU.
    pub(crate) fn forget(&self, slots: SlotSet) {
        for set in self.started.iter().chain(&self.seen) {
            set.fetch_and(!slots.0, Relaxed);
        }
    }

    /// The slots whose events some kind of core has yet to be seen counting.
    pub(crate) fn unproven(&self) -> SlotSet {
        let kinds = self.started.iter().zip(&self.seen);
        let unseen = kinds.map(|(started, seen)| started.load(Relaxed) & !seen.load(Relaxed));
        SlotSet(unseen.fold(0, |all, slots| all | slots))
    }
}
