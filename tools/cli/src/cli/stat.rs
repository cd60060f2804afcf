// SPDX-License-Identifier: GPL-2.0

//! The options of `pmccount stat` and `pmccount perf stat`, which are perf's and a few more.

use super::common::{Events, Subject, MAX_RUNS};
use clap::{value_parser, ArgAction, ArgGroup, Args};
use pmccount_client::abi::{encoding::Privilege, limits};
use std::{ffi::OsString, path::PathBuf};

pub const EXAMPLES: &str = "Examples:
  pmccount stat -e cycles,instructions:u,task-clock gzip -k file
  pmccount stat -r 10 -x, -o counts.csv ./benchmark
  pmccount stat -a -A -I 1000 --interval-count 5
  pmccount stat -t 1234 --timeout 500
  pmccount stat -D -1 --control fifo:ctl,ack ./server
  pmccount stat -a --for-each-cgroup '^system.slice/[^/]*$' sleep 10
  pmccount stat --per-program make -j8
  pmccount stat --passes -ddd ./benchmark

To keep perf's own output and exit statuses, put pmccount before a perf stat line. perf itself then
counts any line that pmccount cannot, such as one with -M:
  pmccount perf stat -e '{cycles,instructions}:u' --log-fd 1 ./benchmark";

#[derive(Args)]
#[command(infer_long_args = true, args_override_self = true, after_help = EXAMPLES, after_long_help = format!("{EXAMPLES}\n\n{}", include_str!("../../help/stat.txt")))]
pub struct Stat {
    #[command(flatten)]
    pub events: Events,
    /// Also count cache events; give it up to three times for more
    #[arg(short, long, action = ArgAction::Count)]
    pub detailed: u8,
    /// Count nothing, and only measure the time
    #[arg(short, long, conflicts_with = "function")]
    pub null: bool,
    /// Count every event in user mode only
    #[arg(long)]
    pub all_user: bool,
    /// Count every event in kernel mode only
    #[arg(long, conflicts_with = "all_user")]
    pub all_kernel: bool,
    /// Run the command once for each set of events that fits the counters
    #[arg(long, requires = "command", conflicts_with_all = ["interval", "per_thread", "function", "control", "null"])]
    pub passes: bool,
    /// Under sudo, run the command as the user who ran sudo
    #[arg(long, requires = "command", conflicts_with_all = ["no_inherit", "pre", "post", "function"])]
    pub as_user: bool,
    /// Also show the parts of each count that were hard and soft interrupts'
    #[arg(long, conflicts_with_all = ["per_core_type", "null"])]
    pub irq: bool,
    /// Also count the calls of this function, in the program or its libraries; up to 8 times
    #[arg(long, value_name = "SYMBOL",
        conflicts_with_all = ["interval", "delay", "control", "all_cpus", "cpu", "tid", "no_inherit", "cgroups"])]
    pub function: Vec<String>,
    /// Look for the functions only in this file, such as a library that is loaded with dlopen
    #[arg(long, value_name = "FILE", requires = "function")]
    pub object: Option<PathBuf>,
    #[command(flatten)]
    pub subject: Subject,
    #[command(flatten, next_help_heading = "What to count")]
    pub what: What,
    #[command(flatten, next_help_heading = "When to count")]
    pub when: When,
    #[command(flatten, next_help_heading = "How to split the counts")]
    pub split: Splitting,
    #[command(flatten, next_help_heading = "Output")]
    pub output: Reporting,
    /// These options of perf's change how it gets its counts, and not what they mean.
    #[arg(long = "scale", hide = true, action = ArgAction::Count, aliases = ["no-scale", "affinity",
        "no-affinity", "hybrid-merge", "bpf-counters", "metric-no-group", "metric-no-merge", "metric-no-threshold"])]
    _without_effect: u8,
}

impl Stat {
    /// Whether anything to count has been named.
    pub fn has_subject(&self) -> bool {
        let Self { subject, what, .. } = self;
        let has_tasks =
            !(subject.command.is_empty() && subject.pid.is_empty() && what.tid.is_empty());
        has_tasks || what.all_cpus || what.cpu.is_some() || what.has_cgroups()
    }

    /// Whether any option has been given that perf lacks.
    pub fn has_own_option(&self) -> bool {
        let is_own_split = self.split.per_program || self.split.per_core_type;
        self.passes
            || self.as_user
            || self.irq
            || is_own_split
            || !self.function.is_empty()
            || self.subject.mode.is_some()
    }

    /// The levels that `--all-user` or `--all-kernel` gives every event.
    pub fn forced_privilege(&self) -> Option<Privilege> {
        match (self.all_user, self.all_kernel) {
            (true, _) => Some(Privilege::User),
            (_, true) => Some(Privilege::Kernel),
            _ => None,
        }
    }
}

#[derive(Args)]
pub struct What {
    /// Count these threads, and the threads and processes that they go on to create
    #[arg(short, long, value_delimiter = ',', value_parser = value_parser!(u32).range(1..=limits::TASKS.into()))]
    pub tid: Vec<u32>,
    /// Count every CPU, whatever it runs
    #[arg(short, long)]
    pub all_cpus: bool,
    /// Count these CPUs, such as 0,2-3
    #[arg(short = 'C', long, value_name = "LIST")]
    pub cpu: Option<String>,
    /// Count only in this cgroup and those below it; with several names, the nth applies to the nth
    /// event
    #[arg(
        short = 'G',
        long,
        value_name = "NAME",
        value_delimiter = ',',
        group = "cgroups"
    )]
    pub cgroup: Vec<String>,
    /// Count every event in each of these cgroups, which may be regular expressions
    #[arg(long, value_name = "LIST", group = "cgroups")]
    pub for_each_cgroup: Option<String>,
    /// Leave out the threads and processes that are created meanwhile
    #[arg(short = 'i', long)]
    pub no_inherit: bool,
}

impl What {
    pub fn has_cgroups(&self) -> bool {
        !self.cgroup.is_empty() || self.for_each_cgroup.is_some()
    }
}

#[derive(Args)]
pub struct When {
    /// Run the command N times, and print the mean and its standard error
    #[arg(short, long, value_name = "N", value_parser = value_parser!(u32).range(0..=MAX_RUNS))]
    pub repeat: Option<u32>,
    /// Print the counts for each interval of MS milliseconds, instead of the totals
    #[arg(short = 'I', long = "interval-print", value_name = "MS", value_parser = value_parser!(u32).range(1..))]
    pub interval: Option<u32>,
    /// Stop counting after N intervals
    #[arg(long, value_name = "N")]
    pub interval_count: Option<u32>,
    /// Start counting MS milliseconds late, or with -1 only when --control says so
    #[arg(short = 'D', long, value_name = "MS", allow_negative_numbers = true, value_parser = value_parser!(i32).range(-1..))]
    pub delay: Option<i32>,
    /// Take enable and disable from fifo:CTL[,ACK] or fd:CTL[,ACK], and acknowledge each
    #[arg(long, value_name = "SPEC")]
    pub control: Option<String>,
    /// Stop after MS milliseconds, and send the command SIGTERM
    #[arg(long, value_name = "MS")]
    pub timeout: Option<u32>,
    /// Run this shell command before each run, without counting it
    #[arg(long, value_name = "COMMAND")]
    pub pre: Option<OsString>,
    /// Run this shell command after each run that succeeds
    #[arg(long, value_name = "COMMAND")]
    pub post: Option<OsString>,
    /// Write the filesystems' caches to disk before each run
    #[arg(short = 'S', long)]
    pub sync: bool,
}

#[derive(Args)]
#[command(group = ArgGroup::new("one_split").args(["per_thread", "per_program", "per_core_type", "no_aggr", "per_core",
    "per_cluster", "per_cache", "per_die", "per_socket", "per_node"]))]
pub struct Splitting {
    /// Print the counts of each thread separately
    #[arg(long)]
    pub per_thread: bool,
    /// Print the counts of each program separately, the greatest first
    #[arg(long, conflicts_with = "passes")]
    pub per_program: bool,
    /// Print the counts of each kind of core separately
    #[arg(long)]
    pub per_core_type: bool,
    /// With -a or -C, print the counts of each CPU separately
    #[arg(short = 'A', long, alias = "no-merge")]
    pub no_aggr: bool,
    /// The same for each core
    #[arg(long)]
    pub per_core: bool,
    /// The same for each cluster of cores
    #[arg(long)]
    pub per_cluster: bool,
    /// The same for each cache of a level, such as L2; the default is the last level
    #[arg(long, value_name = "LEVEL", num_args = 0..=1, require_equals = true, value_parser = parse_cache_level)]
    pub per_cache: Option<Option<u8>>,
    /// The same for each die
    #[arg(long)]
    pub per_die: bool,
    /// The same for each socket
    #[arg(long)]
    pub per_socket: bool,
    /// The same for each NUMA node
    #[arg(long)]
    pub per_node: bool,
}

#[derive(Args)]
pub struct Reporting {
    /// Print perf stat's columns, separated by SEP
    #[arg(short = 'x', long = "field-separator", value_name = "SEP", allow_hyphen_values = true, value_parser = parse_separator)]
    pub separator: Option<String>,
    /// Print one JSON object on each line, with perf stat's keys
    #[arg(short, long, alias = "json-output")]
    pub json: bool,
    /// Write the report to FILE instead of standard error
    #[arg(short = 'o', long = "output", value_name = "FILE")]
    pub file: Option<PathBuf>,
    /// Add to the end of FILE
    #[arg(long)]
    pub append: bool,
    /// Write the report to this open descriptor
    #[arg(long, value_name = "FD", value_parser = value_parser!(i32).range(0..))]
    pub log_fd: Option<i32>,
    /// Group digits on a terminal or as the locale says; this is the default
    #[arg(short = 'B', long, overrides_with = "no_big_num")]
    pub big_num: bool,
    /// Never group digits
    #[arg(long)]
    pub no_big_num: bool,
    /// With -r, print the time of each run
    #[arg(long)]
    pub table: bool,
    /// With -I, print the totals too
    #[arg(long)]
    pub summary: bool,
    /// With -x, leave out the word summary before the totals
    #[arg(long)]
    pub no_csv_summary: bool,
    /// Clear the screen before each interval
    #[arg(long)]
    pub interval_clear: bool,
    /// Leave out the counts of zero
    #[arg(long)]
    pub hide_zero_events: bool,
    /// Print no report
    #[arg(long)]
    pub quiet: bool,
    /// Say what each event stands for, and why any is not counted
    #[arg(short, long, action = ArgAction::Count)]
    pub verbose: u8,
}

fn parse_separator(text: &str) -> Result<String, &'static str> {
    match text {
        "" => Err("give at least one character"),
        "\\t" => Ok("\t".into()),
        _ => Ok(text.into()),
    }
}

fn parse_cache_level(text: &str) -> Result<u8, &'static str> {
    let level = text
        .strip_prefix(['L', 'l'])
        .and_then(|digit| digit.parse().ok());
    level
        .filter(|level| (1..=4).contains(level))
        .ok_or("give L1, L2, L3 or L4")
}
