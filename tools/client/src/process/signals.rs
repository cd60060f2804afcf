// SPDX-License-Identifier: GPL-2.0

//! Waiting for a command, and forwarding signals to it.

use super::{ending::Ending, procfs::read_proc, running::Running};
use anyhow::{Context, Result};
use procfs_core::process::Stat;
use rustix::{
    event::{poll, PollFd, PollFlags, Timespec},
    io::Errno,
    process::{self, Signal},
};
use signal_hook::{
    consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2},
    iterator::{backend::SignalDelivery, exfiltrator::WithRawSiginfo},
};
use std::{
    ffi::OsString,
    os::{
        fd::{AsFd, BorrowedFd},
        unix::net::UnixStream,
    },
    sync::{
        atomic::{AtomicBool, Ordering::Relaxed},
        Arc, LazyLock,
    },
    time::{Duration, Instant},
};

/// Set by the handler of each signal that asks this process to end.
static SIGNALLED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// Whether any [`Signals`] has caught a signal, even one that it has not looked at yet.
pub fn has_been_signalled() -> bool {
    SIGNALLED.load(Relaxed)
}

/// Whether a write to `file` would go ahead, after waiting at most `time` or until a signal comes.
pub fn has_room(file: impl AsFd, time: Duration) -> bool {
    let timeout = Timespec::try_from(time).ok();
    matches!(
        poll(&mut [PollFd::new(&file, PollFlags::OUT)], timeout.as_ref()),
        Ok(1..)
    )
}

/// Catches SIGCHLD. If that were ignored, as a parent can leave it, no child's status could be read.
pub fn keep_exit_statuses() -> Result<()> {
    signal_hook::flag::register(SIGCHLD, Arc::default())
        .map(drop)
        .context("cannot catch signals")
}

/// What the command is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// There is no command.
    None,
    /// It only decides for how long something else is counted.
    Timer,
    /// It is what is counted.
    Counted,
}

impl Role {
    /// The role of `command`, which may have no words.
    pub fn of(command: &[OsString], is_counted: bool) -> Self {
        match (command.is_empty(), is_counted) {
            (true, _) => Self::None,
            (false, false) => Self::Timer,
            (false, true) => Self::Counted,
        }
    }
}

/// What has ended a wait.
pub(crate) enum Woken {
    Ended(Ending),
    TimedOut,
    Readable,
}

/// Catches the signals that would kill this process, so that it can print its report first.
pub struct Signals {
    delivery: SignalDelivery<UnixStream, WithRawSiginfo>,
    last: Option<i32>,
}

impl Signals {
    /// Installs the signal handlers.
    ///
    /// A command inherits an ignored signal across exec, but not a handler. So if there is a
    /// command, signals that are already ignored are left ignored. Otherwise only SIGHUP is, so
    /// that nohup works. A script's `&` ignores SIGINT, and that signal is still how the script ends a
    /// timer.
    pub fn catch(command: Role) -> Result<Self> {
        let own: Stat = read_proc("/proc/self/stat").context("mount /proc; cannot read it")?;
        let stays_ignored = |signal| {
            let may_stay = match command {
                Role::None => signal == SIGHUP,
                Role::Timer => signal != SIGINT,
                Role::Counted => true,
            };
            may_stay && own.sigignore >> (signal - 1) & 1 != 0
        };
        let signals = [SIGHUP, SIGINT, SIGTERM, SIGQUIT, SIGUSR1, SIGUSR2]
            .into_iter()
            .filter(|&signal| !stays_ignored(signal));
        Self::of(signals)
    }

    /// Catches no signal, for a program that handles its own.
    pub fn none() -> Result<Self> {
        Self::of(std::iter::empty())
    }

    /// The last signal that has arrived.
    pub fn last(&self) -> Option<i32> {
        self.last
    }

    /// Whether any signal has arrived.
    pub fn is_interrupted(&self) -> bool {
        self.last.is_some()
    }

    fn of(signals: impl Iterator<Item = i32> + Clone) -> Result<Self> {
        let delivery = UnixStream::pair().and_then(|(read, write)| {
            for signal in signals.clone() {
                signal_hook::flag::register(signal, SIGNALLED.clone())?;
            }
            SignalDelivery::with_pipe(read, write, WithRawSiginfo, signals)
        });
        Ok(Self {
            delivery: delivery.context("cannot catch signals")?,
            last: None,
        })
    }

    /// Forwards the pending signals to the command in `running`. Returns whether any signal has
    /// arrived since the handlers were installed.
    pub fn forward_pending(&mut self, running: Option<&Running>) -> bool {
        for signal in self.delivery.pending() {
            self.last = Some(signal.si_signo);
            // `si_code` is at most 0 if a process sent the signal. A signal from the terminal has
            // already reached the command, except for SIGHUP, which goes only to the session
            // leader.
            let is_leader = || process::getsid(None) == Ok(process::getpid());
            let needs_forwarding = signal.si_code <= 0 || signal.si_signo == SIGHUP && is_leader();
            let signal = Signal::from_named_raw(signal.si_signo).filter(|_| needs_forwarding);
            if let Some((running, signal)) = running.zip(signal) {
                running.signal(signal);
            }
        }
        self.is_interrupted()
    }

    /// Waits until `running` ends, and returns how. Returns `None` if the time `until` comes first.
    /// If there is no command, a signal also ends the wait.
    pub fn wait(
        &mut self,
        running: &mut Running,
        until: Option<Instant>,
    ) -> Result<Option<Ending>> {
        Ok(match self.wait_for_input(running, until, None)? {
            Woken::Ended(ending) => Some(ending),
            Woken::TimedOut | Woken::Readable => None,
        })
    }

    /// Like [`Self::wait`], but `input` becoming readable ends the wait too.
    pub(crate) fn wait_for_input(
        &mut self,
        running: &mut Running,
        until: Option<Instant>,
        input: Option<BorrowedFd<'_>>,
    ) -> Result<Woken> {
        loop {
            if self.forward_pending(Some(running)) && running.child.is_none() {
                return Ok(Woken::Ended(Ending::SUCCESS));
            }
            let timeout = until
                .map(|until| Timespec::try_from(until.saturating_duration_since(Instant::now())));
            let watched = [
                Some(self.delivery.get_read().as_fd()),
                running.pidfds.last().map(AsFd::as_fd),
                input,
            ];
            let mut files: Vec<_> = watched
                .iter()
                .flatten()
                .map(|file| PollFd::new(file, PollFlags::IN))
                .collect();
            match poll(&mut files, timeout.transpose()?.as_ref()) {
                Ok(_) | Err(Errno::INTR) => {}
                Err(error) => return Err(error).context("cannot wait"),
            }
            let mut events = files.iter().map(|file| !file.revents().is_empty());
            let [_, has_exited, has_input] =
                watched.map(|file| file.is_some() && events.next() == Some(true));
            if has_exited {
                running.pidfds.pop();
                // Ctrl-C may have killed the command before this process noticed its own SIGINT.
                self.forward_pending(None);
                match running.child.take() {
                    Some(mut child) => return Ok(Woken::Ended(child.wait()?.into())),
                    None if running.pidfds.is_empty() => return Ok(Woken::Ended(Ending::SUCCESS)),
                    None => {}
                }
            } else if has_input {
                return Ok(Woken::Readable);
            } else if until.is_some_and(|until| until <= Instant::now()) {
                return Ok(Woken::TimedOut);
            }
        }
    }

    /// Sends the command SIGTERM and waits for it. With no command, this returns at once.
    pub fn terminate(&mut self, running: &mut Running) -> Result<Ending> {
        running.signal(Signal::TERM);
        match running.child {
            Some(_) => self.finish(running),
            None => Ok(Ending::SUCCESS),
        }
    }

    /// Like [`Self::wait`], with no time limit.
    pub fn finish(&mut self, running: &mut Running) -> Result<Ending> {
        self.wait(running, None)?.context("the wait ended early")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::process::Command;

    #[test]
    fn a_process_that_is_gone_before_the_wait_has_ended() {
        let mut child = Command::new("true").spawn().unwrap();
        child.wait().unwrap();
        let mut running = Running::follow(&[child.id()], &[]).unwrap();
        let ending = Signals::catch(Role::None).unwrap().finish(&mut running);
        assert!(matches!(ending, Ok(Ending::Code(0))));
    }
}
