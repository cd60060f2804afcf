// SPDX-License-Identifier: GPL-2.0

//! The AArch64 system registers of the PMU: Arm ARM, "Performance Monitors registers".
//!
//! Every access but [`identify`] needs a PMUv3, and an event counter's number must be below
//! PMCR.N. Otherwise the instruction is undefined. `access.rs` is the safe interface.

#![allow(unsafe_code)]

use super::{
    monitors::Version,
    register::Register::{self, *},
};
use crate::os::cpu::Local;
use core::arch::{asm, global_asm};

macro_rules! mrs {
    ($($name:expr),+) => {{
        let value: u64;
        // SAFETY: Every core has the ID registers, and the functions that read any other register
        // require that it exists. A read changes nothing.
        unsafe {
            asm!(concat!("mrs {}, ", $($name),+), out(reg) value, options(nomem, nostack, preserves_flags))
        };
        value
    }};
}

macro_rules! msr {
    ($value:expr, $($name:expr),+) => {
        // SAFETY: `write` requires that the register exists. None of the registers makes the CPU
        // access memory, or opens the PMU to user mode. The barrier orders the write before the
        // next access.
        unsafe {
            asm!(concat!("msr ", $($name),+, ", {}"), "isb", in(reg) $value, options(nostack, preserves_flags))
        }
    };
}

/// Accesses the register `$row<$counter>_el0`. The counter's number is part of the instruction.
/// Selecting the counter through PMSELR instead would take a register write.
macro_rules! numbered {
    ($access:ident($($value:expr)?), $row:literal, $counter:expr, $otherwise:expr) => {
        numbered!(@ $access, ($($value,)?), $row, $counter, $otherwise,
            0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30)
    };
    (@ $access:ident, $value:tt, $row:literal, $counter:expr, $otherwise:expr, $($n:literal)+) => {
        match $counter {
            $($n => numbered!(@one $access, $value, $row, $n),)+
            _ => $otherwise,
        }
    };
    (@one $access:ident, ($($value:tt)*), $row:literal, $n:literal) => {
        $access!($($value)* $row, $n, "_el0")
    };
}

/// The PMU's version and the core's MIDR.
pub(super) fn identify(_: &Local) -> (Option<Version>, u64) {
    (
        Version::of_aarch64(mrs!("id_aa64dfr0_el1")),
        mrs!("midr_el1"),
    )
}

/// PMCEID0 and PMCEID1.
///
/// # Safety
///
/// This CPU has a PMU of the given version.
pub(super) unsafe fn common_events(_: &Local, _: Version) -> Option<[u64; 2]> {
    Some([mrs!("pmceid0_el0"), mrs!("pmceid1_el0")])
}

/// Reads a register.
///
/// # Safety
///
/// This CPU implements `register`.
#[inline(always)]
pub(super) unsafe fn read(_: &Local, register: Register) -> u64 {
    match register {
        Control => mrs!("pmcr_el0"),
        EnableSet | EnableClear => mrs!("pmcntenset_el0"),
        InterruptSet | InterruptClear => mrs!("pmintenset_el1"),
        OverflowClear => mrs!("pmovsclr_el0"),
        Selector(counter) => numbered!(mrs(), "pmevtyper", counter, mrs!("pmccfiltr_el0")),
        Value(counter) => numbered!(mrs(), "pmevcntr", counter, mrs!("pmccntr_el0")),
    }
}

// A routine of 16 bytes for each of the 256 values of a byte, so that no number needs a check. Each
// leaves in x17 the counter that perf numbers so: 31 is PMCCNTR, 32 is PMICNTR, and the rest are 0.
global_asm!(
    ".macro pmccount_routine read:vararg",
    ".balign 16",
    ".if {bti}",
    "hint #34", // BTI C
    ".endif",
    r"\read",
    "ret",
    ".endm",
    ".pushsection .text",
    ".balign 16",
    ".global pmccount_reads",
    "pmccount_reads:",
    ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30",
    r"pmccount_routine mrs x17, pmevcntr\n\()_el0",
    ".endr",
    "pmccount_routine mrs x17, pmccntr_el0",
    "pmccount_routine mrs x17, s3_3_c9_c4_0",
    ".rept 256 - 33",
    "pmccount_routine mov x17, xzr",
    ".endr",
    ".popsection",
    bti = const cfg!(CONFIG_ARM64_BTI_KERNEL) as u8,
);

/// The address of those routines. A `match` would do the same in three times the instructions.
#[derive(Clone, Copy)]
pub(crate) struct Table(usize);

impl Table {
    /// The compiler would recompute a symbol's address for each read, but it keeps the result of
    /// this assembly in a register.
    #[inline(always)]
    pub(super) fn find() -> Self {
        let address;
        // SAFETY: The two instructions only compute the address of a symbol.
        unsafe {
            asm!(
                "adrp {0}, pmccount_reads", "add {0}, {0}, :lo12:pmccount_reads", out(reg) address,
                options(pure, nomem, nostack, preserves_flags),
            );
        }
        Self(address)
    }

    /// Reads the counter that perf numbers `counter`, or returns 0 for -1.
    ///
    /// # Safety
    ///
    /// This CPU has a PMU, and `counter` is the number of one of its counters, or -1.
    #[inline(always)]
    pub(super) unsafe fn read(self, _: &Local, counter: u32) -> u64 {
        let value: u64;
        // SAFETY: The table has a routine for every value of the low byte, and none changes any
        // register but x17. The caller guarantees that the counter which it reads exists.
        unsafe {
            asm!(
                "add x17, {table}, {counter:w}, uxtb #4", "blr x17",
                table = in(reg) self.0, counter = in(reg) counter, lateout("x17") value, out("lr") _,
                options(nomem, nostack, preserves_flags),
            );
        }
        value
    }
}

/// Writes a register.
///
/// # Safety
///
/// This CPU implements `register`.
pub(super) unsafe fn write(_: &Local, register: Register, value: u64) {
    match register {
        Control => msr!(value, "pmcr_el0"),
        EnableSet => msr!(value, "pmcntenset_el0"),
        EnableClear => msr!(value, "pmcntenclr_el0"),
        InterruptSet => msr!(value, "pmintenset_el1"),
        InterruptClear => msr!(value, "pmintenclr_el1"),
        OverflowClear => msr!(value, "pmovsclr_el0"),
        Selector(counter) => numbered!(
            msr(value),
            "pmevtyper",
            counter,
            msr!(value, "pmccfiltr_el0")
        ),
        Value(counter) => numbered!(msr(value), "pmevcntr", counter, msr!(value, "pmccntr_el0")),
    }
}
