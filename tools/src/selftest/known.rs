// SPDX-License-Identifier: GPL-2.0

//! A program that executes a known number of instructions. Its source is in `tools/known`.

use crate::scratch;
use anyhow::{ensure, Context, Result};
use rustix::{
    process::Pid,
    thread::{sched_setaffinity, CpuSet},
};
use std::{
    ffi::OsString,
    fs::File,
    io::{Read, Write},
    process::{Child, Command, Stdio},
};

const PROGRAM: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/known"));

/// The user-mode instructions of a run of `laps`: a read, a loop and a write for each, then a read
/// and the exit.
pub fn instructions(laps: u64) -> u64 {
    laps * (7 + 2_000_001 + 4) + 7 + 3
}

/// The program, as a file in memory.
pub struct Known(File);

impl Known {
    pub fn new() -> Result<Self> {
        let mut written = scratch::file()?;
        written.write_all(PROGRAM)?;
        // A file that is open for writing cannot be run.
        Ok(Self(File::open(scratch::path_of(&written))?))
    }

    pub fn path(&self) -> OsString {
        scratch::path_of(&self.0).into()
    }

    pub fn start(&self) -> Result<Runner> {
        let child = Command::new(self.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn();
        child
            .map(Runner)
            .context("cannot run the test program from memory; check vm.memfd_noexec")
    }
}

/// The program while it runs.
pub struct Runner(Child);

impl Runner {
    pub fn move_to(&self, cpu: usize) -> Result<()> {
        let mut only = CpuSet::new();
        only.set(cpu);
        sched_setaffinity(Some(Pid::from_child(&self.0)), &only)
            .with_context(|| format!("cannot move the test program to CPU {cpu}"))
    }

    /// Has it run some laps, and waits for them.
    pub fn run(&mut self, laps: u64) -> Result<()> {
        let mut bytes = vec![0; laps as usize];
        let (input, output) = self
            .0
            .stdin
            .as_mut()
            .zip(self.0.stdout.as_mut())
            .context("no pipes")?;
        // As a mere cause, a broken pipe would be taken for that of the report.
        input
            .write_all(&bytes)
            .and_then(|()| output.read_exact(&mut bytes))
            .ok()
            .context("the test program died")
    }

    pub fn finish(mut self) -> Result<()> {
        ensure!(self.0.wait()?.success(), "the test program failed");
        Ok(())
    }
}
