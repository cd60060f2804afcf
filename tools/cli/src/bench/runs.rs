// SPDX-License-Identifier: GPL-2.0

//! Running the commands in turn, as alike as they can be made, and counting each run.

use super::{
    baseline::{Baseline, Conditions, Runs, RESOURCES},
    explain::Sampler,
    parts, words,
};
use crate::{
    cli::{Bench, Usage},
    descriptors::inherited_file,
    output,
    statistics::Sample,
};
use anyhow::{bail, Context, Result};
use nix::sys::personality::{self, Persona};
use pmccount_client::{
    abi::event::Event,
    process::{describe_signal, Ending, Launch, Signals, Stream, User},
    text::escape,
    Caveat, Job, Measurement, Meter,
};
use pmccount_probe_sites::{Finder, Scope};
use std::{
    collections::HashMap,
    env,
    ffi::{OsStr, OsString},
    os::unix::ffi::OsStrExt,
};

/// The value for the command with this `index`, of an option that is given once or for each command.
fn own<T>(values: &[T], index: usize) -> Option<&T> {
    values.get(index).or(values.first())
}

/// How every command is started, and the size of the environment that it gets.
fn launch(options: &Bench) -> Result<(Launch, u64)> {
    // Standard output is the report's.
    let output = if options.show_output {
        Stream::File(inherited_file(2)?.into())
    } else {
        Stream::Null
    };
    let input = match &options.input {
        Some(path) if path.as_os_str() != "null" && path.as_os_str() != "/dev/null" => {
            Stream::Path(path.clone())
        }
        _ => Stream::Null,
    };
    let mut launch = Launch {
        user: User::of_sudo(options.as_user)?,
        streams: [input, output.clone(), output],
        ..Launch::default()
    };
    let mut environment: HashMap<_, _> = env::vars_os().collect();
    for (name, value) in launch.user.iter().flat_map(User::variables) {
        environment.insert(name.into(), value);
    }
    for text in &options.env {
        let mut halves = text
            .as_bytes()
            .splitn(2, |&byte| byte == b'=')
            .map(OsStr::from_bytes);
        let name = halves.next().unwrap_or_default();
        Usage::check([(name.is_empty(), "give --env a variable's name")])?;
        if let Some(value) = halves
            .next()
            .or(environment.get(name).map(|value| &**value))
        {
            launch.variables.push((name.into(), value.into()));
        }
    }
    if options.clear_env {
        let hidden = environment.keys().filter(|&name| name != "PATH");
        launch.hidden_variables = hidden.cloned().collect();
        environment.retain(|name, _| name == "PATH");
    }
    environment.extend(launch.variables.iter().cloned());
    let sizes = environment
        .iter()
        .map(|(name, value)| name.len() + value.len() + 2);
    Ok((launch, sizes.sum::<usize>() as u64))
}

/// The amount of each of the [`RESOURCES`] that a run has used, as far as the module has said.
fn resources(run: &Measurement) -> [Option<u64>; 4] {
    [
        Some(run.elapsed.as_nanos() as u64),
        run.rows.first().map(|row| row.clock),
        run.peak_memory,
        Some(run.page_faults),
    ]
}

pub struct Runner<'a> {
    options: &'a Bench,
    /// One for each command.
    jobs: Vec<Job>,
    /// The name and the text of each, escaped.
    pub titles: Vec<(Option<String>, String)>,
    pub conditions: Conditions,
    /// How many runs of each command have been made to warm up, and how many have been counted.
    rounds: [u32; 2],
}

impl<'a> Runner<'a> {
    /// Finds the commands, and turns off address randomisation for this process's children.
    pub fn new(options: &'a Bench) -> Result<Self> {
        let (common, environment_bytes) = launch(options)?;
        let fixed = personality::get()
            .and_then(|persona| personality::set(persona | Persona::ADDR_NO_RANDOMIZE));
        let (mut jobs, mut titles) = (Vec::new(), Vec::new());
        for (index, command) in options.commands.iter().enumerate() {
            let launch = Launch {
                words: words::of(command)?,
                ..common.clone()
            };
            let mut pre = own(&options.prepare, index).map(|script| common.with_script(script));
            match &mut pre {
                // It may make both the program and its input.
                Some(script) => script.streams[0] = Stream::Null,
                None => {
                    _ = launch
                        .find(&launch.words[0])
                        .context("give each command, with its arguments, in one pair of quotes")?
                }
            }
            let scope = own(&options.object, index)
                .cloned()
                .map_or(Scope::Command, Scope::File);
            jobs.push(Job {
                functions: Finder::boxed(&options.function, scope)?,
                launch,
                pre,
                ..Job::default()
            });
            let shown = |text: &OsString| escape(text.as_bytes().trim_ascii());
            titles.push((options.names.get(index).map(shown), shown(command)));
        }
        Ok(Self {
            options,
            jobs,
            titles,
            conditions: Conditions {
                random_addresses: fixed.is_err(),
                clear_env: options.clear_env,
                as_user: options.as_user,
                environment_bytes,
            },
            rounds: [0; 2],
        })
    }

    /// What has been done about noise, in sentences for the report.
    pub fn notes(&self) -> Vec<String> {
        let [warm, counted] = self.rounds;
        let mut notes = vec![format!(
            "Runs of each command, in turn: {warm} to warm up, and {counted} counted."
        )];
        notes.push(if self.conditions.random_addresses {
            "Address randomisation could not be turned off, which adds noise.".into()
        } else {
            "Address randomisation was off.".into()
        });
        if self.options.clear_env {
            let others = if self.options.env.is_empty() {
                ""
            } else {
                " and the variables of --env"
            };
            notes.push(format!("The environment had only PATH{others}."));
        }
        for (number, job) in (1..).zip(&self.jobs) {
            if words::is_shell(&job.launch.words) {
                notes.push(format!(
                    "Command {number} ran in a shell, whose work is in its counts."
                ));
            }
        }
        notes
    }

    /// Fails unless a run that has ended so has a count of every event.
    fn check_run(&self, ending: Ending, result: &Measurement) -> Result<()> {
        let remedy = if self.options.show_output {
            ""
        } else {
            "; add --show-output to see what it said"
        };
        match ending {
            Ending::SUCCESS => result.totals().map(drop),
            Ending::Code(status) => bail!("it failed with exit status {status}{remedy}"),
            Ending::Signal(number) => bail!(
                "it was ended by a signal ({}){remedy}",
                describe_signal(number)
            ),
        }
    }

    /// Makes all the runs, adds them to `now`, and returns each command's caveats, unless a signal asks this
    /// process to end. A round that has a caveat which rules out a comparison is the last, and is reported even
    /// if it was to warm up.
    pub fn run_all(
        &mut self,
        mut meter: Meter,
        now: &mut Baseline,
        signals: &mut Signals,
    ) -> Result<Option<Vec<Vec<Caveat>>>> {
        let Bench {
            repeat,
            warmup,
            gate_parts,
            ..
        } = self.options;
        let mut results = vec![Vec::new(); self.jobs.len()];
        let bar = output::progress((warmup + repeat) * self.jobs.len() as u32);
        for round in 0..warmup + repeat {
            let mut this_round = Vec::new();
            for (index, (_, text)) in self.titles.iter().enumerate() {
                let run = meter.run(&mut self.jobs[index], signals, &mut |_| Ok(()))?;
                if signals.forward_pending(None) {
                    return Ok(None);
                }
                self.check_run(run.ending, &run.result)
                    .with_context(|| format!("cannot measure '{text}'"))?;
                this_round.push(run.result);
                bar.inc(1);
            }
            let mut caveats = this_round.iter().flat_map(|result| &result.caveats);
            let is_last = caveats.any(|caveat| parts::is_obstacle(caveat, *gate_parts));
            let is_counted = round >= *warmup || is_last;
            self.rounds[usize::from(is_counted)] += 1;
            if is_counted {
                for (runs, result) in results.iter_mut().zip(this_round) {
                    runs.push(result);
                }
            }
            if is_last {
                break;
            }
        }
        let mut caveats = Vec::new();
        for ((name, command), runs) in self.titles.iter().cloned().zip(results) {
            let totals = runs
                .iter()
                .map(Measurement::totals)
                .collect::<Result<Vec<_>>>()?;
            let of_event = |index| totals.iter().map(|run| run[index]).collect();
            let of_resource = |(index, (name, _)): (usize, &(&str, _))| {
                let amounts = runs.iter().map(|run| resources(run)[index]);
                Some((name.to_string(), amounts.collect::<Option<_>>()?))
            };
            let own = Measurement::caveats_of_all(&runs);
            now.commands.push(Runs {
                command,
                name,
                counts: (0..now.events.len()).map(of_event).collect(),
                resources: RESOURCES
                    .iter()
                    .enumerate()
                    .filter_map(of_resource)
                    .collect(),
                parts: parts::of_runs(&runs, &own),
                profile: None,
            });
            caveats.push(own);
        }
        Ok(Some(caveats))
    }

    /// Adds to each command in `now` its profile of `event`, which is in this `column`.
    pub fn profile_all(
        &self,
        now: &mut Baseline,
        (column, event): (usize, Event),
        signals: &mut Signals,
    ) -> Result<()> {
        let sampler = Sampler::new(event)?;
        for (job, runs) in self.jobs.iter().zip(&mut now.commands) {
            let (total, time) = (
                Sample::of(&runs.counts[column]),
                Sample::of(&runs.resources["cpu-time"]),
            );
            let profile = sampler.profile(job, total.rounded_mean(), time.mean / 1e9, signals);
            runs.profile = Some(profile.with_context(|| format!("for '{}'", runs.title()))?);
        }
        Ok(())
    }
}
