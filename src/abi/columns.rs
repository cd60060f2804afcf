// SPDX-License-Identifier: GPL-2.0

//! The mapping from a target's events to the columns of a tally.

use super::{
    event::{Event, EventList},
    limits::SLOTS,
};

/// A target's events, and the slot of the counter pool that counts each. A slot's number is also
/// its column in a tally.
pub(crate) struct Columns {
    pub(crate) events: EventList,
    /// `slots[i]` is the slot of `events[i]`.
    pub(crate) slots: [u8; SLOTS],
}

impl Columns {
    pub(crate) const EMPTY: Self = Self {
        events: EventList::EMPTY,
        slots: [0; SLOTS],
    };

    /// Returns each event with its slot, in the order that the user gave the events.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&Event, usize)> {
        let slots = self.slots.iter().map(|&slot| slot.into());
        self.events.iter().zip(slots)
    }
}

/// A set of the pool's slots.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct SlotSet(pub(crate) u32);

impl SlotSet {
    /// The slots, lowest first.
    pub(crate) fn iter(self) -> impl Iterator<Item = usize> {
        let mut rest = self.0;
        core::iter::from_fn(move || {
            let lowest = rest.trailing_zeros() as usize;
            rest &= rest.wrapping_sub(1);
            (lowest < SLOTS).then_some(lowest)
        })
    }

    /// Whether `slot` is in the set.
    pub(crate) fn contains(self, slot: usize) -> bool {
        self.0.wrapping_shr(slot as u32) & 1 != 0
    }
}

impl FromIterator<usize> for SlotSet {
    fn from_iter<I: IntoIterator<Item = usize>>(slots: I) -> Self {
        Self(slots.into_iter().fold(0, |set, slot| set | 1 << slot))
    }
}
