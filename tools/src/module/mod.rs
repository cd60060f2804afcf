// SPDX-License-Identifier: GPL-2.0

//! The kernel module: its commands and its files.
//!
//! Every target and log that is made here is owned by the descriptor, so the module does away with
//! it however this process ends.

pub mod files;
mod load;
pub mod log;

pub use load::find_debugfs;

use crate::{
    abi::{event::Event, refusal::Refusal},
    cli::Mode,
    events,
    text::quoted,
};
use anyhow::{Context, Result};
use files::{Keyed, Row};
use rustix::io::Errno;
use std::{
    fmt,
    fs::{self, File},
    io::{Read, Write},
    os::fd::AsRawFd,
    path::PathBuf,
};

/// The module's refusal of a command.
#[derive(Debug)]
pub struct Refused {
    errno: Option<Errno>,
    sentence: String,
}

impl Refused {
    /// Takes the module's `reply`, and puts its remedies in the command's terms.
    pub fn new(errno: Option<Errno>, reply: &str) -> Self {
        let sentence = reply
            .trim()
            .replace("use mode=", "use --mode ")
            .replace("leave mode=", "leave --mode");
        Self { errno, sentence }
    }

    /// Whether `error` is `refusal`, but for the numbers in it.
    pub fn is_like(error: &anyhow::Error, refusal: &Refusal) -> bool {
        let words = |refused: &Self| refused.sentence.replace(char::is_numeric, "");
        error.downcast_ref().map(words) == Some(words(&Self::new(None, &refusal.to_string())))
    }

    /// Whether `error` is a refusal with `errno`.
    pub fn is(error: &anyhow::Error, errno: Errno) -> bool {
        error
            .downcast_ref::<Self>()
            .is_some_and(|refused| refused.errno == Some(errno))
    }
}

impl fmt::Display for Refused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.sentence)
    }
}

impl std::error::Error for Refused {}

/// Whose events a target counts.
#[derive(Clone, Copy)]
pub enum Scope {
    /// A running process and its future children.
    Process(u32),
    /// The commands that a process starts from now on, each from its exec. The process itself
    /// never execs, and so is never counted.
    CommandsOf(u32),
    All,
}

impl Scope {
    /// The commands that this process starts.
    pub fn commands() -> Self {
        Self::CommandsOf(std::process::id())
    }

    /// One for each of `processes`, or with none, the commands.
    pub fn each(processes: &[u32]) -> Vec<Self> {
        match processes {
            [] => vec![Self::commands()],
            _ => processes.iter().copied().map(Self::Process).collect(),
        }
    }
}

/// How the counters are to be run, where not as the module's parameters say.
#[derive(Clone, Copy, Default)]
pub struct Settings {
    pub mode: Option<Mode>,
    pub period: Option<u64>,
}

impl From<Option<Mode>> for Settings {
    fn from(mode: Option<Mode>) -> Self {
        Self { mode, period: None }
    }
}

pub struct Module {
    device: File,
    folder: PathBuf,
}

impl Module {
    /// Opens the module, loading it first if it must.
    pub fn open() -> Result<Self> {
        let device = load::open_device()?;
        let debugfs = find_debugfs(&crate::process::read_lossily("/proc/mounts")?);
        let debugfs = debugfs
            .context("debugfs is not mounted; run: mount -t debugfs none /sys/kernel/debug")?;
        Ok(Self {
            device,
            folder: debugfs.join("pmccount"),
        })
    }

    /// Sends a command, and gives what follows `ok` in the reply.
    fn tell(&self, command: &str) -> Result<String> {
        let written = (&self.device).write(command.as_bytes());
        let mut reply = String::new();
        (&self.device)
            .read_to_string(&mut reply)
            .context("cannot read the module's reply")?;
        match written {
            Ok(_) => Ok(reply.trim_start_matches("ok").trim().into()),
            Err(error) if reply.is_empty() => Err(error).context("the module refused a command"),
            Err(error) => Err(Refused::new(Errno::from_io_error(&error), &reply).into()),
        }
    }

    fn read(&self, name: &str) -> Result<String> {
        let path = self.folder.join(name);
        fs::read_to_string(&path).with_context(|| {
            format!(
                "run as root, and remove no target of this command; cannot read {}",
                quoted(&path)
            )
        })
    }

    /// The file `status`. Reading it has every CPU's counters checked.
    pub fn status(&self) -> Result<Keyed> {
        self.read("status").map(Keyed)
    }

    /// Starts counting.
    pub fn add(&self, scope: Scope, events: &[Event], settings: Settings) -> Result<Target<'_>> {
        let subject = match scope {
            Scope::Process(pid) => format!("{pid} children=1"),
            Scope::CommandsOf(pid) => format!("{pid} children=1 start=exec"),
            Scope::All => "all".into(),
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
        let name = self.tell(&format!(
            "add {subject} owned=1 events={}{mode}{period}",
            events::spell(events)
        ))?;
        Ok(Target {
            module: self,
            name,
            events: events.into(),
        })
    }

    /// The most of `wanted` that can be counted together, by order of preference, and a target that
    /// holds their counters. Each event that is left out comes with the reason.
    pub fn fit(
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
}

/// A target, until it is dropped.
pub struct Target<'a> {
    module: &'a Module,
    name: String,
    pub events: Vec<Event>,
}

impl Target<'_> {
    /// The totals, up to this moment.
    pub fn totals(&self) -> Result<Keyed> {
        self.module.read(&self.name).map(Keyed)
    }

    /// The totals once every CPU's counters have been checked, as they are for a final result.
    pub fn checked_totals(&self) -> Result<Keyed> {
        self.module.status()?;
        self.totals()
    }

    /// The row of each thread that has been counted.
    pub fn threads(&self) -> Result<Vec<Row>> {
        let mut rows = files::table(
            &self.module.read(&format!("{}.threads", self.name))?,
            &self.events,
        )?;
        rows.retain(|row| !row.is_waiting);
        Ok(rows)
    }

    /// The rows of a target of all tasks.
    pub fn processes(&self) -> Result<Vec<Row>> {
        files::table(&self.module.read(&self.name)?, &self.events)
    }

    /// Has the calls of the function at `offset` in `file` counted.
    pub fn count_function(&self, file: &File, offset: u64) -> Result<()> {
        // A path could hold anything, or have been deleted.
        let command = format!(
            "function {} {offset} /proc/self/fd/{}",
            self.name,
            file.as_raw_fd()
        );
        self.module.tell(&command).map(drop)
    }

    /// The figures of those calls.
    pub fn calls(&self) -> Result<Keyed> {
        self.module
            .read(&format!("{}.function", self.name))
            .map(Keyed)
    }
}

impl Drop for Target<'_> {
    fn drop(&mut self) {
        _ = self.module.tell(&format!("remove {}", self.name));
    }
}
