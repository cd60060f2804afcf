// SPDX-License-Identifier: GPL-2.0

//! A program that executes a known number of instructions. Its source is in `tools/cli/known`.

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

/// Returns the user-level instructions that the program executes in `rounds` rounds. Each round is
/// a read (7 instructions), a loop (2,000,001) and a write (4). A last read and the exit (3)
/// follow.
pub fn instructions(rounds: u64) -> u64 {
    rounds * (7 + 2_000_001 + 4) + 7 + 3
}

/// Returns the branches among those instructions: one for each turn of the loop, and one after each
/// read and each write. Some CPUs count system calls too, which adds two in a million.
pub fn branches(rounds: u64) -> u64 {
    rounds * (1_000_000 + 2) + 1
}

/// A stretch of the program's run: some rounds, on one CPU or wherever the program is.
#[derive(Clone, Copy)]
pub struct Leg {
    pub cpu: Option<usize>,
    pub rounds: u64,
}

/// The program's executable, as a file in memory.
pub struct KnownProgram(File);

impl KnownProgram {
    pub fn new() -> Result<Self> {
        Self::of(PROGRAM)
    }

    pub fn of(executable: &[u8]) -> Result<Self> {
        let mut written = scratch::file()?;
        written.write_all(executable)?;
        // exec fails with ETXTBSY while a file is open for writing, so the file is reopened
        // read-only.
        Ok(Self(File::open(scratch::path_of(&written))?))
    }

    pub fn path(&self) -> OsString {
        scratch::path_of(&self.0).into()
    }

    pub fn start(&self) -> Result<RunningProgram> {
        let child = Command::new(self.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn();
        child
            .map(RunningProgram)
            .context("cannot run the test program from memory; check vm.memfd_noexec")
    }
}

/// A running instance of the program. It runs one round for each byte that it reads.
pub struct RunningProgram(Child);

impl RunningProgram {
    pub fn pid(&self) -> u32 {
        self.0.id()
    }

    fn move_to(&self, cpu: usize) -> Result<()> {
        let mut only = CpuSet::new();
        only.set(cpu);
        sched_setaffinity(Some(Pid::from_child(&self.0)), &only)
            .with_context(|| format!("cannot move the test program to CPU {cpu}"))
    }

    /// Makes the program run `rounds` rounds, and waits until it has finished them.
    fn run(&mut self, rounds: u64) -> Result<()> {
        let mut bytes = vec![0; rounds as usize];
        let (input, output) = self
            .0
            .stdin
            .as_mut()
            .zip(self.0.stdout.as_mut())
            .context("no pipes")?;
        // The I/O error is discarded, because `main` would take a broken pipe to mean that the
        // report's reader had gone, and exit silently.
        input
            .write_all(&bytes)
            .and_then(|()| output.read_exact(&mut bytes))
            .ok()
            .context("the test program died")
    }

    /// Makes the program run each leg of `route` in turn.
    pub fn follow(&mut self, route: &[Leg]) -> Result<()> {
        route.iter().try_for_each(|leg| {
            leg.cpu.map(|cpu| self.move_to(cpu)).transpose()?;
            self.run(leg.rounds)
        })
    }

    pub fn finish(mut self) -> Result<()> {
        ensure!(self.0.wait()?.success(), "the test program failed");
        Ok(())
    }
}
