// SPDX-License-Identifier: GPL-2.0

//! What `stat` counts.

use super::{
    cgroups::Cgroups,
    manner::Mistake,
    split::Split,
    topology::{self, Place},
};
use crate::{
    cli::Stat,
    events::distinct,
    module::Scope,
    process::{self, children_of, threads_of},
    text,
};
use anyhow::Result;
use std::collections::BTreeMap;

/// The tasks, the CPUs or the cgroups that are counted.
pub enum Subject {
    /// The command, from its exec.
    Command,
    /// Processes and threads that are running already.
    Tasks {
        processes: Vec<u32>,
        threads: Vec<u32>,
    },
    /// These CPUs, each with its group if the lines are groups of CPUs.
    Cpus(BTreeMap<u32, Option<Place>>),
    /// These cgroups, on every CPU.
    Cgroups(Cgroups),
}

fn list(numbers: &[u32]) -> String {
    numbers
        .iter()
        .map(u32::to_string)
        .collect::<Vec<_>>()
        .join(",")
}

impl Subject {
    /// What `options` name. As in perf, tasks take priority over CPUs, and the default is every CPU.
    pub fn of(options: &Stat) -> Result<Self, Mistake> {
        let (what, split) = (&options.what, Split::from(options));
        let absent = |error: anyhow::Error| Mistake::Subject(format!("{error:#}"));
        let subject = if what.has_cgroups() {
            Self::Cgroups(
                Cgroups::of(options).map_err(|error| Mistake::Cgroup(format!("{error:#}")))?,
            )
        } else if !options.subject.pid.is_empty() || !what.tid.is_empty() {
            process::processes_of(&what.tid).map_err(absent)?;
            let processes = process::processes_of(&options.subject.pid).map_err(absent)?;
            // A thread whose process is counted would be counted twice.
            let is_apart = |&tid: &u32| {
                process::processes_of(&[tid]).is_ok_and(|own| !processes.contains(&own[0]))
            };
            let threads = distinct(what.tid.iter().copied().filter(is_apart));
            Self::Tasks { processes, threads }
        } else if what.all_cpus || what.cpu.is_some() || options.subject.command.is_empty() {
            let place_of = |cpu| {
                if let Split::ByCpus(level) = split {
                    Some(level.place_of(cpu))
                } else {
                    None
                }
            };
            let cpus = topology::cpus_in(what.cpu.as_deref()).map_err(absent)?;
            Self::Cpus(cpus.into_iter().map(|cpu| (cpu, place_of(cpu))).collect())
        } else {
            Self::Command
        };
        let remedy = match (split, subject.is_cpus()) {
            (Split::ByCpus(_), false) => {
                "only CPUs' counts can be split by CPU; give -a or -C, and no -p or -t"
            }
            (Split::ByThread, true) => {
                "--per-thread needs a command, -p or -t; pmccount top shows every process"
            }
            _ => return Ok(subject),
        };
        Err(Mistake::Options(remedy.into()))
    }

    pub fn note_on_removed_cgroups(&self) -> Option<String> {
        match self {
            Self::Cgroups(cgroups) => cgroups.note_on_removed(),
            _ => None,
        }
    }

    pub fn is_cpus(&self) -> bool {
        matches!(self, Self::Cpus(_) | Self::Cgroups(_))
    }

    /// The processes and the threads that are counted, if those were running already.
    pub fn tasks(&self) -> (&[u32], &[u32]) {
        match self {
            Self::Tasks { processes, threads } => (processes, threads),
            _ => (&[], &[]),
        }
    }

    /// The scope of each target. Without `inherits`, the tasks that are created later are left out.
    pub fn scopes(&self, inherits: bool) -> Vec<Scope> {
        let thread = |tid| Scope::Thread { tid, inherits };
        let of_process = |&pid: &u32| match inherits {
            true => vec![Scope::Process(pid)],
            false => threads_of(pid).into_iter().map(thread).collect(),
        };
        match self {
            Self::Command => vec![Scope::commands()],
            Self::Tasks { processes, threads } => processes
                .iter()
                .flat_map(of_process)
                .chain(threads.iter().copied().map(thread))
                .collect(),
            Self::Cpus(_) | Self::Cgroups(_) => vec![Scope::All],
        }
    }

    /// The subject as the report's heading names it.
    pub fn heading(&self, options: &Stat) -> String {
        match (self, &options.what.cpu) {
            (Self::Command, _) => format!("'{}'", text::command(&options.subject.command)),
            (Self::Tasks { processes, threads }, _) if processes.is_empty() => {
                format!("thread id '{}'", list(threads))
            }
            (Self::Tasks { processes, .. }, _) => format!("process id '{}'", list(processes)),
            (Self::Cpus(_), Some(cpus)) if !options.what.all_cpus => {
                format!("'CPU(s) {}'", text::escape(cpus.as_bytes()))
            }
            (Self::Cpus(_) | Self::Cgroups(_), _) => "'system wide'".into(),
        }
    }

    /// Says so if a counted process has children that are not counted.
    pub fn note_on_children(&self) -> Option<String> {
        let (processes, _) = self.tasks();
        let children = processes.iter().flat_map(|&pid| children_of(pid));
        let left_out: Vec<_> = children
            .filter(|child| !processes.contains(child) && *child != std::process::id())
            .collect();
        let (first, more) = left_out.split_at(left_out.len().min(8));
        let rest = if more.is_empty() {
            String::new()
        } else {
            format!(" and {} more", more.len())
        };
        (!first.is_empty()).then(|| {
            format!(
                "the children that were running already are left out; add them to -p: {}{rest}",
                list(first)
            )
        })
    }
}
