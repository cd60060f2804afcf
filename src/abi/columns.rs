// SPDX-License-Identifier: GPL-2.0

//! Which column of a tally holds each of a target's events.

use super::{
    event::{Event, EventList},
    limits::SLOTS,
};

/// A target's events, and the slot that counts each.
#[derive(Clone, Copy)]
pub(crate) struct Columns {
    pub(crate) events: EventList,
    pub(crate) slots: [u8; SLOTS],
}

impl Columns {
    /// Each event with its slot, in the user's order.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (Event, usize)> + '_ {
        let slots = self.slots.iter().map(|&slot| slot.into());
        self.events.iter().copied().zip(slots)
    }
}
