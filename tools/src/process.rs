// SPDX-License-Identifier: GPL-2.0

//! Running a command or following processes, and passing on signals and the exit status.

use crate::text::quoted;
use anyhow::{anyhow, Context, Result};
use rustix::{
    event::{poll, PollFd, PollFlags, Timespec},
    io::Errno,
    process::{self, Pid, PidfdFlags, Resource, Rlimit, Signal},
};
use signal_hook::{
    consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2},
    iterator::{backend::SignalDelivery, exfiltrator::WithRawSiginfo},
};
use std::{
    ffi::{OsStr, OsString},
    fmt, fs, io,
    os::{
        fd::OwnedFd,
        unix::{net::UnixStream, process::ExitStatusExt},
    },
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus},
    time::Instant,
};

/// How a process ended, or how this one is to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Code(i32),
    Signal(i32),
}

impl Ending {
    pub const SUCCESS: Self = Self::Code(0);
    /// A check failed.
    pub const FAILURE: Self = Self::Code(1);
    /// pmccount itself could not do its job.
    pub const TROUBLE: Self = Self::Code(125);

    /// This ending, or `other` if this one is a success.
    pub fn or(self, other: Self) -> Self {
        if self == Self::SUCCESS {
            other
        } else {
            self
        }
    }

    /// Ends this process in the same way.
    pub fn exit(self) -> ! {
        std::process::exit(match self {
            Self::Code(code) => code,
            Self::Signal(number) => {
                // A core of this process would replace the command's.
                _ = process::setrlimit(
                    Resource::Core,
                    Rlimit {
                        current: Some(0),
                        maximum: Some(0),
                    },
                );
                _ = signal_hook::low_level::emulate_default_handler(number);
                128 + number
            }
        })
    }
}

impl From<ExitStatus> for Ending {
    fn from(status: ExitStatus) -> Self {
        status
            .signal()
            .map_or(Self::Code(status.code().unwrap_or(1)), Self::Signal)
    }
}

/// The error of a command that could not be started.
#[derive(Debug)]
pub struct CannotRun(OsString, io::Error);

impl CannotRun {
    /// The status that a shell would give.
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

/// The file that running `name` would execute.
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

/// A field of a process's `status` in the text given.
pub fn status_field<'a>(status: &'a str, key: &str) -> Option<&'a str> {
    status
        .lines()
        .find_map(|line| Some(line.strip_prefix(key)?.strip_prefix(':')?.trim()))
}

/// Reads a file that may hold a process's name, and so any bytes.
pub fn read_lossily(path: impl AsRef<Path>) -> io::Result<String> {
    Ok(String::from_utf8_lossy(&fs::read(path)?).into_owned())
}

/// The different processes that have these threads.
pub fn processes_of(threads: &[u32]) -> Result<Vec<u32>> {
    let process_of = |thread| {
        let status = read_lossily(format!("/proc/{thread}/status")).unwrap_or_default();
        let process = status_field(&status, "Tgid").and_then(|number| number.parse().ok());
        process.ok_or_else(|| anyhow!("{}", crate::model::refusal::Refusal::NoProcess(thread)))
    };
    let processes: Result<Vec<u32>> = threads.iter().copied().map(process_of).collect();
    processes.map(crate::events::distinct)
}

/// What is being waited for.
pub struct Running {
    child: Option<Child>,
    /// The child only starts the command, and would die of a signal without passing it on.
    pub is_launcher: bool,
    /// A pidfd for each process that has not been seen to end. With none, only a signal ends the wait.
    left: Vec<OwnedFd>,
}

fn open_pidfd(pid: u32) -> Result<OwnedFd> {
    let opened = Pid::from_raw(pid as i32)
        .ok_or(Errno::SRCH)
        .and_then(|pid| process::pidfd_open(pid, PidfdFlags::empty()));
    opened.with_context(|| format!("give a process that is running; cannot follow {pid}"))
}

impl Running {
    fn command(&self) -> Option<Pid> {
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
            left: vec![open_pidfd(child.id())?],
            child: Some(child),
            is_launcher: false,
        })
    }

    /// Starts the command `words` if there is one, and otherwise follows `processes`.
    pub fn start(words: &[OsString], processes: &[u32]) -> Result<Self> {
        match words {
            [program, arguments @ ..] => Self::spawn(Command::new(program).args(arguments)),
            [] => Ok(Self {
                child: None,
                is_launcher: false,
                left: processes
                    .iter()
                    .copied()
                    .map(open_pidfd)
                    .collect::<Result<_>>()?,
            }),
        }
    }
}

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
