// SPDX-License-Identifier: GPL-2.0

//! Events: what is counted, in perf's spellings.

use super::{limits::SLOTS, register::Field};
use core::fmt::{self, Display, Formatter};

/// An event that has a name on every CPU. The value is perf's `perf_hw_id`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Named {
    Cycles = 0,
    Instructions = 1,
    CacheReferences = 2,
    CacheMisses = 3,
    Branches = 4,
    BranchMisses = 5,
}

/// Every spelling. An event's first is its canonical name.
pub(crate) const NAMES: [(&str, Named); 8] = [
    ("cycles", Named::Cycles),
    ("instructions", Named::Instructions),
    ("cache-references", Named::CacheReferences),
    ("cache-misses", Named::CacheMisses),
    ("branches", Named::Branches),
    ("branch-misses", Named::BranchMisses),
    ("cpu-cycles", Named::Cycles),
    ("branch-instructions", Named::Branches),
];

/// How an event is identified.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Named(Named),
    Raw(RawCode),
}

impl Kind {
    /// The raw event with this code.
    pub(crate) fn raw(code: u64) -> Self {
        Self::Raw(RawCode(code.to_ne_bytes()))
    }
}

/// The CPU's own code for an event, laid out as in its event selector.
///
/// Having no alignment, it more than halves an [`Event`], lists of which lie on the kernel's stacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct RawCode([u8; 8]);

impl RawCode {
    /// The number.
    pub(crate) fn get(self) -> u64 {
        u64::from_ne_bytes(self.0)
    }
}

/// The processor modes in which an event is counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Privilege {
    Both,
    User,
    Kernel,
}

/// What one counter counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Event {
    pub(crate) kind: Kind,
    pub(crate) privilege: Privilege,
}

// The fields of [`Event::code`]. No CPU's raw events need more bits.
pub(super) const NUMBER: Field = Field::bits("number", 59, 0);
const IS_RAW: Field = Field::bit("raw", 60);
const NOT_USER: Field = Field::bit("exclude_user", 61);
const NOT_KERNEL: Field = Field::bit("exclude_kernel", 62);

impl Event {
    /// The default event.
    pub(crate) const CYCLES: Self = Self {
        kind: Kind::Named(Named::Cycles),
        privilege: Privilege::Both,
    };

    /// Whether user mode is counted.
    pub(crate) fn in_user(self) -> bool {
        self.privilege != Privilege::Kernel
    }

    /// Whether kernel mode is counted.
    pub(crate) fn in_kernel(self) -> bool {
        self.privilege != Privilege::User
    }

    /// Whether any kernel code causes this event, so that a counter at rest must be broken.
    pub(crate) fn must_advance(self) -> bool {
        self.in_kernel() && matches!(self.kind, Kind::Named(Named::Cycles | Named::Instructions))
    }

    /// The same event in kernel mode alone, if this one includes kernel mode.
    pub(crate) fn kernel_part(self) -> Option<Self> {
        let privilege = Privilege::Kernel;
        self.in_kernel().then_some(Self { privilege, ..self })
    }

    /// The event as one word, for the switch log.
    pub(crate) fn code(self) -> u64 {
        let kind = match self.kind {
            Kind::Named(named) => named as u64,
            Kind::Raw(code) => code.get() | IS_RAW.mask(),
        };
        kind | NOT_USER.when(!self.in_user()) | NOT_KERNEL.when(!self.in_kernel())
    }

    /// The event with this [`Self::code`].
    pub(crate) fn from_code(code: u64) -> Self {
        let number = NUMBER.get(code);
        Self {
            kind: match NAMES.get(number as usize) {
                Some(&(_, named)) if !IS_RAW.is_set(code) => Kind::Named(named),
                _ => Kind::raw(number),
            },
            privilege: match (NOT_USER.is_set(code), NOT_KERNEL.is_set(code)) {
                (true, _) => Privilege::Kernel,
                (_, true) => Privilege::User,
                _ => Privilege::Both,
            },
        }
    }
}

impl Display for Event {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.kind {
            Kind::Named(named) => f.write_str(NAMES[named as usize].0)?,
            Kind::Raw(code) => write!(f, "r{:x}", code.get())?,
        }
        f.write_str(match self.privilege {
            Privilege::Both => "",
            Privilege::User => ":u",
            Privilege::Kernel => ":k",
        })
    }
}

/// One to [`SLOTS`] different events, in the order that the user gave them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct EventList {
    events: [Event; SLOTS],
    length: usize,
}

impl Default for EventList {
    fn default() -> Self {
        Self {
            length: 1,
            ..Self::EMPTY
        }
    }
}

impl EventList {
    pub(super) const EMPTY: Self = Self {
        events: [Event::CYCLES; SLOTS],
        length: 0,
    };

    /// The different ones among the first [`SLOTS`] of `events`, if there are any.
    pub(crate) fn of(events: impl Iterator<Item = Event>) -> Option<Self> {
        let mut list = Self::EMPTY;
        events
            .take(SLOTS)
            .try_for_each(|event| list.insert(event))?;
        (list.length != 0).then_some(list)
    }

    pub(super) fn insert(&mut self, event: Event) -> Option<()> {
        if !self.contains(&event) {
            *self.events.get_mut(self.length)? = event;
            self.length += 1;
        }
        Some(())
    }
}

impl core::ops::Deref for EventList {
    type Target = [Event];

    fn deref(&self) -> &[Event] {
        &self.events[..self.length]
    }
}
