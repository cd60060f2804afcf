// SPDX-License-Identifier: GPL-2.0

//! Discovering an Intel CPU's counters.

use super::{
    intel, msr,
    perfmon::Perfmon,
    registers::{cpuid, rdmsr},
};
use crate::os::cpu::Local;

pub(super) fn discover(local: &Local) -> Option<Perfmon> {
    let leaf = cpuid(local, intel::LEAF);
    let capabilities = match intel::PDCM.is_set(cpuid(local, 1).ecx.into()) {
        true => rdmsr(local, msr::intel::CAPABILITIES),
        false => None,
    };
    intel::perfmon(leaf.eax, leaf.ebx, capabilities.unwrap_or(0))
}
