// SPDX-License-Identifier: GPL-2.0

//! Discovering an Intel CPU's counters.

use super::{
    intel, msr,
    perfmon::Perfmon,
    registers::{cpuid, rdmsr},
};
use crate::os::cpu::Local;

pub(super) fn read_cpuid(local: &Local) -> intel::Cpuid {
    let pmu = cpuid(local, intel::LEAF);
    intel::Cpuid {
        signature: cpuid(local, 1).eax,
        pmu: [pmu.eax, pmu.ebx, pmu.ecx, pmu.edx],
        features: cpuid(local, intel::FEATURES_LEAF).edx,
        core: cpuid(local, intel::HYBRID_LEAF).eax,
    }
}

pub(super) fn discover(local: &Local) -> Option<Perfmon> {
    let capabilities = match intel::PDCM.is_set(cpuid(local, 1).ecx.into()) {
        true => rdmsr(local, msr::intel::CAPABILITIES),
        false => None,
    };
    intel::perfmon(&read_cpuid(local), capabilities.unwrap_or(0))
}
