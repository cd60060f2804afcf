// SPDX-License-Identifier: GPL-2.0

//! The sites of a counted function: the instructions that the command `probe` puts breakpoints on.

use super::syntax;
use core::fmt::{self, Display, Formatter};

/// What it means for a call to reach a site.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// A return, from the function or from one that it jumps to.
    Return,
    /// A jump to somewhere unknown. The call has ended here, unless it reaches another site.
    Escape,
    /// A jump to an entry or a landing, which therefore begins no new call.
    Jump,
    /// The instruction after a conditional jump or escape, which therefore was not taken.
    Onward,
    /// The start of another function that this one jumps to.
    Landing,
    /// The function's first instruction.
    Entry,
}

const LETTERS: [(u8, Role); 6] = [
    (b'r', Role::Return),
    (b'x', Role::Escape),
    (b'j', Role::Jump),
    (b'o', Role::Onward),
    (b'l', Role::Landing),
    (b'e', Role::Entry),
];

/// All the roles of one instruction.
#[derive(Clone, Copy)]
pub struct Roles(pub u32);

impl Roles {
    pub fn of(role: Role) -> Self {
        Self(1 << role as u32)
    }

    pub fn has(self, role: Role) -> bool {
        self.0 & Self::of(role).0 != 0
    }
}

/// One role of one instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Site {
    pub role: Role,
    /// The instruction's position in its file.
    pub offset: u64,
    /// For a return on 32-bit Arm, the bytes that it pops from the stack.
    pub popped: u8,
}

impl Site {
    /// Parses such as `e:0x1200` or `r:0x1234+8`.
    fn parse(text: &[u8]) -> Option<Self> {
        let (letter, place) = syntax::split_once(text, b':')?;
        let (offset, popped) = syntax::split_once(place, b'+').unwrap_or((place, b"0"));
        let is_meant = |known: &(u8, Role)| letter.eq_ignore_ascii_case(&[known.0]);
        Some(Self {
            role: LETTERS.into_iter().find(is_meant)?.1,
            offset: syntax::number(offset, 10)?,
            popped: syntax::number(popped, 10)?.try_into().ok()?,
        })
    }

    /// Parses each item of a list with commas. An item that is no site gives `None`.
    pub fn list(text: &[u8]) -> impl Iterator<Item = Option<Self>> + '_ {
        syntax::items(text).map(Self::parse)
    }
}

impl Display for Site {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let letter = char::from(LETTERS[self.role as usize].0);
        write!(f, "{letter}:{:#x}+{}", self.offset, self.popped)
    }
}
