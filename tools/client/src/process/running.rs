// SPDX-License-Identifier: GPL-2.0

//! Starting a command, or following processes that are already running.

use super::{ending::Ending, procfs::children_of, user::User};
use crate::text::quoted;
use anyhow::{Context, Result};
use rustix::{
    io::Errno,
    process::{self, Pid, PidfdFlags, Signal, WaitId, WaitIdOptions},
};
use std::{
    ffi::{OsStr, OsString},
    fmt,
    fs::File,
    io,
    os::{fd::OwnedFd, unix::process::CommandExt},
    path::{Path, PathBuf},
    process::{Child, Command},
};

/// The error for a command that could not be started.
#[derive(Debug)]
pub struct CannotRun(pub OsString, pub io::Error);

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

/// Makes a pidfd stand for one thread, and not for its process.
const PIDFD_THREAD: PidfdFlags = PidfdFlags::from_bits_retain(rustix::fs::OFlags::EXCL.bits());

/// Calls `start` with the command `words`. A file that the kernel can't execute is given to the
/// shell, as `execvp` does for a script with no `#!`.
fn start_or_interpret<T>(
    words: &[OsString],
    start: impl Fn(&mut Command) -> io::Result<T>,
) -> Result<T, CannotRun> {
    let (program, arguments) = (&words[0], &words[1..]);
    match start(Command::new(program).args(arguments)) {
        Err(error) if Errno::from_io_error(&error) == Some(Errno::NOEXEC) => start(
            Command::new("/bin/sh")
                .arg(find_program(program)?)
                .args(arguments),
        ),
        outcome => outcome,
    }
    .map_err(|error| CannotRun(program.clone(), error))
}

/// The child's side of [`Running::hold`].
pub fn wait_and_become(words: &[OsString]) -> Result<Ending> {
    // If pmccount dies or fails meanwhile, the command never runs.
    process::set_parent_process_death_signal(Some(Signal::KILL))?;
    process::kill_process(process::getpid(), Signal::STOP)?;
    process::set_parent_process_death_signal(None)?;
    Ok(start_or_interpret(words, |command| Err(command.exec()))?)
}

/// Returns a descriptor that becomes readable when the task exits. If the task has already gone,
/// `/dev/null` stands in for its pidfd, because it is always readable.
fn open_pidfd(pid: u32, flags: PidfdFlags) -> Result<OwnedFd> {
    let opened = Pid::from_raw(pid as i32)
        .ok_or(Errno::SRCH)
        .and_then(|pid| process::pidfd_open(pid, flags));
    match opened {
        Err(Errno::SRCH) => File::open("/dev/null").map(OwnedFd::from),
        opened => opened.map_err(io::Error::from),
    }
    .with_context(|| format!("cannot follow process {pid}"))
}

impl Running {
    /// Returns the process that signals should be forwarded to, if a command was started.
    fn command(&self) -> Option<Pid> {
        let child = self.child.as_ref()?;
        let started = self
            .is_launcher
            .then(|| children_of(child.id()))
            .unwrap_or_default();
        Pid::from_raw(*started.first().unwrap_or(&child.id()) as i32)
    }

    /// The command's PID, until it has been waited for.
    pub fn child_pid(&self) -> Option<u32> {
        self.child.as_ref().map(Child::id)
    }

    fn of_child(child: Child) -> Result<Self> {
        Ok(Self {
            pidfds: vec![open_pidfd(child.id(), PidfdFlags::empty())?],
            child: Some(child),
            is_launcher: false,
        })
    }

    /// Starts a command.
    pub fn spawn(command: &mut Command) -> Result<Self> {
        let child = command.spawn();
        Self::of_child(child.map_err(|error| CannotRun(command.get_program().into(), error))?)
    }

    /// Starts the command `words`. If `words` is empty, follows `processes` instead.
    pub fn start(words: &[OsString], processes: &[u32]) -> Result<Self> {
        match words {
            [] => Self::follow(processes, &[]),
            _ => Self::start_with(words, None, |_| ()),
        }
    }

    /// Starts the command `words` as `user`, or as this process's. `arrange` sets up its environment
    /// and its descriptors.
    pub fn start_with(
        words: &[OsString],
        user: Option<&User>,
        arrange: impl Fn(&mut Command),
    ) -> Result<Self> {
        Self::of_child(start_or_interpret(words, |command| {
            arrange(command.envs(user.into_iter().flat_map(User::variables)));
            match user {
                Some(user) => user.spawn(command),
                None => command.spawn(),
            }
        })?)
    }

    /// Follows tasks that are running already.
    pub fn follow(processes: &[u32], threads: &[u32]) -> Result<Self> {
        let processes = processes
            .iter()
            .map(|&pid| open_pidfd(pid, PidfdFlags::empty()));
        let threads = threads.iter().map(|&tid| open_pidfd(tid, PIDFD_THREAD));
        Ok(Self {
            child: None,
            is_launcher: false,
            pidfds: processes.chain(threads).collect::<Result<_>>()?,
        })
    }

    /// Starts a process that becomes the command `words` at [`Self::release`].
    pub fn hold(words: &[OsString]) -> Result<Self> {
        let mut command = Command::new("/proc/self/exe");
        let held = Self::spawn(command.arg0("pmccount").args(["hold", "--"]).args(words))?;
        let pid = held.command().context("the command has gone")?;
        process::waitid(
            WaitId::Pid(pid),
            WaitIdOptions::STOPPED | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT,
        )?;
        Ok(held)
    }

    /// Lets a process from [`Self::hold`] go on.
    pub fn release(self) -> Self {
        self.signal(Signal::CONT);
        self
    }

    /// Sends `signal` to the command, if there is one.
    pub(super) fn signal(&self, signal: Signal) {
        if let Some(command) = self.command() {
            _ = process::kill_process(command, signal);
        }
    }
}
