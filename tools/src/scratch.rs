// SPDX-License-Identifier: GPL-2.0

//! Files that no other run can meet, and that nothing has to remove.

use anyhow::{Context, Result};
use rustix::fs::{memfd_create, MemfdFlags};
use std::{fs::File, os::fd::AsRawFd};

/// A file that has no name and lives in memory.
pub fn file() -> Result<File> {
    let made = memfd_create("pmccount", MemfdFlags::CLOEXEC);
    Ok(made.context("cannot make a file in memory")?.into())
}

/// A path by which another process can open `file`, which it does not inherit.
pub fn path_of(file: &File) -> String {
    format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd())
}
