// SPDX-License-Identifier: GPL-2.0

//! The CP15 registers of the PMU: Arm ARM for ARMv7-A, "Performance Monitors registers".
//!
//! Every access but [`identify`] needs a PMU, and an event counter's number must be below PMCR.N.
//! `access.rs` is the safe interface.

#![allow(unsafe_code)]

use super::{
    monitors::{Version, CYCLE_COUNTER},
    register::Register::{self, *},
};
use crate::os::cpu::Local;
use core::arch::asm;

/// Each register's CRn, CRm and opc2.
macro_rules! encoding {
    (MIDR) => {
        "c0, c0, 0"
    };
    (ID_DFR0) => {
        "c0, c1, 2"
    };
    (PMCR) => {
        "c9, c12, 0"
    };
    (PMCNTENSET) => {
        "c9, c12, 1"
    };
    (PMCNTENCLR) => {
        "c9, c12, 2"
    };
    (PMOVSR) => {
        "c9, c12, 3"
    };
    (PMSELR) => {
        "c9, c12, 5"
    };
    (PMCEID0) => {
        "c9, c12, 6"
    };
    (PMCEID1) => {
        "c9, c12, 7"
    };
    (PMCCNTR) => {
        "c9, c13, 0"
    };
    (PMXEVTYPER) => {
        "c9, c13, 1"
    };
    (PMXEVCNTR) => {
        "c9, c13, 2"
    };
    (PMINTENSET) => {
        "c9, c14, 1"
    };
    (PMINTENCLR) => {
        "c9, c14, 2"
    };
}

macro_rules! mrc {
    ($name:ident) => {{
        let value: u32;
        // SAFETY: Every core has the ID registers, and the functions that read any other register
        // require that it exists. A read changes nothing.
        unsafe {
            asm!(
                concat!("mrc p15, 0, {}, ", encoding!($name)),
                out(reg) value, options(nomem, nostack, preserves_flags),
            )
        };
        value
    }};
}

macro_rules! mcr {
    ($name:ident, $value:expr) => {
        // SAFETY: The functions that write a register require that it exists. None of the registers
        // makes the CPU access memory, or opens the PMU to user mode. The `.inst` is ISB, which
        // orders the write before the next access. The kernel's Rust target is ARMv6, which lacks
        // that name.
        unsafe {
            asm!(
                concat!("mcr p15, 0, {}, ", encoding!($name)), ".inst 0xf57ff06f",
                in(reg) $value, options(nomem, nostack, preserves_flags),
            )
        }
    };
}

/// The PMU's version and the core's MIDR.
pub(super) fn identify(_: &Local) -> (Option<Version>, u64) {
    let midr = mrc!(MIDR).into();
    (Version::of_aarch32(mrc!(ID_DFR0).into(), midr), midr)
}

/// PMCEID0 and PMCEID1. Before version 3, cores and emulators differ on whether they exist.
///
/// # Safety
///
/// This CPU has a PMU of the given version.
pub(super) unsafe fn common_events(_: &Local, version: Version) -> Option<[u64; 2]> {
    (version >= Version::V3).then(|| [mrc!(PMCEID0).into(), mrc!(PMCEID1).into()])
}

/// Runs `access` with `counter` selected. ARMv7 has no other way to an event counter, and the
/// old selection is restored for the code that made it.
///
/// # Safety
///
/// This CPU has a PMU.
#[inline(always)]
unsafe fn selecting<R>(counter: u32, access: impl FnOnce() -> R) -> R {
    let found = mrc!(PMSELR);
    mcr!(PMSELR, counter);
    let result = access();
    mcr!(PMSELR, found);
    result
}

/// Reads a register.
///
/// # Safety
///
/// This CPU implements `register`.
#[inline(always)]
pub(super) unsafe fn read(local: &Local, register: Register) -> u64 {
    match register {
        Control => mrc!(PMCR).into(),
        EnableSet | EnableClear => mrc!(PMCNTENSET).into(),
        InterruptSet | InterruptClear => mrc!(PMINTENSET).into(),
        OverflowClear => mrc!(PMOVSR).into(),
        Selector(counter) => {
            let read = || mrc!(PMXEVTYPER);
            // SAFETY: The caller guarantees that this CPU has the selector, and so has a PMU.
            unsafe { selecting(counter, read) }.into()
        }
        // SAFETY: The caller guarantees that this CPU has the counter.
        Value(counter) => unsafe { Table.read(local, counter) },
    }
}

/// ARMv7 needs no table, because PMSELR selects a counter by number.
#[derive(Clone, Copy)]
pub(crate) struct Table;

impl Table {
    #[inline(always)]
    pub(super) fn find() -> Self {
        Self
    }

    /// Reads the counter that perf numbers `counter`, or returns 0 for -1.
    ///
    /// # Safety
    ///
    /// This CPU has a PMU, and `counter` is the number of one of its counters, or -1.
    #[inline(always)]
    pub(super) unsafe fn read(self, _: &Local, counter: u32) -> u64 {
        match counter {
            CYCLE_COUNTER => mrc!(PMCCNTR).into(),
            0..CYCLE_COUNTER => {
                let read = || mrc!(PMXEVCNTR);
                // SAFETY: The caller guarantees that this CPU has a PMU.
                unsafe { selecting(counter, read) }.into()
            }
            _ => 0,
        }
    }
}

/// Writes a register.
///
/// # Safety
///
/// This CPU implements `register`.
pub(super) unsafe fn write(_: &Local, register: Register, value: u64) {
    let value = value as u32;
    match register {
        Control => mcr!(PMCR, value),
        EnableSet => mcr!(PMCNTENSET, value),
        EnableClear => mcr!(PMCNTENCLR, value),
        InterruptSet => mcr!(PMINTENSET, value),
        InterruptClear => mcr!(PMINTENCLR, value),
        OverflowClear => mcr!(PMOVSR, value),
        Selector(counter) => {
            let write = || mcr!(PMXEVTYPER, value);
            // SAFETY: The caller guarantees that this CPU has the register, and so has a PMU.
            unsafe { selecting(counter, write) }
        }
        Value(CYCLE_COUNTER) => mcr!(PMCCNTR, value),
        Value(counter) => {
            let write = || mcr!(PMXEVCNTR, value);
            // SAFETY: The caller guarantees that this CPU has the register, and so has a PMU.
            unsafe { selecting(counter, write) }
        }
    }
}
