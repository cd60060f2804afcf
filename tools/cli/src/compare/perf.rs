// SPDX-License-Identifier: GPL-2.0

//! Runs `perf stat`.

use super::perf_lines::Lines;
use crate::scratch::{self, path_of};
use anyhow::{bail, ensure, Context, Result};
use pmccount_client::{
    abi::event::Event,
    events::Pmus,
    process::{self, Ending, Launch, Signals, Stream},
    real_perf, text,
};
use rustix::pipe::{pipe_with, PipeFlags};
use std::{
    ffi::OsString,
    fs::File,
    io::{Read, Seek, Write},
    path::PathBuf,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

/// A command to count.
#[derive(Clone, Copy)]
pub struct Workload<'a> {
    pub words: &'a [OsString],
    /// The standard input of one of pmccount's own programs, whose output is then hidden, as is
    /// perf's. `None` for the user's command, which inherits all three standard files.
    pub input: Option<&'a File>,
}

impl Workload<'_> {
    /// The way to start the workload, after the words of a `launcher`. If it is one of pmccount's own
    /// programs, its standard error goes to `errors`.
    pub fn launch(&self, launcher: Vec<OsString>, errors: &File) -> Result<Launch> {
        let mut launch = Launch::new(launcher.iter().chain(self.words));
        if let Some(mut input) = self.input {
            if input.metadata()?.is_file() {
                input.rewind()?;
            }
            let [input, errors] =
                [input.try_clone()?, errors.try_clone()?].map(|file| Stream::File(file.into()));
            launch.streams = [input, Stream::Null, errors];
        }
        Ok(launch)
    }
}

/// The `perf` program, and the core PMUs that it counts on.
pub struct Perf {
    pub path: PathBuf,
    pmus: Vec<String>,
}

impl Perf {
    /// Searches `PATH`.
    pub fn find() -> Result<Self> {
        let path = real_perf::find();
        let path = path.context("perf is not on PATH; install it (pmccount doctor says how)")?;
        let pmus = Pmus::read();
        let pmus: Vec<_> = pmus
            .called("cpu")
            .iter()
            .map(|pmu| pmu.name.clone())
            .collect();
        ensure!(!pmus.is_empty(), "perf has no driver for this CPU");
        Ok(Self { path, pmus })
    }

    /// The argument of `-e` for `event`, which every kind of core has.
    pub fn argument_for(&self, event: Event) -> Result<String> {
        Ok(Lines::new(&[event], &self.pmus)?.argument())
    }

    /// Starts a command line that counts `lines`, and writes their counts to `counts`.
    fn words(&self, lines: &Lines<'_>, counts: &File) -> Vec<OsString> {
        let mut words = vec![self.path.clone().into()];
        words.extend(["stat", "--no-scale", "-x", ";", "-o", &path_of(counts)].map(Into::into));
        match lines.argument() {
            list if list.is_empty() => words.push("--null".into()),
            list => words.extend(["-e".into(), list.into()]),
        }
        words
    }

    /// Counts `event` of the running process `pid` while `work` runs.
    pub fn attach<T>(
        &self,
        event: Event,
        pid: u32,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<(u64, T)> {
        let (events, counts) = ([event], scratch::file()?);
        let lines = Lines::new(&events, &self.pmus)?;
        // perf counts while `cat` runs. An echo from `cat` shows that the counting has begun.
        let mut command = Command::new(&self.path);
        command
            .args(&self.words(&lines, &counts)[1..])
            .args(["-p", &pid.to_string(), "--", "cat"]);
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        let mut perf = command.spawn().context("cannot run perf")?;
        let pipes = perf.stdin.as_mut().zip(perf.stdout.as_mut());
        let echo = pipes.and_then(|(input, output)| {
            input
                .write_all(&[0])
                .and_then(|()| output.read_exact(&mut [0]))
                .ok()
        });
        let outcome = echo.context("perf stat failed").and_then(|()| work());
        perf.wait()?;
        let outcome = outcome?;
        Ok((
            lines.parse(&process::read_lossily(path_of(&counts))?)?[0],
            outcome,
        ))
    }

    /// Counts `events` of `workload`, and calls `attach` with perf's PID just before perf starts it.
    ///
    /// perf's `--pre` command writes that PID to one pipe, and then waits for a line on another.
    pub fn stat<T>(
        &self,
        events: &[Event],
        workload: Workload<'_>,
        signals: &mut Signals,
        attach: impl FnOnce(u32) -> Result<T>,
    ) -> Result<(Vec<u64>, Ending, T)> {
        let pipe = || {
            pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK)
                .map(|(read, write)| (File::from(read), File::from(write)))
        };
        let ((mut pid_reader, pid_writer), (go_reader, mut go_writer), counts, errors) =
            (pipe()?, pipe()?, scratch::file()?, scratch::file()?);
        let lines = Lines::new(events, &self.pmus)?;
        let mut words = self.words(&lines, &counts);
        let pre = format!(
            "echo $PPID >{} && read -r _ <{}",
            path_of(&pid_writer),
            path_of(&go_reader)
        );
        words.extend(["--pre", &pre, "--"].map(Into::into));
        let failure = || {
            let said = process::read_lossily(path_of(&errors)).unwrap_or_default();
            let said = text::escape(
                said.split_whitespace()
                    .take(40)
                    .collect::<Vec<_>>()
                    .join(" ")
                    .as_bytes(),
            );
            format!(
                "perf stat failed{}{said}",
                if said.is_empty() { "" } else { ", saying: " }
            )
        };

        let mut running = workload.launch(words, &errors)?.start()?;
        running.is_launcher = true;
        let mut pid = String::new();
        while !pid.ends_with('\n') {
            if signals
                .wait(
                    &mut running,
                    Some(Instant::now() + Duration::from_millis(5)),
                )?
                .is_some()
            {
                bail!(failure());
            }
            _ = pid_reader.read_to_string(&mut pid);
        }
        let attached = match attach(pid.trim().parse()?) {
            Ok(attached) => attached,
            Err(error) => {
                // Closing the pipe fails the `--pre` command, so perf exits without the workload.
                drop((go_writer, go_reader));
                signals.finish(&mut running)?;
                return Err(error);
            }
        };
        writeln!(go_writer)?;
        let ending = signals.finish(&mut running)?;
        let written = process::read_lossily(path_of(&counts))?;
        if !events.is_empty() && !written.contains(';') {
            bail!(failure());
        }
        Ok((lines.parse(&written)?, ending, attached))
    }
}
