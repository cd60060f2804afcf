// SPDX-License-Identifier: GPL-2.0

//! Telling x86's kinds of core apart.

use super::intel_probe;
use crate::{abi::core_name::CoreName, os::cpu, pmu::kinds::CoreKind};
use kernel::{alloc::AllocError, cpu::CpuId};

/// The bits of the CPUID signature in which two sockets of one machine can differ.
const STEPPING: u32 = 0xf;

/// The kind of `cpu`, or `None` if it is offline. Only Intel's CPUs set the hybrid bit. AMD's dense
/// cores have the same events as its others, and perf has one PMU for both.
pub(crate) fn identify(cpu: CpuId) -> Result<Option<CoreKind>, AllocError> {
    let cpuid = cpu::run_on(cpu, intel_probe::read_cpuid);
    Ok(cpuid.map(|cpuid| match cpuid.hybrid_name() {
        Some(name) => CoreKind::new(Some(name), cpuid.core),
        None => CoreKind::new(Some(CoreName::ANY), cpuid.signature & !STEPPING),
    }))
}
