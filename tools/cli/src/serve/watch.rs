// SPDX-License-Identifier: GPL-2.0

//! Keeps the whole machine counted, with as many of the events as it can have.

use crate::output::say;
use anyhow::{bail, Result};
use pmccount_client::{
    events::Unknown, topology::Level, Cause, Caveat, CaveatCode, Column, Counting, Measurement,
    Meter, Missing, Mode, Module, ReadTime, Request, Split,
};
use std::time::{Duration, Instant};

/// The time between tries for a counter that someone else has had.
const RETRY_INTERVAL: Duration = Duration::from_secs(10);

/// What has been counted from one reading to the next.
pub struct Interval {
    pub by_cgroup: Measurement,
    pub by_cpu: Measurement,
}

/// One target, from its start to its end.
struct Stint {
    counting: Counting,
    /// Its last reading of the CPUs.
    last_cpus: Measurement,
    /// Whether it is in raw mode only because another program's target was there first.
    has_borrowed_mode: bool,
    last_retry: Instant,
    /// Why a new target would do better. It is started at the next reading, so that the gap is only as long as
    /// the restart.
    reason_to_end: Option<&'static str>,
}

pub struct Watch {
    pub module: Module,
    pub request: Request,
    pub read_time: ReadTime,
    /// The events that this machine has no name for.
    pub unknown: Unknown,
    /// There is none from when the counts become invalid until counting can start again.
    stint: Option<Stint>,
    /// What has become of each event, and the mode, in the latest stint.
    pub columns: Vec<Column>,
    pub mode: String,
    /// Whether each event has been seen to count.
    pub is_proven: Vec<bool>,
    pub caveats: Vec<Caveat>,
    pub restarts: u64,
    /// The last time at which nothing valid was being counted, since the start.
    pub last_gap: Option<Instant>,
    /// Why the last try to start a target failed, which has been said.
    last_refusal: Option<String>,
}

/// Fails with the reason, if there is one.
fn fail_at(flaw: Option<String>) -> Result<()> {
    match flaw {
        Some(flaw) => bail!(flaw),
        None => Ok(()),
    }
}

fn count_counted(columns: &[Column]) -> usize {
    columns.iter().filter(|column| column.pass.is_ok()).count()
}

impl Watch {
    pub fn start(module: Module, request: Request, unknown: Unknown) -> Result<Self> {
        for (label, why) in &unknown {
            say(format_args!("{label} is not counted: {why}"));
        }
        let mut watch = Self {
            is_proven: vec![false; request.events.len()],
            read_time: module.read_time()?,
            module,
            request,
            unknown,
            stint: None,
            columns: Vec::new(),
            mode: String::new(),
            caveats: Vec::new(),
            restarts: 0,
            last_gap: None,
            last_refusal: None,
        };
        watch.start_stint()?;
        Ok(watch)
    }

    fn start_stint(&mut self) -> Result<()> {
        let was_idle = self.module.live_targets()? == 0;
        let mut meter = Meter::new(&self.module, self.request.clone())?;
        let counting = meter.start()?;
        self.mode = counting.glance()?.mode;
        self.columns = meter.columns().into();
        for column in &self.columns {
            if let Err(why) = &column.pass {
                say(format_args!("{} is not counted: {why}", column.event));
            }
        }
        let is_raw_unasked = self.mode == "raw" && self.request.mode != Some(Mode::Raw);
        self.stint = Some(Stint {
            counting,
            last_cpus: Measurement::default(),
            has_borrowed_mode: is_raw_unasked && !(was_idle && self.module.live_targets()? == 1),
            last_retry: Instant::now(),
            reason_to_end: None,
        });
        Ok(())
    }

    /// What each context switch pays, if that is much.
    pub fn warning(&self) -> Option<String> {
        let is_read = |column: &&Column| column.pass.is_ok() && column.event.hardware().is_some();
        let events = self.columns.iter().filter(is_read).count();
        (self.read_time.is_slow() && events != 0).then(|| self.read_time.cost(events))
    }

    pub fn is_counting(&self) -> bool {
        self.stint.is_some()
    }

    /// Ends the target, and tries to start another. That leaves a gap.
    fn restart(&mut self, reason: &str) {
        say(format_args!("counting starts afresh: {reason}"));
        self.stint = None;
        self.restarts += 1;
        self.resume();
    }

    /// Tries to start a target, when there is none. The module refuses while another program's target
    /// keeps disturbed counters in use.
    fn resume(&mut self) {
        let refusal = self.start_stint().err().map(|error| format!("{error:#}"));
        if let Some(why) = refusal.as_ref().filter(|_| refusal != self.last_refusal) {
            say(format_args!("counting can't start yet: {why}"));
        }
        self.last_refusal = refusal;
        self.last_gap = Some(Instant::now());
    }

    /// Returns what `outcome` has, or else starts afresh.
    fn recover<T>(&mut self, outcome: Result<T>) -> Option<T> {
        let why = |error| format!("{error:#}; the counts since the last reading are left out");
        outcome.map_err(|error| self.restart(&why(error))).ok()
    }

    /// Reads the counts, which interrupts every CPU. Only those that a later check has vouched for are
    /// returned.
    pub fn read(&mut self) -> Option<Interval> {
        let outcome = self.stint.as_mut()?.read();
        let interval = self.recover(outcome)?;
        for (column, is_proven) in self.is_proven.iter_mut().enumerate() {
            *is_proven |= self.columns[column].pass.is_ok()
                && !interval.by_cpu.column_has(column, CaveatCode::Unproven);
        }
        self.caveats.clone_from(&interval.by_cpu.caveats);
        if let Some(reason) = self.stint.as_ref().and_then(|stint| stint.reason_to_end) {
            self.restart(reason);
        }
        Some(interval)
    }

    /// Starts afresh if the counts have become invalid, and returns whether it is time for a reading.
    pub fn look(&mut self) -> bool {
        if self.stint.is_none() {
            self.resume();
        }
        let outcome = self.needs_reading();
        self.recover(outcome).unwrap_or(false)
    }

    fn needs_reading(&mut self) -> Result<bool> {
        let Some(stint) = &mut self.stint else {
            return Ok(false);
        };
        let glance = stint.counting.glance()?;
        fail_at(glance.flaw)?;
        if stint.has_borrowed_mode && self.module.live_targets()? == 1 {
            stint.reason_to_end = Some("the program that chose raw mode has ended");
        }
        let lacks_counter = |column: &Column| matches!(column.pass, Err(Missing::NoCounter(_)));
        if self.columns.iter().any(lacks_counter) && stint.last_retry.elapsed() > RETRY_INTERVAL {
            stint.last_retry = Instant::now();
            let trial = Meter::new(&self.module, self.request.clone());
            if trial
                .is_ok_and(|trial| count_counted(trial.columns()) > count_counted(&self.columns))
            {
                stint.reason_to_end = Some("a counter has become free");
            }
        }
        Ok(glance.is_filling_up || stint.reason_to_end.is_some())
    }
}

impl Stint {
    fn read(&mut self) -> Result<Interval> {
        let by_cgroup = match self.counting.read_by(Split::ByCgroup) {
            // The kernel has no cgroups.
            Err(error) if Cause::of(&error) == Some(Cause::Gone) => Measurement::default(),
            outcome => outcome?,
        };
        let cpus = self.counting.read_by(Split::ByCpus(Level::Cpu))?;
        fail_at(self.counting.check()?.or(by_cgroup.flaw.clone()))?;
        let by_cpu = cpus.since(&self.last_cpus);
        self.last_cpus = cpus;
        Ok(Interval { by_cgroup, by_cpu })
    }
}
