// SPDX-License-Identifier: GPL-2.0

//! Starting a command, or following processes that are already running.

use super::{ending::Ending, procfs::read_lossily};
use crate::text::quoted;
use anyhow::{Context, Result};
use rustix::{
    io::Errno,
    process::{self, Pid, PidfdFlags},
};
use std::{
    ffi::{OsStr, OsString},
    fmt,
    fs::File,
    io,
    os::fd::OwnedFd,
    path::{Path, PathBuf},
    process::{Child, Command},
};

/// The error for a command that could not be started.
#[derive(Debug)]
pub struct CannotRun(OsString, io::Error);

impl CannotRun {
    /// Returns the exit status that a shell gives for the same error.
    pub fn ending(&self) -> Ending {
        Ending::Code(if self.1.kind() == io::ErrorKind::NotFound {
            127
        } else {
            126
        })
    }
}

impl fmt::Display for CannotRun {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "cannot run {}: {}; check its name, its mode and PATH",
            quoted(&self.0),
            self.1
        )
    }
}

impl std::error::Error for CannotRun {}

/// Returns the file that running `name` would execute, searching `PATH`.
pub fn find_program(name: &OsStr) -> Result<PathBuf, CannotRun> {
    which::which(name).map_err(|_| {
        let is_there = name.as_encoded_bytes().contains(&b'/') && Path::new(name).exists();
        CannotRun(
            name.into(),
            if is_there {
                Errno::ACCESS
            } else {
                Errno::NOENT
            }
            .into(),
        )
    })
}

/// The child process or the other processes that pmccount is waiting for.
pub struct Running {
    pub(super) child: Option<Child>,
    /// Whether the child is a launcher, such as perf, that runs the real command as its own child.
    /// A signal would kill the launcher without reaching the command, so signals go to the command.
    pub is_launcher: bool,
    /// A pidfd for each process that has not yet been seen to exit. If there are none to begin
    /// with, only a signal ends the wait.
    pub(super) pidfds: Vec<OwnedFd>,
}

/// Returns a descriptor that becomes readable when the process exits. If the process has already
/// gone, `/dev/null` stands in for its pidfd, because it is always readable.
fn open_pidfd(pid: u32) -> Result<OwnedFd> {
    let opened = Pid::from_raw(pid as i32)
        .ok_or(Errno::SRCH)
        .and_then(|pid| process::pidfd_open(pid, PidfdFlags::empty()));
    match opened {
        Err(Errno::SRCH) => File::open("/dev/null").map(OwnedFd::from),
        opened => opened.map_err(io::Error::from),
    }
    .with_context(|| format!("cannot follow process {pid}"))
}

impl Running {
    /// Returns the process that signals should be forwarded to, if a command was started.
    pub(super) fn command(&self) -> Option<Pid> {
        let child = self.child.as_ref()?;
        let children = self
            .is_launcher
            .then(|| read_lossily(format!("/proc/{0}/task/{0}/children", child.id())));
        let started =
            children.and_then(|list| Pid::from_raw(list.ok()?.split(' ').next()?.parse().ok()?));
        started.or(Some(Pid::from_child(child)))
    }

    /// Starts a command.
    pub fn spawn(command: &mut Command) -> Result<Self> {
        let child = command
            .spawn()
            .map_err(|error| CannotRun(command.get_program().into(), error))?;
        Ok(Self {
            pidfds: vec![open_pidfd(child.id())?],
            child: Some(child),
            is_launcher: false,
        })
    }

    /// Starts the command `words`. If `words` is empty, follows `processes` instead.
    pub fn start(words: &[OsString], processes: &[u32]) -> Result<Self> {
        match words {
            [program, arguments @ ..] => Self::spawn(Command::new(program).args(arguments)),
            [] => Ok(Self {
                child: None,
                is_launcher: false,
                pidfds: processes
                    .iter()
                    .copied()
                    .map(open_pidfd)
                    .collect::<Result<_>>()?,
            }),
        }
    }
}
