// SPDX-License-Identifier: GPL-2.0

//! `pmccount stat` and `pmccount perf stat`, which count a command, running tasks or CPUs.
//!
//! The two are one implementation, in three parts:
//!
//! - **Options.** `manner` says which of the two this is. `subject`, `cgroups` and `topology` work out what to
//!   count, `split` which lines there are, `wanted` which events, and `plan` which of those fit in each run of the command.
//! - **Counting.** `runner` goes through the passes. `job` adds the targets for each, and `session` follows the run to its end, with
//!   `control` for a program that turns counting on and off. The result is a `reading`.
//! - **Output.** `table` and `span_table` turn readings into an `entry` for each line, `layout` turns entries into
//!   text, and `report` puts them together with the `notes`.

mod cgroups;
mod control;
mod cpu_time;
mod entry;
mod job;
mod layout;
mod manner;
mod mean;
mod notes;
mod plan;
mod reading;
mod report;
mod runner;
mod session;
mod span_table;
mod split;
mod subject;
mod table;
mod topology;
mod wanted;

pub use manner::Manner;

use crate::{
    cli::Stat,
    events::{Software, Source},
    function::{self, Function},
    module::{files::untrusted, Module},
    output::{self, say, say_plainly},
    process::{self, Ending, Role, Signals, User},
};
use anyhow::{ensure, Result};
use control::Control;
use job::Job;
use manner::Mistake;
use plan::{Fate, Plan};
use report::Report;
use runner::Runner;
use session::Session;
use subject::Subject;
use wanted::Wanted;

/// Checks that the command exists, and looks up the functions of `--function`.
fn find_functions(options: &Stat, processes: &[u32]) -> Result<Vec<Function>> {
    let program = options
        .subject
        .command
        .first()
        .map(|name| process::find_program(name))
        .transpose()?;
    if options.function.is_empty() {
        return Ok(Vec::new());
    }
    ensure!(
        processes.len() <= 1,
        "--function counts one process; give -p one PID"
    );
    let files = match (&options.object, processes.first()) {
        (Some(file), _) => vec![file.clone()],
        (None, Some(&pid)) => function::files_of_process(pid)?,
        (None, None) => program
            .iter()
            .flat_map(|program| function::files_of_program(program))
            .collect(),
    };
    function::find_all(&options.function, &files)
}

/// Says what each event stands for, or why it is not counted.
fn explain(plan: &Plan) {
    for (Wanted { label, source, .. }, fate) in &plan.events {
        match (fate, source) {
            (Fate::LeftOut(_, why) | Fate::NoRoom(why), _) => {
                say(format_args!("{label} is not counted: {why}"))
            }
            (Fate::Pass(pass), Source::Hardware(event)) => {
                say(format_args!("{label} is {event}, in pass {}", pass + 1))
            }
            (Fate::Pass(_), _) => say(format_args!("{label} takes no counter")),
        }
    }
}

/// The exit status in perf's manner, which also names the signal that has killed the command.
fn perfs_ending(ending: Ending, options: &Stat, signals: &Signals) -> Ending {
    match (ending, options.subject.command.first(), signals.last) {
        (Ending::Signal(number), Some(program), last) => {
            say_plainly(format_args!(
                "{}: {}",
                crate::text::escape(program.as_encoded_bytes()),
                process::describe_signal(number)
            ));
            last.map_or(Ending::Code(128 + number), Ending::Signal)
        }
        (_, None, Some(number)) => Ending::Signal(number),
        _ => ending,
    }
}

pub fn run(options: &Stat, manner: Manner) -> Result<Ending> {
    manner.check(options)?;
    let user = User::of_sudo(options.as_user)?;
    let subject = &Subject::of(options)?;
    let mut wanted = Wanted::all(options, manner, subject.is_cpus())?;
    if options.what.cgroup.len() > wanted.len().max(1) {
        let remedy = "-G has more names than -e has events; to count every event in each cgroup, use --for-each-cgroup";
        return Err(Mistake::Cgroup(remedy.into()).into());
    }
    let control = options
        .when
        .control
        .as_deref()
        .map(Control::open)
        .transpose();
    let control = control.map_err(|error| Mistake::Options(format!("{error:#}")))?;
    let module = (!options.null).then(Module::open).transpose()?;
    if module.as_ref().is_some_and(|module| module.is_unprivileged) {
        Wanted::confine_to_user_mode(&mut wanted);
    }
    let functions = &find_functions(options, subject.tasks().0)?;
    let (plan, held) = match &module {
        Some(module) => Plan::fit(module, options.subject.mode.into(), wanted, options.passes)?,
        None => (Plan::untried(wanted), None),
    };
    if options.output.verbose != 0 {
        explain(&plan);
    }
    // The anchor's target stays throughout, so that the module does not stop between passes.
    let (_anchor, held) = if options.passes {
        (held, None)
    } else {
        (None, held)
    };
    let job = Job {
        options,
        subject,
        module: module.as_ref(),
        plan: &plan,
        functions,
        // perf's reports have no place for regions.
        regions: manner == Manner::Native,
    };
    let first = job.prepare(0, held)?;
    let subject_note = subject.note_on_children();

    // Opening a FIFO can wait for ever, so signals are not caught before then.
    let report = Report::open(options, manner, subject, &plan, functions)?;
    let signals = &mut Signals::catch(Role::of(
        &options.subject.command,
        matches!(subject, Subject::Command),
    ))?;
    let is_cpu_time = |(each, _): &(Wanted, Fate)| {
        matches!(
            each.source,
            Source::Software(Software::UserTime | Software::SystemTime)
        )
    };
    let needs_cpu_time = plan.events.iter().any(is_cpu_time);
    let session = Session {
        options,
        subject,
        module: job.module,
        functions,
        report,
        control,
        user,
        needs_cpu_time,
    };
    let mut runner = Runner::new(job, session, first);
    loop {
        let count = options.when.repeat.unwrap_or(1).max(1);
        let bar = output::progress(if manner == Manner::Native { count } else { 1 });
        let (runs, mut ending) =
            crate::repeat::repeat(count, &bar, signals, |_, signals| runner.run(signals))?;
        drop(bar);
        if manner == Manner::Perf {
            ending = perfs_ending(ending, options, signals);
        }
        let notes = subject_note
            .iter()
            .cloned()
            .chain(subject.note_on_removed_cgroups())
            .chain(notes::on_survivors(runner.survivors))
            .collect();
        // With `-r 0`, perf prints each run and goes on until it is interrupted.
        let goes_on = options.when.repeat == Some(0) && !signals.interrupted;
        if !goes_on {
            runner.previous = None;
        }
        runner.session.report.totals(&runs, notes)?;
        match runs
            .iter()
            .flatten()
            .find_map(|reading| reading.flaw.as_ref())
        {
            Some(reason) => return Err(untrusted(reason)),
            None if !goes_on => return Ok(ending),
            None => {}
        }
    }
}
