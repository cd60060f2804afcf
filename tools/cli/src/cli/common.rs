// SPDX-License-Identifier: GPL-2.0

//! The options that several subcommands have.

use crate::host::Host;
use anyhow::{bail, Result};
use clap::{
    builder::{PossibleValue, PossibleValuesParser, TypedValueParser},
    value_parser, Args,
};
use itertools::Itertools;
use pmccount_client::{
    abi::limits,
    events::{BadEvent, Selected, Source, Unknown},
    process::read_lossily,
    Mode, ReadTime,
};
use std::{ffi::OsString, fmt};

/// The error for options that make no sense together.
#[derive(Debug)]
pub struct Usage(pub String);

impl Usage {
    /// Fails with the remedy of the first of `rules` that is broken.
    pub fn check(rules: impl IntoIterator<Item = (bool, &'static str)>) -> Result<()> {
        match rules.into_iter().find(|&(is_broken, _)| is_broken) {
            Some((_, remedy)) => bail!(Self(remedy.into())),
            None => Ok(()),
        }
    }
}

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Usage {}

#[derive(Args)]
pub struct Events {
    /// The events to count, separated by commas: cycles, instructions:u, dTLB-loads,
    /// uops_issued.any, r3f24, cpu/event=0x24/, task-clock; pmccount list shows this machine's
    #[arg(short = 'e', long = "event", value_name = "LIST")]
    pub lists: Vec<String>,
}

/// Whether KVM takes an exit for each read of a counter. It then also adds the emulated instruction to each counter
/// of the kernel's instructions, for which it reprograms an event of the host's.
fn does_kvm_trap(host: Host) -> bool {
    let clocks =
        (host.root)().join("sys/devices/system/clocksource/clocksource0/available_clocksource");
    read_lossily(clocks).is_ok_and(|clocks| clocks.contains("kvm-clock"))
        && (host.connect)()
            .and_then(|module| module.read_time())
            .is_ok_and(ReadTime::is_slow)
}

/// Leaves out each event that repeats an earlier one, and refuses two that have one label.
fn once_each(selected: Vec<Selected>) -> Result<Vec<Selected>> {
    let mut events = Vec::<Selected>::new();
    for event in selected {
        match events.iter().find(|known| known.label == event.label) {
            Some(known) if known.source == event.source => {}
            Some(_) => bail!(BadEvent(format!(
                "two events are called {event}; give each its own name"
            ))),
            None => events.push(event),
        }
    }
    Ok(events)
}

impl Events {
    /// The text of every `-e`, or else `default`.
    fn lists_or<'a>(&'a self, default: &'a str) -> Vec<&'a str> {
        if self.lists.is_empty() {
            return vec![default];
        }
        self.lists.iter().map(String::as_str).collect()
    }

    /// The events of every `-e`, or else those of `default`, in order and each under a label of its own.
    pub fn or(&self, default: &str, host: Host) -> Result<Vec<Selected>> {
        once_each((host.catalogue)().select(&self.lists_or(default), None)?)
    }

    /// The same for a subcommand that reads the PMU's counters alone.
    pub fn of_hardware_or(&self, default: &str, host: Host) -> Result<Vec<Selected>> {
        let events = self.or(default, host)?;
        if let Some(event) = events.iter().find(|event| event.hardware().is_none()) {
            bail!(BadEvent(format!("{event} is a software event, and this subcommand reads only the PMU's counters; use stat")));
        }
        Ok(events)
    }

    /// The same for a subcommand that watches the whole machine. The default is cycles, and instructions if
    /// they fit too.
    pub fn of_machine(&self, host: Host) -> Result<Vec<Selected>> {
        self.vet_for_machine(self.or(self.default_for_machine(host), host)?)
    }

    /// The same for options that many machines share. Those that only another CPU has are returned apart.
    pub fn of_fleet(&self, host: Host) -> Result<(Vec<Selected>, Unknown)> {
        let (events, unknown) = (host.catalogue)()
            .select_known(&self.lists_or(self.default_for_machine(host)), None)?;
        let unknown = unknown
            .into_iter()
            .unique_by(|(label, _)| label.clone())
            .collect();
        Ok((self.vet_for_machine(once_each(events)?)?, unknown))
    }

    fn default_for_machine(&self, host: Host) -> &'static str {
        if self.lists.is_empty() && does_kvm_trap(host) {
            return "cycles:u,instructions:u";
        }
        "cycles,instructions"
    }

    fn vet_for_machine(&self, mut events: Vec<Selected>) -> Result<Vec<Selected>> {
        for (index, event) in events.iter_mut().enumerate() {
            if matches!(event.source, Source::Software(software) if software.is_of_the_run()) {
                bail!(BadEvent(format!("{event} belongs to a whole run, and not to a process or a cgroup; use task-clock")));
            }
            event.is_optional = self.lists.is_empty() && index != 0;
        }
        Ok(events)
    }
}

/// Reads the value of `--mode`.
pub fn mode_parser() -> impl TypedValueParser<Value = Mode> {
    let choices = [
        PossibleValue::new("auto")
            .help("Use shared mode wherever that works, and raw mode otherwise"),
        PossibleValue::new("raw")
            .help("Program the counters directly; perf can't use them meanwhile"),
        PossibleValue::new("shared")
            .help("Read counters that perf programs, so that perf keeps working"),
    ];
    PossibleValuesParser::new(choices).map(|name| match &*name {
        "raw" => Mode::Raw,
        "shared" => Mode::Shared,
        _ => Mode::Auto,
    })
}

/// The options that say what is counted, and in which mode.
#[derive(Args)]
pub struct Subject {
    /// Count these running processes until they exit, COMMAND exits, or you press Ctrl-C
    #[arg(short, long, value_delimiter = ',', value_parser = value_parser!(u32).range(1..=limits::TASKS.into()))]
    pub pid: Vec<u32>,
    /// How to use the PMU [default: the module's mode parameter, or if that is auto, shared
    /// mode wherever it works]
    #[arg(long, value_parser = mode_parser())]
    pub mode: Option<Mode>,
    /// The command to run, and its arguments
    #[arg(trailing_var_arg = true)]
    pub command: Vec<OsString>,
}

/// The largest value of `-r`.
pub const MAX_RUNS: i64 = 100_000;
