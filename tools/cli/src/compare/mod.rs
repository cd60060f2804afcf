// SPDX-License-Identifier: GPL-2.0

//! `pmccount compare`: counts one command with both pmccount and `perf stat`.
//!
//! [`Comparer::split`] divides each event into its user-mode and kernel-mode parts.
//! [`Comparer::compare`] then finds a [`Method`] that works on this machine, groups the events into
//! batches that fit the counters, calibrates each batch, and runs the command once for each.
//! `calibration` has the programs for that, `execution` counts one run, `account` explains the difference, and `report` prints it. `perf`
//! runs perf, with the events that `perf_lines` spells for it, and `set_id` notices where it stops.

mod account;
mod calibration;
mod execution;
pub mod perf;
mod perf_lines;
mod report;
mod set_id;

pub use report::Comparison;

pub use account::Account;
pub use perf::{Perf, Workload};

use crate::{
    cli::{Compare, Program},
    file::Opening,
    host::Host,
    output::{self, CANNOT_WRITE},
};
use account::{Calibration, Part};
use anyhow::{ensure, Context, Result};
use execution::{Method, Sample};
use itertools::Itertools;
use perf_lines::NoFreeCounter;
use pmccount_client::{
    abi::{encoding::Privilege, event::Event},
    events::{self, only, Selected},
    process::{self, Ending, Input, Role, Run, Signals},
    Cause, Meter, Module, Request,
};
use std::io::Write;

/// How often each calibration program runs. The median run is used, because an interrupt that
/// arrives between the two tools' boundaries is counted by only one of them.
const CALIBRATION_RUNS: usize = 3;

/// An event that the user asked for, and the events that are counted for it: usually its `:u` and
/// `:k` forms.
pub struct Split {
    event: Selected,
    parts: Vec<Event>,
    /// Why the event could not be split by privilege level, if it could not.
    obstacle: Option<&'static str>,
}

/// Events that fit the counters together, and so are counted on one execution.
struct Batch {
    events: Vec<Event>,
    /// One for each of `events`.
    calibrations: Vec<Calibration>,
}

/// Splits each of `events` by privilege level where possible. Fails if one cannot be counted.
pub fn split(module: &Module, events: &[Selected]) -> Result<Vec<Split>> {
    let can_count = |event: Selected| {
        Meter::new(module, Request::new(vec![event]))?
            .start()
            .map(drop)
    };
    let split = |selected: &Selected| {
        let event = selected
            .hardware()
            .context("only hardware events can be compared")?;
        let (mut parts, mut obstacle) = (vec![event], None);
        if event.privilege == Privilege::Both {
            let levels = [Privilege::User, Privilege::Kernel].map(|level| only(level, event));
            match can_count(levels[0].into()).map_err(|error| Cause::of(&error)) {
                Ok(()) => parts = levels.into(),
                Err(Some(Cause::Unsupported)) => {
                    obstacle = Some("this CPU cannot tell user from kernel mode")
                }
                Err(Some(Cause::NoRoom)) => obstacle = Some("no counter is free"),
                // The unsplit event's own refusal follows.
                Err(_) => {}
            }
        }
        if parts.len() == 1 {
            can_count(selected.clone())?;
        }
        Ok(Split {
            event: selected.clone(),
            parts,
            obstacle,
        })
    };
    events.iter().map(split).collect()
}

/// Plans and runs comparisons.
pub struct Comparer<'a> {
    pub module: &'a Module,
    pub signals: &'a mut Signals,
}

impl Comparer<'_> {
    /// Counts one run of a calibration program.
    fn trial(&mut self, method: Method<'_>, events: &[Event], program: Program) -> Result<Sample> {
        ensure!(
            !self.signals.is_interrupted(),
            "interrupted before the command was run"
        );
        program.with_workload(|workload| {
            execution::count(
                self.module,
                self.signals,
                method,
                events,
                (workload, &mut Input::default()),
            )
        })
    }

    /// Divides `events` into batches that fit the counters, and calibrates each batch.
    fn plan(&mut self, method: Method<'_>, events: &[Event]) -> Result<Vec<Batch>> {
        let plain = match self.trial(method, events, Program::Plain) {
            Err(error)
                if events.len() > 1
                    && (error.is::<NoFreeCounter>()
                        || Cause::of(&error) == Some(Cause::NoRoom)) =>
            {
                // The first half has an even length, which keeps `:u` and `:k` of an event together.
                let (first, second) = events.split_at(if events.len() > 2 {
                    (events.len() / 2).next_multiple_of(2)
                } else {
                    1
                });
                let mut batches = self.plan(method, first)?;
                batches.extend(self.plan(method, second)?);
                return Ok(batches);
            }
            plain => plain?,
        };
        let batch = |calibrations| {
            let events = events.to_vec();
            Ok(vec![Batch {
                events,
                calibrations,
            }])
        };
        if !matches!(method, Method::Together(_))
            || !events.iter().any(|event| event.privilege.in_kernel())
        {
            return batch(vec![Calibration::default(); events.len()]);
        }
        let mut trials = [vec![plain], Vec::new(), Vec::new(), Vec::new()];
        for (samples, program) in trials.iter_mut().zip(Program::ALL) {
            while samples.len() < CALIBRATION_RUNS {
                samples.push(self.trial(method, events, program)?);
            }
        }
        let calibrate = |(column, &event)| {
            let median = |samples: &Vec<Sample>| Part::median(event, column, samples);
            Calibration::from_programs(&trials.each_ref().map(median))
        };
        batch(events.iter().enumerate().map(calibrate).collect())
    }

    /// Finds the best method that works. Unless that is [`Method::Together`], a note says why.
    fn choose<'p>(
        &mut self,
        perf: &'p Result<Perf>,
        events: &[Event],
        notes: &mut Vec<String>,
    ) -> Result<(Method<'p>, Vec<Batch>)> {
        let why = match perf {
            Err(missing) => missing.to_string(),
            Ok(perf) => match self.plan(Method::Together(perf), events) {
                Ok(batches) => return Ok((Method::Together(perf), batches)),
                Err(together) => match self.plan(Method::Apart(perf), events) {
                    Ok(batches) => {
                        notes.push(format!("each tool counted an execution of its own, so nothing is accounted for. They cannot count together: {together:#}"));
                        return Ok((Method::Apart(perf), batches));
                    }
                    Err(apart) => format!("{apart:#}; in shared mode, {together:#}"),
                },
            },
        };
        notes.push(format!(
            "only pmccount counted, so nothing is compared: {why}"
        ));
        Ok((Method::Alone, self.plan(Method::Alone, events)?))
    }

    /// Compares the events of `splits` over `runs` of `workload`.
    pub fn compare(
        &mut self,
        splits: &[Split],
        runs: u32,
        workload: Workload<'_>,
    ) -> Result<Comparison> {
        let note = |split: &Split| {
            Some(format!(
                "{}, so {} is not split",
                split.obstacle?, split.event
            ))
        };
        let mut notes: Vec<_> = splits.iter().filter_map(note).collect();
        let events = events::distinct(splits.iter().flat_map(|split| split.parts.clone()));
        let perf = Perf::find();
        let (method, batches) = self.choose(&perf, &events, &mut notes)?;
        if batches.len() > 1 {
            let lists: Vec<_> = batches
                .iter()
                .map(|batch| batch.events.iter().join(","))
                .collect();
            notes.push(format!("there are too few counters for all at once, so the command was run for each of: {}", lists.join("; ")));
        }

        let (mut parts, mut samples, mut ending) = (Vec::new(), Vec::new(), Ending::SUCCESS);
        let (mut caveats, mut error) = (Vec::new(), None);
        let mut input = if workload.input.is_none() {
            Input::repeated()
        } else {
            Input::default()
        };
        let bar = output::progress(runs * batches.len() as u32);
        for batch in &batches {
            ensure!(
                !self.signals.is_interrupted(),
                "interrupted before all the events were counted"
            );
            let made = process::repeat(runs, self.signals, |signals| {
                let result = execution::count(
                    self.module,
                    signals,
                    method,
                    &batch.events,
                    (workload, &mut input),
                )?;
                bar.inc(1);
                Ok(Run {
                    ending: result.ending,
                    // Like a shell, perf reports a fatal signal as 128 plus its number.
                    was_killed: matches!(
                        result.ending,
                        Ending::Signal(_) | Ending::Code(129..=192)
                    ),
                    why_last: None,
                    result,
                })
            })?;
            let kept = made.results;
            (ending, error) = (ending.or(made.ending), error.or(made.error));
            caveats.extend(
                kept.iter()
                    .flat_map(|sample| sample.caveats.clone())
                    .chain(made.caveat),
            );
            let columns = batch.events.iter().zip(&batch.calibrations).enumerate();
            parts.extend(columns.map(|(column, (&event, &calibration))| Part {
                calibration,
                ..Part::mean(event, column, &kept)
            }));
            samples.extend(kept);
        }
        let is_together = matches!(method, Method::Together(_));
        if is_together && samples.iter().any(|sample| sample.handovers.is_none()) {
            notes.push("the switch log was in use or overflowed, so every switch is taken as one at which perf stops".into());
        }
        let account = |split: &Split| Account {
            event: split.event.clone(),
            parts: parts
                .iter()
                .filter(|part| split.parts.contains(&part.event))
                .copied()
                .collect(),
        };
        let accounts: Vec<_> = splits.iter().map(account).collect();
        notes.extend(accounts.iter().filter_map(note_on_limit));
        for account in accounts.iter().filter(|account| account.is_empty()) {
            notes.push(format!("neither tool has counted any {}, so nothing is compared; the CPU or a hypervisor may not count it", account.event));
        }
        Ok(Comparison {
            accounts,
            notes,
            is_together,
            caveats: caveats
                .into_iter()
                .unique_by(|caveat| caveat.code)
                .collect(),
            error,
            runs: samples.len() / batches.len(),
            ending,
        })
    }
}

/// Tells the user if the tools disagree on an event whose calibration was limited.
fn note_on_limit(account: &Account) -> Option<String> {
    let is_limited = account.parts.iter().any(|part| part.calibration.is_limited);
    (is_limited && !account.agrees()).then(|| {
        format!(
            "on the calibration programs too, the tools' {} differ by more than their boundaries \
             can explain",
            account.event
        )
    })
}

/// Runs the subcommand.
pub fn run(options: &Compare, host: Host) -> Result<Ending> {
    let events = options.events.of_hardware_or("cycles", host)?;
    process::find_program(&options.command[0])?;
    let module = &host.connect_as_root()?;
    // The output is emptied once the events have been checked, and before the command runs.
    let splits = split(module, &events)?;
    let mut output = output::open(options.output.as_deref(), Opening::Overwrite)?;
    output.flush().context(CANNOT_WRITE)?;
    let mut comparer = Comparer {
        module,
        signals: &mut Signals::catch(Role::Counted)?,
    };
    let comparison = comparer.compare(
        &splits,
        options.repeat,
        Workload {
            words: &options.command,
            input: None,
        },
    )?;
    let print = if options.json {
        report::json
    } else {
        report::human_readable
    };
    print(&mut output, &options.command, &comparison)
        .and_then(|()| output.flush())
        .context(CANNOT_WRITE)?;
    match comparison.error {
        Some(error) => Err(error),
        None if comparison.accounts.iter().all(Account::agrees) => Ok(comparison.ending),
        None => Ok(Ending::FAILURE),
    }
}
