// SPDX-License-Identifier: GPL-2.0

//! Counts one run of a workload with both tools.

use super::{
    perf::{Perf, Workload},
    set_id::SetIdWatch,
};
use crate::{
    abi::{event::Event, limits::DEFAULT_RING_KIB},
    cli::Mode,
    module::{
        log::{Body, Log, Record, Sink},
        Module, Scope, Settings, Target,
    },
    process::{Ending, Running, Signals},
    scratch,
    text::escape,
};
use anyhow::Result;
use std::{collections::HashMap, process::Command};

/// How the two tools count.
#[derive(Clone, Copy)]
pub enum Method<'a> {
    /// Both tools count the same execution, with pmccount in shared mode.
    Together(&'a Perf),
    /// Each tool counts an execution of its own.
    Apart(&'a Perf),
    /// Only pmccount counts.
    Alone,
}

/// The tools' counts of one run.
pub struct Sample {
    /// pmccount's counts, in the order of the events.
    pub ours: Vec<u64>,
    /// perf's counts, or none if perf did not count.
    pub perf: Vec<u64>,
    pub threads: u64,
    pub switches: u64,
    /// The context switches from one of the workload's threads directly to another, through which
    /// perf leaves its counters running. `None` if the switch log could not tell.
    pub handovers: Option<u64>,
    /// The first process that perf stopped counting, because it executed a set-ID program.
    pub set_id_exec: Option<String>,
    pub ending: Ending,
}

/// Counts handovers in the switch log: slices that begin just as the CPU's previous slice ends.
#[derive(Default)]
struct Handovers {
    /// When each CPU's last slice ended.
    ends: HashMap<u32, u64>,
    count: u64,
    /// Whether the log dropped records, which makes `count` too low.
    has_gaps: bool,
}

impl Sink for Handovers {
    fn put(&mut self, record: &Record) -> Result<()> {
        let last_end = self.ends.insert(record.cpu, record.time);
        match &record.body {
            Body::Slice(slice) => {
                self.count +=
                    u64::from(last_end.is_some() && last_end == record.time.checked_sub(slice.ran))
            }
            Body::Dropped(_) => self.has_gaps = true,
        }
        Ok(())
    }
}

/// Reads the final result of `target`, and puts it beside perf's counts.
fn sample(
    target: Target<'_>,
    perf: Vec<u64>,
    ending: Ending,
    watch: Option<SetIdWatch>,
) -> Result<Sample> {
    let totals = target.checked_totals()?.trusted()?;
    let rows = target.threads()?;
    let set_id_exec = watch
        .into_iter()
        .flat_map(SetIdWatch::finish)
        .find_map(|pid| {
            let row = rows.iter().find(|row| row.tid == u64::from(pid))?;
            Some(format!("process {pid} ('{}')", escape(&row.name)))
        });
    // Past the module's limit, exited threads share one row. `children` has no such limit.
    let threads = (rows.len() as u64).max(totals.number("children")?);
    Ok(Sample {
        ours: totals.counts(&target.events)?,
        perf,
        threads,
        switches: totals.number("switches")?,
        handovers: None,
        set_id_exec,
        ending,
    })
}

/// Counts `events` of `workload`.
pub fn count(
    module: &Module,
    signals: &mut Signals,
    method: Method<'_>,
    events: &[Event],
    workload: Workload<'_>,
) -> Result<Sample> {
    // pmccount's own programs are not set-ID, and without perf nothing stops.
    let is_watched = workload.input.is_none() && !matches!(method, Method::Alone);
    let watch = is_watched.then(SetIdWatch::start).flatten();
    match method {
        Method::Together(perf) => {
            let log = Log::start(module, DEFAULT_RING_KIB)
                .ok()
                .map(|log| log.read_into(Handovers::default()))
                .transpose()?;
            let counted = perf.stat(events, workload, signals, |pid| {
                module.add(Scope::CommandsOf(pid), events, Some(Mode::Shared).into())
            });
            let handovers = log
                .map(|log| log.finish())
                .transpose()?
                .filter(|found| !found.has_gaps)
                .map(|found| found.count);
            let (counts, ending, target) = counted?;
            Ok(Sample {
                handovers,
                ..sample(target, counts, ending, watch)?
            })
        }
        Method::Apart(perf) => {
            let (counts, first, ()) = perf.stat(events, workload, signals, |_| Ok(()))?;
            // perf starts pmccount's execution too. An exec frees the address space that it
            // inherited, so its count depends on the size of the parent.
            let (_, second, target) = perf.stat(&[], workload, signals, |pid| {
                module.add(Scope::CommandsOf(pid), events, Settings::default())
            })?;
            sample(target, counts, first.or(second), watch)
        }
        Method::Alone => {
            let target = module.add(Scope::commands(), events, Settings::default())?;
            let mut command = Command::new(&workload.words[0]);
            workload.connect(command.args(&workload.words[1..]), &scratch::file()?)?;
            let ending = signals.finish(&mut Running::spawn(&mut command)?)?;
            sample(target, Vec::new(), ending, watch)
        }
    }
}
