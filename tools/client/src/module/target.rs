// SPDX-License-Identifier: GPL-2.0

//! Adding targets, and reading their results.

use super::{
    connection::Module,
    files::{self, CpuRow, KeyValues, KindRow, RegionRow, Row},
    refused::Refused,
};
use crate::{
    abi::{encoding::Named, event::Event, flaw::Flaw, site::Site},
    events::{self, Labelled},
};
use anyhow::Result;
use itertools::Itertools;
use std::{fs::File, os::fd::AsRawFd, path::Path};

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
pub enum Scope {
    /// A running process and its future children.
    Process(u32),
    /// The commands that a process starts from now on, each from its exec. The process itself never
    /// calls exec, so it is never counted.
    CommandsOf(u32),
    /// A running thread, and if it `inherits`, the threads and processes that it goes on to create.
    Thread { tid: u32, inherits: bool },
    /// The one thread of a process, from its next exec.
    NextProgramOf(u32),
    /// Every task on the machine.
    All,
}

impl Scope {
    /// The scope of the commands that this process starts.
    pub fn commands() -> Self {
        Self::CommandsOf(std::process::id())
    }

    /// Returns a scope for each of `processes`. If there are none, returns [`Self::commands`].
    pub fn each(processes: &[u32]) -> Vec<Self> {
        match processes {
            [] => vec![Self::commands()],
            _ => processes.iter().copied().map(Self::Process).collect(),
        }
    }
}

/// Settings that override the module's parameters for one target.
#[derive(Clone, Copy, Default)]
pub struct Settings {
    pub mode: Option<Mode>,
    pub period: Option<u64>,
    /// Whether each thread's time, page faults and identity are wanted.
    pub details: bool,
    /// Whether the regions that the program marks are wanted.
    pub regions: bool,
    /// Whether the interrupts' parts of each count are wanted.
    pub splits_interrupts: bool,
    /// Whether nothing is counted until [`Target::set_paused`] says so.
    pub is_paused: bool,
}

impl From<Option<Mode>> for Settings {
    fn from(mode: Option<Mode>) -> Self {
        Self {
            mode,
            ..Self::default()
        }
    }
}

impl Module {
    /// Adds an owned target, which starts counting `events`.
    pub fn add(&self, scope: Scope, events: &[Event], settings: Settings) -> Result<Target<'_>> {
        let subject = match scope {
            Scope::Process(pid) => format!("{pid} children=1"),
            Scope::CommandsOf(pid) => format!("{pid} children=1 start=exec"),
            Scope::Thread { tid, inherits } => {
                format!("{tid} threads=0 children={}", u8::from(inherits))
            }
            Scope::NextProgramOf(pid) => format!("{pid} threads=0 children=0 start=exec"),
            Scope::All => "all".into(),
        };
        let waits_for_exec = matches!(scope, Scope::CommandsOf(_) | Scope::NextProgramOf(_));
        let start = if settings.is_paused && !waits_for_exec {
            " start=paused"
        } else {
            ""
        };
        let mode = match settings.mode {
            None => "",
            Some(Mode::Auto) => " mode=auto",
            Some(Mode::Raw) => " mode=raw",
            Some(Mode::Shared) => " mode=shared",
        };
        let period = settings
            .period
            .map(|period| format!(" period={period}"))
            .unwrap_or_default();
        let irq = if settings.splits_interrupts {
            " irq=split"
        } else {
            ""
        };
        let regions = if settings.regions { " regions=1" } else { "" };
        let name = self.send(&format!(
            "add {subject} owned=1 events={} details={}{start}{mode}{period}{irq}{regions}",
            events::format_list(events),
            u8::from(settings.details)
        ))?;
        let target = Target {
            module: self,
            name,
            scope,
            events: events.into(),
            has_regions: settings.regions,
            keys: files::keys_of(events, settings.splits_interrupts),
        };
        if settings.is_paused && waits_for_exec {
            target.set_paused(true)?;
        }
        Ok(target)
    }

    /// Like [`Self::add`], but a refusal also calls the events by their labels.
    pub fn add_labelled(
        &self,
        scope: Scope,
        events: &[Labelled],
        settings: Settings,
    ) -> Result<Target<'_>> {
        self.add(scope, &events::unlabelled(events), settings)
            .map_err(|error| Refused::with_labels(error, events))
    }

    /// Adds a target with as many of `wanted` as can be counted together, preferring earlier
    /// events. The first event is required. Also returns each event that was left out, with its
    /// refusal.
    pub fn add_most_of(
        &self,
        wanted: &[Event],
        settings: Settings,
    ) -> Result<(Target<'_>, Vec<(Event, anyhow::Error)>)> {
        let mut held = self.add(Scope::commands(), &wanted[..1], settings)?;
        let mut left_out = Vec::new();
        for &event in &wanted[1..] {
            match self.add(
                Scope::commands(),
                &[&held.events[..], &[event]].concat(),
                settings,
            ) {
                Ok(more) => held = more,
                Err(error) if error.is::<Refused>() => left_out.push((event, error)),
                Err(error) => return Err(error),
            }
        }
        Ok((held, left_out))
    }

    /// The events of `top` and `serve` if none are given: cycles, and instructions if they fit too.
    pub fn usual_events(&self, settings: Settings) -> Result<Vec<Labelled>> {
        let (target, _) = self.add_most_of(
            &[Named::Cycles, Named::Instructions].map(events::named),
            settings,
        )?;
        Ok(target.events.iter().copied().map(Labelled::from).collect())
    }

    /// Has the counters checked, and returns the first reason why the counts that have been read
    /// from `targets` can't be trusted. Call it after reading a final result.
    pub fn check_targets(&self, targets: &[Target<'_>]) -> Result<Option<String>> {
        self.check()?;
        targets
            .iter()
            .find_map(|target| target.flaw().transpose())
            .transpose()
    }
}

/// A target in the module. Dropping this removes the target.
pub struct Target<'a> {
    module: &'a Module,
    name: String,
    scope: Scope,
    has_regions: bool,
    pub events: Vec<Event>,
    /// The names of the counts that each of its rows is given.
    pub keys: Vec<String>,
}

impl Target<'_> {
    /// The current totals. They may include counts from CPUs that have not been checked yet.
    pub fn totals(&self) -> Result<KeyValues> {
        self.module.read(&self.name).map(KeyValues)
    }

    /// The totals for a final result, whose `valid` line covers every count in them.
    ///
    /// The counts of a valid result come from before the check, because the target may have run since.
    pub fn checked_totals(&self) -> Result<KeyValues> {
        let before = self.totals()?;
        self.module.check()?;
        let after = self.totals()?;
        Ok(if after.flaw().is_some() {
            after
        } else {
            before
        })
    }

    /// Why this target's counts can't be trusted, or `None` if no flaw has been found so far.
    pub fn flaw(&self) -> Result<Option<String>> {
        Ok(self.verdict()?.flaw())
    }

    /// The file that says whether this target is valid, and which of its events are unproven.
    pub fn verdict(&self) -> Result<KeyValues> {
        match self.scope {
            Scope::All => self
                .module
                .read(&format!("{}.validity", self.name))
                .map(KeyValues),
            _ => self.totals(),
        }
    }

    /// Stops or starts counting.
    pub fn set_paused(&self, is_paused: bool) -> Result<()> {
        let verb = if is_paused { "pause" } else { "resume" };
        self.module.send(&format!("{verb} {}", self.name)).map(drop)
    }

    /// Returns a row for each CPU of a system-wide target.
    pub fn by_cpu(&self) -> Result<Vec<CpuRow>> {
        files::cpu_table(
            &self.module.read(&format!("{}.cpus", self.name))?,
            &self.keys,
        )
    }

    /// Returns a row for each thread, except those that are still waiting for their exec.
    pub fn threads(&self) -> Result<Vec<Row>> {
        let mut rows = self.table(".threads")?;
        rows.retain(|row| !row.is_waiting);
        Ok(rows)
    }

    /// Returns a row for each kind of core.
    pub fn by_kind(&self) -> Result<Vec<KindRow>> {
        let text = self.module.read(&format!("{}.cores", self.name))?;
        files::kind_table(&text, &self.keys)
    }

    /// Returns the table of a system-wide target.
    pub fn processes(&self) -> Result<Vec<Row>> {
        self.table("")
    }

    /// Returns a row for each program, and the sums.
    pub fn programs(&self) -> Result<Vec<Row>> {
        self.table(".programs")
    }

    /// Returns a system-wide target's row for each cgroup, with parents first, and the sums.
    pub fn cgroups(&self) -> Result<Vec<Row>> {
        self.table(".cgroups")
    }

    /// With details, returns the rows of the cgroups that have been removed lately.
    pub fn removed_cgroups(&self) -> Result<Vec<Row>> {
        self.table(".cgroups.removed")
    }

    /// Whether this is a system-wide target, and the kernel has cgroups.
    pub fn has_cgroups(&self) -> bool {
        matches!(self.scope, Scope::All) && Path::new("/proc/self/cgroup").exists()
    }

    /// Why `rows`, which have been read from this target, can't be trusted, if they say so.
    pub fn flaw_of(&self, rows: &[Row]) -> Result<Option<String>> {
        if rows.iter().all(|row| row.is_valid) {
            return Ok(None);
        }
        // Only this flaw spoils some tables and leaves the totals right.
        Ok(self.flaw()?.or_else(|| Some(Flaw::LabelLost.to_string())))
    }

    fn table(&self, suffix: &str) -> Result<Vec<Row>> {
        files::table(
            &self.module.read(&format!("{}{suffix}", self.name))?,
            &self.keys,
        )
    }

    /// Puts probes on `sites` in `file`, in order, for the function with this `index`.
    pub fn probe(&self, index: usize, file: &File, sites: &[Site]) -> Result<()> {
        // The file is named by its descriptor, because its path could contain a newline or have
        // been deleted. So many sites fit in one command.
        sites.chunks(32).try_for_each(|sites| {
            let (number, sites, descriptor) = (index + 1, sites.iter().join(","), file.as_raw_fd());
            self.module
                .send(&format!(
                    "probe {} {number} {sites} /proc/self/fd/{descriptor}",
                    self.name
                ))
                .map(drop)
        })
    }

    /// Returns the statistics of the function with this `index`.
    pub fn calls(&self, index: usize) -> Result<KeyValues> {
        self.module
            .read(&format!("{}.function{}", self.name, index + 1))
            .map(KeyValues)
    }

    /// Returns a row for each region, if the target was asked for them.
    pub fn regions(&self) -> Result<Vec<RegionRow>> {
        let text = self
            .has_regions
            .then(|| self.module.read(&format!("{}.regions", self.name)));
        Ok(files::region_table(&text.transpose()?.unwrap_or_default()))
    }
}

impl Drop for Target<'_> {
    fn drop(&mut self) {
        _ = self.module.send(&format!("remove {}", self.name));
    }
}
