// SPDX-License-Identifier: GPL-2.0

//! `pmccount list`, which shows the events that this machine can count.

use crate::{
    abi::{
        encoding::{Privilege, NAMES},
        event::Event,
        terms::Word,
    },
    events::{named, only, TERMS},
    module::{Module, Refused, Scope, Settings},
    process::Ending,
};
use anyhow::Result;
use rustix::io::Errno;
use std::io::{self, Write};

pub fn run() -> Result<Ending> {
    let module = Module::open()?;
    // Only `status` names the PMU. It interrupts every CPU, so it is read before anything is counted.
    let status = module.status()?;
    let add = |event| module.add(Scope::commands(), &[event], Settings::default());
    // This target keeps the PMU claimed, so the module needn't claim it again for each event below.
    let _held = add(Event::CYCLES);
    // Adding a target makes the module try the event on every CPU. EBUSY means only that no counter
    // is free, so the event exists.
    let exists = |event| match add(event) {
        Err(error) if Refused::is(&error, Errno::INVAL) || Refused::is(&error, Errno::NODEV) => {
            Ok(false)
        }
        Err(error) if !Refused::is(&error, Errno::BUSY) => Err(error),
        _ => Ok(true),
    };

    let (mut output, mut unsupported) = (io::stdout(), Vec::new());
    writeln!(
        output,
        "PMU: {}\n\nEvents:",
        status.get("cpu0 pmu").unwrap_or("unknown")
    )?;
    for name in crate::events::distinct(NAMES.map(|(_, name)| name)) {
        let spellings: Vec<_> = NAMES
            .iter()
            .filter(|known| known.1 == name)
            .map(|known| known.0)
            .collect();
        match exists(named(name))? {
            true => writeln!(output, "  {}", spellings.join(" OR "))?,
            false => unsupported.push(spellings[0]),
        }
    }
    let terms: Vec<_> = TERMS
        .iter()
        .filter(|(_, word, _)| *word == Word::Config)
        .map(|(name, _, bits)| format!("{name}=0..{:#x}", (1u64 << bits.count_ones()) - 1))
        .collect();
    writeln!(
        output,
        "  rNNN, a raw code in hexadecimal\n  cpu/{}/\n",
        terms.join(",")
    )?;
    match exists(only(Privilege::User, Event::CYCLES))? {
        true => writeln!(output, "Add :u for user mode alone, or :k for kernel mode.")?,
        false => writeln!(
            output,
            "This CPU cannot tell user from kernel mode, so :u and :k are refused."
        )?,
    }
    if !unsupported.is_empty() {
        writeln!(output, "Not on this machine: {}.", unsupported.join(", "))?;
    }
    Ok(Ending::SUCCESS)
}
