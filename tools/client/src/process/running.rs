// SPDX-License-Identifier: GPL-2.0

//! A command that has been started, or processes that were running already.

use super::procfs::children_of;
use anyhow::{Context, Result};
use rustix::{
    io::Errno,
    process::{self, Pid, PidfdFlags, Signal},
};
use std::{fs::File, io, os::fd::OwnedFd, process::Child};

/// The child process or the other processes that are being waited for. By default there are none, and only a
/// signal ends a wait.
#[derive(Default)]
pub struct Running {
    pub(super) child: Option<Child>,
    /// Whether the child is a launcher, such as perf, that runs the real command as its own child.
    /// A signal would kill the launcher without reaching the command, so signals go to the command.
    pub is_launcher: bool,
    /// A pidfd for each process that has not yet been seen to exit.
    pub(super) pidfds: Vec<OwnedFd>,
}

/// Makes a pidfd stand for one thread, and not for its process.
const PIDFD_THREAD: PidfdFlags = PidfdFlags::from_bits_retain(rustix::fs::OFlags::EXCL.bits());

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
    pub(super) fn of_child(child: Child) -> Result<Self> {
        Ok(Self {
            pidfds: vec![open_pidfd(child.id(), PidfdFlags::empty())?],
            child: Some(child),
            is_launcher: false,
        })
    }

    /// Follows tasks that are running already.
    pub fn follow(processes: &[u32], threads: &[u32]) -> Result<Self> {
        let processes = processes
            .iter()
            .map(|&pid| open_pidfd(pid, PidfdFlags::empty()));
        let threads = threads.iter().map(|&tid| open_pidfd(tid, PIDFD_THREAD));
        Ok(Self {
            pidfds: processes.chain(threads).collect::<Result<_>>()?,
            ..Self::default()
        })
    }

    /// The command's PID, until it has been waited for.
    pub fn child_pid(&self) -> Option<u32> {
        self.child.as_ref().map(Child::id)
    }

    /// Lets a process that is being held go on.
    pub(crate) fn release(self) -> Self {
        self.signal(Signal::CONT);
        self
    }

    /// Sends `signal` to the command, if there is one.
    pub(super) fn signal(&self, signal: Signal) {
        let Some(mut command) = self.child_pid() else {
            return;
        };
        if self.is_launcher {
            command = children_of(command).first().copied().unwrap_or(command);
        }
        if let Some(pid) = Pid::from_raw(command as i32) {
            _ = process::kill_process(pid, signal);
        }
    }
}
