// SPDX-License-Identifier: GPL-2.0

//! Counts one run of a workload with both tools.

use super::{
    perf::{Perf, Workload},
    set_id::SetIdWatch,
};
use crate::scratch;
use anyhow::Result;
use pmccount_client::{
    abi::{event::Event, limits::DEFAULT_RING_KIB},
    log::{Body, Log, Record, Sink},
    process::{Ending, Input, Signals},
    text::escape,
    About, Caveat, CaveatCode, Counting, Meter, Mode, Module, Request, Row, Split, Subject,
};
use std::collections::HashMap;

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
    pub caveats: Vec<Caveat>,
    pub ending: Ending,
}

/// What the switch log tells of a run.
#[derive(Default)]
struct Timeline {
    /// When each CPU's last slice ended.
    ends: HashMap<u32, u64>,
    /// How many slices began just as the CPU's previous slice ended.
    handovers: u64,
    /// When each process's first slice began, and its last ended.
    lives: HashMap<u32, (u64, u64)>,
    /// Whether the log dropped records, which leaves the rest incomplete.
    has_gaps: bool,
}

impl Timeline {
    /// Whether the process of any of `threads` ran after the first of them, the command, had ended.
    fn is_command_outlived(&self, threads: &[Row]) -> bool {
        let lives = || {
            threads
                .iter()
                .filter_map(|row| self.lives.get(&(row.id as u32)))
        };
        lives()
            .min()
            .is_some_and(|&(_, end)| lives().any(|&(_, last)| last > end))
    }
}

impl Sink for Timeline {
    fn put(&mut self, record: &Record) -> Result<()> {
        let last_end = self.ends.insert(record.cpu, record.time);
        match &record.body {
            Body::Slice(slice) => {
                let began = record.time.saturating_sub(slice.ran);
                self.handovers += u64::from(last_end == Some(began));
                let (first, last) = self.lives.entry(slice.pid).or_insert((began, record.time));
                (*first, *last) = (began.min(*first), record.time.max(*last));
            }
            Body::Dropped(_) => self.has_gaps = true,
        }
        Ok(())
    }
}

/// Reads the final result of `counting`, and puts it beside perf's counts.
fn sample(
    mut counting: Counting,
    perf: Vec<u64>,
    ending: Ending,
    watch: Option<SetIdWatch>,
    timeline: Option<Timeline>,
) -> Result<Sample> {
    let mut result = counting.finish()?;
    let threads = counting.read_by(Split::ByThread)?.rows;
    let mut set_id_execs = watch.into_iter().flat_map(SetIdWatch::finish);
    if let Some(row) =
        set_id_execs.find_map(|pid| threads.iter().find(|row| row.id == u64::from(pid)))
    {
        let sentence = format!(
            "perf stopped counting process {} ('{}') when it executed a set-user-ID or set-group-ID program, \
             as Linux makes it do; pmccount went on counting that process and its children",
            row.id,
            escape(&row.name)
        );
        result.caveats.push(Caveat::new(
            CaveatCode::StoppedAtExec,
            About::Everything,
            sentence,
        ));
    }
    // perf takes a while to exit, and in that time a child may end that it has stopped counting.
    if timeline
        .as_ref()
        .is_some_and(|timeline| timeline.is_command_outlived(&threads))
    {
        let sentence = "a child ran after the command had ended, and the two tools stopped counting it at different times";
        result.caveats.push(Caveat::new(
            CaveatCode::ChildrenRunning,
            About::Everything,
            sentence,
        ));
    }
    Ok(Sample {
        ours: result.totals()?,
        perf,
        // Past the module's limit, exited threads share rows. `children` has no such limit.
        threads: (threads.len() as u64).max(result.children),
        switches: result.switches,
        handovers: timeline.map(|timeline| timeline.handovers),
        caveats: result.caveats,
        ending,
    })
}

/// Counts `events` of `workload`. `input` is what it reads, if it is the user's command.
pub fn count(
    module: &Module,
    signals: &mut Signals,
    method: Method<'_>,
    events: &[Event],
    (workload, input): (Workload<'_>, &mut Input),
) -> Result<Sample> {
    let start = |subject, mode| {
        let events = events.iter().copied().map(Into::into).collect();
        Meter::new(
            module,
            Request {
                subject,
                mode,
                ..Request::new(events)
            },
        )?
        .start()
    };
    // pmccount's own programs are not set-ID, and without perf nothing stops.
    let is_watched = workload.input.is_none() && !matches!(method, Method::Alone);
    let watch = if is_watched {
        SetIdWatch::start()
    } else {
        None
    };
    input.rewind()?;
    match method {
        Method::Together(perf) => {
            let log = Log::start(module, DEFAULT_RING_KIB).ok();
            let reader = log
                .map(|log| log.read_into(Timeline::default()))
                .transpose()?;
            let counted = perf.stat(events, workload, signals, |pid| {
                start(Subject::CommandsOf(pid), Some(Mode::Shared))
            });
            let found = reader.map(|reader| reader.finish()).transpose()?;
            let (counts, ending, counting) = counted?;
            sample(
                counting,
                counts,
                ending,
                watch,
                found.filter(|found| !found.has_gaps),
            )
        }
        Method::Apart(perf) => {
            let (counts, first, ()) = perf.stat(events, workload, signals, |_| Ok(()))?;
            input.rewind()?;
            // perf starts pmccount's execution too. An exec frees the address space that it
            // inherited, so its count depends on the size of the parent.
            let (_, second, counting) = perf.stat(&[], workload, signals, |pid| {
                start(Subject::CommandsOf(pid), None)
            })?;
            sample(counting, counts, first.or(second), watch, None)
        }
        Method::Alone => {
            let counting = start(Subject::Commands, None)?;
            let launch = workload.launch(Vec::new(), &scratch::file()?)?;
            let ending = signals.finish(&mut launch.start()?)?;
            sample(counting, Vec::new(), ending, watch, None)
        }
    }
}
