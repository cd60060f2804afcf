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

The default events are instructions:u and cycles:u. With --save or --fail-over the default is
instructions:u alone, and with --baseline it is the baseline's events.";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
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
    /// Compare each command with the one in the same place in this baseline
    #[arg(long, value_name = "FILE")]
    pub baseline: Option<PathBuf>,
    /// Exit with 1 if an event's mean is more than this far above the baseline's, or the first command's
    #[arg(long, value_name = "PERCENT", value_parser = parse_percent)]
    pub fail_over: Option<f64>,
    /// Apply --fail-over to the total of each region and function too
    #[arg(long, requires = "fail_over")]
    pub gate_parts: bool,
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
    #[arg(required = true, value_name = "COMMAND")]
    pub commands: Vec<OsString>,
}

fn parse_percent(text: &str) -> Result<f64, &'static str> {
    let percent = text.trim().trim_end_matches('%').trim_end().parse().ok();
    percent
        .filter(|percent| (0.0..=1e6).contains(percent))
        .ok_or("give a percentage from 0 to 1000000 with a decimal point, such as 0.5")
}
