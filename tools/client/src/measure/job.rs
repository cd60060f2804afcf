// SPDX-License-Identifier: GPL-2.0

//! How a command is run, and when it is counted.

use super::control::Control;
use crate::{
    measurement::Measurement,
    process::{Input, Launch},
    spans::FindFunctions,
};
use std::{ffi::OsString, time::Duration};

/// When counting begins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Delay {
    /// At once.
    #[default]
    None,
    /// After this long.
    For(Duration),
    /// When the job's [`Control`] says so.
    UntilEnabled,
}

/// A command to run, and what happens around it. One job can be run any number of times.
#[derive(Default)]
pub struct Job {
    /// The command. If it has no words, the run lasts until the subject's tasks end, or a signal comes.
    pub launch: Launch,
    /// What makes each run read the same standard input.
    pub input: Input,
    /// What finds the functions whose calls are counted too, once `pre` has run.
    pub functions: Option<Box<dyn FindFunctions>>,
    /// A command that is run before each run, and is not counted.
    pub pre: Option<Launch>,
    /// One that is run after each run that succeeds.
    pub post: Option<Launch>,
    /// Whether the file systems' caches are written to disk before each run.
    pub syncs: bool,
    /// When counting begins.
    pub delay: Delay,
    /// Who turns counting on and off.
    pub control: Option<Control>,
    /// How often there is a [`Progress::Interval`].
    pub interval: Option<Duration>,
    /// After how many intervals counting ends. The command is still waited for.
    pub interval_count: Option<u32>,
    /// If there are no intervals, after how long the command gets SIGTERM.
    pub timeout: Option<Duration>,
}

impl Job {
    /// Runs the command `pre`, if there is one.
    pub fn prepare(&self) -> anyhow::Result<()> {
        self.pre
            .as_ref()
            .map_or(Ok(()), |script| script.run_script("before"))
    }

    /// The job of running a program with its arguments, with this process's standard files.
    pub fn new(words: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        Self {
            launch: Launch::new(words),
            ..Self::default()
        }
    }
}

/// What has happened in a run that has not ended yet.
pub enum Progress<'a> {
    /// The module has accepted everything, and the command is about to start.
    Ready,
    /// Counting has been turned on, or off.
    Counting(bool),
    /// An interval has ended with these counts.
    Interval(&'a Measurement),
    /// Something has gone wrong that changes no count, as this sentence says.
    Remark(&'a str),
}
