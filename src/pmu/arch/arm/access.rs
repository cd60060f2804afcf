// SPDX-License-Identifier: GPL-2.0

//! Safe access to the PMU's registers.
//!
//! On Arm, an access to a register that the core lacks is an undefined instruction, and the kernel
//! has no way to recover from it. Cores of one machine can differ, so each access checks both the
//! CPU and the counter's number.

#![allow(unsafe_code)]

use super::{
    instructions::{self, Table},
    monitors::{pmcr, Monitors, CYCLE_COUNTER},
    register::Register,
};
use crate::os::{cpu::Local, perf::LocalEvent};

/// The right to use the registers of one CPU's PMU.
///
/// # Invariants
///
/// CPU `cpu` has an architectural PMU with `counters` event counters. It has a filter for its cycle
/// counter if `has_filter` is true.
#[derive(Clone, Copy)]
pub(super) struct Registers {
    cpu: u32,
    counters: u32,
    has_filter: bool,
}

impl Registers {
    /// Describes this CPU's PMU, unless it has none that follows the architecture.
    pub(super) fn discover(local: &Local) -> Option<(Self, Monitors)> {
        let (version, midr) = instructions::identify(local);
        let version = version?;
        // SAFETY: This CPU's ID registers have just reported a PMU of this version, and every
        // version has PMCR.
        let (control, common_events) = unsafe {
            (
                instructions::read(local, Register::Control),
                instructions::common_events(local, version),
            )
        };
        let monitors = Monitors {
            version,
            midr,
            counters: pmcr::N.get(control) as u32,
            common_events,
            shares_cycles: local.has_sibling(),
        };
        let registers = Self {
            cpu: local.number(),
            counters: monitors.counters,
            has_filter: monitors.has_filter(),
        };
        Some((registers, monitors))
    }

    /// Whether these are the current CPU's registers, and `register` is among them.
    pub(super) fn has(&self, local: &Local, register: Register) -> bool {
        local.number() == self.cpu
            && match register {
                Register::Value(CYCLE_COUNTER) => true,
                Register::Selector(CYCLE_COUNTER) => self.has_filter,
                Register::Value(counter) | Register::Selector(counter) => counter < self.counters,
                _ => true,
            }
    }

    /// Reads a register. One that is absent reads as zero.
    pub(super) fn read(&self, local: &Local, register: Register) -> u64 {
        match self.has(local, register) {
            // SAFETY: `has` has shown that this CPU implements the register.
            true => unsafe { instructions::read(local, register) },
            false => 0,
        }
    }

    /// Writes a register, unless it is absent.
    pub(super) fn write(&self, local: &Local, register: Register, value: u64) {
        if self.has(local, register) {
            // SAFETY: `has` has shown that this CPU implements the register.
            unsafe { instructions::write(local, register, value) };
        }
    }

    /// Reads the counter that perf has given `event`, which may be one that raw mode never uses.
    pub(super) fn read_event(&self, local: &Local, event: LocalEvent<'_>) -> u64 {
        match local.number() == self.cpu {
            // SAFETY: This CPU has an architectural PMU and the event is bound to this CPU, so
            // perf's driver has given the event one of this PMU's counters, or the index -1.
            true => unsafe { Table::find().read(local, event.index()) },
            false => 0,
        }
    }
}
