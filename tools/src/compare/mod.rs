// SPDX-License-Identifier: GPL-2.0

//! `pmccount compare`.

mod account;
mod execution;
mod perf;
mod report;

pub use account::Account;
pub use perf::Workload;

use crate::{
    abi::event::{Event, Privilege},
    cli::Compare,
    events::{self, only},
    module::{Module, Refused, Scope, Settings},
    output::{self, CANNOT_WRITE},
    process::{self, Ending, Run, Signals},
    scratch,
};
use account::{Costs, Part};
use anyhow::{ensure, Context, Result};
use execution::{Sample, Way};
use perf::{Crowded, Perf};
use rustix::io::Errno;
use std::{env, io::Write, thread, time::Duration};

/// The sleeps and the threads of the programs that measure the boundaries.
const NAPS: u32 = 300;
const THREADS: u32 = 50;
/// The runs of each. An interrupt at a boundary is counted by one tool alone, and spoils a run.
const TRIES: usize = 3;

/// Is such a program.
pub fn workload(naps: u32, threads: u32) -> Result<Ending> {
    (0..naps).for_each(|_| thread::sleep(Duration::from_micros(500)));
    for _ in 0..threads {
        _ = thread::Builder::new().spawn(|| ())?.join();
    }
    Ok(Ending::SUCCESS)
}

/// The outcome.
pub struct Comparison {
    pub accounts: Vec<Account>,
    /// What could not be done as it should be, and what was done instead.
    pub notes: Vec<String>,
    /// Whether each count was made by both tools on one execution.
    pub is_together: bool,
    pub runs: usize,
    pub ending: Ending,
}

/// An event that the user asked for, and the forms of it that are counted.
pub struct Split {
    event: Event,
    parts: Vec<Event>,
    /// Why it is not counted apart in user and kernel mode.
    hindrance: Option<&'static str>,
}

/// Events that are counted on one execution, with each one's costs.
struct Batch {
    events: Vec<Event>,
    costs: Vec<Costs>,
}

/// Works out how events can be compared on this machine, without running the user's command.
pub struct Comparer<'a> {
    pub module: &'a Module,
    pub signals: &'a mut Signals,
}

impl Comparer<'_> {
    fn trial(&mut self, way: Way<'_>, events: &[Event], naps: u32, threads: u32) -> Result<Sample> {
        ensure!(
            !self.signals.interrupted,
            "interrupted before the command was run"
        );
        let words = [
            env::current_exe()?.into(),
            "workload".into(),
            naps.to_string().into(),
            threads.to_string().into(),
        ];
        execution::count(
            self.module,
            self.signals,
            way,
            events,
            Workload {
                words: &words,
                input: Some(&scratch::file()?),
            },
        )
    }

    /// Splits `events` into batches that there are counters for, and measures their costs.
    fn plan(&mut self, way: Way<'_>, events: &[Event]) -> Result<Vec<Batch>> {
        let plain = match self.trial(way, events, 0, 0) {
            Err(error)
                if events.len() > 1
                    && (error.is::<Crowded>()
                        || Refused::is(&error, Errno::BUSY)
                        || events.len() > crate::abi::limits::SLOTS) =>
            {
                // An even number goes first, to keep each event's two modes together.
                let (first, second) = events.split_at(if events.len() > 2 {
                    (events.len() / 2).next_multiple_of(2)
                } else {
                    1
                });
                let mut batches = self.plan(way, first)?;
                batches.extend(self.plan(way, second)?);
                return Ok(batches);
            }
            plain => plain?,
        };
        let batch = |costs| {
            let events = events.to_vec();
            Ok(vec![Batch { events, costs }])
        };
        if !matches!(way, Way::Together(_)) || !events.iter().any(|event| event.in_kernel()) {
            return batch(vec![Costs::default(); events.len()]);
        }
        let mut trials = [vec![plain], Vec::new(), Vec::new()];
        for (samples, (naps, threads)) in trials.iter_mut().zip([(0, 0), (NAPS, 0), (0, THREADS)]) {
            while samples.len() < TRIES {
                samples.push(self.trial(way, events, naps, threads)?);
            }
        }
        let costs = |(column, &event)| {
            let median = |samples: &Vec<Sample>| Part::median(event, column, samples);
            Costs::measured(trials.each_ref().map(median))
        };
        batch(events.iter().enumerate().map(costs).collect())
    }

    /// Splits each of `events` into user and kernel mode, where the CPU can, or refuses it.
    pub fn split(&self, events: &[Event]) -> Result<Vec<Split>> {
        let can_count = |event| {
            self.module
                .add(Scope::commands(), &[event], Settings::default())
                .map(drop)
        };
        let split = |&event: &Event| {
            let modes = [Privilege::User, Privilege::Kernel].map(|mode| only(mode, event));
            let hindrance = match (event.privilege == Privilege::Both).then(|| can_count(modes[0]))
            {
                Some(Ok(())) => {
                    return Ok(Split {
                        event,
                        parts: modes.into(),
                        hindrance: None,
                    })
                }
                Some(Err(error)) if Refused::is(&error, Errno::INVAL) => {
                    Some("this CPU cannot tell user from kernel mode")
                }
                Some(Err(error)) if Refused::is(&error, Errno::BUSY) => Some("no counter is free"),
                Some(Err(error)) => return Err(error),
                None => None,
            };
            can_count(event).map(|()| Split {
                event,
                parts: vec![event],
                hindrance,
            })
        };
        events.iter().map(split).collect()
    }

    /// Finds the best way that works, and says why if it is not the best of all.
    fn choose<'p>(
        &mut self,
        perf: &'p Result<Perf>,
        events: &[Event],
        notes: &mut Vec<String>,
    ) -> Result<(Way<'p>, Vec<Batch>)> {
        let why = match perf {
            Err(missing) => missing.to_string(),
            Ok(perf) => match self.plan(Way::Together(perf), events) {
                Ok(batches) => return Ok((Way::Together(perf), batches)),
                Err(together) => match self.plan(Way::Apart(perf), events) {
                    Ok(batches) => {
                        notes.push(format!("each tool counted an execution of its own, so nothing is accounted for. They cannot count together: {together:#}"));
                        return Ok((Way::Apart(perf), batches));
                    }
                    Err(apart) => format!("{apart:#}; in shared mode, {together:#}"),
                },
            },
        };
        notes.push(format!(
            "only pmccount counted, so nothing is compared: {why}"
        ));
        Ok((Way::Alone, self.plan(Way::Alone, events)?))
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
                split.hindrance?, split.event
            ))
        };
        let mut notes: Vec<_> = splits.iter().filter_map(note).collect();
        let events = events::distinct(splits.iter().flat_map(|split| split.parts.clone()));
        let perf = Perf::find();
        let (way, batches) = self.choose(&perf, &events, &mut notes)?;
        if batches.len() > 1 {
            let lists: Vec<_> = batches
                .iter()
                .map(|batch| events::spell(&batch.events))
                .collect();
            notes.push(format!("there are too few counters for all at once, so the command was run for each of: {}", lists.join("; ")));
        }

        let (mut parts, mut samples, mut ending) = (Vec::new(), Vec::new(), Ending::SUCCESS);
        let bar = output::progress(runs * batches.len() as u32);
        for batch in &batches {
            ensure!(
                !self.signals.interrupted,
                "interrupted before all the events were counted"
            );
            let (kept, this_ending) = process::repeat(runs, &bar, self.signals, |_, signals| {
                let counts = execution::count(self.module, signals, way, &batch.events, workload)?;
                Ok(Run {
                    ending: counts.ending,
                    // perf tells of a signal as a shell does.
                    was_killed: matches!(
                        counts.ending,
                        Ending::Signal(_) | Ending::Code(129..=192)
                    ),
                    is_spoiled: false,
                    counts,
                })
            })?;
            ending = ending.or(this_ending);
            let columns = batch.events.iter().zip(&batch.costs).enumerate();
            parts.extend(columns.map(|(column, (&event, &costs))| Part {
                costs,
                ..Part::of(event, column, &kept)
            }));
            samples.extend(kept);
        }
        let is_together = matches!(way, Way::Together(_));
        if is_together && samples.iter().any(|sample| sample.handovers.is_none()) {
            notes.push("the switch log was in use or overflowed, so every switch is taken as one at which perf stops".into());
        }
        let account = |split: &Split| Account {
            event: split.event,
            parts: parts
                .iter()
                .filter(|part| split.parts.contains(&part.event))
                .copied()
                .collect(),
        };
        Ok(Comparison {
            accounts: splits.iter().map(account).collect(),
            notes,
            is_together,
            runs: samples.len() / batches.len(),
            ending,
        })
    }
}

pub fn run(options: &Compare) -> Result<Ending> {
    process::find_program(&options.command[0])?;
    let mut comparer = Comparer {
        module: &Module::open()?,
        signals: &mut Signals::catch(true)?,
    };
    let events = options.events.given().unwrap_or(vec![Event::CYCLES]);
    // A refusal must not cost the user an older report, nor a bad path a long run.
    let splits = comparer.split(&events)?;
    let mut output = output::open(options.output.as_deref())?;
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
        report::for_people
    };
    print(&mut output, &options.command, &comparison)
        .and_then(|()| output.flush())
        .context(CANNOT_WRITE)?;
    Ok(match comparison.accounts.iter().all(Account::agrees) {
        true => comparison.ending,
        false => Ending::FAILURE,
    })
}
