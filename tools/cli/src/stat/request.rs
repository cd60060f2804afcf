// SPDX-License-Identifier: GPL-2.0

//! Turns the options of `stat` into a request and a job.

use super::layout::Style;
use crate::{
    cli::{Splitting, Stat, Usage},
    descriptors::inherited_file,
    host::Host,
    output::say,
};
use anyhow::{bail, ensure, Context, Result};
use itertools::Itertools;
use pmccount_client::{
    events::Selected,
    process::{find_program, Input, Launch, User},
    text::quoted,
    topology::{self, Level},
    Cgroup, Control, Delay, FindFunctions, Hierarchy, Job, Request, Split, Subject,
};
use pmccount_probe_sites::{Finder, Scope};
use std::{fs::File, os::unix::fs::FileTypeExt, time::Duration};

const DEFAULT_EVENTS: &str = "cycles,instructions,branches,branch-misses";

/// What each further `-d` adds.
const DETAILS: [&str; 3] = [
    "L1-dcache-loads,L1-dcache-load-misses,LLC-loads,LLC-load-misses",
    "L1-icache-loads,L1-icache-load-misses,dTLB-loads,dTLB-load-misses,iTLB-loads,iTLB-load-misses",
    "L1-dcache-prefetches,L1-dcache-prefetch-misses",
];

/// The events of `-e`, and then as optional ones the defaults and those of `-d`.
pub fn events(options: &Stat, host: Host) -> Result<Vec<Selected>> {
    if options.null {
        return Ok(Vec::new());
    }
    let mut lists = options
        .events
        .lists
        .iter()
        .map(String::as_str)
        .collect_vec();
    let (catalogue, forced) = ((host.catalogue)(), options.forced_privilege());
    let named = catalogue.select(&lists, forced)?.len();
    if lists.is_empty() {
        lists.push(DEFAULT_EVENTS);
    }
    lists.extend(DETAILS.iter().take(options.detailed.into()));
    let mut events = catalogue.select(&lists, forced)?;
    for event in &mut events[named..] {
        event.is_optional = true;
    }
    // With `-G`, an event can be given once for each cgroup.
    if options.what.cgroup.len() <= 1 {
        events = events
            .into_iter()
            .unique_by(|event| (event.label.clone(), event.source.to_string()))
            .collect();
    }
    Ok(events)
}

fn split_of(options: &Splitting) -> Split {
    let choices = [
        (options.per_thread, Split::ByThread),
        (options.per_program, Split::ByProgram),
        (options.per_core_type, Split::ByKind),
        (options.no_aggr, Split::ByCpus(Level::Cpu)),
        (options.per_core, Split::ByCpus(Level::Core)),
        (options.per_cluster, Split::ByCpus(Level::Cluster)),
        (
            options.per_cache.is_some(),
            Split::ByCpus(Level::Cache(options.per_cache.flatten())),
        ),
        (options.per_die, Split::ByCpus(Level::Die)),
        (options.per_socket, Split::ByCpus(Level::Socket)),
        (options.per_node, Split::ByCpus(Level::Node)),
    ];
    let given = choices.into_iter().find(|&(is_given, _)| is_given);
    given.map_or(Split::None, |(_, split)| split)
}

/// Refuses options that contradict each other, given the number of `events`.
fn check(options: &Stat, events: usize) -> Result<()> {
    let Stat {
        what,
        when,
        output,
        subject,
        ..
    } = options;
    let has_tasks = !(subject.pid.is_empty() && what.tid.is_empty());
    let has_cpus = (what.all_cpus || what.cpu.is_some()) && !has_tasks;
    let (split, runs) = (split_of(&options.split), when.repeat.unwrap_or(1));
    Usage::check([
        (split == Split::ByThread && runs > 1, "each run has threads of its own, so give only one of -r and --per-thread"),
        (split == Split::ByProgram && runs > 1, "each run may have programs of its own, so give only one of -r and --per-program"),
        (split == Split::ByProgram && what.cpu.is_some(), "a program is counted on all CPUs together, so give -a in place of -C"),
        (what.has_cgroups() && (what.cpu.is_some() || has_tasks || split != Split::None), "a cgroup is counted as a whole, on all CPUs together; give -a, and no -C, -p, -t, -A or --per-… option"),
        (what.cgroup.len() > 1 && options.events.lists.is_empty(), "-G pairs each name with an event of -e; to count every event in each cgroup, use --for-each-cgroup"),
        (what.cgroup.len() > events.max(1), "-G has more names than -e has events; to count every event in each cgroup, use --for-each-cgroup"),
        (what.for_each_cgroup.as_ref().is_some_and(|list| list.split(',').any(str::is_empty)), "--for-each-cgroup has an empty name; the root cgroup is /"),
        (!options.has_subject(), "give a command to count, or --pid, --tid, --all-cpus or --cpu"),
        (matches!(split, Split::ByCpus(_)) && !has_cpus, "only CPUs' counts can be split by CPU; give -a or -C, and no -p or -t"),
        (split == Split::ByThread && has_cpus, "--per-thread needs a command, -p or -t; pmccount top shows every process"),
        (runs == 0, "give -r a number in 1..=100000"),
        (runs != 1 && subject.command.is_empty(), "-r needs a command to repeat"),
        (output.json && output.separator.is_some(), "give only one of -x and --json"),
        (output.big_num && output.separator.is_some(), "-x never groups digits, so leave out -B"),
        (output.file.is_some() && output.log_fd.is_some_and(|fd| fd != 0), "give only one of -o and --log-fd"),
        (output.table && runs < 2, "--table needs -r, with two runs or more"),
        (when.interval_count.is_some_and(|count| count != 0) && when.interval.is_none(), "--interval-count needs -I"),
        (when.timeout.is_some_and(|timeout| (1..10).contains(&timeout)), "give --timeout at least 10 milliseconds"),
        (when.timeout.is_some_and(|timeout| timeout != 0) && when.interval.is_some(), "with -I, use --interval-count in place of --timeout"),
    ])
}

/// Whether the value of `--for-each-cgroup` is a list of regular expressions, by perf's rule.
pub fn is_pattern(list: &str) -> bool {
    list.contains(|character| "{}[]()|*+?^$".contains(character))
}

/// The cgroups of `-G` or `--for-each-cgroup`, in the report's order.
fn cgroups(options: &Stat, style: Style) -> Result<Vec<Cgroup>> {
    let hierarchy = Hierarchy::find()?;
    let Some(list) = &options.what.for_each_cgroup else {
        let mut names = options.what.cgroup.iter().map(String::as_str).collect_vec();
        // The events that have no name of their own are for the whole machine.
        if names.len() > 1 {
            names.push("");
        }
        return names.iter().map(|name| hierarchy.cgroup(name)).collect();
    };
    if !is_pattern(list) {
        let plain = |name| match name {
            "/" => "/",
            _ => str::strip_prefix(name, '/').unwrap_or(name),
        };
        return list
            .split(',')
            .map(plain)
            .unique()
            .map(|name| hierarchy.cgroup(name))
            .collect();
    }
    let (mut found, unmatched) = hierarchy.matching(&list.split(',').collect_vec())?;
    ensure!(!found.is_empty(), "no cgroup matches {}", quoted(list));
    if style == Style::Native {
        found.sort_by(|a, b| a.name.cmp(&b.name));
        for pattern in unmatched {
            say(format_args!("no cgroup matches {}", quoted(pattern)));
        }
    }
    Ok(found)
}

/// The request for `events` that `options` make. As in perf, tasks take priority over CPUs.
pub fn request(options: &Stat, events: Vec<Selected>, style: Style) -> Result<Request> {
    check(options, events.len())?;
    let what = &options.what;
    let subject = if what.has_cgroups() {
        Subject::Cgroups(cgroups(options, style)?)
    } else if !options.subject.pid.is_empty() || !what.tid.is_empty() {
        Subject::tasks(&options.subject.pid, &what.tid)?
    } else if what.all_cpus || what.cpu.is_some() {
        Subject::Cpus(
            topology::cpus_in(what.cpu.as_deref()).map_err(|error| Usage(format!("{error:#}")))?,
        )
    } else {
        Subject::Commands
    };
    Ok(Request {
        events,
        subject,
        split: split_of(&options.split),
        no_inherit: what.no_inherit,
        passes: options.passes,
        // perf's reports have no place for regions.
        regions: style == Style::Native,
        splits_interrupts: options.irq,
        mode: options.subject.mode,
        is_lenient: false,
        period: None,
    })
}

/// Checks that the command exists, unless `--pre` may make it, and says where `--function` is to look.
fn functions(
    options: &Stat,
    processes: &[u32],
    style: Style,
) -> Result<Option<Box<dyn FindFunctions>>> {
    // A line of perf's goes to perf if its command is missing.
    let must_exist = options.when.pre.is_none() || style == Style::Perf;
    if let (Some(name), true) = (options.subject.command.first(), must_exist) {
        find_program(name)?;
    }
    let scope = match (&options.object, processes) {
        (_, [_, _, ..]) if !options.function.is_empty() => {
            bail!("--function counts one process; give -p one PID")
        }
        (Some(file), _) => Scope::File(file.clone()),
        (None, &[pid]) => Scope::Process(pid),
        (None, _) => Scope::Command,
    };
    Finder::boxed(&options.function, scope)
}

/// Opens a FIFO for reading and writing, which never waits for the other side.
fn open_fifo(path: &str) -> Result<File> {
    let file = File::options().read(true).write(true).open(path);
    let file =
        file.with_context(|| format!("make it with mkfifo; cannot open {}", quoted(path)))?;
    ensure!(
        file.metadata()?.file_type().is_fifo(),
        "{} is not a FIFO; make one with mkfifo",
        quoted(path)
    );
    Ok(file)
}

fn open_descriptor(text: &str) -> Result<File> {
    let number = text.trim().parse();
    inherited_file(
        number.with_context(|| format!("{} is not a descriptor's number", quoted(text)))?,
    )
}

/// Opens `fifo:CTL[,ACK]` or `fd:CTL[,ACK]`.
fn open_control(spec: &str) -> Result<Control> {
    let (open, names): (fn(&str) -> Result<File>, _) = match spec.split_once(':') {
        Some(("fifo", names)) => (open_fifo, names),
        Some(("fd", names)) => (open_descriptor, names),
        _ => bail!(
            "give --control fifo:CTL[,ACK] or fd:CTL[,ACK], and not {}",
            quoted(spec)
        ),
    };
    Ok(match names.split_once(',').unwrap_or((names, "")) {
        (orders, "") => Control::new(open(orders)?, None),
        (orders, acknowledgements) => Control::new(open(orders)?, Some(open(acknowledgements)?)),
    })
}

/// How `options` say to run their command, and when to count `subject`.
pub fn job(options: &Stat, subject: &Subject, style: Style) -> Result<Job> {
    let when = &options.when;
    let milliseconds = |count: u32| Duration::from_millis(count.into());
    let is_repeated = options.passes || when.repeat.is_some_and(|runs| runs > 1);
    let script = |text| Launch::default().with_script(text);
    Ok(Job {
        functions: functions(options, subject.running_tasks().0, style)?,
        launch: Launch {
            user: User::of_sudo(options.as_user)?,
            holder: ["/proc/self/exe", "hold", "--"].map(Into::into).into(),
            ..Launch::new(&options.subject.command)
        },
        // perf leaves its input as it is, and a script around it may feed each run a part.
        input: if is_repeated && (style == Style::Native || options.passes) {
            Input::repeated()
        } else {
            Input::default()
        },
        pre: when.pre.as_deref().map(script),
        post: when.post.as_deref().map(script),
        syncs: when.sync,
        delay: match when.delay {
            None | Some(0) => Delay::None,
            Some(..0) => Delay::UntilEnabled,
            Some(delay) => Delay::For(milliseconds(delay as u32)),
        },
        control: when
            .control
            .as_deref()
            .map(open_control)
            .transpose()
            .map_err(|error| Usage(format!("{error:#}")))?,
        interval: when.interval.map(milliseconds),
        interval_count: when.interval_count,
        timeout: when
            .timeout
            .filter(|&timeout| timeout != 0)
            .map(milliseconds),
    })
}
