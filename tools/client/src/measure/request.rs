// SPDX-License-Identifier: GPL-2.0

//! What is to be counted.

use super::cgroups::Cgroup;
use crate::{
    events::Selected,
    module::{Mode, Scope, Settings},
    process::{processes_of, threads_of},
    topology::Level,
};
use anyhow::Result;
use itertools::Itertools;

/// The tasks, the CPUs or the cgroups that are counted.
#[derive(Clone, Debug, Default)]
pub enum Subject {
    /// The commands that the calling thread starts, each from its exec.
    #[default]
    Commands,
    /// The commands that another process's thread with this ID starts.
    CommandsOf(u32),
    /// Processes and threads that are running already. [`Subject::tasks`] makes one.
    Tasks {
        /// The processes' PIDs.
        processes: Vec<u32>,
        /// The IDs of single threads of other processes.
        threads: Vec<u32>,
    },
    /// The CPUs with these numbers, in ascending order.
    Cpus(Vec<u32>),
    /// Every CPU, with those that come online later.
    Machine,
    /// These cgroups, on every CPU. Each has a row, whatever the split.
    Cgroups(Vec<Cgroup>),
}

impl Subject {
    /// The processes that have the threads `processes`, and the single `threads`, with nothing counted
    /// twice. It fails if any of them does not exist.
    pub fn tasks(processes: &[u32], threads: &[u32]) -> Result<Self> {
        let processes = processes_of(processes)?;
        let mut apart = Vec::new();
        for &tid in threads.iter().unique() {
            if !processes.contains(&processes_of(&[tid])?[0]) {
                apart.push(tid);
            }
        }
        Ok(Self::Tasks {
            processes,
            threads: apart,
        })
    }

    /// Whether every task of some CPUs is counted, and their idle time too.
    pub fn is_system_wide(&self) -> bool {
        matches!(self, Self::Cpus(_) | Self::Machine | Self::Cgroups(_))
    }

    /// The processes and the threads that are counted, if those were running already.
    pub fn running_tasks(&self) -> (&[u32], &[u32]) {
        match self {
            Self::Tasks { processes, threads } => (processes, threads),
            _ => (&[], &[]),
        }
    }
}

/// How the counts are divided into rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Split {
    /// There is one row.
    #[default]
    None,
    /// By thread, for commands or tasks.
    ByThread,
    /// By program, with a row for their total.
    ByProgram,
    /// By kind of core.
    ByKind,
    /// By groups of CPUs, for CPUs or the machine.
    ByCpus(Level),
    /// By process, for the machine, with a row for their total.
    ByProcess,
    /// By cgroup, for the machine. The only rows are the total and the idle tasks', because cgroups come and
    /// go. [`Measurement::cgroups`](crate::Measurement::cgroups) has what each has gained.
    ByCgroup,
}

/// What to count.
///
/// ```
/// use pmccount_client::{events, Request, Split, Subject};
///
/// let request = Request {
///     subject: Subject::tasks(&[std::process::id()], &[]).unwrap(),
///     split: Split::ByThread,
///     ..Request::new(events::select("{cycles,instructions}:u").unwrap())
/// };
/// assert_eq!(request.events[1].label, "instructions:u");
/// ```
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// The events. The optional ones get the counters that are left, in their order.
    pub events: Vec<Selected>,
    /// Whether any event that can't be counted is left out, even if it is not optional.
    pub is_lenient: bool,
    /// Whose events are counted.
    pub subject: Subject,
    /// How the counts are divided.
    pub split: Split,
    /// Whether to leave out the threads and processes that are created meanwhile.
    pub no_inherit: bool,
    /// Whether a command is run once for each set of events that fits the counters.
    pub passes: bool,
    /// Whether the regions that a command marks are wanted. None is counted with `no_inherit`, or in a
    /// job that has a delay or a control.
    pub regions: bool,
    /// Whether the interrupts' parts of each count are wanted.
    pub splits_interrupts: bool,
    /// The mode, if not the one that the module was loaded with.
    pub mode: Option<Mode>,
    /// In raw mode, the number of events from one overflow to the next.
    pub period: Option<u64>,
}

impl Request {
    /// A request for the totals of `events` in the commands that the calling thread starts.
    pub fn new(events: Vec<Selected>) -> Self {
        Self {
            events,
            ..Self::default()
        }
    }

    /// The options that decide which counters a target gets.
    pub(super) fn settings(&self, leaves_spare: bool) -> Settings {
        Settings {
            mode: self.mode,
            period: self.period,
            leaves_spare,
            ..Settings::default()
        }
    }

    /// The scope of each target.
    pub(super) fn scopes(&self) -> Vec<Scope> {
        let inherits = !self.no_inherit;
        let thread = |tid| Scope::Thread { tid, inherits };
        match &self.subject {
            Subject::Commands => vec![Scope::commands()],
            &Subject::CommandsOf(tid) => vec![Scope::CommandsOf(tid)],
            Subject::Tasks { processes, threads } => {
                let mut scopes = Vec::new();
                for &pid in processes {
                    if inherits {
                        scopes.push(Scope::Process(pid));
                    } else {
                        scopes.extend(threads_of(pid).into_iter().map(thread));
                    }
                }
                scopes.extend(threads.iter().copied().map(thread));
                scopes
            }
            Subject::Cpus(_) | Subject::Machine | Subject::Cgroups(_) => vec![Scope::All],
        }
    }
}
