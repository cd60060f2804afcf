// SPDX-License-Identifier: GPL-2.0

//! What each architecture's raw codes are made of, and which of them mean the same on every core.

/// Which field of `perf_event_attr` a term sets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Word {
    Config = 0,
    Config1 = 1,
}

/// A term of `cpu/.../`: its name, and the word and the mask of the bits that hold its value.
pub type Term = (&'static str, Word, u64);

#[cfg(any(target_arch = "x86_64", test))]
pub mod x86 {
    use crate::abi::terms::{Term, Word::*};

    /// Bits 35 to 32 hold the high bits of AMD's 12-bit event number.
    pub const TERMS: &[Term] = &[
        ("event", Config, 0xf_0000_00ff),
        ("umask", Config, 0xff00),
        ("edge", Config, 1 << 18),
        ("any", Config, 1 << 21),
        ("inv", Config, 1 << 23),
        ("cmask", Config, 0xff00_0000),
        ("offcore_rsp", Config1, u64::MAX),
        ("ldlat", Config1, 0xffff),
        ("frontend", Config1, 0xff_ffff),
    ];

    /// Whether `code` is one of Intel's architectural events, or perf's code for a fixed counter
    /// that every core has. AMD's dense cores have the same events as its others.
    pub fn is_architectural(code: u64) -> bool {
        let event_and_umasks = code & 0xff00_0000_ffff;
        matches!(
            event_and_umasks,
            0x3c | 0xc0 | 0x13c | 0x4f2e | 0x412e | 0xc4 | 0xc5 | 0x100 | 0x200 | 0x300
        )
    }
}

#[cfg(any(target_arch = "aarch64", target_arch = "arm", test))]
pub mod arm {
    use crate::abi::terms::{Term, Word::*};

    pub const TERMS: &[Term] = &[("event", Config, 0xffff)];

    /// Whether `code` is in one of the ranges that the Arm ARM keeps for its common events.
    pub fn is_architectural(code: u64) -> bool {
        matches!(code, 0..0x40 | 0x4000..0x4040 | 0x8000..0xc000)
    }
}

#[cfg(any(target_arch = "aarch64", target_arch = "arm"))]
pub use arm::{is_architectural, TERMS};
#[cfg(target_arch = "x86_64")]
pub use x86::{is_architectural, TERMS};
