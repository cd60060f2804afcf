// SPDX-License-Identifier: GPL-2.0

//! Output files, messages on standard error, progress bars and the verdicts of checks.

use crate::text::quoted;
use anyhow::{Context, Result};
use console::{style, StyledObject};
use indicatif::{ProgressBar, ProgressStyle};
use std::{
    fmt::Display,
    fs::File,
    io::{self, BufWriter, Write},
    path::Path,
};

/// The version number that is written into every saved format. docs/command.md describes the
/// formats.
pub const FORMAT_VERSION: u32 = 1;

/// A buffered output. The caller must flush it to learn of write errors.
pub type Output = BufWriter<Box<dyn Write + Send>>;

/// Opens a report's destination: the file `path`, standard output for `-`, or standard error for
/// `None`.
pub fn open(path: Option<&Path>) -> Result<Output> {
    Ok(BufWriter::new(match path {
        None => Box::new(io::stderr()),
        Some(path) if path == Path::new("-") => Box::new(io::stdout()),
        Some(path) => Box::new(File::create(path).with_context(|| {
            format!(
                "give -o a file that can be written; cannot create {}",
                quoted(path)
            )
        })?),
    }))
}

/// The message for a failed write to an [`Output`].
pub const CANNOT_WRITE: &str = "cannot write the output; free some space, or give -o another file";

/// Prints a message on standard error. A failure to print it is ignored.
pub fn say(message: impl Display) {
    _ = writeln!(io::stderr(), "pmccount: {message}");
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
