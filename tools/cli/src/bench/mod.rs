// SPDX-License-Identifier: GPL-2.0

//! `pmccount bench`, which says whether one command takes more events than another.
//!
//! - `runs` runs the commands in turn, and counts each run. `parts` gathers its regions and functions.
//! - `statistics` finds the mean of some runs, and its change from that of others.
//! - `baseline` saves the runs, and loads those of an earlier day. `replace` writes a file safely.
//! - `comparison` pairs each command's runs with their reference, and applies the gate.
//! - `report` writes that as text, JSON or Markdown.

mod baseline;
mod comparison;
mod parts;
mod replace;
mod report;
mod runs;
mod statistics;

use crate::{
    cli::{Bench, Events, MAX_RUNS},
    events::Labelled,
    module::Module,
    output::{self, say, CANNOT_WRITE},
    process::{Ending, Role, Signals},
};
use anyhow::{Context, Result};
use baseline::Baseline;
use comparison::Comparison;
use runs::Runner;
use std::{ffi::OsString, io::Write, path::Path};

/// The events of `-e`, or else those of the baseline, or else the defaults.
fn events_for(options: &Bench, baseline: Option<&Baseline>) -> Result<Vec<Labelled>> {
    let resolve = |list: &str| {
        Ok(Events {
            lists: vec![list.into()],
        }
        .given()?
        .unwrap_or_default())
    };
    match (options.events.given()?, baseline) {
        (Some(events), _) => Ok(events),
        (None, Some(baseline)) => baseline.labelled_events(resolve),
        // On a physical CPU, cycles are too noisy for a gate.
        (None, None) if options.save.is_some() || options.fail_over.is_some() => {
            resolve("instructions:u")
        }
        (None, None) => resolve("instructions:u,cycles:u"),
    }
}

/// The remedy for a command line that makes no sense, if this is one.
fn mistake_in(options: &Bench) -> Option<&'static str> {
    let commands = options.commands.len();
    let is_markdown_printed = options.markdown.as_deref() == Some(Path::new("-"));
    let markdown = options.markdown.as_deref().map(replace::real_path);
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
    let rules = [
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
            baselines.any(|path| markdown == Some(replace::real_path(path))),
            "--markdown would overwrite a baseline; give it another file",
        ),
    ];
    rules
        .into_iter()
        .find_map(|(is_broken, remedy)| is_broken.then_some(remedy))
}

pub fn run(options: &Bench) -> Result<Ending> {
    if let Some(remedy) = mistake_in(options) {
        say(remedy);
        return Ok(Ending::USAGE);
    }
    let markdown = options
        .markdown
        .as_deref()
        .filter(|&path| path != Path::new("-"));
    // An earlier run's verdict must not stand for this one's, however this one ends.
    if let Some(path) = markdown {
        replace::write(
            path,
            "FAILED: pmccount bench ended without a result. Its error is in the job's log.\n",
        )?;
    }
    let baseline = options
        .baseline
        .as_deref()
        .map(Baseline::load)
        .transpose()?;
    let events = events_for(options, baseline.as_ref())?;
    if let Some(baseline) = &baseline {
        baseline.check_fit(&events, options.commands.len())?;
    }
    let runner = Runner::new(options, &events)?;
    let signals = &mut Signals::catch(Role::Counted)?;
    // A file that can't be written is found out before the runs.
    let save = options.save.as_deref();
    save.into_iter().try_for_each(replace::check)?;

    let Some((now, notes)) = runner.run_all(&Module::open()?, signals)? else {
        say("interrupted; nothing has been compared or saved");
        return Ok(signals.last.map_or(Ending::TROUBLE, Ending::Signal));
    };
    let comparison = Comparison::new(&now, baseline.as_ref(), options, notes)?;
    if save.is_some() && comparison.has_failed() {
        say("the gate has failed, so --save has left its file as it was");
    }
    let save = save.filter(|_| !comparison.has_failed());
    let saved = save
        .map(|path| replace::write(path, &now.to_json()?))
        .transpose();
    let written = markdown
        .map(|path| replace::write(path, &report::markdown(&comparison)))
        .transpose();
    let printed = match (
        options.json,
        markdown.is_none() && options.markdown.is_some(),
    ) {
        (true, _) => format!("{}\n", report::json(&comparison)),
        (false, true) => report::markdown(&comparison),
        (false, false) => report::text(&comparison),
    };
    let mut output = output::Destination::Descriptor(1).open()?;
    output
        .write_all(printed.as_bytes())
        .and_then(|()| output.flush())
        .context(CANNOT_WRITE)?;
    saved.and(written)?;
    Ok(if comparison.has_failed() {
        Ending::FAILURE
    } else {
        Ending::SUCCESS
    })
}
