// SPDX-License-Identifier: GPL-2.0

//! Finds perf itself, past any link called `perf` that leads back to this program.

use std::{
    env, fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

/// The first perf on `PATH` that is neither this program nor a `pmccount`.
pub fn find() -> Option<PathBuf> {
    let identity = |path: &Path| fs::metadata(path).map(|file| (file.dev(), file.ino())).ok();
    let own = identity(&env::current_exe().ok()?);
    // A link to another copy of pmccount would hand the work back to the first, for ever.
    let is_link = |path: &Path| fs::canonicalize(path).is_ok_and(|file| file.ends_with("pmccount"));
    which::which_all("perf")
        .ok()?
        .find(|path| identity(path) != own && !is_link(path))
}
