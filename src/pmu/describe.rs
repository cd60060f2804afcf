// SPDX-License-Identifier: GPL-2.0

//! The dump of every CPU's PMU registers in the file `status`.

use super::{arch::Core, hal::Hal};
use crate::os::{cpu, quota::Shortage, text::Text};
use kernel::prelude::*;

/// Describes each online CPU's PMU and its registers, whoever is using them. This interrupts
/// every CPU.
#[inline(never)]
pub(crate) fn describe(text: &mut Text) -> Result<(), Shortage> {
    // Enough for 31 counters with their selectors, and the global registers.
    let mut registers = KVec::with_capacity(72, GFP_KERNEL)?;
    for cpu in cpu::all() {
        registers.clear();
        let core = cpu::run_on(cpu, |local| {
            let core = Core::discover(local).ok()?;
            core.decode(local, &mut |register| {
                _ = registers.push_within_capacity(register)
            });
            Some(core)
        });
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
