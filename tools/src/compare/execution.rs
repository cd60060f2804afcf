// SPDX-License-Identifier: GPL-2.0

//! Counting a workload with both tools.

use super::perf::{Perf, Workload};
use crate::{
    abi::{event::Event, limits::DEFAULT_RING_KIB},
    cli::Mode,
    module::{
        log::{Body, Log, Record, Sink},
        Module, Scope, Settings, Target,
    },
    process::{Ending, Running, Signals},
    scratch,
};
use anyhow::Result;
use std::{collections::HashMap, process::Command};

/// How the two tools count.
#[derive(Clone, Copy)]
pub enum Way<'a> {
    /// The same execution.
    Together(&'a Perf),
    /// An execution each.
    Apart(&'a Perf),
    /// pmccount alone.
    Alone,
}

/// What the tools made of one execution.
pub struct Sample {
    pub ours: Vec<u64>,
    /// Empty if perf did not count.
    pub perf: Vec<u64>,
    pub threads: u64,
    pub switches: u64,
    /// The switches from one of the workload's threads straight to another, if that is known. perf
    /// leaves its counters running through those.
    pub handovers: Option<u64>,
    pub ending: Ending,
}

#[derive(Default)]
struct Handovers {
    /// When each CPU's last slice ended.
    ends: HashMap<u32, u64>,
    count: u64,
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

fn sample(target: Target<'_>, perf: Vec<u64>, ending: Ending) -> Result<Sample> {
    let totals = target.checked_totals()?.trusted()?;
    // Ended threads past the module's limit share a row, but each process is still counted.
    let threads = (target.threads()?.len() as u64).max(totals.number("children")?);
    Ok(Sample {
        ours: totals.counts(&target.events)?,
        perf,
        threads,
        switches: totals.number("switches")?,
        handovers: None,
        ending,
    })
}

/// Counts `events` of `workload`.
pub fn count(
    module: &Module,
    signals: &mut Signals,
    way: Way<'_>,
    events: &[Event],
    workload: Workload<'_>,
) -> Result<Sample> {
    match way {
        Way::Together(perf) => {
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
                ..sample(target, counts, ending)?
            })
        }
        Way::Apart(perf) => {
            let (counts, first, ()) = perf.stat(events, workload, signals, |_| Ok(()))?;
            // perf starts this one too, since an exec costs more the larger its parent is.
            let (_, second, target) = perf.stat(&[], workload, signals, |pid| {
                module.add(Scope::CommandsOf(pid), events, Settings::default())
            })?;
            sample(target, counts, first.or(second))
        }
        Way::Alone => {
            let target = module.add(Scope::commands(), events, Settings::default())?;
            let mut command = Command::new(&workload.words[0]);
            workload.connect(command.args(&workload.words[1..]), &scratch::file()?)?;
            let ending = signals.finish(&mut Running::spawn(&mut command)?)?;
            sample(target, Vec::new(), ending)
        }
    }
}
