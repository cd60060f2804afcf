// SPDX-License-Identifier: GPL-2.0

//! The options of `bench`.

use super::common::{mode_parser, Events, MAX_RUNS};
use clap::{value_parser, Args};
use pmccount_client::Mode;
use std::{ffi::OsString, path::PathBuf};

const EXAMPLES: &str = "Examples:
  pmccount bench './old input' './new input'
  pmccount bench --save base.json './app input'
  pmccount bench --baseline base.json --fail-over 0.1 --markdown report.md './app input'
  pmccount bench --baseline base.json --fail-over 0.1 --fail-over peak-memory=5 --explain -n app ./app
  pmccount bench --baseline old.json --load new.json

The default events are instructions:u and cycles:u. With --save or --fail-over the default is
instructions:u alone, and with --baseline it is the baseline's events. Each command also has
wall-time, cpu-time, peak-memory and page-faults, which are gated only if --fail-over names them.";

/// The options that make no sense when nothing is run.
const RUNNING: [&str; 16] = [
    "commands",
    "lists",
    "repeat",
    "warmup",
    "save",
    "names",
    "prepare",
    "input",
    "env",
    "passes",
    "labels",
    "function",
    "clear_env",
    "as_user",
    "show_output",
    "mode",
];

/// The greatest rise that passes the gate.
#[derive(Clone)]
pub struct Limit {
    /// What it is for. Without this, it is for each event that has no limit of its own.
    pub event: Option<String>,
    pub percent: f64,
}

#[derive(Args)]
#[command(after_help = EXAMPLES, after_long_help = format!("{EXAMPLES}\n\n{}", include_str!("../../help/bench.txt")))]
pub struct Bench {
    #[command(flatten)]
    pub events: Events,
    /// How many runs of each command to count
    #[arg(short, long, visible_alias = "runs", value_name = "N", default_value = "10", value_parser = value_parser!(u32).range(1..=MAX_RUNS))]
    pub repeat: u32,
    /// How many runs of each command to make first, and leave out
    #[arg(short, long, value_name = "N", default_value = "1", value_parser = value_parser!(u32).range(0..=1000))]
    pub warmup: u32,
    /// Save the counts as a baseline, unless the gate fails
    #[arg(long, value_name = "FILE")]
    pub save: Option<PathBuf>,
    /// Compare each command with the one of the same name, or else in the same place, in this baseline
    #[arg(long, value_name = "FILE")]
    pub baseline: Option<PathBuf>,
    /// Run nothing, and report the runs that --save has put in this file
    #[arg(long, value_name = "FILE", conflicts_with_all = RUNNING)]
    pub load: Option<PathBuf>,
    /// Exit with 1 if a mean is more than this far above the baseline's, or the first command's
    #[arg(long, value_name = "[EVENT=]PERCENT", value_parser = parse_limit)]
    pub fail_over: Vec<Limit>,
    /// Apply --fail-over to the total of each region and function too
    #[arg(long, requires = "fail_over")]
    pub gate_parts: bool,
    /// Estimate each function's part in a change, from extra runs under perf record
    #[arg(long)]
    pub explain: bool,
    /// The name of the command in the same place
    #[arg(
        short,
        long = "command-name",
        visible_alias = "name",
        value_name = "NAME"
    )]
    pub names: Vec<OsString>,
    /// Run this in a shell before each run, uncounted; give one, or one for each command
    #[arg(short, long, value_name = "COMMAND")]
    pub prepare: Vec<OsString>,
    /// Give each run this file as its standard input [default: null]
    #[arg(long, value_name = "FILE")]
    pub input: Option<PathBuf>,
    /// Set a variable for the commands, or with no value keep it from --clear-env
    #[arg(long, value_name = "NAME[=VALUE]")]
    pub env: Vec<OsString>,
    /// If the events don't fit the counters, run each command once for each set that does
    #[arg(long)]
    pub passes: bool,
    /// Keep this, such as the commit, with the results
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = parse_label)]
    pub labels: Vec<(String, String)>,
    /// Also write the results for bencher or github-action-benchmark
    #[arg(long, num_args = 2, value_names = ["FORMAT", "FILE"])]
    pub export: Vec<OsString>,
    /// Also count the calls of this function, in each program or its libraries; up to 8 times
    #[arg(long, value_name = "SYMBOL", conflicts_with = "as_user")]
    pub function: Vec<String>,
    /// Look for the functions only in this file; give one, or one for each command
    #[arg(long, value_name = "FILE", requires = "function")]
    pub object: Vec<PathBuf>,
    /// Print the report as one JSON object
    #[arg(short, long)]
    pub json: bool,
    /// Also write the report as Markdown, or with - print only that
    #[arg(long, value_name = "FILE")]
    pub markdown: Option<PathBuf>,
    /// Give the commands no environment variable but PATH
    #[arg(long)]
    pub clear_env: bool,
    /// Under sudo, run the commands as the user who ran sudo
    #[arg(long)]
    pub as_user: bool,
    /// Send the commands' output to standard error, instead of discarding it
    #[arg(long)]
    pub show_output: bool,
    /// How to use the PMU [default: the module's mode parameter, or if that is auto, shared
    /// mode wherever it works]
    #[arg(long, value_parser = mode_parser())]
    pub mode: Option<Mode>,
    /// The commands, each with its arguments in one pair of quotes
    #[arg(required_unless_present = "load", value_name = "COMMAND")]
    pub commands: Vec<OsString>,
}

fn parse_limit(text: &str) -> Result<Limit, &'static str> {
    // An event may have an `=` of its own.
    let (event, number) = match text.rsplit_once('=') {
        Some((event, number)) => (Some(event.trim().into()), number),
        None => (None, text),
    };
    match number.trim().trim_end_matches('%').trim_end().parse() {
        Ok(percent @ 0.0..=1e6) => Ok(Limit { event, percent }),
        _ => Err(
            "give a percentage from 0 to 1000000 with a decimal point, such as 0.5 or cycles:u=2",
        ),
    }
}

fn parse_label(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some((key, value)) if !key.trim().is_empty() => {
            Ok((key.trim().into(), value.trim().into()))
        }
        _ => Err("give a key and a value, such as commit=3e174c3"),
    }
}
