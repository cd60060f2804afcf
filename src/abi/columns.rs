// SPDX-License-Identifier: GPL-2.0

//! The mapping from a target's events to the columns of a tally.

use super::{
    event::{Event, EventList},
    limits::SLOTS,
};

/// A target's events, and the slot of the counter pool that counts each. A slot's number is also
/// its column in a tally.
#[derive(Clone, Copy)]
pub(crate) struct Columns {
    pub(crate) events: EventList,
    /// `slots[i]` is the slot of `events[i]`.
    pub(crate) slots: [u8; SLOTS],
}

impl Columns {
    /// Returns each event with its slot, in the order that the user gave the events.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (Event, usize)> + '_ {
        let slots = self.slots.iter().map(|&slot| slot.into());
        self.events.iter().copied().zip(slots)
    }
}
