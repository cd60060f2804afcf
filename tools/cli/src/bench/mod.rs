// SPDX-License-Identifier: GPL-2.0

//! `pmccount bench`, which says whether one command takes more events than another.
//!
//! - `runs` runs the commands in turn, and counts each run. `words` splits a command, and `parts` gathers its
//!   regions and functions. `explain` has perf sample it.
//! - `baseline` saves the runs, and loads those of an earlier day.
//! - `comparison` pairs each command's runs with their reference, and `gate` judges each pair.
//! - `report` writes that as text, JSON or Markdown, and `export` for other tools.

mod baseline;
mod comparison;
mod explain;
mod export;
mod gate;
mod parts;
mod report;
mod runs;
mod words;

use crate::{
    cli::{Bench, Usage, MAX_RUNS},
    file,
    host::Host,
    output::{self, say, CANNOT_WRITE},
};
use anyhow::{bail, Context, Result};
use baseline::Baseline;
use comparison::Comparison;
use gate::{Limits, Verdict};
use itertools::Itertools;
use pmccount_client::{
    abi::event::Event,
    events::Selected,
    process::{Ending, Role, Signals},
    Caveat, Column, Meter, Request,
};
use runs::Runner;
use std::{
    ffi::OsString,
    io::Write,
    path::{Path, PathBuf},
};

/// The events of `-e`, or else those of the baseline, or else the defaults.
fn events_for(options: &Bench, baseline: Option<&Baseline>, host: Host) -> Result<Vec<Selected>> {
    match baseline {
        Some(baseline) if options.events.lists.is_empty() => baseline.selected(&(host.catalogue)()),
        // On a physical CPU, cycles are too noisy for a gate.
        _ if options.save.is_some() || !options.fail_over.is_empty() => {
            options.events.or("instructions:u", host)
        }
        _ => options.events.or("instructions:u,cycles:u", host),
    }
}

/// The file of `--markdown`, unless that is to be printed.
fn markdown_file(options: &Bench) -> Option<&Path> {
    options
        .markdown
        .as_deref()
        .filter(|&path| path != Path::new("-"))
}

/// Refuses a command line that makes no sense.
fn check(options: &Bench) -> Result<()> {
    let commands = options.commands.len();
    let exports = export::parse(&options.export)?;
    let reports = exports
        .iter()
        .map(|&(_, path)| path)
        .chain(markdown_file(options));
    let reports = reports.map(file::real_path).collect_vec();
    let is_report = |path: &Option<PathBuf>| {
        path.as_ref()
            .is_some_and(|path| reports.contains(&file::real_path(path)))
    };
    let names = options
        .names
        .iter()
        .map(|name| name.as_encoded_bytes().trim_ascii())
        .collect_vec();
    // `stat` takes a command line without quotes, and here its arguments would be executed.
    let is_word = |command: &OsString, has_slash| {
        let text = command.as_encoded_bytes().trim_ascii();
        !text.iter().any(u8::is_ascii_whitespace) && text.contains(&b'/') == has_slash
    };
    let lacks_quotes = options
        .commands
        .windows(2)
        .any(|pair| is_word(&pair[0], false) && is_word(&pair[1], true));
    Usage::check([
        (lacks_quotes, "give each command, with its arguments, in one pair of quotes; if these are two commands, give the path of each"),
        (
            !options.fail_over.is_empty() && options.baseline.is_none() && commands == 1,
"--fail-over needs something to compare with; give --baseline, or two commands",
        ),
        (
            commands as i64 * i64::from(options.repeat) > MAX_RUNS,
            "there can be 100,000 runs in all; give a smaller -r",
        ),
        (
            options.object.len() > 1 && options.object.len() != commands,
            "give --object once, or once for each command",
        ),
        (
            options.prepare.len() > 1 && options.prepare.len() != commands,
            "give --prepare once, or once for each command",
        ),
        (names.len() > commands, "there are more names than commands; give -n once for each"),
        (!names.iter().all_unique() || names.iter().any(|name| name.is_empty()), "give each command a name of its own"),
        (
            options.json && options.markdown.is_some() && markdown_file(options).is_none(),
            "--json takes standard output; give --markdown a file",
        ),
        (
            [&options.save, &options.baseline, &options.load].into_iter().any(is_report),
            "a report would overwrite a baseline; give it another file",
        ),
        (
            is_report(&options.input) || !reports.iter().all_unique(),
            "a report would overwrite the input or another report; give it another file",
        ),
    ])
}

/// Saves the runs if they are fit to be a baseline, and writes the reports.
fn conclude(options: &Bench, comparison: &Comparison<'_>) -> Result<Ending> {
    let mut files = Vec::new();
    match &options.save {
        Some(path) if comparison.has_passed() => files.push((&**path, comparison.now.to_json()?)),
        Some(_) => say("the runs have not passed, so --save has left its file as it was"),
        None => {}
    }
    files.extend(markdown_file(options).map(|path| (path, report::markdown(comparison))));
    if comparison.obstacle.is_none() {
        for (format, path) in export::parse(&options.export)? {
            files.push((path, format!("{:#}\n", format(comparison))));
        }
    }
    // One file that can't be written must not cost the others, or the report.
    let written = files
        .iter()
        .map(|(path, text)| file::replace(path, text))
        .collect_vec();
    let printed = if options.json {
        format!("{}\n", report::json(comparison))
    } else if options.markdown.is_some() && markdown_file(options).is_none() {
        report::markdown(comparison)
    } else {
        report::text(comparison)
    };
    let mut output = output::descriptor(1)?;
    output
        .write_all(printed.as_bytes())
        .and_then(|()| output.flush())
        .context(CANNOT_WRITE)?;
    written.into_iter().collect::<Result<()>>()?;
    if let Some((number, caveat)) = comparison.obstacle {
        bail!("command {number} cannot be compared: {caveat}");
    }
    if !comparison.with(Verdict::Over).is_empty() {
        return Ok(Ending::FAILURE);
    }
    if let Some((event, limit)) = comparison.with(Verdict::TooNoisy).first() {
        bail!("{event} is too noisy for a limit of {limit}%; give a greater -r, or give it a higher limit");
    }
    Ok(Ending::SUCCESS)
}

/// The event to sample, with its column: that of the baseline's profiles, or else the first hardware event that
/// is gated, or else the first.
fn event_to_explain(
    columns: &[Column],
    now: &Baseline,
    baseline: Option<&Baseline>,
    limits: Limits<'_>,
) -> Result<(usize, Event)> {
    let saved = baseline.and_then(|baseline| {
        baseline
            .commands
            .iter()
            .find_map(|runs| runs.profile.as_ref())
    });
    let rank = |&(index, _): &(usize, Event)| {
        let own = &now.events[index];
        (
            saved.is_none_or(|saved| saved.event != own.event),
            limits.of_event(own).is_none(),
        )
    };
    let hardware = columns
        .iter()
        .enumerate()
        .filter_map(|(index, column)| Some((index, column.event.hardware()?)));
    hardware
        .min_by_key(rank)
        .context("it needs a hardware event")
}

/// The runs of all the commands, the caveats of each command, and some sentences on how they were run.
type Results = (Baseline, Vec<Vec<Caveat>>, Vec<String>);

/// Runs the commands, unless a signal asks this process to end. What can be refused is refused before that.
fn measure(
    options: &Bench,
    baseline: Option<&Baseline>,
    host: Host,
    signals: &mut Signals,
) -> Result<Option<Results>> {
    let request = Request {
        regions: true,
        passes: options.passes,
        mode: options.mode,
        ..Request::new(events_for(options, baseline, host)?)
    };
    let has_hardware = request
        .events
        .iter()
        .any(|event| event.hardware().is_some());
    Usage::check([(
        options.gate_parts && !has_hardware,
        "regions and functions have no software events, so give --gate-parts a hardware event",
    )])?;
    let mut runner = Runner::new(options)?;
    let exports = export::parse(&options.export)?
        .into_iter()
        .map(|(_, path)| path);
    for path in exports.chain(options.save.as_deref()) {
        file::check_replace(path)?;
    }
    let meter = Meter::new(&(host.connect)()?, request)?;
    let (mut now, limits) = (
        Baseline::new(runner.conditions, meter.columns(), &options.labels),
        Limits(&options.fail_over),
    );
    limits.check(&now.events, options.gate_parts)?;
    if let Some(baseline) = baseline {
        baseline.check_fit(&now)?;
        let titles = runner
            .titles
            .iter()
            .map(|(name, text)| (name.as_deref(), &**text));
        for runs in baseline
            .references(&titles.collect_vec())?
            .into_iter()
            .flatten()
        {
            comparison::check_resources(runs, limits, &now)?;
        }
    }
    let explained = event_to_explain(meter.columns(), &now, baseline, limits);
    let Some(caveats) = runner.run_all(meter, &mut now, signals)? else {
        return Ok(None);
    };
    let mut notes = runner.notes();
    if options.explain
        && !caveats
            .iter()
            .flatten()
            .any(|caveat| parts::is_obstacle(caveat, options.gate_parts))
    {
        if let Err(error) = explained.and_then(|event| runner.profile_all(&mut now, event, signals))
        {
            notes.push(format!("There is no explanation: {error:#}."));
        }
    }
    Ok(signals.last().is_none().then_some((now, caveats, notes)))
}

/// Takes the runs from the file at `path`.
fn load(path: &Path, options: &Bench, baseline: Option<&Baseline>) -> Result<Results> {
    let now = Baseline::load(path)?;
    Limits(&options.fail_over).check(&now.events, options.gate_parts)?;
    match baseline {
        Some(baseline) => baseline.check_fit(&now)?,
        None => Usage::check([(
            (options.explain || !options.fail_over.is_empty()) && now.commands.len() < 2,
            "--fail-over and --explain need something to compare with; give --baseline",
        )])?,
    }
    let caveats = vec![Vec::new(); now.commands.len()];
    Ok((now, caveats, Vec::new()))
}

pub fn run(options: &Bench, host: Host) -> Result<Ending> {
    check(options)?;
    // An earlier run's verdict must not stand for this one's, however this one ends.
    if let Some(path) = markdown_file(options) {
        file::replace(
            path,
            "FAILED: pmccount bench ended without a result. Its error is in the job's log.\n",
        )?;
    }
    let baseline = options
        .baseline
        .as_deref()
        .map(Baseline::load)
        .transpose()?;
    let signals = &mut Signals::catch(Role::Counted)?;
    let results = match &options.load {
        Some(path) => Some(load(path, options, baseline.as_ref())?),
        None => measure(options, baseline.as_ref(), host, signals)?,
    };
    let Some((now, caveats, notes)) = results else {
        say("interrupted; nothing has been compared or saved");
        return Ok(signals.last().map_or(Ending::TROUBLE, Ending::Signal));
    };
    conclude(
        options,
        &Comparison::new(&now, &caveats, baseline.as_ref(), options, notes)?,
    )
}
