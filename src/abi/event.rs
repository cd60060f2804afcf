// SPDX-License-Identifier: GPL-2.0

//! Events and lists of them, named as perf names them.
//!
//! An event is one column of a result. Most events have one encoding for all CPUs. On a machine
//! with several kinds of core, an event can instead have a *part* for each kind that counts it:
//!
//! ```text
//!   cycles:u                              on every CPU
//!   cpu_atom/r20d1/                       on the small cores alone
//!   cpu_atom/re/+cpu_core/r1ae/u          one event, which the two kinds encode differently
//! ```

use super::{
    core_name::CoreName,
    encoding::{Encoding, Kind, Named, Privilege, NAMED, NAMES},
    limits::{KINDS, SLOTS},
    register::Field,
};
use core::fmt::{self, Display, Formatter, Write};

/// How the cores that are called `cores` count an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Part {
    pub cores: CoreName,
    pub kind: Kind,
}

/// One thing that a user asks to have counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event {
    /// Sorted by name, with the unused ones last. A part for [`CoreName::ANY`] is the only one.
    parts: [Option<Part>; KINDS],
    pub privilege: Privilege,
}

// The fields of [`Event::code`]. The raw codes of every supported CPU fit in `NUMBER`.
pub(super) const NUMBER: Field = Field::bits("number", 59, 0);
const IS_RAW: Field = Field::bit("raw", 60);
const NOT_USER: Field = Field::bit("exclude_user", 61);
const NOT_KERNEL: Field = Field::bit("exclude_kernel", 62);
/// No CPU has a raw code with this bit, so it marks a number that is a digest of the event's name.
const IS_DIGEST: Field = Field::bit("digest", 59);

impl Event {
    /// The default event.
    pub const CYCLES: Self = Self::everywhere(Encoding::CYCLES);

    /// The event that has the same `encoding` on every CPU.
    pub const fn everywhere(encoding: Encoding) -> Self {
        let (cores, kind) = (CoreName::ANY, encoding.kind);
        Self::on(Part { cores, kind }, encoding.privilege)
    }

    /// The event that has only `part`.
    pub const fn on(part: Part, privilege: Privilege) -> Self {
        let mut parts = [None; KINDS];
        parts[0] = Some(part);
        Self { parts, privilege }
    }

    /// Adds a part. Returns `None` if its cores have a part already, or if there is no room.
    pub fn add_part(&mut self, part: Part) -> Option<()> {
        let overlaps = |old: &Part| {
            old.cores == part.cores || [old.cores, part.cores].contains(&CoreName::ANY)
        };
        if self.parts().any(overlaps) || self.parts[KINDS - 1].is_some() {
            return None;
        }
        let place = self.parts().filter(|old| old.cores < part.cores).count();
        self.parts.copy_within(place..KINDS - 1, place + 1);
        self.parts[place] = Some(part);
        Some(())
    }

    pub fn parts(&self) -> impl Iterator<Item = &Part> {
        self.parts.iter().flatten()
    }

    /// What a counter is programmed with for `part`.
    pub fn encoding_of(&self, part: &Part) -> Encoding {
        Encoding {
            kind: part.kind,
            privilege: self.privilege,
        }
    }

    /// The encoding of the event's first part, which stands for the event in a refusal.
    pub fn first_encoding(&self) -> Encoding {
        let first = self.parts().next();
        first.map_or(Encoding::CYCLES, |part| self.encoding_of(part))
    }

    /// The event's encoding, if it is for every CPU.
    pub fn uniform(&self) -> Option<Encoding> {
        let part = self.parts().find(|part| part.cores == CoreName::ANY)?;
        Some(self.encoding_of(part))
    }

    /// Whether this is the generic event `named` on every CPU, at any privilege levels.
    pub fn is(&self, named: Named) -> bool {
        self.uniform()
            .is_some_and(|encoding| encoding.kind == Kind::Named(named))
    }

    /// Whether the event includes the work of the core's other hardware threads.
    pub fn counts_sibling_threads(&self) -> bool {
        let any = super::terms::TERMS.iter().find(|term| term.0 == "any");
        let has_bit = |part: &Part| matches!((part.kind, any), (Kind::Raw(code), Some(any)) if code.config() & any.2 != 0);
        self.parts().any(has_bit)
    }

    /// Returns the `:k` form of this event, or `None` if the event excludes the kernel.
    pub fn kernel_part(&self) -> Option<Self> {
        let privilege = Privilege::Kernel;
        self.privilege
            .in_kernel()
            .then_some(Self { privilege, ..*self })
    }

    /// The 64-bit word that identifies the event in the switch log. An event that does not fit,
    /// such as one with several parts, is given a raw code that is a digest of its name.
    pub fn code(&self) -> u64 {
        let number = match self.uniform().map(|encoding| encoding.kind) {
            Some(Kind::Named(named)) => named as u64,
            Some(Kind::Raw(code)) if code.config1() == 0 => code.config() | IS_RAW.mask(),
            _ => NUMBER.get(self.digest()) | IS_DIGEST.mask() | IS_RAW.mask(),
        };
        number
            | NOT_USER.when(!self.privilege.in_user())
            | NOT_KERNEL.when(!self.privilege.in_kernel())
    }

    /// The 64-bit FNV-1a hash of the canonical name.
    fn digest(&self) -> u64 {
        struct Hash(u64);
        impl Write for Hash {
            fn write_str(&mut self, text: &str) -> fmt::Result {
                for byte in text.bytes() {
                    self.0 = (self.0 ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
                }
                Ok(())
            }
        }
        let mut hash = Hash(0xcbf2_9ce4_8422_2325);
        _ = write!(hash, "{self}");
        hash.0
    }
}

/// Decodes a word that [`Event::code`] returned, to the name that the switch log shows.
pub fn decode(code: u64) -> Encoding {
    let number = NUMBER.get(code);
    Encoding {
        kind: match NAMES[..NAMED].get(number as usize) {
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

impl Display for Event {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if let Some(encoding) = self.uniform() {
            return encoding.fmt(f);
        }
        for (index, Part { cores, kind }) in self.parts().enumerate() {
            write!(f, "{}{cores}/{kind}/", if index == 0 { "" } else { "+" })?;
        }
        f.write_str(self.privilege.letter())
    }
}

/// Up to [`SLOTS`] different events, in the order that the user gave them.
///
/// A list is too large for a kernel stack, so the module fills one in place on the heap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EventList {
    events: [Event; SLOTS],
    length: usize,
}

impl EventList {
    pub const EMPTY: Self = Self {
        events: [Event::CYCLES; SLOTS],
        length: 0,
    };

    /// Appends `event` unless the list already has it. Returns `None` if there is no room.
    pub fn insert(&mut self, event: &Event) -> Option<()> {
        if !self.contains(event) {
            *self.events.get_mut(self.length)? = *event;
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
