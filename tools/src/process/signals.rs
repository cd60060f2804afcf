// SPDX-License-Identifier: GPL-2.0

//! Waiting for a command, and passing signals on to it.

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

/// The signals that would end this process, held back so that it can report first.
pub struct Signals {
    delivery: SignalDelivery<UnixStream, WithRawSiginfo>,
    /// Whether any has come.
    pub interrupted: bool,
}

impl Signals {
    /// A signal that is being ignored stays so for a command, which inherits that but not a handler.
    /// With no command, only a hang-up does, for nohup.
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

    /// Passes on the signals that have come to what is `running`, and tells whether any has ever come.
    pub fn pass_on(&mut self, running: Option<&Running>) -> bool {
        for signal in self.delivery.pending() {
            self.interrupted = true;
            // A sender's code is not positive. What the terminal sends has gone to the command too,
            // but for a hang-up, which goes to the leader of the session alone.
            let is_leader = || process::getsid(None) == Ok(process::getpid());
            let was_mine = signal.si_code <= 0 || signal.si_signo == SIGHUP && is_leader();
            let signal = Signal::from_named_raw(signal.si_signo).filter(|_| was_mine);
            if let Some((command, signal)) = running.and_then(Running::command).zip(signal) {
                _ = process::kill_process(command, signal);
            }
        }
        self.interrupted
    }

    /// Waits for the end of `running`, or gives `None` at the time `until`. Without a command, a
    /// signal is the end too.
    pub fn wait(
        &mut self,
        running: &mut Running,
        until: Option<Instant>,
    ) -> Result<Option<Ending>> {
        loop {
            if self.pass_on(Some(running)) && running.child.is_none() {
                return Ok(Some(Ending::SUCCESS));
            }
            let left = until
                .map(|until| Timespec::try_from(until.saturating_duration_since(Instant::now())));
            let mut files = vec![PollFd::new(self.delivery.get_read(), PollFlags::IN)];
            files.extend(
                running
                    .left
                    .last()
                    .map(|pidfd| PollFd::new(pidfd, PollFlags::IN)),
            );
            match poll(&mut files, left.transpose()?.as_ref()) {
                Ok(0) => return Ok(None),
                Ok(_) | Err(Errno::INTR) => {}
                Err(error) => return Err(error).context("cannot wait"),
            }
            if files
                .get(1)
                .is_some_and(|pidfd| !pidfd.revents().is_empty())
            {
                running.left.pop();
                // Ctrl-C may have ended the command before this process woke to it.
                self.pass_on(None);
                match &mut running.child {
                    Some(child) => return Ok(Some(child.wait()?.into())),
                    None if running.left.is_empty() => return Ok(Some(Ending::SUCCESS)),
                    None => {}
                }
            }
        }
    }

    /// Waits for the end of `running`, however long it takes.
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
