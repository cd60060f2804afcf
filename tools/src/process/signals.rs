// SPDX-License-Identifier: GPL-2.0

//! Waiting for a command, and forwarding signals to it.

use super::{
    ending::Ending,
    procfs::{read_lossily, status_field},
    running::Running,
};
use anyhow::{Context, Result};
use rustix::{
    event::{poll, PollFd, PollFlags, Timespec},
    io::Errno,
    process::{self, Signal},
};
use signal_hook::{
    consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2},
    iterator::{backend::SignalDelivery, exfiltrator::WithRawSiginfo},
};
use std::{os::unix::net::UnixStream, time::Instant};

/// Catches the signals that would kill this process, so that it can print its report first.
pub struct Signals {
    delivery: SignalDelivery<UnixStream, WithRawSiginfo>,
    /// Whether any of the signals has arrived.
    pub interrupted: bool,
}

impl Signals {
    /// Installs the signal handlers.
    ///
    /// A command inherits an ignored signal across exec, but not a handler. So if there is a
    /// command, signals that are already ignored are left ignored. Otherwise only SIGHUP is, so
    /// that nohup works.
    pub fn catch(has_command: bool) -> Result<Self> {
        let status = read_lossily("/proc/self/status").context("mount /proc; cannot read it")?;
        let ignored =
            status_field(&status, "SigIgn").and_then(|mask| u64::from_str_radix(mask, 16).ok());
        let stays_ignored = |signal| {
            (has_command || signal == SIGHUP) && ignored.unwrap_or(0) >> (signal - 1) & 1 != 0
        };
        let signals = [SIGHUP, SIGINT, SIGTERM, SIGQUIT, SIGUSR1, SIGUSR2]
            .into_iter()
            .filter(|&signal| !stays_ignored(signal));
        let delivery = UnixStream::pair().and_then(|(read, write)| {
            SignalDelivery::with_pipe(read, write, WithRawSiginfo, signals)
        });
        Ok(Self {
            delivery: delivery.context("cannot catch signals")?,
            interrupted: false,
        })
    }

    /// Forwards the pending signals to the command in `running`. Returns whether any signal has
    /// arrived since the handlers were installed.
    pub fn forward_pending(&mut self, running: Option<&Running>) -> bool {
        for signal in self.delivery.pending() {
            self.interrupted = true;
            // `si_code` is at most 0 if a process sent the signal. A signal from the terminal has
            // already reached the command, except for SIGHUP, which goes only to the session
            // leader.
            let is_leader = || process::getsid(None) == Ok(process::getpid());
            let needs_forwarding = signal.si_code <= 0 || signal.si_signo == SIGHUP && is_leader();
            let signal = Signal::from_named_raw(signal.si_signo).filter(|_| needs_forwarding);
            if let Some((command, signal)) = running.and_then(Running::command).zip(signal) {
                _ = process::kill_process(command, signal);
            }
        }
        self.interrupted
    }

    /// Waits until `running` ends, and returns how. Returns `None` if the time `until` comes first.
    /// If there is no command, a signal also ends the wait.
    pub fn wait(
        &mut self,
        running: &mut Running,
        until: Option<Instant>,
    ) -> Result<Option<Ending>> {
        loop {
            if self.forward_pending(Some(running)) && running.child.is_none() {
                return Ok(Some(Ending::SUCCESS));
            }
            let timeout = until
                .map(|until| Timespec::try_from(until.saturating_duration_since(Instant::now())));
            let mut files = vec![PollFd::new(self.delivery.get_read(), PollFlags::IN)];
            files.extend(
                running
                    .pidfds
                    .last()
                    .map(|pidfd| PollFd::new(pidfd, PollFlags::IN)),
            );
            match poll(&mut files, timeout.transpose()?.as_ref()) {
                Ok(0) => return Ok(None),
                Ok(_) | Err(Errno::INTR) => {}
                Err(error) => return Err(error).context("cannot wait"),
            }
            if files
                .get(1)
                .is_some_and(|pidfd| !pidfd.revents().is_empty())
            {
                running.pidfds.pop();
                // Ctrl-C may have killed the command before this process noticed its own SIGINT.
                self.forward_pending(None);
                match &mut running.child {
                    Some(child) => return Ok(Some(child.wait()?.into())),
                    None if running.pidfds.is_empty() => return Ok(Some(Ending::SUCCESS)),
                    None => {}
                }
            }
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
        let mut running = Running::start(&[], &[child.id()]).unwrap();
        let ending = Signals::catch(false).unwrap().finish(&mut running);
        assert!(matches!(ending, Ok(Ending::Code(0))));
    }
}
