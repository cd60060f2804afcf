// SPDX-License-Identifier: GPL-2.0

//! `pmccount bench`, which says whether one command takes more events than another.
//!
//! - `runs` runs the commands in turn, and counts each run. `parts` gathers its regions and functions.
//! - `baseline` saves the runs, and loads those of an earlier day.
//! - `comparison` pairs each command's runs with their reference, and applies the gate.
//! - `report` writes that as text, JSON or Markdown.

mod baseline;
mod comparison;
mod parts;
mod report;
mod runs;

use crate::{
    cli::{Bench, Usage, MAX_RUNS},
    file,
    host::Host,
    output::{self, say, CANNOT_WRITE},
};
use anyhow::{bail, Context, Result};
use baseline::Baseline;
use comparison::Comparison;
use pmccount_client::{
    events::Selected,
    process::{Ending, Role, Signals},
    Meter, Request,
};
use runs::Runner;
use std::{ffi::OsString, io::Write, path::Path};

/// The events of `-e`, or else those of the baseline, or else the defaults.
fn events_for(options: &Bench, baseline: Option<&Baseline>, host: Host) -> Result<Vec<Selected>> {
    match baseline {
        Some(baseline) if options.events.lists.is_empty() => baseline.selected(&(host.catalogue)()),
        // On a physical CPU, cycles are too noisy for a gate.
        _ if options.save.is_some() || options.fail_over.is_some() => {
            options.events.or("instructions:u", host)
        }
        _ => options.events.or("instructions:u,cycles:u", host),
    }
}

/// Refuses a command line that makes no sense.
fn check(options: &Bench) -> Result<()> {
    let commands = options.commands.len();
    let is_markdown_printed = options.markdown.as_deref() == Some(Path::new("-"));
    let markdown = options.markdown.as_deref().map(file::real_path);
    let mut baselines = options.save.iter().chain(&options.baseline);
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
            options.fail_over.is_some() && options.baseline.is_none() && commands < 2,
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
            options.json && is_markdown_printed,
            "--json takes standard output; give --markdown a file",
        ),
        (
            baselines.any(|path| markdown == Some(file::real_path(path))),
            "--markdown would overwrite a baseline; give it another file",
        ),
    ])
}

/// Saves the runs `now` if they are fit to be a baseline, and writes the reports.
fn conclude(
    options: &Bench,
    markdown: Option<&Path>,
    now: &Baseline,
    comparison: &Comparison<'_>,
) -> Result<Ending> {
    let is_sound = comparison.has_passed();
    let saved = match &options.save {
        Some(path) if is_sound => file::replace(path, &now.to_json()?),
        Some(_) => {
            say("the runs have not passed, so --save has left its file as it was");
            Ok(())
        }
        None => Ok(()),
    };
    let written = markdown.map_or(Ok(()), |path| {
        file::replace(path, &report::markdown(comparison))
    });
    let printed = if options.json {
        format!("{}\n", report::json(comparison))
    } else if markdown.is_none() && options.markdown.is_some() {
        report::markdown(comparison)
    } else {
        report::text(comparison)
    };
    let mut output = output::descriptor(1)?;
    output
        .write_all(printed.as_bytes())
        .and_then(|()| output.flush())
        .context(CANNOT_WRITE)?;
    saved.and(written)?;
    if let Some((number, caveat)) = comparison.obstacle {
        bail!("command {number} cannot be compared: {caveat}");
    }
    Ok(if is_sound {
        Ending::SUCCESS
    } else {
        Ending::FAILURE
    })
}

pub fn run(options: &Bench, host: Host) -> Result<Ending> {
    check(options)?;
    let markdown = options
        .markdown
        .as_deref()
        .filter(|&path| path != Path::new("-"));
    // An earlier run's verdict must not stand for this one's, however this one ends.
    if let Some(path) = markdown {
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
    let request = Request {
        regions: true,
        mode: options.mode,
        ..Request::new(events_for(options, baseline.as_ref(), host)?)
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
    let signals = &mut Signals::catch(Role::Counted)?;
    // A file that can't be written is found out before the runs.
    if let Some(path) = &options.save {
        file::check_replace(path)?;
    }
    let meter = Meter::new(&(host.connect)()?, request)?;
    if let Some(baseline) = &baseline {
        baseline.check_fit(meter.columns(), options.commands.len())?;
    }
    let Some((now, caveats)) = runner.run_all(meter, signals)? else {
        say("interrupted; nothing has been compared or saved");
        return Ok(signals.last().map_or(Ending::TROUBLE, Ending::Signal));
    };
    let comparison = Comparison::new(&now, &caveats, baseline.as_ref(), options, runner.notes())?;
    conclude(options, markdown, &now, &comparison)
}
