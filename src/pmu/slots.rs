// SPDX-License-Identifier: GPL-2.0

//! The pool's slots. Targets that ask for the same event share one slot.

use crate::abi::{columns::SlotSet, event::Event, limits::SLOTS};

/// For each slot that is in use, the [`Event::code`] of its event.
pub(crate) type SlotCodes = [Option<u64>; SLOTS];

/// The event of each slot, and its number of users. It is too large for a kernel stack.
#[derive(Clone, Copy)]
pub(crate) struct Pool {
    events: [Event; SLOTS],
    /// A slot with no user is free, and its event means nothing.
    users: [u32; SLOTS],
}

impl Pool {
    pub(crate) const EMPTY: Self = Self {
        events: [Event::CYCLES; SLOTS],
        users: [0; SLOTS],
    };

    /// The slots in use, with their events and users.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (usize, &Event, u32)> + Clone {
        let slots = (0..SLOTS).filter(|&slot| self.users[slot] != 0);
        slots.map(|slot| (slot, &self.events[slot], self.users[slot]))
    }

    pub(crate) fn codes(&self) -> SlotCodes {
        core::array::from_fn(|slot| (self.users[slot] != 0).then(|| self.events[slot].code()))
    }

    /// The slots that are not in use.
    pub(crate) fn free(&self) -> SlotSet {
        (0..SLOTS).filter(|&slot| self.users[slot] == 0).collect()
    }

    /// Adds a user to the slot that counts `event`, if there is one.
    pub(crate) fn share(&mut self, event: &Event) -> Option<usize> {
        let (slot, ..) = self.iter().find(|&(_, counted, _)| counted == event)?;
        self.users[slot] += 1;
        Some(slot)
    }

    /// Gives a free slot its event and its first user.
    pub(crate) fn fill(&mut self, slot: usize, event: &Event) {
        (self.events[slot], self.users[slot]) = (*event, 1);
    }

    /// Takes a user from a slot, and tells whether that was the last.
    pub(crate) fn leave(&mut self, slot: usize) -> bool {
        self.users[slot] = self.users[slot].saturating_sub(1);
        self.users[slot] == 0
    }
}
