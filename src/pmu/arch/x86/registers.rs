// SPDX-License-Identifier: GPL-2.0

//! The instructions that reach the PMU.
//!
//! Any of them can fault under a hypervisor, so each has an entry in the exception table.

#![allow(unsafe_code)]

use super::msr::Msr;
use crate::os::{cpu::Local, nmi::RESUME_AFTER_FAULT};
use core::arch::{
    asm,
    x86_64::{CpuidResult, __cpuid_count},
};

/// An exception-table entry that resumes at label 3 after a fault at label 2.
macro_rules! recovery {
    () => {
        ".pushsection __ex_table, \"aM\", @progbits, 12
         .balign 4
         .long 2b - ., 3b - ., {kind}
         .popsection"
    };
}

/// A leaf of CPUID, or zeros if it is past the last of its range.
pub(super) fn cpuid(_: &Local, leaf: u32) -> CpuidResult {
    // SAFETY: Every x86-64 CPU has the CPUID instruction.
    let read = |leaf| unsafe { __cpuid_count(leaf, 0) };
    if leaf <= read(leaf & 0x8000_0000).eax {
        return read(leaf);
    }
    CpuidResult {
        eax: 0,
        ebx: 0,
        ecx: 0,
        edx: 0,
    }
}

/// Whether CR4.PCE lets user mode execute `rdpmc`.
pub(super) fn is_open_to_user_mode(_: &Local) -> bool {
    let cr4: u64;
    // SAFETY: The kernel may read CR4, and the read changes nothing.
    unsafe { asm!("mov {}, cr4", out(reg) cr4, options(nomem, nostack, preserves_flags)) };
    cr4 >> 8 & 1 != 0
}

/// Reads one of the PMU's registers, unless that faults.
pub(super) fn rdmsr(_: &Local, msr: Msr) -> Option<u64> {
    let address = msr.address()?;
    let (low, high, done): (u32, u32, u32);
    // SAFETY: Reading a PMU register changes nothing, and the exception table recovers from a
    // fault.
    unsafe {
        asm!(
            "2: rdmsr", "mov {done:e}, 1", "3:", recovery!(),
            kind = const RESUME_AFTER_FAULT, done = inout(reg) 0 => done,
            in("ecx") address, out("eax") low, out("edx") high,
            options(nostack, preserves_flags),
        );
    }
    (done != 0).then_some(u64::from(high) << 32 | u64::from(low))
}

/// Writes one of the PMU's registers, and tells whether the CPU accepted it.
pub(super) fn wrmsr(_: &Local, msr: Msr, value: u64) -> bool {
    let Some(address) = msr.address() else {
        return false;
    };
    let done: u32;
    // SAFETY: An `Msr` is always a counter, a selector, or a control or status register of the PMU,
    // and none of those makes the CPU access memory. The exception table recovers from a fault.
    unsafe {
        asm!(
            "2: wrmsr", "mov {done:e}, 1", "3:", recovery!(),
            kind = const RESUME_AFTER_FAULT, done = inout(reg) 0 => done,
            in("ecx") address, in("eax") value as u32, in("edx") (value >> 32) as u32,
            options(nostack, preserves_flags),
        );
    }
    done != 0
}

/// Reads a register that pmccount or perf has found to exist.
pub(super) fn read_existing(local: &Local, msr: Msr) -> u64 {
    rdmsr(local, msr).unwrap_or_default()
}

/// Clears the bits `clear` of a register and sets the bits `set`. Returns the old value.
pub(super) fn modify(local: &Local, msr: Msr, clear: u64, set: u64) -> u64 {
    let old = read_existing(local, msr);
    wrmsr(local, msr, old & !clear | set);
    old
}

/// Reads a counter. After a fault the value means nothing.
#[inline(always)]
pub(super) fn rdpmc(_: &Local, index: u32) -> u64 {
    let value: u64;
    // SAFETY: Reading a counter changes nothing, and the exception table recovers from a fault.
    unsafe {
        // The halves are joined here, or the compiler keeps both for longer and runs out of
        // registers.
        asm!(
            "2: rdpmc", "3:", "shl rdx, 32", "or rax, rdx", recovery!(),
            kind = const RESUME_AFTER_FAULT,
            in("ecx") index, out("rax") value, out("rdx") _,
            options(nomem, nostack),
        );
    }
    value
}
