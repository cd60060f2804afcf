// SPDX-License-Identifier: GPL-2.0

//! The file `cores`, which lists the machine's kinds of core.

use crate::{
    abi::refusal::Refusal,
    os::{cpu, quota::Shortage, text::Text},
    pmu::CoreMap,
};

/// Writes ascending CPU numbers in the kernel's list format, such as `0,2-3`.
fn write_cpu_list(text: &mut Text, cpus: impl Iterator<Item = u32>) -> Result<(), Shortage> {
    let (mut cpus, mut separator) = (cpus.peekable(), "");
    while let Some(first) = cpus.next() {
        write!(text, "{separator}{first}")?;
        let mut last = first;
        while let Some(next) = cpus.next_if_eq(&(last + 1)) {
            last = next;
        }
        if last != first {
            write!(text, "-{last}")?;
        }
        separator = ",";
    }
    Ok(())
}

pub(super) fn write_cores(map: &CoreMap, text: &mut Text) -> Result<(), Refusal> {
    map.survey()?;
    let kinds = map.kinds();
    writeln!(text, "cpus model kind")?;
    for (number, kind) in kinds.iter().enumerate() {
        let cpus = cpu::all().filter(|&cpu| map.known_kind_of(cpu) == Some(number));
        write_cpu_list(text, cpus.map(|cpu| cpu.as_u32()))?;
        writeln!(text, " {:#x} {}", kind.model, kinds.name_of(kind))?;
    }
    Ok(())
}
