// SPDX-License-Identifier: GPL-2.0

//! `pmccount stat`, which counts a command, running tasks, CPUs or cgroups.
//!
//! `request` turns the options into what the library counts. `entries` turns its measurements into an `entry`
//! for each line, a `layout` turns those into text, and `report` puts them together.

mod entries;
mod entry;
mod layout;
mod report;
mod request;

pub use layout::Style;
pub use request::{is_pattern, request};

use crate::{
    cli,
    host::Host,
    output::{self, say, say_plainly},
};
use anyhow::{ensure, Result};
use pmccount_client::{
    process::{self, describe_signal, Ending, Role, Runs, Signals},
    text::escape,
    Cause, Column, Job, Measurement, Meter, Progress, Refused, Subject,
};
use report::Report;

/// A command line that is ready to be counted. Nothing has been run or written yet.
pub struct Stat<'a> {
    options: &'a cli::Stat,
    style: Style,
    meter: Meter,
    job: Job,
    report: Report<'a>,
    /// Whether it is an error for any count to be missing.
    pub fails_at_gap: bool,
}

/// Says what each event stands for, or why it is not counted.
fn explain(columns: &[Column]) {
    for Column { event, pass } in columns {
        match (pass, event.hardware()) {
            (Err(why), _) => say(format_args!("{event} is not counted: {why}")),
            (Ok(pass), Some(hardware)) => {
                say(format_args!("{event} is {hardware}, in pass {}", pass + 1))
            }
            (Ok(_), None) => say(format_args!("{event} takes no counter")),
        }
    }
}

/// Adds the remedy to a refusal for lack of counters.
fn suggest_passes(mut error: anyhow::Error, has_passes: bool) -> anyhow::Error {
    if let (Some(Cause::NoRoom), Some(refused)) =
        (Cause::of(&error), error.downcast_mut::<Refused>())
    {
        refused.sentence += if has_passes {
            "; the events of a group must fit in one pass"
        } else {
            "; or give --passes, which runs the command once for each set that fits"
        };
    }
    error
}

impl<'a> Stat<'a> {
    /// Finds counters for the events of `options`, or for the default ones.
    pub fn prepare(options: &'a cli::Stat, host: Host, style: Style) -> Result<Self> {
        let request = request(options, request::events(options, host)?, style)?;
        if options.null {
            return Self::new(options, Meter::timer(request.subject), style);
        }
        let meter = Meter::new(&(host.connect)()?, request);
        Self::new(
            options,
            meter.map_err(|error| suggest_passes(error, options.passes))?,
            style,
        )
    }

    pub fn new(options: &'a cli::Stat, meter: Meter, style: Style) -> Result<Self> {
        let job = request::job(options, &meter.request().subject, style)?;
        let report = Report::open(options, meter.request(), style)?;
        if options.output.verbose != 0 {
            explain(meter.columns());
        }
        Ok(Self {
            options,
            style,
            meter,
            job,
            report,
            fails_at_gap: false,
        })
    }

    /// The exit status that perf would give. As perf does, this names a signal that has killed the command.
    fn perfs_ending(&self, ending: Ending, signals: &Signals) -> Ending {
        match (ending, self.options.subject.command.first(), signals.last()) {
            (Ending::Signal(number), Some(program), last) => {
                say_plainly(format_args!(
                    "{}: {}",
                    escape(program.as_encoded_bytes()),
                    describe_signal(number)
                ));
                last.map_or(Ending::Code(128 + number), Ending::Signal)
            }
            (_, None, Some(number)) => Ending::Signal(number),
            _ => ending,
        }
    }

    pub fn run(self) -> Result<Ending> {
        self.try_run()?
    }

    /// Counts, and prints the report. The outer error is one that came before anything was run or written.
    pub fn try_run(mut self) -> Result<Result<Ending>> {
        // Opening a FIFO can wait for ever, so signals are not caught before the report is open.
        let is_counted = matches!(self.meter.request().subject, Subject::Commands);
        let signals = &mut Signals::catch(Role::of(&self.options.subject.command, is_counted))?;
        let count = self.options.when.repeat.unwrap_or(1);
        let bar = output::progress(if self.style == Style::Native {
            count
        } else {
            1
        });
        let mut observe = |progress: Progress<'_>| {
            match progress {
                Progress::Ready => return self.report.begin(),
                Progress::Interval(counts) => return self.report.interval(counts),
                Progress::Counting(true) => say_plainly("Events enabled"),
                Progress::Counting(false) => say_plainly("Events disabled"),
                Progress::Remark(sentence) => bar.suspend(|| say(sentence)),
            }
            Ok(())
        };
        let runs = process::repeat(count, signals, |signals| {
            let run = self.meter.run(&mut self.job, signals, &mut observe);
            bar.inc(1);
            let mut run = run.map_err(|error| suggest_passes(error, self.options.passes))?;
            // perf stops at a run that a signal has ended, and has that run in its mean.
            if self.style == Style::Perf && matches!(run.ending, Ending::Signal(_)) {
                run.why_last
                    .get_or_insert("a signal cut the last of them short");
            }
            Ok(run)
        });
        drop(bar);
        match runs {
            Err(error) if !self.report.has_begun && self.job.pre.is_none() => Err(error),
            runs => Ok(runs.and_then(|runs| self.conclude(runs, signals))),
        }
    }

    fn conclude(mut self, runs: Runs<Measurement>, signals: &Signals) -> Result<Ending> {
        let ending = match self.style {
            Style::Native => runs.ending,
            Style::Perf => self.perfs_ending(runs.last_ending, signals),
        };
        // The counters are given back first, because the report's reader may be slow.
        drop(self.meter);
        let mut caveats = Measurement::caveats_of_all(&runs.results);
        caveats.extend(runs.caveat);
        self.report.totals(&runs.results, &caveats)?;
        runs.results
            .iter()
            .try_for_each(Measurement::ensure_trusted)?;
        if let Some(error) = runs.error {
            return Err(error);
        }
        if let Some(why) = self.report.first_gap {
            ensure!(
                !self.fails_at_gap,
                "a count is missing, because {why}; use perf itself for this line"
            );
        }
        Ok(ending)
    }
}

pub fn run(options: &cli::Stat, host: Host) -> Result<Ending> {
    Stat::prepare(options, host, Style::Native)?.run()
}
