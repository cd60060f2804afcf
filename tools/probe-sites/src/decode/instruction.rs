// SPDX-License-Identifier: GPL-2.0

//! What has to be known of an instruction in order to probe a function.

use std::ops::Range;

/// Where an instruction sends the CPU. A call comes back, so it is [`Flow::Next`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Flow {
    #[default]
    Next,
    /// A return, which pops so many bytes besides what a call has pushed.
    Return(u8),
    Jump(u64),
    /// A jump to the address in this register, or with `None` in memory.
    Indirect(Option<u32>),
    /// A jump through the table of a `switch`, which stays in the function.
    Table,
    /// A trap, after which nothing is executed.
    Stop,
}

/// The ends of an atomic sequence on Arm. A trap between them makes it fail and start again for ever.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(target_arch = "x86_64", allow(dead_code))]
pub enum Exclusive {
    Load,
    Store,
}

/// An address that an instruction puts in a register, or a part of one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Address {
    Whole(u64),
    /// The start of a page, which goes in this register.
    Page(u32, u64),
    /// An offset, which is added to this register.
    Offset(u32, u64),
}

#[derive(Clone, Debug, Default)]
pub struct Instruction {
    pub length: u64,
    pub flow: Flow,
    pub is_conditional: bool,
    /// Whether the kernel would refuse a probe on it, or get it wrong.
    pub is_unprobeable: bool,
    /// The register that it writes, if it is an addition of two registers. A jump through a table ends so.
    pub sum: Option<u32>,
    /// The data that it reads from among the code.
    pub literal: Option<Range<u64>>,
    /// An address near the code that it takes, which may be that of data of unknown length.
    pub points_to: Option<u64>,
    pub exclusive: Option<Exclusive>,
    pub makes: Option<Address>,
}

pub struct Decoder {
    /// Decodes the instruction at the start of some bytes, which are at the given address.
    pub decode: fn(&[u8], u64) -> Option<Instruction>,
    /// Whether a probe on a conditional instruction fires even if the condition fails.
    pub fires_if_untaken: bool,
}

/// The field of `width` bits at bit `low` of `word`, with its sign extended.
#[cfg_attr(target_arch = "x86_64", allow(dead_code))]
pub fn signed_field(word: u32, low: u32, width: u32) -> i64 {
    i64::from((word << (32 - low - width)) as i32 >> (32 - width))
}
