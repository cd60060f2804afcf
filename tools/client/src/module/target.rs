// SPDX-License-Identifier: GPL-2.0

//! Adding a target, and sending it commands.

use super::{connection::Module, records::Record, refused::Refused};
use crate::abi::{event::Event, limits::SLOTS, refusal::Refusal, site::Site};
use anyhow::Result;
use itertools::Itertools;
use std::{fs::File, os::fd::AsRawFd};

/// How the module uses the PMU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Shared mode wherever that works, and otherwise raw mode.
    Auto,
    /// The module programs the counters, and perf can't use them meanwhile.
    Raw,
    /// The module reads counters that perf programs, so perf keeps working.
    Shared,
}

/// The tasks that a target counts.
#[derive(Clone, Copy)]
pub(crate) enum Scope {
    /// A running process and its future children.
    Process(u32),
    /// The commands that a thread starts from now on, each from its exec.
    CommandsOf(u32),
    /// A running thread, and if it `inherits`, the threads and processes that it goes on to create.
    Thread { tid: u32, inherits: bool },
    /// One thread, from its next exec.
    NextProgramOf(u32),
    /// Every task on the machine.
    All,
}

impl Scope {
    fn this_thread() -> u32 {
        rustix::thread::gettid().as_raw_nonzero().get() as u32
    }

    /// The commands that the calling thread starts.
    pub(crate) fn commands() -> Self {
        Self::CommandsOf(Self::this_thread())
    }

    /// The scope of a target that only holds counters, since the calling thread never calls exec.
    pub(crate) fn nothing() -> Self {
        Self::NextProgramOf(Self::this_thread())
    }
}

/// The options of `add`.
#[derive(Clone, Copy, Default)]
pub(crate) struct Settings {
    pub(crate) mode: Option<Mode>,
    pub(crate) period: Option<u64>,
    pub(crate) regions: bool,
    pub(crate) splits_interrupts: bool,
    pub(crate) leaves_spare: bool,
    /// Whether nothing is counted until [`Target::set_paused`] says so.
    pub(crate) is_paused: bool,
}

/// A target in the module. Dropping this removes the target.
pub(crate) struct Target {
    module: Module,
    name: String,
    is_system_wide: bool,
}

impl Target {
    /// Adds an owned target, which starts counting `events`. Those are all different.
    pub(crate) fn add(
        module: &Module,
        scope: Scope,
        events: &[Event],
        settings: Settings,
    ) -> Result<Self> {
        if events.len() > SLOTS {
            return Err(Refused::from(Refusal::TooManyEvents).into());
        }
        let mut command = match scope {
            Scope::Process(pid) => format!("add {pid} children=1"),
            Scope::CommandsOf(tid) => format!("add {tid} threads=0 children=1 start=exec"),
            Scope::Thread { tid, inherits } => {
                format!("add {tid} threads=0 children={}", u8::from(inherits))
            }
            Scope::NextProgramOf(tid) => format!("add {tid} threads=0 children=0 start=exec"),
            Scope::All => "add all".into(),
        };
        let list = if events.is_empty() {
            "none".into()
        } else {
            events.iter().join(",")
        };
        command += &format!(" owned=1 details=1 events={list}");
        if let Some(period) = settings.period {
            command += &format!(" period={period}");
        }
        let waits_for_exec = matches!(scope, Scope::CommandsOf(_) | Scope::NextProgramOf(_));
        for (is_wanted, option) in [
            (settings.mode == Some(Mode::Auto), " mode=auto"),
            (settings.mode == Some(Mode::Raw), " mode=raw"),
            (settings.mode == Some(Mode::Shared), " mode=shared"),
            (settings.is_paused && !waits_for_exec, " start=paused"),
            (settings.splits_interrupts, " irq=split"),
            (settings.regions, " regions=1"),
            (settings.leaves_spare, " spare=1"),
        ] {
            if is_wanted {
                command += option;
            }
        }
        let target = Self {
            name: module.send(&command)?,
            module: module.clone(),
            is_system_wide: matches!(scope, Scope::All),
        };
        if settings.is_paused && waits_for_exec {
            target.set_paused(true)?;
        }
        Ok(target)
    }

    /// The text of the target's file whose name ends in `suffix`.
    pub(crate) fn read(&self, suffix: &str) -> Result<String> {
        self.module.read(&format!("{}{suffix}", self.name))
    }

    /// The text of the file that says whether the target is valid. A process's has its totals too.
    pub(crate) fn verdict(&self) -> Result<String> {
        self.read(if self.is_system_wide { ".validity" } else { "" })
    }

    /// Why the target's counts can't be trusted, or `None` if no flaw has been found so far.
    pub(crate) fn flaw(&self) -> Result<Option<String>> {
        Ok(Record::of_file(&self.verdict()?).flaw())
    }

    /// Stops or starts counting.
    pub(crate) fn set_paused(&self, is_paused: bool) -> Result<()> {
        let verb = if is_paused { "pause" } else { "resume" };
        self.module.send(&format!("{verb} {}", self.name)).map(drop)
    }

    /// Puts probes on `sites` in `file`, in order, for the function with this `number`.
    pub(crate) fn probe(&self, number: usize, file: &File, sites: &[Site]) -> Result<()> {
        // The file is named by its descriptor, because its path could contain a newline or have
        // been deleted. So many sites fit in one command.
        let path = format!("/proc/self/fd/{}", file.as_raw_fd());
        for sites in sites.chunks(32) {
            let sites = sites.iter().join(",");
            self.module
                .send(&format!("probe {} {number} {sites} {path}", self.name))?;
        }
        Ok(())
    }
}

impl Drop for Target {
    fn drop(&mut self) {
        _ = self.module.send(&format!("remove {}", self.name));
    }
}
