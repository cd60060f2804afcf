// SPDX-License-Identifier: GPL-2.0

//! `pmccount stat`, which counts a command or running processes.

mod entry;
mod reading;
mod report;

use crate::{
    abi::{encoding::Named, event::Event},
    cli::Stat,
    events::{named, Labelled},
    module::{files::untrusted, Module, Refused, Scope, Target},
    output::{self, say},
    process::{self, Ending, Run, Running, Signals},
    symbol::{self, Function},
    text,
};
use anyhow::{ensure, Result};
use entry::Missing;
use reading::{Reading, Split};
use report::Report;
use rustix::io::Errno;
use std::time::{Duration, Instant};

/// The events that are counted without `-e`. Those that the machine can't count are left out.
const DEFAULT_EVENTS: [Event; 4] = [
    named(Named::Cycles),
    named(Named::Instructions),
    named(Named::Branches),
    named(Named::BranchMisses),
];

/// Checks that the command exists, and looks up the function if `--function` was given.
fn prepare(options: &Stat, processes: &[u32]) -> Result<Option<Function>> {
    let program = options
        .subject
        .command
        .first()
        .map(|name| process::find_program(name))
        .transpose()?;
    let Some(name) = &options.function else {
        return Ok(None);
    };
    ensure!(
        processes.len() <= 1,
        "--function counts one process; give -p one PID"
    );
    let files = match (&options.object, processes.first()) {
        (Some(file), _) => vec![file.clone()],
        (None, Some(&pid)) => symbol::files_of_process(pid)?,
        (None, None) => program
            .iter()
            .flat_map(|program| symbol::files_of_program(program))
            .collect(),
    };
    symbol::find(name, &files).map(Some)
}

/// What stays the same from one run to the next.
struct Job<'a> {
    module: &'a Module,
    options: &'a Stat,
    processes: Vec<u32>,
    report: Report,
}

impl Job<'_> {
    /// Counts one run, printing its intervals if there are any.
    fn run_once(&mut self, targets: &[Target<'_>], signals: &mut Signals) -> Result<Run<Reading>> {
        let began = Instant::now();
        let mut running = Running::start(&self.options.subject.command, &self.processes)?;
        let interval = self
            .options
            .interval
            .map(|length| Duration::from_millis(length.into()));
        let (mut before, mut next) = (
            Reading::default(),
            interval.map(|interval| began + interval),
        );
        loop {
            let ending = signals.wait(&mut running, next)?;
            let mut now = Reading::take(targets, Split::from(self.options), began.elapsed())?;
            // A check interrupts CPUs, so only the final result gets one.
            if ending.is_some() {
                now.flaw = now.flaw.or(self.module.check_targets(targets)?);
            }
            if let Some(interval) = interval {
                self.report.interval(&now.since(&before))?;
                // Each deadline is based on the previous one, so that the intervals don't drift.
                // Missed deadlines are not made up for.
                next = next.map(|last| (last + interval).max(Instant::now()));
            }
            if let Some(ending) = ending {
                return Ok(Run {
                    is_invalid: now.flaw.is_some(),
                    was_killed: matches!(ending, Ending::Signal(_)),
                    counts: now,
                    ending,
                });
            }
            before = now;
        }
    }
}

pub fn run(options: &Stat) -> Result<Ending> {
    let given = options.events.given()?;
    let processes = process::processes_of(&options.subject.pid)?;
    let module = Module::open()?;
    let function = prepare(options, &processes)?;
    let settings = options.subject.mode.into();
    let (events, held, left_out) = match given {
        Some(events) => (events, None, Vec::new()),
        None => {
            let (held, left_out) = module.add_most_of(&DEFAULT_EVENTS, settings)?;
            let events = held.events.iter().copied().map(Labelled::from).collect();
            (events, Some(held), left_out)
        }
    };
    let why = |error| {
        if Refused::is(error, Errno::INVAL) {
            Missing::Unsupported
        } else {
            Missing::Uncounted
        }
    };
    let missing = left_out
        .iter()
        .map(|(event, error)| (*event, why(error), error.to_string()))
        .collect();
    let scopes = Scope::each(&processes);
    let add_targets = || {
        scopes
            .iter()
            .map(|&scope| module.add_labelled(scope, &events, settings))
            .collect::<Result<Vec<_>>>()
    };
    let mut signals = Signals::catch(!options.subject.command.is_empty())?;
    let mut targets = add_targets()?;
    drop(held);
    if let Some(function) = &function {
        targets[0].count_function(&function.file, function.offset)?;
    }

    let heading = match &processes[..] {
        [] => format!("'{}'", text::command(&options.subject.command)),
        _ => format!(
            "process id '{}'",
            processes
                .iter()
                .map(u32::to_string)
                .collect::<Vec<_>>()
                .join(",")
        ),
    };
    let report = Report::open(options, events.clone(), missing)?;
    let mut job = Job {
        module: &module,
        options,
        processes,
        report,
    };
    let runs = options.repeat.unwrap_or(1);
    let bar = output::progress(runs);
    let (readings, ending) = process::repeat(runs, &bar, &mut signals, |run, signals| {
        if run != 0 {
            // Each run gets new targets, so that children left over from the last run aren't
            // counted.
            targets = add_targets()?;
        }
        job.run_once(&targets, signals)
    })?;
    drop(bar);

    let calls = function
        .map(|function| targets[0].calls().map(|calls| (function, calls)))
        .transpose()?;
    drop(targets);
    if options.interval.is_none() {
        job.report.totals(&heading, &readings, calls.as_ref())?;
    }
    let Some(reason) = readings.iter().find_map(|reading| reading.flaw.as_ref()) else {
        return Ok(ending);
    };
    say(untrusted(reason));
    Ok(Ending::TROUBLE)
}
