// SPDX-License-Identifier: GPL-2.0

//! What `/proc` says of a process.

use anyhow::{anyhow, Result};
use std::{fs, io, path::Path};

/// A field of a process's `status` in the text given.
pub fn status_field<'a>(status: &'a str, key: &str) -> Option<&'a str> {
    status
        .lines()
        .find_map(|line| Some(line.strip_prefix(key)?.strip_prefix(':')?.trim()))
}

/// Reads a file that may hold a process's name, and so any bytes.
pub fn read_lossily(path: impl AsRef<Path>) -> io::Result<String> {
    Ok(String::from_utf8_lossy(&fs::read(path)?).into_owned())
}

/// The different processes that have these threads.
pub fn processes_of(threads: &[u32]) -> Result<Vec<u32>> {
    let process_of = |thread| {
        let status = read_lossily(format!("/proc/{thread}/status")).unwrap_or_default();
        let process = status_field(&status, "Tgid").and_then(|number| number.parse().ok());
        process.ok_or_else(|| anyhow!("{}", crate::abi::refusal::Refusal::NoProcess(thread)))
    };
    let processes: Result<Vec<u32>> = threads.iter().copied().map(process_of).collect();
    processes.map(crate::events::distinct)
}
