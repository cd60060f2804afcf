// SPDX-License-Identifier: GPL-2.0

//! The programs on which `compare` measures the tools' boundaries. Each is the hidden subcommand `workload`.

use super::perf::Workload;
use crate::cli::Program;
use anyhow::Result;
use pmccount_client::process::Ending;
use rustix::thread::{sched_getaffinity, sched_setaffinity, CpuSet};
use std::{
    env,
    fs::File,
    io::{self, Read, Write},
    net::Shutdown,
    os::{
        fd::{AsFd, OwnedFd},
        unix::net::UnixStream,
    },
    thread,
    time::Duration,
};

const SWITCHES: u32 = 300;
const THREADS: u32 = 50;

/// Moves this thread to the first CPU that it may use.
fn keep_to_one_cpu() -> io::Result<()> {
    let (allowed, mut first) = (sched_getaffinity(None)?, CpuSet::new());
    first.set(
        (0..CpuSet::MAX_CPU)
            .find(|&cpu| allowed.is_set(cpu))
            .unwrap_or(0),
    );
    Ok(sched_setaffinity(None, &first)?)
}

impl Program {
    pub const ALL: [Self; 4] = [Self::Plain, Self::Sleeping, Self::Threaded, Self::Busy];

    /// Runs the program in this process.
    pub fn run(self) -> Result<Ending> {
        match self {
            Self::Plain => {}
            Self::Sleeping => {
                for _ in 0..SWITCHES {
                    thread::sleep(Duration::from_micros(500));
                }
            }
            Self::Threaded => {
                for _ in 0..THREADS {
                    _ = thread::Builder::new().spawn(|| ())?.join();
                }
            }
            Self::Busy => {
                keep_to_one_cpu()?;
                let mut partner = File::from(io::stdin().as_fd().try_clone_to_owned()?);
                for _ in 0..SWITCHES {
                    partner.write_all(&[0])?;
                    partner.read_exact(&mut [0])?;
                }
            }
        }
        Ok(Ending::SUCCESS)
    }

    /// Passes `count` the way to run the program in another process.
    pub(super) fn with_workload<T>(
        self,
        count: impl FnOnce(Workload<'_>) -> Result<T>,
    ) -> Result<T> {
        let words = [
            env::current_exe()?.into(),
            "workload".into(),
            format!("{self:?}").to_lowercase().into(),
        ];
        let (own, theirs) = UnixStream::pair()?;
        let input = File::from(OwnedFd::from(theirs));
        thread::scope(|scope| {
            if self == Self::Busy {
                thread::Builder::new().spawn_scoped(scope, || {
                    let mut byte = [0];
                    _ = keep_to_one_cpu();
                    while (&own)
                        .read_exact(&mut byte)
                        .and_then(|()| (&own).write_all(&byte))
                        .is_ok()
                    {}
                })?;
            }
            let outcome = count(Workload {
                words: &words,
                input: Some(&input),
            });
            _ = own.shutdown(Shutdown::Both);
            outcome
        })
    }
}
