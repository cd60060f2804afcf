// SPDX-License-Identifier: GPL-2.0

//! Output files, messages on standard error, progress bars and the verdicts of checks.

use crate::{descriptors::inherited_file, process::SIGNALLED, text::quoted};
use anyhow::{Context, Result};
use console::{style, StyledObject};
use indicatif::{ProgressBar, ProgressStyle};
use rustix::event::{poll, PollFd, PollFlags, Timespec};
use std::{
    fmt::Display,
    fs::File,
    io::{self, BufWriter, IsTerminal, Write},
    os::{fd::AsFd, unix::fs::MetadataExt},
    path::Path,
    sync::atomic::Ordering::Relaxed,
    time::Duration,
};

/// The version number that is written into every saved format. docs/command.md describes the
/// formats.
pub const FORMAT_VERSION: u32 = 1;

/// How long a reader may take nothing, once a signal has asked this process to end.
const PATIENCE: Duration = Duration::from_millis(500);

/// A pipe that has any room takes this many bytes without waiting.
const PIPE_BUF: usize = 4096;

/// Whether a write to `file` would go ahead, after waiting at most `time`.
pub fn has_room(file: impl AsFd, time: Duration) -> bool {
    let timeout = Timespec::try_from(time).ok();
    matches!(
        poll(&mut [PollFd::new(&file, PollFlags::OUT)], timeout.as_ref()),
        Ok(1..)
    )
}

/// A file whose writes give up if its reader has stalled and a signal has arrived.
pub struct Interruptible(File);

impl Write for Interruptible {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        loop {
            let is_last_chance = SIGNALLED.load(Relaxed);
            if has_room(&self.0, PATIENCE) {
                return self.0.write(&bytes[..bytes.len().min(PIPE_BUF)]);
            }
            if is_last_chance {
                return Err(io::Error::new(
                    io::ErrorKind::TimedOut,
                    "its reader has stopped reading",
                ));
            }
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A buffered output. The caller must flush it to learn of write errors.
pub type Output = BufWriter<Interruptible>;

/// Where an [`Output`] goes.
#[derive(Clone, Copy)]
pub enum Destination<'a> {
    /// A descriptor that this process was started with.
    Descriptor(i32),
    /// A file, and whether to add to its end.
    File(&'a Path, bool),
}

impl Destination<'_> {
    pub fn open(self) -> Result<Output> {
        let file = match self {
            Self::Descriptor(number) => inherited_file(number)?,
            Self::File(path, appends) => {
                let opened = File::options()
                    .create(true)
                    .write(true)
                    .append(appends)
                    .truncate(!appends)
                    .open(path);
                opened.with_context(|| {
                    format!(
                        "give -o a file that can be written; cannot create {}",
                        quoted(path)
                    )
                })?
            }
        };
        Ok(BufWriter::new(Interruptible(file)))
    }
}

/// Opens a report's destination: the file `path`, standard output for `-`, or standard error for
/// `None`.
pub fn open(path: Option<&Path>) -> Result<Output> {
    match path {
        None => Destination::Descriptor(2),
        Some(path) if path == Path::new("-") => Destination::Descriptor(1),
        Some(path) => Destination::File(path, false),
    }
    .open()
}

pub fn is_terminal(output: &Output) -> bool {
    output.get_ref().0.is_terminal()
}

/// Whether `output` and standard error are the same file.
pub fn is_standard_error(output: &Output) -> bool {
    let identity = |file: &File| file.metadata().map(|file| (file.dev(), file.ino())).ok();
    inherited_file(2).is_ok_and(|error| identity(&error) == identity(&output.get_ref().0))
}

/// The message for a failed write to an [`Output`].
pub const CANNOT_WRITE: &str = "cannot write the output; free some space, or give -o another file";

/// Prints a line on standard error. A failure to print it is ignored.
pub fn say_plainly(line: impl Display) {
    if let Ok(mut output) = open(None) {
        _ = writeln!(output, "{line}");
    }
}

/// The same, with this program's name before it.
pub fn say(message: impl Display) {
    say_plainly(format_args!("pmccount: {message}"));
}

/// Returns a progress bar, which is drawn only on a terminal and only if there are several runs.
pub fn progress(runs: u32) -> ProgressBar {
    if runs == 1 {
        return ProgressBar::hidden();
    }
    let style = ProgressStyle::with_template("{bar:30} {pos}/{len} runs, {eta} left");
    let bar = ProgressBar::new(runs.into())
        .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
    bar.tick();
    bar.with_finish(indicatif::ProgressFinish::AndClear)
}

/// The result of one check of `doctor` or `selftest`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Ok,
    Note,
    Skipped,
    Failed,
}

impl Verdict {
    /// Returns the verdict's label, in colour if standard output is a terminal and `NO_COLOR` is
    /// not set.
    fn label(self) -> StyledObject<&'static str> {
        match self {
            Self::Ok => style("ok  ").green(),
            Self::Note => style("note").yellow(),
            Self::Skipped => style("skip").yellow(),
            Self::Failed => style("FAIL").red(),
        }
    }

    /// Prints one line with the verdict, the check's name and what the check found.
    pub fn print(self, topic: &str, finding: impl Display) -> io::Result<()> {
        writeln!(io::stdout(), "{}  {topic:16} {finding}", self.label())
    }
}
