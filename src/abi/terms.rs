// SPDX-License-Identifier: GPL-2.0

//! The terms of `cpu/.../` on each architecture, as perf's PMUs define them in sysfs.

/// A term of `cpu/.../`: its name, and a mask of the bits of the raw code that hold its value.
pub(crate) type Term = (&'static str, u64);

/// The terms on x86. Bits 35 to 32 hold the high bits of AMD's 12-bit event number.
#[cfg(any(target_arch = "x86_64", test))]
pub(crate) const X86: &[Term] = &[
    ("event", 0xf_0000_00ff),
    ("umask", 0xff00),
    ("edge", 1 << 18),
    ("inv", 1 << 23),
    ("cmask", 0xff00_0000),
];

/// The terms on Arm.
#[cfg(any(target_arch = "aarch64", target_arch = "arm", test))]
pub(crate) const ARM: &[Term] = &[("event", 0xffff)];

/// The terms of the architecture that this is built for.
#[cfg(target_arch = "x86_64")]
pub(crate) const TERMS: &[Term] = X86;
/// The terms of the architecture that this is built for.
#[cfg(any(target_arch = "aarch64", target_arch = "arm"))]
pub(crate) const TERMS: &[Term] = ARM;
