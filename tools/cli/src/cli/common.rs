// SPDX-License-Identifier: GPL-2.0

//! The options that several subcommands have.

use crate::{
    abi::limits,
    events::{distinct, BadEvent, Catalogue, Labelled, Resolver},
};
use clap::{
    builder::{PossibleValue, PossibleValuesParser, TypedValueParser},
    value_parser, Args,
};
pub use pmccount_client::module::Mode;
use std::ffi::OsString;

#[derive(Args)]
pub struct Events {
    /// The events to count, separated by commas: cycles, instructions:u, dTLB-loads,
    /// uops_issued.any, r3f24, cpu/event=0x24/; pmccount list shows this machine's
    #[arg(short = 'e', long = "event", value_name = "LIST")]
    pub lists: Vec<String>,
}

impl Events {
    /// Returns the events of every `-e` in order and without duplicates, or `None` if there was no
    /// `-e`.
    pub fn given(&self) -> Result<Option<Vec<Labelled>>, BadEvent> {
        if self.lists.is_empty() {
            return Ok(None);
        }
        let catalogue = Catalogue::read();
        let lists = self
            .lists
            .iter()
            .map(|list| Resolver(&catalogue).list(list));
        Ok(Some(distinct(
            lists.collect::<Result<Vec<_>, _>>()?.concat(),
        )))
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
