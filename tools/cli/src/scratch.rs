// SPDX-License-Identifier: GPL-2.0

//! Temporary files in memory. They have no name, so they can't collide and need no cleaning up.

use anyhow::{Context, Result};
use rustix::fs::{memfd_create, MemfdFlags};
use std::{fs::File, os::fd::AsRawFd};

/// Creates an empty temporary file with `memfd_create`.
pub fn file() -> Result<File> {
    let made = memfd_create("pmccount", MemfdFlags::CLOEXEC);
    Ok(made.context("cannot make a file in memory")?.into())
}

/// Returns a path through which another process can open `file` without inheriting the descriptor.
pub fn path_of(file: &File) -> String {
    format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd())
}
