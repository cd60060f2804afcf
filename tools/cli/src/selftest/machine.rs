// SPDX-License-Identifier: GPL-2.0

//! The description of the machine with which the report of `selftest` begins.

use crate::doctor::{is_guest, System};
use anyhow::Result;
use pmccount_client::{events::distinct, Module};
use std::io::{self, Write};

/// Prints what can be known without the module.
pub fn describe_machine() -> io::Result<()> {
    let (system, names) = (System::at("/".into()), rustix::system::uname());
    let mut output = io::stdout();
    writeln!(output, "pmccount {} selftest", env!("CARGO_PKG_VERSION"))?;
    writeln!(
        output,
        "kernel: {} {} {}",
        system.release,
        names.version().to_string_lossy(),
        names.machine().to_string_lossy()
    )?;
    let keys = [
        "vendor_id",
        "cpu family",
        "model",
        "model name",
        "stepping",
        "microcode",
        "CPU implementer",
        "CPU part",
        "CPU revision",
    ];
    for line in system.cpu_facts(&keys) {
        writeln!(output, "cpu: {line}")?;
    }
    writeln!(
        output,
        "online: {}\nvirtual machine: {}",
        system.read("sys/devices/system/cpu/online"),
        if is_guest(&system) { "yes" } else { "no" }
    )
}

/// Prints the module's description of each PMU and each kind of core.
pub fn describe_pmus(module: &Module) -> Result<()> {
    let (status, mut output) = (module.status()?, io::stdout());
    let pmus = status
        .lines()
        .filter_map(|line| Some(line.split_once(" pmu ")?.1));
    for pmu in distinct(pmus) {
        writeln!(output, "pmu: {pmu}")?;
    }
    writeln!(output, "read of a counter: {} ns", module.read_time()?.0)?;
    for kind in module.kinds()? {
        writeln!(
            output,
            "kind: {}, model {}, on CPUs {}",
            kind.name, kind.model, kind.cpu_list
        )?;
    }
    Ok(writeln!(output)?)
}
