// SPDX-License-Identifier: GPL-2.0

//! Running the commands in turn, as alike as they can be made, and counting each run.

use super::{
    baseline::{Baseline, Conditions, Runs},
    parts,
};
use crate::{cli::Bench, descriptors::inherited_file, output};
use anyhow::{bail, Context, Result};
use nix::sys::personality::{self, Persona};
use pmccount_client::{
    process::{self, describe_signal, Ending, Launch, Signals, Stream, User},
    text::{escape, quoted},
    Caveat, Function, Job, Measurement, Meter,
};
use pmccount_probe_sites as function;
use std::{
    collections::HashMap,
    env,
    ffi::{OsStr, OsString},
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::Path,
};

/// A command with any of these needs a shell, as does one that starts by setting a variable.
const SHELL_CHARACTERS: &[u8] = b"|&;<>()$`*?[#~\n";

const SHELLS: [&str; 2] = ["/bin/sh", "/bin/bash"];

/// The words to execute for `command`. A shell is used only where it is needed, since its work would
/// be counted and would hide part of a change.
fn words_of(command: &OsStr) -> Result<Vec<OsString>> {
    let text = command.as_bytes().trim_ascii();
    let through_shell = || {
        // Any part that fails has to fail the command. An older dash has no `pipefail`.
        let shell: &[&str] = match (text.contains(&b'|'), Path::new(SHELLS[1]).exists()) {
            (false, _) => &[SHELLS[0], "-ec"],
            (true, has_bash) => &[SHELLS[usize::from(has_bash)], "-o", "pipefail", "-ec"],
        };
        shell
            .iter()
            .map(OsString::from)
            .chain([OsStr::from_bytes(text).into()])
            .collect()
    };
    if text.iter().any(|byte| SHELL_CHARACTERS.contains(byte)) {
        return Ok(through_shell());
    }
    let words = shlex::bytes::split(text)
        .with_context(|| format!("the command {} ends inside quotes", quoted(command)))?;
    if words.first().context("a command is empty")?.contains(&b'=') {
        return Ok(through_shell());
    }
    let words: Vec<_> = words.into_iter().map(OsString::from_vec).collect();
    process::find_program(&words[0])
        .context("give each command, with its arguments, in one pair of quotes")?;
    Ok(words)
}

/// Looks up the functions of `--function` for the command with this `index`, which runs `program`.
fn functions_of(options: &Bench, index: usize, program: &OsStr) -> Result<Vec<Function>> {
    let files = match options.object.get(index).or(options.object.first()) {
        _ if options.function.is_empty() => Vec::new(),
        Some(file) => vec![file.clone()],
        None if SHELLS.iter().any(|&shell| program == shell) => {
            bail!(
                "command {} needs a shell, so its program is not known; name that with --object",
                index + 1
            )
        }
        None => function::files_of_program(&process::find_program(program)?),
    };
    function::find_all(&options.function, &files)
}

/// The runs of all the commands, and the caveats of each command.
pub type Results = (Baseline, Vec<Vec<Caveat>>);

pub struct Runner<'a> {
    options: &'a Bench,
    /// One for each command.
    jobs: Vec<Job>,
    conditions: Conditions,
    /// How many runs of each command have been made to warm up, and how many have been counted.
    rounds: [u32; 2],
}

impl<'a> Runner<'a> {
    /// Finds the commands, and turns off address randomisation for this process's children.
    pub fn new(options: &'a Bench) -> Result<Self> {
        let user = User::of_sudo(options.as_user)?;
        let mut environment: HashMap<_, _> = env::vars_os().collect();
        environment.extend(
            user.iter()
                .flat_map(User::variables)
                .map(|(name, value)| (name.into(), value)),
        );
        let hidden = environment
            .keys()
            .filter(|&name| options.clear_env && name != "PATH");
        let hidden: Vec<_> = hidden.cloned().collect();
        environment.retain(|name, _| !hidden.contains(name));
        let fixed = personality::get()
            .and_then(|persona| personality::set(persona | Persona::ADDR_NO_RANDOMIZE));
        let conditions = Conditions {
            random_addresses: fixed.is_err(),
            clear_env: options.clear_env,
            as_user: options.as_user,
            environment_bytes: environment
                .iter()
                .map(|(name, value)| (name.len() + value.len() + 2) as u64)
                .sum(),
        };
        // Standard output is the report's.
        let output = if options.show_output {
            Stream::File(inherited_file(2)?.into())
        } else {
            Stream::Null
        };
        let mut jobs = Vec::new();
        for (index, command) in options.commands.iter().enumerate() {
            let words = words_of(command)?;
            jobs.push(Job {
                functions: functions_of(options, index, &words[0])?,
                launch: Launch {
                    user: user.clone(),
                    hidden_variables: hidden.clone(),
                    streams: [Stream::Null, output.clone(), output.clone()],
                    ..Launch::new(words)
                },
                ..Job::default()
            });
        }
        Ok(Self {
            options,
            jobs,
            conditions,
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
            notes.push("The environment had only PATH.".into());
        }
        for (number, job) in (1..).zip(&self.jobs) {
            if SHELLS.iter().any(|&shell| job.launch.words[0] == shell) {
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

    /// Makes all the runs, unless a signal asks this process to end. A round that has a caveat which rules out
    /// a comparison is the last, and is reported even if it was to warm up.
    pub fn run_all(&mut self, mut meter: Meter, signals: &mut Signals) -> Result<Option<Results>> {
        let Bench {
            repeat,
            warmup,
            commands,
            gate_parts,
            ..
        } = self.options;
        let texts: Vec<_> = commands
            .iter()
            .map(|text| escape(text.as_bytes().trim_ascii()))
            .collect();
        let mut results = vec![Vec::new(); texts.len()];
        let bar = output::progress((warmup + repeat) * texts.len() as u32);
        for round in 0..warmup + repeat {
            let mut this_round = Vec::new();
            for (index, text) in texts.iter().enumerate() {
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
        let (mut all, mut caveats) = (Vec::new(), Vec::new());
        for (command, runs) in texts.into_iter().zip(results) {
            let totals = runs
                .iter()
                .map(Measurement::totals)
                .collect::<Result<Vec<_>>>()?;
            let of_event = |index| totals.iter().map(|run| run[index]).collect();
            all.push(Runs {
                command,
                counts: (0..meter.columns().len()).map(of_event).collect(),
                parts: parts::of_runs(&runs),
            });
            caveats.push(Measurement::caveats_of_all(&runs));
        }
        Ok(Some((
            Baseline::new(self.conditions, meter.columns(), all),
            caveats,
        )))
    }
}

#[test]
fn a_shell_is_used_only_where_it_is_needed() {
    let words = |command: &str| {
        words_of(command.as_ref())
            .map(|words| words.join("|".as_ref()))
            .ok()
    };
    assert_eq!(
        words("  ls -l 'a b'  c\\ d --x=1\r\n").unwrap(),
        "ls|-l|a b|c d|--x=1"
    );
    for command in ["ls >x", "A=1 ls", "ls *", "ls; ls", "ls $HOME"] {
        assert_eq!(words(command).unwrap(), *format!("/bin/sh|-ec|{command}"));
    }
    assert_eq!(
        ["", " ", "ls 'a", "no-such-program"].map(words),
        [None, None, None, None]
    );
}
