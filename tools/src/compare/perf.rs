// SPDX-License-Identifier: GPL-2.0

//! Runs `perf stat`, and parses its output.

use crate::{
    abi::event::Event,
    events,
    process::{self, Ending, Running, Signals},
    scratch::{self, path_of},
    text,
};
use anyhow::{bail, Context, Result};
use rustix::pipe::{pipe_with, PipeFlags};
use std::{
    ffi::OsString,
    fmt,
    fs::File,
    io::{Read, Seek, Write},
    path::PathBuf,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

/// The error when perf could not schedule an event, or had to multiplex it.
#[derive(Debug)]
pub struct NoFreeCounter;

impl fmt::Display for NoFreeCounter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("perf stat did not have a counter for each event throughout; stop other users of the counters, or give fewer events")
    }
}

impl std::error::Error for NoFreeCounter {}

/// A command to count.
#[derive(Clone, Copy)]
pub struct Workload<'a> {
    pub words: &'a [OsString],
    /// The standard input of one of pmccount's own programs, whose output is then hidden, as is
    /// perf's. `None` for the user's command, which inherits all three standard files.
    pub input: Option<&'a File>,
}

impl Workload<'_> {
    /// Redirects the standard files of `command` if the workload is one of pmccount's own programs.
    /// Its standard error then goes to `errors`.
    pub fn connect(&self, command: &mut Command, errors: &File) -> Result<()> {
        if let Some(mut input) = self.input {
            input.rewind()?;
            command
                .stdin(input.try_clone()?)
                .stdout(Stdio::null())
                .stderr(errors.try_clone()?);
        }
        Ok(())
    }
}

/// Parses the output of `perf stat -x ';'`. The separator is not a comma, because perf's decimal
/// mark follows the locale.
fn parse(text: &str, events: &[Event]) -> Result<Vec<u64>> {
    let lines = text
        .lines()
        .filter(|line| !line.starts_with('#'))
        .map(|line| line.split(';').collect::<Vec<_>>());
    let lines: Vec<_> = lines
        .filter(|columns| columns.len() >= 5 && !columns[2].is_empty())
        .collect();
    let count_of = |&event: &Event| {
        // On a machine with two kinds of core there is a line for each, such as `cpu_atom/cycles/u`.
        let is_event = |name: &str| match name.split('/').collect::<Vec<_>>()[..] {
            [_, name, ""] => events::parse(name) == Ok(vec![event]),
            [_, name, levels] => events::parse(&format!("{name}:{levels}")) == Ok(vec![event]),
            _ => events::parse(name) == Ok(vec![event]),
        };
        let (mut sum, mut percent, mut parts) = (0, 0.0, 0);
        for columns in lines.iter().filter(|columns| is_event(columns[2])) {
            parts += 1;
            match columns[0] {
                "<not supported>" => bail!("perf cannot count {event} here"),
                "<not counted>" => continue,
                count => {
                    sum += count.parse::<u64>().with_context(|| {
                        format!("perf stat wrote {} for {event}", text::quoted(count))
                    })?
                }
            }
            percent += columns[4]
                .replace(|mark: char| !mark.is_ascii_digit(), ".")
                .parse::<f64>()
                .unwrap_or(0.0);
        }
        match parts {
            0 => bail!("perf stat gave no count of {event}"),
            // perf rounds each line's percentage of running time to two decimal places.
            _ if percent < 100.0 - 0.01 * f64::from(parts) + 0.005 => Err(NoFreeCounter.into()),
            _ => Ok(sum),
        }
    };
    events.iter().map(count_of).collect()
}

/// The path of the `perf` program.
pub struct Perf(PathBuf);

impl Perf {
    /// Searches `PATH`.
    pub fn find() -> Result<Self> {
        which::which("perf")
            .map(Self)
            .ok()
            .context("perf is not on PATH; install it (apt install linux-perf)")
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
        let mut command = Command::new(&self.0);
        command.args([
            "stat",
            "--no-scale",
            "-x",
            ";",
            "-o",
            &path_of(&counts),
            "--pre",
        ]);
        command.arg(format!(
            "echo $PPID >{} && read -r _ <{}",
            path_of(&pid_writer),
            path_of(&go_reader)
        ));
        match events {
            [] => command.arg("--null"),
            _ => command.args(["-e", &events::format_list(events)]),
        };
        workload.connect(command.arg("--").args(workload.words), &errors)?;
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

        let mut running = Running::spawn(&mut command)?;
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
        Ok((parse(&written, events)?, ending, attached))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Vec<u64>> {
        parse(text, &events::parse("cycles:u,r11").unwrap())
    }

    #[test]
    fn any_decimal_mark_is_read() {
        for mark in [".", ",", "\u{66b}"] {
            let text = format!("# started\n\n5;;cycles:u;9;100{mark}00;;\n;;;;;0{mark}5;x\n7;;r11;9;100{mark}00;1{mark}5;y\n");
            assert_eq!(read(&text).unwrap(), [5, 7]);
        }
    }

    #[test]
    fn two_kinds_of_core_are_summed() {
        let text = "5;;cpu_core/cycles/u;9;66.66;;\n6;;cpu_atom/cycles/u;9;33.33;;\n<not counted>;;cpu_atom/r11/;0;0.00;;\n7;;cpu_core/r11/;9;100.00;;";
        assert_eq!(read(text).unwrap(), [11, 7]);
    }

    #[test]
    fn a_count_of_part_of_the_time_is_no_count() {
        for line in ["7;;r11;9;99,99;;", "<not counted>;;r11;0;0.00;;"] {
            assert!(read(&format!("5;;cycles:u;9;100.00;;\n{line}"))
                .unwrap_err()
                .is::<NoFreeCounter>());
        }
        for line in [
            "",
            "<not supported>;;r11;0;100.00;;",
            "1.234;;r11;9;100.00;;",
        ] {
            assert!(!read(&format!("5;;cycles:u;9;100.00;;\n{line}"))
                .unwrap_err()
                .is::<NoFreeCounter>());
        }
    }
}
