// SPDX-License-Identifier: GPL-2.0

//! `pmccount perf`, and the link called `perf`.
//!
//! A `perf stat` line is counted here only if every number that perf would print can be given exactly, and
//! without taking a CPU's last free general counter. The real perf gets every other line unchanged, before
//! anything has been run or written.

use crate::{
    cli::{self, PerfLine, Usage},
    file::Unsafe,
    host::Host,
    output::say,
    stat::{self, Stat, Style},
};
use anyhow::{bail, ensure, Context, Result};
use pmccount_client::{
    events::{Catalogue, Selected, Software, Source},
    process::{read_lossily, CannotRun, Ending},
    real_perf, Meter, Module, Request, Split, Subject,
};
use std::{
    env,
    io::{self, IsTerminal},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

/// An older perf prints a ratio beside many events of `-e`, and the layout here has none.
const OLDEST_PERF: [u32; 2] = [6, 19];

/// Whether a file of perf-config(1) has a section for `perf stat`.
fn is_stat_configured() -> bool {
    let files = [
        Some(PathBuf::from("/etc/perfconfig")),
        env::var_os("HOME").map(|home| Path::new(&home).join(".perfconfig")),
        env::var_os("PERF_CONFIG").map(PathBuf::from),
    ];
    let mut texts = files.into_iter().flatten().flat_map(read_lossily);
    texts.any(|text| text.to_ascii_lowercase().contains("[stat]"))
}

/// Fails if perf would do something with these options that pmccount does otherwise, or not at all.
fn check_options(options: &cli::Stat) -> Result<()> {
    let cli::Stat { what, subject, .. } = options;
    let first = subject
        .command
        .first()
        .and_then(|word| word.to_str())
        .unwrap_or_default();
    let is_subcommand = first.len() > 2
        && ["record", "report"]
            .iter()
            .any(|name| name.starts_with(first));
    let patterns = what.for_each_cgroup.as_deref().unwrap_or_default();
    let has_own_syntax = stat::is_pattern(patterns)
        && (patterns.contains(['\\', '|', '+', '?', '(', ')', '{', '}'])
            || patterns
                .split(',')
                .any(|pattern| pattern.trim_start_matches('^').starts_with('/')));
    let has_cgroup_v1 =
        || read_lossily("/proc/mounts").is_ok_and(|mounts| mounts.contains(",perf_event"));
    let has_defaults = options.events.lists.is_empty() || options.detailed != 0;
    let rules = [
        (is_subcommand, "stat record and stat report are perf's own"),
        (has_defaults && !options.null, "perf's default events and those of -d are metrics, which differ from one CPU to the next"),
        (options.null && !options.events.lists.is_empty(), "perf counts the events of -e in spite of -n"),
        (is_stat_configured(), "perf's configuration has settings for stat"),
        (options.when.repeat == Some(0), "-r 0 repeats for ever"),
        (options.split.per_thread, "perf adds a thread's children to its line"),
        (!subject.pid.is_empty() && (what.no_inherit || !what.tid.is_empty()), "perf reads -p otherwise beside -i or -t"),
        (what.has_cgroups() && !what.all_cpus && !subject.command.is_empty(), "perf needs -a for cgroups"),
        (has_own_syntax, "perf reads that regular expression otherwise"),
        (what.has_cgroups() && has_cgroup_v1(), "perf counts the cgroups of version 1 here"),
    ];
    Usage::check(rules)
}

/// Fails if perf would count `event` otherwise, or would give it other lines.
fn check_event(event: &Selected, request: &Request, catalogue: &Catalogue) -> Result<()> {
    let is_plain = event.modifiers.chars().all(|letter| "uk".contains(letter));
    ensure!(is_plain, "{event} has a modifier that only perf obeys");
    let has_one_row =
        request.split == Split::None && !matches!(request.subject, Subject::Cgroups(_));
    match event.source {
        Source::Software(
            Software::Clock | Software::Switches | Software::Migrations | Software::Nothing,
        ) => {}
        Source::Software(Software::Duration) if has_one_row => {}
        Source::Software(_) => bail!("perf has another source for {event}"),
        Source::Hardware(_) => {
            ensure!(
                catalogue.pmus.cores.len() <= 1,
                "perf prints a line for each kind of core"
            );
            let name = event
                .typed
                .split(':')
                .next()
                .unwrap_or_default()
                .to_ascii_lowercase();
            ensure!(
                !name.contains("slots") && !name.contains("topdown"),
                "perf regroups top-down events"
            );
            if let Some(pmu) = catalogue.pmus.other_with(&name) {
                bail!("perf counts {event} on {pmu} too");
            }
        }
    }
    Ok(())
}

/// Fails if perf would count more for this user than the module does.
fn check_permissions(module: &Module, request: &Request) -> Result<()> {
    if !module.is_unprivileged() {
        return Ok(());
    }
    let is_own = matches!(request.subject, Subject::Commands) && !request.no_inherit;
    ensure!(is_own, "without root, pmccount counts only a whole command");
    let level = read_lossily("/proc/sys/kernel/perf_event_paranoid").unwrap_or_default();
    let level = level.trim().parse().unwrap_or(2);
    for event in &request.events {
        // At level 2 perf confines every event to user mode, and above it perf counts nothing.
        let differs = if event.hardware().is_some() {
            level < 2
        } else {
            level == 2
        };
        ensure!(
            !differs || event.modifiers == "u",
            "without root, perf counts {event} at other privilege levels"
        );
    }
    Ok(())
}

/// Asks the real perf for its version, if there is one. Loading perf takes as long as trying the counters.
fn ask_version() -> io::Result<Option<Child>> {
    let ask = |perf| {
        let mut command = Command::new(perf);
        command
            .arg("--version")
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        command.spawn()
    };
    real_perf::find().map(ask).transpose()
}

/// Fails if the `perf` of [`ask_version`] is one whose reports have more numbers.
fn check_version(perf: Child) -> Result<()> {
    let answer = perf.wait_with_output()?;
    let answer = String::from_utf8_lossy(&answer.stdout);
    let version = answer
        .trim()
        .strip_prefix("perf version ")
        .unwrap_or_default();
    let numbers: Vec<u32> = version
        .split(['.', '-'])
        .map_while(|part| part.parse().ok())
        .collect();
    ensure!(
        numbers.is_empty() || numbers[..] >= OLDEST_PERF[..],
        "this perf prints ratios that pmccount does not"
    );
    Ok(())
}

/// Gets ready to count a line of perf's, or says why perf should.
fn prepare(options: &cli::Stat, host: Host) -> Result<Stat<'_>> {
    check_options(options)?;
    if options.null {
        return Stat::prepare(options, host, Style::Perf);
    }
    let catalogue = (host.catalogue)();
    let mut events = catalogue.select(&options.events.lists, options.forced_privilege())?;
    for event in &mut events {
        (event.label, event.is_optional) = (event.typed.clone(), true);
    }
    let request = stat::request(options, events, Style::Perf)?;
    for event in &request.events {
        check_event(event, &request, &catalogue)?;
    }
    let module = (host.connect)()?;
    check_permissions(&module, &request)?;
    let perf = ask_version()?;
    let meter = Meter::new(&module, request);
    perf.map_or(Ok(()), check_version)?;
    let meter = meter?;
    for column in meter.columns() {
        if let Err(why) = &column.pass {
            bail!("cannot count {}: {why}", column.event);
        }
    }
    let mut stat = Stat::new(options, meter, Style::Perf)?;
    stat.fails_at_gap = true;
    Ok(stat)
}

/// Replaces this process with the real perf, since pmccount can't count the line for the reason `why`.
fn hand_over(line: &PerfLine, why: anyhow::Error) -> Result<Ending> {
    let perf = real_perf::find()
        .with_context(|| format!("{why:#}; this needs perf itself, which is not on PATH"))?;
    let is_stat = line.arguments.iter().take(2).any(|word| word == "stat");
    if is_stat && (line.is_verbose() || io::stderr().is_terminal()) {
        say(format_args!("perf itself counts this: {why:#}"));
    }
    let error = Command::new(&perf).args(&line.arguments).exec();
    Err(CannotRun(perf.into(), error).into())
}

pub fn run(mut line: PerfLine, host: Host) -> Result<Ending> {
    let options = match &mut line.options {
        Ok(options) => options,
        Err(why) => {
            let why = anyhow::anyhow!(why.clone());
            return hand_over(&line, why);
        }
    };
    // To perf, `-o -` is standard error, and a line with nothing to count is for every CPU.
    options.output.file.take_if(|path| path == Path::new("-"));
    options.what.all_cpus |= !options.has_subject();
    // perf would refuse such a line.
    if options.has_own_option() {
        return Stat::prepare(options, host, Style::Perf)?.run();
    }
    let why = match prepare(options, host).and_then(Stat::try_run) {
        Ok(outcome) => return outcome,
        Err(error) if error.is::<Unsafe>() => return Err(error),
        Err(why) => why,
    };
    hand_over(&line, why)
}
