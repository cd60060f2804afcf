// SPDX-License-Identifier: GPL-2.0

//! The raw codes that raw mode leaves to perf, on each of Intel's models.
//!
//! The facts come from the constraints and the extra registers in Linux's Intel driver. A code is
//! listed unless it needs nothing but a selector, and counts on each of the first four counters.

use super::perfmon::{Codes, Special};

/// An event number with any unit mask.
const fn event(number: u64) -> Codes {
    (number, 0xff)
}

/// An event number with one unit mask.
const fn code(umask_and_event: u64) -> Codes {
    (umask_and_event, 0xffff)
}

/// The codes that have a rule on some model from Sandy Bridge to Granite Rapids, or on some Atom.
#[rustfmt::skip]
const COMMON: &[Codes] = &[
    // perf's names for fixed counters and top-down metrics.
    event(0x00),
    // Off-core responses and snoops.
    event(0x2a), event(0x2b), event(0xb7), event(0xbb), code(0x0127), code(0x0227),
    // Load latency.
    event(0xcd), code(0x05d0),
    // Front-end events.
    event(0xc6), code(0x40ad), code(0x04c2),
    // Events that are tied to one counter.
    event(0x48), event(0xa3), event(0xa4), event(0xce), code(0x01c0),
];

/// Events that are tied to one of the two counters of Core Duo or Core 2.
#[rustfmt::skip]
const CORE: &[Codes] = &[
    event(0x10), event(0x11), event(0x12), event(0x13), event(0x14), event(0x18), event(0x19),
    event(0xa1), event(0xc1), event(0xc9), event(0xcb),
];

/// Load latency, and events that are tied to the first one or two counters.
#[rustfmt::skip]
const NEHALEM: &[Codes] = &[
    code(0x100b), event(0x40), event(0x41), event(0x42), event(0x43), event(0x4e), event(0x51),
    event(0x60), event(0x63), event(0xb3),
];

/// These corrupt the counter with the same number on the sibling thread, so perf keeps that free.
const SANDY_BRIDGE: &[Codes] = &[event(0xd0), event(0xd1), event(0xd2), event(0xd3)];

/// The special codes of a CPU with this version of perfmon, and this `model` if it is of family 6.
pub(crate) fn special_codes(version: u32, model: Option<u32>) -> Special {
    let own = match model {
        // A list would always lag behind new CPUs, so from Lunar Lake on none is kept. The models
        // are named as well, because a hypervisor reports a version of its own.
        _ if version >= 6 => return Special::AllButNamed,
        None | Some(0xbd | 0xc5 | 0xc6 | 0xcc | 0xd5 | 0xdd | 0xe5) => return Special::AllButNamed,
        Some(0x0e | 0x0f | 0x16 | 0x17 | 0x1d) => CORE,
        // Nehalem and Westmere.
        Some(0x1a | 0x1e | 0x1f | 0x2e | 0x25 | 0x2c | 0x2f) => NEHALEM,
        // Sandy Bridge, Ivy Bridge and Haswell.
        Some(0x2a | 0x2d | 0x3a | 0x3e | 0x3c | 0x3f | 0x45 | 0x46) => SANDY_BRIDGE,
        Some(_) => &[],
    };
    Special::Listed([COMMON, own])
}
