// SPDX-License-Identifier: GPL-2.0

//! The command line. Its comments are also the help and the manual page.

use crate::{
    abi::{event::Event, limits},
    events,
};
use clap::{value_parser, ArgGroup, Args, Parser, Subcommand, ValueEnum};
use std::{ffi::OsString, path::PathBuf};

/// Count hardware events exactly, for each process
///
/// pmccount reads the CPU's performance counters at each context switch, with a kernel module that
/// it loads if it must. It needs root, except for doctor.
#[derive(Parser)]
#[command(name = "pmccount", version, after_long_help = EXIT_STATUS)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

const EXIT_STATUS: &str = "The exit status is the counted command's. Otherwise it is 1 for a check \
that failed, 2 for bad usage, 125 if pmccount could not count or the counts cannot be trusted, 126 if \
the command could not be run, and 127 if it was not found.

The module is loaded with modprobe, or from the file that PMCCOUNT_MODULE names.";

#[derive(Subcommand)]
pub enum Command {
    /// Count a command or a running process, as perf stat does
    Stat(Stat),
    /// Count one execution with pmccount and perf stat, and account for the difference
    Compare(Compare),
    /// Show a live table of processes by cycles and instructions
    Top(Top),
    /// Save every context switch, with its counts
    Trace(Trace),
    /// Show the events that this machine can count
    List,
    /// Check that this machine can build, load and use the module
    Doctor,
    /// Check the counts on this machine, and print a report
    Selftest,
    /// Write the manual pages and the shell completions to a folder
    #[command(hide = true)]
    Manual { folder: PathBuf },
    /// What compare measures the boundaries with
    #[command(hide = true)]
    Workload { naps: u32, threads: u32 },
}

#[derive(Args)]
pub struct Events {
    /// Events, separated by commas: cycles, instructions:u, r3f24, cpu/event=0x24/
    #[arg(short = 'e', long = "event", value_name = "LIST", value_parser = events::parse)]
    lists: Vec<::std::vec::Vec<Event>>,
}

impl Events {
    /// The different events that were given, in order.
    pub fn given(&self) -> Option<Vec<Event>> {
        let events = events::distinct(self.lists.concat());
        (!events.is_empty()).then_some(events)
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Mode {
    /// Raw if that disturbs no one, or else shared
    Auto,
    /// Program the counters directly, which shuts perf out meanwhile
    Raw,
    /// Read counters that perf holds
    Shared,
}

/// What to count.
#[derive(Args)]
pub struct Subject {
    /// Count these running processes: until they end, or Ctrl-C, or the end of COMMAND
    #[arg(short, long, value_delimiter = ',', value_parser = value_parser!(u32).range(1..=limits::TASKS.into()))]
    pub pid: Vec<u32>,
    /// Who programs the counters [default: the module's parameter]
    #[arg(long)]
    pub mode: Option<Mode>,
    /// The command to run, and its arguments
    #[arg(trailing_var_arg = true)]
    pub command: Vec<OsString>,
}

/// The most runs of `-r`.
const RUNS: i64 = 100_000;

#[derive(Args)]
#[command(group = ArgGroup::new("what").args(["pid", "command"]).required(true).multiple(true))]
pub struct Stat {
    #[command(flatten)]
    pub events: Events,
    /// Run the command N times, and give the mean and its standard error
    #[arg(short, long, value_name = "N", value_parser = value_parser!(u32).range(1..=RUNS),
        conflicts_with_all = ["pid", "interval", "per_thread", "function"])]
    pub repeat: Option<u32>,
    /// Print the counts of every MS milliseconds
    #[arg(short = 'I', long = "interval-print", value_name = "MS", value_parser = value_parser!(u32).range(1..))]
    pub interval: Option<u32>,
    /// Print perf stat's columns, separated by SEP
    #[arg(short = 'x', long = "field-separator", value_name = "SEP", value_parser = parse_separator)]
    pub separator: Option<String>,
    /// Print one JSON object a line, with perf stat's keys
    #[arg(short, long, alias = "json-output", conflicts_with = "separator")]
    pub json: bool,
    /// Write the report to FILE, not to standard error
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Give each thread's counts
    #[arg(long)]
    pub per_thread: bool,
    /// Also count the calls of this function, in the program or its libraries
    #[arg(long, value_name = "SYMBOL", conflicts_with = "interval")]
    pub function: Option<String>,
    /// Look for the function in this file alone, such as a library that is loaded later
    #[arg(long, value_name = "FILE", requires = "function")]
    pub object: Option<PathBuf>,
    #[command(flatten)]
    pub subject: Subject,
}

fn parse_separator(text: &str) -> Result<String, &'static str> {
    match text {
        "" => Err("give at least one character"),
        "\\t" => Ok("\t".into()),
        _ => Ok(text.into()),
    }
}

#[derive(Args)]
pub struct Compare {
    #[command(flatten)]
    pub events: Events,
    /// Run the command N times, and compare the means
    #[arg(short, long, value_name = "N", default_value = "1", value_parser = value_parser!(u32).range(1..=RUNS))]
    pub repeat: u32,
    /// Print one JSON object
    #[arg(short, long)]
    pub json: bool,
    /// Write the report to FILE, not to standard error
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// The command to run, and its arguments
    #[arg(trailing_var_arg = true, required = true)]
    pub command: Vec<OsString>,
}

/// The column to sort by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Order {
    Pid,
    Cycles,
    Instructions,
    /// Instructions per cycle
    #[value(alias = "ratio")]
    Ipc,
    Switches,
    Name,
}

#[derive(Args)]
pub struct Top {
    /// Print plain tables, as it does anyway when the output is no terminal
    #[arg(short, long)]
    pub batch: bool,
    /// Stop after N tables
    #[arg(short = 'n', long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    pub iterations: Option<u32>,
    /// Seconds from one table to the next, from 0.01 to 3600
    #[arg(short, long, value_name = "SECONDS", default_value = "1", value_parser = parse_delay)]
    pub delay: f64,
    /// The column to sort by
    #[arg(short, long, default_value = "cycles")]
    pub sort: Order,
    /// Who programs the counters [default: the module's parameter]
    #[arg(long)]
    pub mode: Option<Mode>,
}

fn parse_delay(text: &str) -> Result<f64, &'static str> {
    let seconds = text
        .trim()
        .parse()
        .ok()
        .filter(|seconds| (0.01..=3600.0).contains(seconds));
    seconds.ok_or("give seconds from 0.01 to 3600, with a point for a fraction")
}

#[derive(Clone, Copy, ValueEnum)]
pub enum TraceFormat {
    /// One row for each slice
    Csv,
    /// For Perfetto's viewer: a track for each CPU
    Perfetto,
}

#[derive(Args)]
#[command(group = ArgGroup::new("what").args(["pid", "all", "command"]).required(true).multiple(true))]
pub struct Trace {
    #[command(flatten)]
    pub events: Events,
    /// [default: perfetto for a FILE that ends in .pftrace or .perfetto-trace, or else csv]
    #[arg(long)]
    pub format: Option<TraceFormat>,
    /// The file to write, or - for standard output
    #[arg(short, long, value_name = "FILE")]
    pub output: PathBuf,
    /// Log every task: until Ctrl-C, or the end of COMMAND
    #[arg(short, long, alias = "all-cpus", conflicts_with = "pid")]
    pub all: bool,
    /// The size of each CPU's buffer
    #[arg(long, value_name = "KIB", default_value_t = limits::DEFAULT_RING_KIB,
        value_parser = value_parser!(u32).range(1..=limits::RING_KIB.into()))]
    pub size: u32,
    #[command(flatten)]
    pub subject: Subject,
}

#[test]
fn the_options_are_consistent() {
    <Cli as clap::CommandFactory>::command().debug_assert();
}
