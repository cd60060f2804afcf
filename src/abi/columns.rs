// SPDX-License-Identifier: GPL-2.0

//! Which counts a target keeps, and where each of them is in a row.
//!
//! A row is a slice of `u64`s, in the order in which the files show them:
//!
//! ```text
//!   for each event: its whole count, and with `irq=split` its hard and soft parts
//!   switches, migrations, overflows
//!   clock, page faults, major faults, wait
//!   for each kind of core, each event's count there; only a process's total can have these
//! ```

use super::{
    event::{Event, EventList},
    limits::SLOTS,
    tally::{Interrupt, MIGRATIONS, OVERFLOWS, SWITCHES},
    usage::USAGE_KEYS,
};
use core::ops::Range;

/// The name and the tally's column of each statistic that follows the events.
pub const STATISTICS: [(&str, usize); 3] = [
    ("switches", SWITCHES),
    ("migrations", MIGRATIONS),
    ("overflows", OVERFLOWS),
];

/// A target's events, the slot of the counter pool that counts each, and what else it counts.
pub struct Columns {
    pub events: EventList,
    /// `slots[i]` is the slot of `events[i]`, which is also its column in a tally.
    pub slots: [u8; SLOTS],
    /// Whether the interrupts' parts of each count are kept too.
    pub splits_interrupts: bool,
    /// Whether each thread's time and page faults are kept.
    pub has_details: bool,
    /// Whether the kernel keeps the time that a thread waits, which needs `CONFIG_SCHED_INFO`.
    pub knows_wait: bool,
}

impl Columns {
    pub const EMPTY: Self = Self {
        events: EventList::EMPTY,
        slots: [0; SLOTS],
        splits_interrupts: false,
        has_details: false,
        knows_wait: false,
    };

    /// Returns each event with its slot, in the order that the user gave the events.
    pub fn iter(&self) -> impl Iterator<Item = (&Event, usize)> {
        let slots = self.slots.iter().map(|&slot| slot.into());
        self.events.iter().zip(slots)
    }

    /// The slots of all the events.
    pub fn slot_set(&self) -> SlotSet {
        self.iter().map(|(_, slot)| slot).collect()
    }

    /// The kinds of interrupt whose parts of each count are kept.
    pub fn parts(&self) -> &'static [Interrupt] {
        if self.splits_interrupts {
            &Interrupt::ALL
        } else {
            &[]
        }
    }

    /// The event of each of a row's first counts, and what follows its name in the count's name.
    pub fn names(&self) -> impl Iterator<Item = (&Event, &'static str)> {
        self.events.iter().flat_map(|event| {
            let suffixes = self.parts().iter().map(|kind| kind.suffix());
            core::iter::once("")
                .chain(suffixes)
                .map(move |suffix| (event, suffix))
        })
    }

    /// Where a row has the whole count of the event with this `index`. Its parts come next.
    pub fn whole(&self, index: usize) -> usize {
        index * (1 + self.parts().len())
    }

    /// Where a row has its [`STATISTICS`].
    pub fn statistics(&self) -> Range<usize> {
        let start = self.whole(self.events.len());
        start..start + STATISTICS.len()
    }

    /// Where a row has its time and its page faults.
    pub fn usage(&self) -> Range<usize> {
        let start = self.statistics().end;
        start..start + USAGE_KEYS.len()
    }

    /// The length of a row that is not split by kind of core.
    pub fn width(&self) -> usize {
        self.usage().end
    }
}

/// A set of the pool's slots.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SlotSet(pub u32);

impl SlotSet {
    /// The slots, lowest first.
    pub fn iter(self) -> impl Iterator<Item = usize> {
        let mut rest = self.0;
        core::iter::from_fn(move || {
            let lowest = rest.trailing_zeros() as usize;
            rest &= rest.wrapping_sub(1);
            (lowest < SLOTS).then_some(lowest)
        })
    }

    /// Whether `slot` is in the set.
    pub fn contains(self, slot: usize) -> bool {
        self.0.wrapping_shr(slot as u32) & 1 != 0
    }
}

impl FromIterator<usize> for SlotSet {
    fn from_iter<I: IntoIterator<Item = usize>>(slots: I) -> Self {
        Self(slots.into_iter().fold(0, |set, slot| set | 1 << slot))
    }
}
