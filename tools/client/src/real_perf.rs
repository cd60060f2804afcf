// SPDX-License-Identifier: GPL-2.0

//! Finds perf itself, past any link called `perf` that leads back to this program.

use crate::process::{CannotRun, Ending};
use anyhow::{Context, Result};
use std::{
    env,
    ffi::OsString,
    fs,
    os::unix::{fs::MetadataExt, process::CommandExt},
    path::{Path, PathBuf},
    process::Command,
};

/// The first perf on `PATH` that is not this program.
pub fn find() -> Option<PathBuf> {
    let identity = |path: &Path| fs::metadata(path).map(|file| (file.dev(), file.ino())).ok();
    let own = identity(&env::current_exe().ok()?);
    // A link to another copy of pmccount would hand the work back to the first, for ever.
    let is_link = |path: &Path| fs::canonicalize(path).is_ok_and(|file| file.ends_with("pmccount"));
    which::which_all("perf")
        .ok()?
        .find(|path| identity(path) != own && !is_link(path))
}

/// Replaces this process with perf, for a subcommand other than `stat`.
pub fn hand_over(arguments: &[OsString]) -> Result<Ending> {
    let perf = find()
        .context("pmccount stands in for perf stat alone; install perf for its other commands")?;
    let error = Command::new(&perf).args(arguments).exec();
    Err(CannotRun(perf.into(), error).into())
}
