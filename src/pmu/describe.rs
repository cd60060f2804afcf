// SPDX-License-Identifier: GPL-2.0

//! The dump of every CPU's PMU registers in the file `status`.

use super::{arch::Core, hal::Hal};
use crate::{
    os::{cpu::PerCpu, quota::Shortage, rounds::CpuSet, text::Text},
    sync::try_lock::TryLock,
};
use kernel::prelude::*;

/// Describes each online CPU's PMU and its registers, whoever is using them. This interrupts
/// every CPU.
#[inline(never)]
pub(crate) fn describe(text: &mut Text) -> Result<(), Shortage> {
    let online = CpuSet::online();
    // Enough for 31 counters with their selectors, and the global registers.
    let room = |cpu| KVec::with_capacity(72 * usize::from(online.has(cpu)), GFP_KERNEL);
    let dumps = PerCpu::try_new(|cpu| Ok(TryLock::new((None, room(cpu)?))))?;
    // A CPU may have come online since.
    let has_room = |cpu| dumps.of(cpu).try_with(|(_, room)| room.capacity() != 0) == Some(true);
    CpuSet::run(&has_room, &|local| {
        dumps.local(local).try_with(|(found, registers)| {
            if let Some(core) = found.insert(Core::discover(local).ok()) {
                core.decode(local, &mut |register| {
                    _ = registers.push_within_capacity(register)
                });
            }
        });
    });
    for (cpu, dump) in dumps.iter() {
        let (core, registers) = dump.try_with(core::mem::take).unwrap_or_default();
        let number = cpu.as_u32();
        match core {
            None => writeln!(text, "cpu{number} offline")?,
            Some(None) => writeln!(text, "cpu{number} pmu unknown")?,
            Some(Some(core)) => writeln!(text, "cpu{number} pmu {core}")?,
        }
        for register in &registers {
            writeln!(text, "cpu{number} {register}")?;
        }
    }
    Ok(())
}
