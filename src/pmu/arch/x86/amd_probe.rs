// SPDX-License-Identifier: GPL-2.0

//! Discovering an AMD CPU's counters.

use super::{amd, perfmon::Perfmon, registers::cpuid};
use crate::os::cpu::Local;

pub(super) fn discover(local: &Local) -> Option<Perfmon> {
    let v2 = cpuid(local, amd::V2_LEAF);
    amd::perfmon(&amd::Cpuid {
        signature: cpuid(local, 1).eax,
        features: cpuid(local, amd::FEATURES_LEAF).ecx,
        v2: (v2.eax, v2.ebx),
    })
}
