// SPDX-License-Identifier: GPL-2.0

//! Telling Arm's kinds of core apart.

use super::{instructions, monitors::MODEL_BITS};
use crate::{
    os::{cpu, perf::Counter},
    pmu::kinds::CoreKind,
};
use kernel::{alloc::AllocError, cpu::CpuId, prelude::*};

/// The kind of `cpu`, or `None` if it is offline. perf's name for a PMU depends on the firmware's
/// tables, so this asks perf.
pub(crate) fn identify(cpu: CpuId) -> Result<Option<CoreKind>, AllocError> {
    let name = match Counter::trial(cpu) {
        Ok(trial) => trial.pmu_name(),
        Err(error) if error == ENOMEM => return Err(AllocError),
        Err(error) if error == ENODEV => return Ok(None),
        Err(_) => None,
    };
    let midr = cpu::run_on(cpu, |local| instructions::identify(local).1);
    Ok(midr.map(|midr| CoreKind::new(name, (midr & MODEL_BITS) as u32)))
}
