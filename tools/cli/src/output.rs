// SPDX-License-Identifier: GPL-2.0

//! Output files, messages on standard error, progress bars and the verdicts of checks.

use crate::{
    descriptors::inherited_file,
    file::{self, Opening},
};
use anyhow::Result;
use console::{style, StyledObject};
use indicatif::{ProgressBar, ProgressStyle};
use itertools::Itertools;
use pmccount_client::{
    process::{has_been_signalled, has_room},
    CaveatCode,
};
use serde_json::Value;
use std::{
    fmt::Display,
    fs::File,
    io::{self, BufWriter, IsTerminal, Write},
    os::unix::fs::MetadataExt,
    path::Path,
    time::Duration,
};

/// The version number that is written into every saved format. The folder help describes the
/// formats.
pub const FORMAT_VERSION: u32 = 1;

/// How long a reader may take nothing, once a signal has asked this process to end.
const PATIENCE: Duration = Duration::from_millis(500);

/// A pipe that has any room takes this many bytes without waiting.
const PIPE_BUF: usize = 4096;

/// A file whose writes give up if its reader has stalled and a signal has arrived.
pub struct Interruptible {
    file: File,
    /// Whether it has old contents, which go at the first write or flush.
    is_stale: bool,
}

impl Write for Interruptible {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.flush()?;
        loop {
            let is_last_chance = has_been_signalled();
            if has_room(&self.file, PATIENCE) {
                return self.file.write(&bytes[..bytes.len().min(PIPE_BUF)]);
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
        if std::mem::take(&mut self.is_stale) {
            self.file.set_len(0)?;
        }
        Ok(())
    }
}

/// A buffered output. The caller must flush it to learn of write errors.
pub type Output = BufWriter<Interruptible>;

/// The output to a descriptor that this process was started with.
pub fn descriptor(number: i32) -> Result<Output> {
    let file = inherited_file(number)?;
    Ok(BufWriter::new(Interruptible {
        file,
        is_stale: false,
    }))
}

/// Opens a report's destination: the file `path`, standard output for `-`, or standard error for `None`.
pub fn open(path: Option<&Path>, opening: Opening) -> Result<Output> {
    let file = match path {
        None => return descriptor(2),
        Some(path) if path == Path::new("-") => return descriptor(1),
        Some(path) => file::open(path, opening)?,
    };
    let is_stale = opening != Opening::Append && file.metadata()?.is_file();
    Ok(BufWriter::new(Interruptible { file, is_stale }))
}

pub fn is_terminal(output: &Output) -> bool {
    output.get_ref().file.is_terminal()
}

/// Whether `output` and standard error are the same file.
pub fn is_standard_error(output: &Output) -> bool {
    let identity = |file: &File| file.metadata().map(|file| (file.dev(), file.ino())).ok();
    inherited_file(2).is_ok_and(|error| identity(&error) == identity(&output.get_ref().file))
}

/// The value of JSON's key `caveats`, which an object has only if some apply to it.
pub fn codes(codes: impl IntoIterator<Item = CaveatCode>) -> Option<Vec<String>> {
    let codes = codes
        .into_iter()
        .unique()
        .map(|code| code.to_string())
        .collect_vec();
    (!codes.is_empty()).then_some(codes)
}

/// `object` with the key `caveats`, if there are any.
pub fn with_caveats(mut object: Value, caveats: impl IntoIterator<Item = CaveatCode>) -> Value {
    if let Some(codes) = codes(caveats) {
        object["caveats"] = codes.into();
    }
    object
}

/// `object` without the keys whose values are null.
pub fn without_nulls(mut object: Value) -> Value {
    if let Some(pairs) = object.as_object_mut() {
        pairs.retain(|_, value| !value.is_null());
    }
    object
}

/// The message for a failed write to an [`Output`].
pub const CANNOT_WRITE: &str = "cannot write the output; free some space, or give -o another file";

/// Prints a line on standard error. A failure to print it is ignored.
pub fn say_plainly(line: impl Display) {
    if let Ok(mut output) = descriptor(2) {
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
