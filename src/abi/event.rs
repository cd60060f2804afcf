// SPDX-License-Identifier: GPL-2.0

//! Hardware events and lists of them, named as perf names them.

use super::{limits::SLOTS, register::Field};
use core::fmt::{self, Display, Formatter};

/// One of perf's generic hardware events. The value is its `perf_hw_id`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Named {
    Cycles = 0,
    Instructions = 1,
    CacheReferences = 2,
    CacheMisses = 3,
    Branches = 4,
    BranchMisses = 5,
}

/// Every accepted name of a generic event. The canonical names come first, in the order of
/// `perf_hw_id`, so that an event's value is the index of its canonical name.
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

/// Which hardware event is counted: a generic one, or one given by the CPU's own code.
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

/// The CPU's own code for an event, with its bits placed as in the event select register.
///
/// It is stored as bytes so that it needs no alignment. That more than halves the size of an
/// [`Event`], which matters because lists of events are kept on the kernel stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct RawCode([u8; 8]);

impl RawCode {
    /// Returns the code as an integer.
    pub(crate) fn get(self) -> u64 {
        u64::from_ne_bytes(self.0)
    }
}

/// The privilege levels at which an event is counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Privilege {
    Both,
    User,
    Kernel,
}

/// What one counter counts: a hardware event, at one or both privilege levels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Event {
    pub(crate) kind: Kind,
    pub(crate) privilege: Privilege,
}

// The fields of [`Event::code`]. The raw codes of every supported CPU fit in `NUMBER`.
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

    /// Whether the event is counted while the CPU runs user code.
    pub(crate) fn in_user(self) -> bool {
        self.privilege != Privilege::Kernel
    }

    /// Whether the event is counted while the CPU runs kernel code.
    pub(crate) fn in_kernel(self) -> bool {
        self.privilege != Privilege::User
    }

    /// Whether running any kernel code causes this event. If so, a counter that doesn't advance
    /// while the module watches it must be broken.
    pub(crate) fn must_advance(self) -> bool {
        self.in_kernel() && matches!(self.kind, Kind::Named(Named::Cycles | Named::Instructions))
    }

    /// Returns the `:k` form of this event, or `None` if the event excludes the kernel.
    pub(crate) fn kernel_part(self) -> Option<Self> {
        let privilege = Privilege::Kernel;
        self.in_kernel().then_some(Self { privilege, ..self })
    }

    /// Encodes the event as the 64-bit word that identifies it in the switch log.
    pub(crate) fn code(self) -> u64 {
        let kind = match self.kind {
            Kind::Named(named) => named as u64,
            Kind::Raw(code) => code.get() | IS_RAW.mask(),
        };
        kind | NOT_USER.when(!self.in_user()) | NOT_KERNEL.when(!self.in_kernel())
    }

    /// Decodes a word that [`Self::code`] returned.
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

    /// Builds a list from the first [`SLOTS`] of `events`, without duplicates. Returns `None` if
    /// `events` is empty.
    pub(crate) fn of(events: impl Iterator<Item = Event>) -> Option<Self> {
        let mut list = Self::EMPTY;
        events
            .take(SLOTS)
            .try_for_each(|event| list.insert(event))?;
        (list.length != 0).then_some(list)
    }

    /// Appends `event` unless the list already has it. Returns `None` if there is no room.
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
