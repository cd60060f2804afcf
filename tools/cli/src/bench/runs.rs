// SPDX-License-Identifier: GPL-2.0

//! Running the commands in turn, as alike as they can be made, and counting each run.

use super::{
    baseline::{Baseline, Conditions, Runs},
    parts,
};
use crate::{
    cli::Bench,
    events::Labelled,
    function::{self, Function},
    module::{Module, Scope, Settings, Target},
    output,
    process::{self, describe_signal, Ending, Running, Signals, User},
    spans::{self, Spans},
    text::{escape, quoted},
};
use anyhow::{anyhow, bail, ensure, Context, Result};
use nix::sys::personality::{self, Persona};
use std::{
    collections::HashMap,
    env,
    ffi::{OsStr, OsString},
    io,
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::Path,
    process::{Command, Stdio},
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

pub struct Runner<'a> {
    options: &'a Bench,
    events: &'a [Labelled],
    /// The words of each command.
    commands: Vec<Vec<OsString>>,
    /// The functions of `--function`, in each command's program.
    functions: Vec<Vec<Function>>,
    user: Option<User>,
    /// The environment variables that the commands don't get.
    hidden: Vec<OsString>,
    conditions: Conditions,
}

impl<'a> Runner<'a> {
    /// Finds the commands, and turns off address randomisation for this process's children.
    pub fn new(options: &'a Bench, events: &'a [Labelled]) -> Result<Self> {
        let commands: Vec<_> = options
            .commands
            .iter()
            .map(|command| words_of(command))
            .collect::<Result<_>>()?;
        let functions = commands
            .iter()
            .enumerate()
            .map(|(index, words)| functions_of(options, index, &words[0]))
            .collect::<Result<_>>()?;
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
        Ok(Self {
            options,
            events,
            commands,
            functions,
            user,
            hidden,
            conditions,
        })
    }

    /// What has been done about noise, in sentences for the report.
    fn notes(&self) -> Vec<String> {
        let Bench { repeat, warmup, .. } = self.options;
        let mut notes = vec![
            format!("Runs of each command, in turn: {warmup} to warm up, and {repeat} counted."),
            match self.conditions.random_addresses {
                false => "Address randomisation was off.".into(),
                true => "Address randomisation could not be turned off, which adds noise.".into(),
            },
        ];
        notes.extend(
            self.options
                .clear_env
                .then(|| "The environment had only PATH.".into()),
        );
        let in_shell = (1..)
            .zip(&self.commands)
            .filter(|(_, words)| SHELLS.iter().any(|&shell| words[0] == shell));
        notes.extend(in_shell.map(|(number, _)| {
            format!("Command {number} ran in a shell, whose work is in its counts.")
        }));
        notes
    }

    fn execute(&self, words: &[OsString], signals: &mut Signals) -> Result<Ending> {
        // Standard output is the report's.
        let output = || match self.options.show_output {
            true => Stdio::from(io::stderr()),
            false => Stdio::null(),
        };
        let arrange = |command: &mut Command| {
            // After `env_clear` the standard library would fork, and the command's count would
            // include freeing a copy of this process.
            for name in &self.hidden {
                command.env_remove(name);
            }
            command
                .stdin(Stdio::null())
                .stdout(output())
                .stderr(output());
        };
        signals.finish(&mut Running::start_with(
            words,
            self.user.as_ref(),
            arrange,
        )?)
    }

    /// The counts of a run that has ended so, if they are fit to compare.
    fn counts_of(&self, target: &Target<'_>, ending: Ending) -> Result<Vec<u64>> {
        let remedy = if self.options.show_output {
            ""
        } else {
            "; add --show-output to see what it said"
        };
        match ending {
            Ending::SUCCESS => {}
            Ending::Code(status) => bail!("it failed with exit status {status}{remedy}"),
            Ending::Signal(number) => bail!(
                "it was ended by a signal ({}){remedy}",
                describe_signal(number)
            ),
        }
        if let Some(row) = target.threads()?.iter().find(|row| !row.has_exited) {
            bail!(
                "it left {} running, so its counts depend on timing; have it wait for its children",
                escape(&row.name)
            );
        }
        for kind in target.by_kind()? {
            if let Some((event, _)) = self
                .events
                .iter()
                .zip(&kind.counts)
                .find(|(_, count)| count.is_none())
            {
                bail!("{event} is not counted on {}, so work there would be missed; choose an event that every kind of core has", kind.kind);
            }
        }
        let totals = target.checked_totals()?.trusted()?;
        ensure!(totals.get("stopped").is_none(), "one of its programs gained privilege or may not be read, and was not counted; use sudo");
        for Labelled { label, event } in self.events {
            ensure!(!totals.is_unproven(event), "{label} has never been seen to count here, so its zero proves nothing; choose another event");
        }
        totals.counts(&target.events)
    }

    /// Makes all the runs, and returns them with the report's notes. Returns `None` if a signal has asked
    /// this process to end.
    pub fn run_all(
        &self,
        module: &Module,
        signals: &mut Signals,
    ) -> Result<Option<(Baseline, Vec<String>)>> {
        let Bench {
            repeat,
            warmup,
            mode,
            commands: texts,
            ..
        } = self.options;
        let settings = Settings {
            regions: true,
            ..(*mode).into()
        };
        let texts: Vec<_> = texts
            .iter()
            .map(|text| escape(text.as_bytes().trim_ascii()))
            .collect();
        let mut results = vec![Vec::new(); texts.len()];
        let bar = output::progress((warmup + repeat) * texts.len() as u32);
        // Each run has a new target. The last is kept until then, so that the counters stay taken.
        let mut _previous = None;
        for round in 0..warmup + repeat {
            for (index, words) in self.commands.iter().enumerate() {
                let target = module.add_labelled(Scope::commands(), self.events, settings)?;
                _previous = None;
                spans::probe(&target, &self.functions[index])?;
                let ending = self.execute(words, signals)?;
                if signals.forward_pending(None) {
                    return Ok(None);
                }
                let spans = Spans::read(&target, &self.functions[index])?;
                let counts = self
                    .counts_of(&target, ending)
                    .map_err(|error| anyhow!("cannot measure '{}': {error:#}", texts[index]))?;
                results[index].extend((round >= *warmup).then_some((counts, spans)));
                _previous = Some(target);
                bar.inc(1);
            }
        }
        let (mut all, mut notes) = (Vec::new(), self.notes());
        for (number, (command, results)) in (1..).zip(texts.into_iter().zip(results)) {
            let (counts, spans): (Vec<_>, Vec<_>) = results.into_iter().unzip();
            let mut on_spans = spans::notes(&self.functions[number - 1], spans.iter());
            on_spans.extend(parts::on_left_out(&spans));
            ensure!(
                !self.options.gate_parts || spans.iter().all(Spans::is_whole),
                "--gate-parts cannot trust the totals of command {number}: {}",
                on_spans.join("; ")
            );
            notes.extend(
                on_spans
                    .iter()
                    .map(|note| format!("In command {number}, {note}.")),
            );
            all.push(Runs {
                command,
                counts: (0..self.events.len())
                    .map(|event| counts.iter().map(|run| run[event]).collect())
                    .collect(),
                parts: parts::of_runs(&spans, self.events),
            });
        }
        Ok(Some((
            Baseline::new(self.conditions, self.events, all),
            notes,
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
