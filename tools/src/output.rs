// SPDX-License-Identifier: GPL-2.0

//! Where reports and messages go.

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

/// The version of every format that is saved. docs/command.md describes them.
pub const FORMAT_VERSION: u32 = 1;

/// A buffered report, which its writer flushes.
pub type Output = BufWriter<Box<dyn Write + Send>>;

/// Opens the file `path`, or standard output for `-`, or with none, standard error.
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

/// What to say of an error in writing.
pub const CANNOT_WRITE: &str = "cannot write the output; free some space, or give -o another file";

/// Tells the user something, if standard error is still there.
pub fn say(message: impl Display) {
    _ = writeln!(io::stderr(), "pmccount: {message}");
}

/// A bar for several runs, which shows on a terminal only.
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

/// How a check came out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Ok,
    Note,
    Skipped,
    Failed,
}

impl Verdict {
    /// Its word, in colour if standard output is a terminal and `NO_COLOR` is not set.
    fn word(self) -> StyledObject<&'static str> {
        match self {
            Self::Ok => style("ok  ").green(),
            Self::Note => style("note").yellow(),
            Self::Skipped => style("skip").yellow(),
            Self::Failed => style("FAIL").red(),
        }
    }

    /// Prints the line of a check.
    pub fn print(self, topic: &str, finding: impl Display) -> io::Result<()> {
        writeln!(io::stdout(), "{}  {topic:16} {finding}", self.word())
    }
}
