// SPDX-License-Identifier: GPL-2.0

//! The mapping from a target's events to the columns of a tally.

use super::{
    event::{Event, EventList},
    limits::SLOTS,
    tally::Interrupt,
};

/// A target's events, and the slot of the counter pool that counts each. A slot's number is also
/// its column in a tally.
pub(crate) struct Columns {
    pub(crate) events: EventList,
    /// `slots[i]` is the slot of `events[i]`.
    pub(crate) slots: [u8; SLOTS],
    /// Whether the interrupts' parts of each count are shown too.
    pub(crate) splits_interrupts: bool,
}

/// One of the counts that a target shows for an event: the whole, or an interrupt's part.
#[derive(Clone, Copy)]
pub(crate) struct Count<'a> {
    pub(crate) event: &'a Event,
    /// What follows the event's name in the name of the count.
    pub(crate) suffix: &'static str,
    pub(crate) slot: usize,
    /// Its column in a tally.
    pub(crate) column: usize,
}

impl Columns {
    pub(crate) const EMPTY: Self = Self {
        events: EventList::EMPTY,
        slots: [0; SLOTS],
        splits_interrupts: false,
    };

    /// Returns each event with its slot, in the order that the user gave the events.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&Event, usize)> {
        let slots = self.slots.iter().map(|&slot| slot.into());
        self.events.iter().zip(slots)
    }

    /// The whole count of each event, under its name followed by `suffix`.
    pub(crate) fn wholes(&self, suffix: &'static str) -> impl Iterator<Item = Count<'_>> {
        self.iter().map(move |(event, slot)| Count {
            event,
            suffix,
            slot,
            column: slot,
        })
    }

    /// The kinds of interrupt whose parts of each count are shown.
    pub(crate) fn parts(&self) -> &'static [Interrupt] {
        match self.splits_interrupts {
            true => &Interrupt::ALL,
            false => &[],
        }
    }

    /// The counts that the target shows: each event's whole, and then its parts if it has any.
    pub(crate) fn counts(&self) -> impl Iterator<Item = Count<'_>> {
        self.wholes("").flat_map(move |whole| {
            let parts = self.parts().iter().map(move |kind| Count {
                suffix: kind.suffix(),
                column: kind.column(whole.slot),
                ..whole
            });
            core::iter::once(whole).chain(parts)
        })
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
