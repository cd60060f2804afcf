// SPDX-License-Identifier: GPL-2.0

//! The subcommands, and the options of those that have only a few.

use super::{
    bench::Bench,
    common::{mode_parser, Events, Subject, MAX_RUNS},
    stat::Stat,
};
use clap::{value_parser, ArgGroup, Args, Parser, Subcommand, ValueEnum};
use pmccount_client::{abi::limits, Mode};
use regex_lite::Regex;
use std::{ffi::OsString, net::SocketAddr, path::PathBuf};

/// Count hardware events exactly, for each process
///
/// pmccount uses a kernel module to read the CPU's performance counters at each context switch, and
/// loads that module if necessary. Every subcommand except doctor needs root, but members of the
/// group pmccount can count their own commands with stat, perf stat and bench.
#[derive(Parser)]
#[command(name = "pmccount", version, after_long_help = include_str!("../../help/pmccount.txt"))]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Count a command, running processes or CPUs, as perf stat does
    Stat(Box<Stat>),
    /// Run a perf stat line unchanged: exactly if pmccount can give every number, and otherwise with perf
    #[command(subcommand, after_long_help = include_str!("../../help/perf.txt"))]
    Perf(Perf),
    /// Say whether a command takes more events than another, or than a saved baseline
    Bench(Box<Bench>),
    /// Count one execution with both pmccount and perf stat, and explain the difference
    #[command(after_long_help = include_str!("../../help/compare.txt"))]
    Compare(Compare),
    /// Show a live table of processes, programs, workloads or cgroups by their counts
    #[command(after_long_help = include_str!("../../help/top.txt"))]
    Top(Top),
    /// Export the counts of every container, service, cgroup and CPU over HTTP, for Prometheus
    #[command(after_long_help = include_str!("../../help/serve.txt"))]
    Serve(Serve),
    /// Save the counts at every context switch, as CSV or for Perfetto
    #[command(after_long_help = include_str!("../../help/trace.txt"))]
    Trace(Trace),
    /// Show the events that this machine can count, or search them for a word
    #[command(after_long_help = include_str!("../../help/list.txt"))]
    List(List),
    /// Check that this machine can build, load and use the module
    ///
    /// Each line is ok, a note, or a failure with its remedy. Only a failure makes the exit status 1.
    Doctor,
    /// Check that the counts on this machine are correct, and print a report
    #[command(after_long_help = include_str!("../../help/selftest.txt"))]
    Selftest,
    /// Write the manual pages and the shell completions to a folder
    #[command(hide = true)]
    Manual { folder: PathBuf },
    /// Run the small program that compare uses for calibration
    #[command(hide = true)]
    Workload { program: Program },
    /// Stop until SIGCONT, and then become the command, for stat -i
    #[command(hide = true)]
    Hold {
        #[arg(last = true, required = true)]
        command: Vec<OsString>,
    },
}

#[derive(Subcommand)]
pub enum Perf {
    /// Count as perf stat does and print what it prints, or hand the line to perf itself
    #[command(after_long_help = include_str!("../../help/perf.txt"))]
    Stat(Box<Stat>),
}

#[derive(Args)]
pub struct Compare {
    #[command(flatten)]
    pub events: Events,
    /// Run the command N times, and compare the means
    #[arg(short, long, value_name = "N", default_value = "1", value_parser = value_parser!(u32).range(1..=MAX_RUNS))]
    pub repeat: u32,
    /// Print one JSON object
    #[arg(short, long)]
    pub json: bool,
    /// Write the report to FILE instead of standard error
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// The command to run, and its arguments
    #[arg(trailing_var_arg = true, required = true)]
    pub command: Vec<OsString>,
}

/// The programs with which `compare` is calibrated.
#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Program {
    Plain,
    Sleeping,
    Threaded,
    /// It takes turns on one CPU with a thread of `compare`, which echoes its standard input.
    Busy,
}

/// The column to sort by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Order {
    Pid,
    /// The time on a CPU
    Cpu,
    /// The time spent waiting for a CPU
    Wait,
    Cycles,
    Instructions,
    /// Instructions per cycle
    #[value(alias = "ratio")]
    Ipc,
    Switches,
    Name,
}

/// What each row of `top` is.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Grouping {
    Process,
    /// A program's name, with the processes that have ended
    Program,
    /// A container, a service or scope of systemd's, or what is left of a cgroup
    Workload,
    /// A cgroup, with those below it
    Cgroup,
}

#[derive(Args)]
pub struct Serve {
    #[command(flatten)]
    pub events: Events,
    /// Where to listen; anyone who can connect there can read the counts
    #[arg(long, value_name = "ADDRESS:PORT", default_value = "127.0.0.1:9467", value_parser = parse_address)]
    pub listen: SocketAddr,
    /// Also export the parts of each count that were in interrupts' handlers
    #[arg(long)]
    pub irq: bool,
    /// Give series only to the workloads and cgroups whose name or path REGEX is found in; the other
    /// workloads are summed as (others). This may be repeated
    #[arg(long, value_name = "REGEX", value_parser = parse_regex)]
    pub include: Vec<Regex>,
    /// Give no series to those that REGEX is found in, even if --include names them. This may be repeated
    #[arg(long, value_name = "REGEX", value_parser = parse_regex)]
    pub exclude: Vec<Regex>,
    /// Give no series to cgroups more than N levels below the root; workloads are not affected
    #[arg(long, value_name = "N")]
    pub cgroup_depth: Option<usize>,
    /// The most workloads that have their own series; past that, the idlest are merged
    #[arg(long, value_name = "N", default_value = "1024", value_parser = value_parser!(u32).range(1..=limits::CGROUP_ROWS as i64))]
    pub max_workloads: u32,
    /// The most cgroups that have their own series; the rest are summed as (others)
    #[arg(long, value_name = "N", default_value = "4096", value_parser = value_parser!(u32).range(1..=limits::CGROUP_ROWS as i64))]
    pub max_cgroups: u32,
    /// How to use the PMU [default: the module's mode parameter, or if that is auto, shared
    /// mode wherever it works]
    #[arg(long, value_parser = mode_parser())]
    pub mode: Option<Mode>,
}

fn parse_address(text: &str) -> Result<SocketAddr, &'static str> {
    // Other exporters take `:PORT` for every address, so their users will type it.
    let text = match text.trim().rsplit_once(':') {
        Some(("", port)) => format!("0.0.0.0:{port}"),
        Some(("localhost", port)) => format!("127.0.0.1:{port}"),
        _ => text.trim().into(),
    };
    text.parse()
        .map_err(|_| "give an IP address and a port, such as 127.0.0.1:9467 or [::1]:9467")
}

#[derive(Args)]
pub struct Top {
    #[command(flatten)]
    pub events: Events,
    /// What each row is
    #[arg(long, default_value = "process")]
    pub by: Grouping,
    /// Show only the rows that have TEXT in their names, in any letter case
    #[arg(
        short,
        long,
        value_name = "TEXT",
        default_value = "",
        hide_default_value = true
    )]
    pub filter: String,
    /// Print each table as one JSON object on a line
    #[arg(short, long)]
    pub json: bool,
    /// Print plain tables; this is the default when the output is not a terminal
    #[arg(short, long)]
    pub batch: bool,
    /// Stop after N tables
    #[arg(short = 'n', long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    pub iterations: Option<u32>,
    /// The time between tables, from 0.01 to 3600 seconds
    #[arg(short, long, value_name = "SECONDS", default_value = "1", value_parser = parse_delay)]
    pub delay: f64,
    /// The column to sort by; with -e, cycles is the first event and instructions the second
    #[arg(short, long, default_value = "cycles")]
    pub sort: Order,
    /// How to use the PMU [default: the module's mode parameter, or if that is auto, shared
    /// mode wherever it works]
    #[arg(long, value_parser = mode_parser())]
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
    /// One row for each time that a thread ran on a CPU
    Csv,
    /// A trace for Perfetto's viewer, with a track for each CPU
    Perfetto,
}

#[derive(Args)]
#[command(group = ArgGroup::new("what").args(["pid", "all", "command"]).required(true).multiple(true))]
pub struct Trace {
    #[command(flatten)]
    pub events: Events,
    /// The file format [default: perfetto if FILE ends in .pftrace or .perfetto-trace, otherwise
    /// csv]
    #[arg(long)]
    pub format: Option<TraceFormat>,
    /// The file to write, which only its owner can read, or - for standard output
    #[arg(short, long, value_name = "FILE")]
    pub output: PathBuf,
    /// Trace every task until COMMAND exits or you press Ctrl-C
    #[arg(short, long, conflicts_with = "pid")]
    pub all: bool,
    /// The size of each CPU's ring buffer, in KiB
    #[arg(long, value_name = "KIB", default_value_t = limits::DEFAULT_RING_KIB,
        value_parser = value_parser!(u32).range(1..=limits::RING_KIB.into()))]
    pub size: u32,
    #[command(flatten)]
    pub subject: Subject,
}

#[derive(Args)]
pub struct List {
    /// Show only the events whose name or description contains WORD
    pub word: Option<String>,
}

#[test]
fn the_options_are_consistent() {
    <Cli as clap::CommandFactory>::command().debug_assert();
}

fn parse_regex(text: &str) -> Result<Regex, String> {
    Regex::new(text).map_err(|error| {
        format!("{error}; give a regular expression such as '\\.service$', and not a glob")
    })
}
