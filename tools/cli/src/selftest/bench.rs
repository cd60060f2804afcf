// SPDX-License-Identifier: GPL-2.0

//! Counts the known program, and judges a count against what was expected.

use super::known::{KnownProgram, Leg};
use crate::{digits::grouped, output::Verdict};
use anyhow::Result;
use pmccount_client::{
    abi::{core_name::CoreName, event::Event},
    Cause, Counting, Measurement, Meter, Mode, Module, Request,
};
use rustix::thread::{sched_getaffinity, CpuSet};

/// The relative error that is allowed. Physical CPUs count about one instruction too many at each
/// interrupt.
const TOLERANCE: f64 = 0.001;

/// The number of rounds in most checks.
pub const ROUNDS: u64 = 10;

/// What a count should be.
#[derive(Clone, Copy)]
pub enum Expected {
    /// This number, give or take [`TOLERANCE`].
    About(u64),
    AtLeast(u64),
}

impl Expected {
    pub fn allows(self, count: u64) -> bool {
        match self {
            Self::About(number) => count.abs_diff(number) as f64 <= TOLERANCE * number as f64,
            Self::AtLeast(number) => count >= number,
        }
    }

    /// Describes `count` of `event` beside this expectation.
    pub fn describe(self, event: &Event, count: u64) -> String {
        let expected = match self {
            Self::About(number) => {
                let error = 100.0 * (count as f64 - number as f64) / number as f64;
                format!("{} ({error:+.4}%)", grouped(number))
            }
            Self::AtLeast(number) => format!("at least {}", grouped(number)),
        };
        format!("{} {event} for {expected}", grouped(count))
    }
}

/// An event, a way to run the program, and the count that they should give.
#[derive(Clone)]
pub struct Trial {
    pub event: Event,
    pub route: Vec<Leg>,
    pub expected: Expected,
}

impl Trial {
    /// Judges the trial's count.
    pub fn judge(&self, count: u64) -> Finding {
        let summary = self.expected.describe(&self.event, count);
        match self.expected.allows(count) {
            true => Finding::new(Verdict::Ok, summary),
            false => self.failed(summary),
        }
    }

    /// The finding that the trial has failed, which is worth asking perf about.
    pub fn failed(&self, summary: String) -> Finding {
        Finding {
            suspect: Some(self.clone()),
            ..Finding::new(Verdict::Failed, summary)
        }
    }

    /// Turns the module's refusal of a counter that stands still into a failure of the trial.
    pub fn blame(&self, error: anyhow::Error) -> Result<Finding> {
        match Cause::of(&error) {
            Some(Cause::NotCounting) => Ok(self.failed(error.to_string())),
            _ => Err(error),
        }
    }
}

/// What a check found.
pub struct Finding {
    pub verdict: Verdict,
    pub summary: String,
    /// The trial whose count was wrong, if one was.
    pub suspect: Option<Trial>,
}

impl Finding {
    pub fn new(verdict: Verdict, summary: String) -> Self {
        Self {
            verdict,
            summary,
            suspect: None,
        }
    }

    /// Adds `words` to the summary, and makes the finding a failure unless `holds`.
    pub fn and(mut self, holds: bool, words: impl AsRef<str>) -> Self {
        self.summary = format!("{}, {}", self.summary, words.as_ref());
        if !holds {
            self.verdict = Verdict::Failed;
        }
        self
    }
}

/// What all the checks use.
pub struct Bench {
    pub module: Module,
    pub program: KnownProgram,
    /// The CPUs that this process may use.
    pub cpus: Vec<usize>,
    /// Each kind of core among those CPUs, with its first CPU.
    pub kinds: Vec<(CoreName, usize)>,
}

impl Bench {
    pub fn new(module: Module) -> Result<Self> {
        let allowed = sched_getaffinity(None)?;
        let cpus: Vec<_> = (0..CpuSet::MAX_CPU)
            .filter(|&cpu| allowed.is_set(cpu))
            .collect();
        let kinds = module
            .kinds()?
            .into_iter()
            .filter_map(|kind| Some((kind.name, *cpus.iter().find(|&&cpu| kind.has(cpu as u32))?)));
        Ok(Self {
            kinds: kinds.collect(),
            program: KnownProgram::new()?,
            module,
            cpus,
        })
    }

    /// Starts counting what `request` asks for.
    pub fn start(&self, request: Request) -> Result<Counting> {
        Meter::new(&self.module, request)?.start()
    }

    /// Runs the program from its start to its exit.
    pub fn run(&self, route: &[Leg]) -> Result<()> {
        let mut program = self.program.start()?;
        program.follow(route)?;
        program.finish()
    }

    /// Counts `request`, whose first event is the trial's, and judges that count. `refine` then gets the
    /// finding, the result and what has counted it.
    pub fn judge(
        &self,
        trial: &Trial,
        request: Request,
        refine: impl FnOnce(Finding, &Measurement, &mut Counting) -> Result<Finding>,
    ) -> Result<Finding> {
        let mut counting = match self.start(request) {
            Ok(counting) => counting,
            Err(error) => return trial.blame(error),
        };
        self.run(&trial.route)?;
        let result = counting.finish()?;
        refine(trial.judge(result.totals()?[0]), &result, &mut counting)
    }
}

/// The request for `events` of the program's next run, in `mode`.
pub fn request(events: &[Event], mode: Mode) -> Request {
    Request {
        mode: Some(mode),
        ..Request::new(events.iter().copied().map(Into::into).collect())
    }
}
