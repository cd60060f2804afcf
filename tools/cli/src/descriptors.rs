// SPDX-License-Identifier: GPL-2.0

//! Using a descriptor that is known only by its number.

use anyhow::{Context, Result};
use rustix::process::{getpid, pidfd_getfd, pidfd_open, PidfdFlags, PidfdGetfdFlags};
use std::{fs::File, io, os::fd::AsFd};

/// A duplicate of the descriptor `number`, which this process was started with.
pub fn inherited_file(number: i32) -> Result<File> {
    // Safe Rust can name only the standard descriptors. Any other is fetched as if from another process.
    let duplicate = match number {
        1 => io::stdout().as_fd().try_clone_to_owned(),
        2 => io::stderr().as_fd().try_clone_to_owned(),
        _ => pidfd_open(getpid(), PidfdFlags::empty())
            .and_then(|own| pidfd_getfd(own, number, PidfdGetfdFlags::empty()))
            .map_err(io::Error::from),
    };
    // Everything that this process opens for itself is closed at an exec, so it can't be inherited.
    let flags = std::fs::read_to_string(format!("/proc/self/fdinfo/{number}")).unwrap_or_default();
    let flags = flags
        .lines()
        .find_map(|line| u32::from_str_radix(line.strip_prefix("flags:")?.trim(), 8).ok());
    let is_own =
        flags.is_none_or(|flags| flags & rustix::fs::OFlags::CLOEXEC.bits() != 0) && number > 2;
    let duplicate = duplicate.ok().filter(|_| !is_own);
    duplicate.map(File::from).with_context(|| {
        format!("descriptor {number} is not open; redirect it, as in {number}>FILE")
    })
}
