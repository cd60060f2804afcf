// SPDX-License-Identifier: GPL-2.0

//! Running the real `perf stat`, and reading what it writes.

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

/// The error of events that perf had no counters for, or not all the time.
#[derive(Debug)]
pub struct Crowded;

impl fmt::Display for Crowded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("perf stat did not have a counter for each event throughout; stop other users of the counters, or give fewer events")
    }
}

impl std::error::Error for Crowded {}

/// A command to count.
#[derive(Clone, Copy)]
pub struct Workload<'a> {
    pub words: &'a [OsString],
    /// For one of pmccount's own: its input. What it and perf print is then not shown.
    pub input: Option<&'a File>,
}

impl Workload<'_> {
    /// Sets the standard files of `command`, with its errors to `errors` unless they are shown.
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

/// Reads the output of `perf stat -x ';'`. Its decimal mark follows the locale, and a comma is one.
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
            [_, name, modes] => events::parse(&format!("{name}:{modes}")) == Ok(vec![event]),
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
            // Each line's share of the time is rounded to a hundredth.
            _ if percent < 100.0 - 0.01 * f64::from(parts) + 0.005 => Err(Crowded.into()),
            _ => Ok(sum),
        }
    };
    events.iter().map(count_of).collect()
}

pub struct Perf(PathBuf);

impl Perf {
    pub fn find() -> Result<Self> {
        which::which("perf")
            .map(Self)
            .ok()
            .context("perf is not on PATH; install it (apt install linux-perf)")
    }

    /// Counts `events` of `workload`. `attach` gets perf's PID just before perf starts it.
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
        let ((mut heard, ready), (gate, mut go), counts, errors) =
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
            path_of(&ready),
            path_of(&gate)
        ));
        match events {
            [] => command.arg("--null"),
            _ => command.args(["-e", &events::spell(events)]),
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
            _ = heard.read_to_string(&mut pid);
        }
        let attached = match attach(pid.trim().parse()?) {
            Ok(attached) => attached,
            Err(error) => {
                // At the end of its input the `read` fails, and perf gives up.
                drop((go, gate));
                signals.finish(&mut running)?;
                return Err(error);
            }
        };
        writeln!(go)?;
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
                .is::<Crowded>());
        }
        for line in [
            "",
            "<not supported>;;r11;0;100.00;;",
            "1.234;;r11;9;100.00;;",
        ] {
            assert!(!read(&format!("5;;cycles:u;9;100.00;;\n{line}"))
                .unwrap_err()
                .is::<Crowded>());
        }
    }
}
