// SPDX-License-Identifier: GPL-2.0

//! What happens before and after each run: `--pre`, `--sync`, adding the targets, and `--post`.

use super::{
    plan::{suggest_passes, Plan},
    subject::Subject,
};
use crate::{
    cli::Stat,
    function::Function,
    module::{Module, Refused, Scope, Settings, Target},
    output::say,
    process::Running,
    spans,
};
use anyhow::{ensure, Context, Result};
use rustix::io::Errno;
use std::{ffi::OsStr, process::Command, time::Instant};

/// Sets up runs.
pub struct Job<'a> {
    pub options: &'a Stat,
    pub subject: &'a Subject,
    pub module: Option<&'a Module>,
    pub plan: &'a Plan,
    pub functions: &'a [Function],
    /// Whether the report has a place for regions.
    pub regions: bool,
}

/// A run that is ready to start.
#[derive(Default)]
pub struct Ready<'a> {
    pub targets: Vec<Target<'a>>,
    /// With `-i`, the command's process. It waits before its exec.
    pub held: Option<Running>,
    /// When the targets began to count, unless they wait for the command.
    pub counting_since: Option<Instant>,
}

fn run_in_shell(flag: &str, script: &OsStr) -> Result<()> {
    let status = Command::new("/bin/sh").arg("-c").arg(script).status();
    let status = status.with_context(|| format!("cannot run /bin/sh for {flag}"))?;
    ensure!(
        status.success(),
        "the command of {flag} failed, with {status}"
    );
    Ok(())
}

impl<'a> Job<'a> {
    /// Gets ready for one run of `pass`.
    ///
    /// Each run has new targets, so that children left over from the last run aren't counted.
    /// `previous` keeps the module counting until the first of them has been added.
    pub fn prepare(&self, pass: usize, mut previous: Option<Target<'a>>) -> Result<Ready<'a>> {
        let Stat { when, what, .. } = self.options;
        if let Some(script) = &when.pre {
            run_in_shell("--pre", script)?;
        }
        if when.sync {
            rustix::fs::sync();
        }
        let Some(module) = self.module else {
            return Ok(Ready::default());
        };
        let is_alone = what.no_inherit && matches!(self.subject, Subject::Command);
        let held = is_alone
            .then(|| Running::hold(&self.options.subject.command))
            .transpose()?;
        let scopes = match held.as_ref().and_then(Running::child_pid) {
            Some(pid) => vec![Scope::NextProgramOf(pid)],
            None => self.subject.scopes(!what.no_inherit),
        };
        // A marker that gets no answer silences its whole process, and a region cannot be paused.
        let is_whole = matches!(self.subject, Subject::Command)
            && !is_alone
            && when.control.is_none()
            && when.delay.unwrap_or(0) == 0;
        let settings = Settings {
            details: true,
            regions: self.regions && is_whole,
            splits_interrupts: self.options.irq,
            is_paused: when.delay.is_some_and(|delay| delay != 0),
            ..self.options.subject.mode.into()
        };
        let events = self.plan.labelled(pass);
        let mut targets = Vec::new();
        for (index, &scope) in scopes.iter().enumerate() {
            let has_others = !targets.is_empty() || index + 1 < scopes.len();
            match module.add_labelled(scope, &events, settings) {
                Ok(target) => targets.push(target),
                // With `-i`, each of a process's threads is a target, and some may have just exited.
                Err(error) if what.no_inherit && has_others && Refused::is(&error, Errno::SRCH) => {
                }
                Err(error) => return Err(suggest_passes(error)),
            }
            previous.take_if(|_| !targets.is_empty());
        }
        ensure!(
            !targets.is_empty(),
            "the process has exited; give one that is running"
        );
        spans::probe(&targets[0], self.functions)?;
        let counting_since = (!matches!(self.subject, Subject::Command)).then(Instant::now);
        Ok(Ready {
            targets,
            held,
            counting_since,
        })
    }

    /// Finishes a run that has succeeded. As in perf, a failure of `--post` changes nothing.
    pub fn finish(&self) {
        if let Some(Err(error)) = self
            .options
            .when
            .post
            .as_ref()
            .map(|script| run_in_shell("--post", script))
        {
            say(format_args!("{error:#}"));
        }
    }
}
