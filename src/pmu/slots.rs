// SPDX-License-Identifier: GPL-2.0

//! The pool's slots. Targets that ask for the same event share one slot.

use crate::abi::{event::Event, limits::SLOTS};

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

/// The event of each slot, and its number of users.
#[derive(Clone, Copy, Default)]
pub(crate) struct Pool([Option<(Event, u32)>; SLOTS]);

impl Pool {
    /// The slots in use, with their events and users.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (usize, Event, u32)> + '_ {
        let slots = self.0.iter().enumerate();
        slots.filter_map(|(slot, used)| used.map(|(event, users)| (slot, event, users)))
    }

    /// The slots that are not in use.
    pub(crate) fn free(&self) -> SlotSet {
        (0..SLOTS).filter(|&slot| self.0[slot].is_none()).collect()
    }

    /// Adds a user to the slot that counts `event`, if there is one.
    pub(crate) fn share(&mut self, event: Event) -> Option<usize> {
        let (slot, _, users) = self.iter().find(|&(_, counted, _)| counted == event)?;
        self.0[slot] = Some((event, users + 1));
        Some(slot)
    }

    /// Gives a free slot its event and its first user.
    pub(crate) fn fill(&mut self, slot: usize, event: Event) {
        self.0[slot] = Some((event, 1));
    }

    /// Takes a user from a slot, and tells whether that was the last.
    pub(crate) fn leave(&mut self, slot: usize) -> bool {
        let before = self.0[slot].take();
        self.0[slot] = before.and_then(|(event, users)| (users > 1).then(|| (event, users - 1)));
        self.0[slot].is_none()
    }
}
