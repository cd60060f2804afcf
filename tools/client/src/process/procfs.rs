// SPDX-License-Identifier: GPL-2.0

//! Reading information about processes from `/proc`.

use crate::abi::refusal::Refusal;
use anyhow::{anyhow, Result};
use itertools::Itertools;
use std::{
    fs, io,
    path::{Path, PathBuf},
};

/// Returns the value of `key`, given the text of `/proc/PID/status`.
pub fn status_field<'a>(status: &'a str, key: &str) -> Option<&'a str> {
    status
        .lines()
        .find_map(|line| Some(line.strip_prefix(key)?.strip_prefix(':')?.trim()))
}

/// Reads a file that may not be valid UTF-8, such as one that contains a process's name.
pub fn read_lossily(path: impl AsRef<Path>) -> io::Result<String> {
    Ok(String::from_utf8_lossy(&fs::read(path)?).into_owned())
}

/// Returns the first mount point of a `filesystem`, given the text of `/proc/mounts`.
pub fn mount_point(mounts: &str, filesystem: &str) -> Option<PathBuf> {
    mounts
        .lines()
        .find_map(|line| match line.split(' ').collect::<Vec<_>>()[..] {
            [_, path, kind, ..] if kind == filesystem => Some(path.replace("\\040", " ").into()),
            _ => None,
        })
}

/// Returns the PIDs of the processes that `threads` belong to, without duplicates.
pub fn processes_of(threads: &[u32]) -> Result<Vec<u32>> {
    let process_of = |thread| {
        let status = read_lossily(format!("/proc/{thread}/status")).unwrap_or_default();
        let process = status_field(&status, "Tgid").and_then(|number| number.parse().ok());
        process.ok_or_else(|| anyhow!("{}", Refusal::NoProcess(thread)))
    };
    let processes: Vec<u32> = threads.iter().copied().map(process_of).try_collect()?;
    Ok(processes.into_iter().unique().collect())
}

/// The IDs of a process's threads.
pub fn threads_of(pid: u32) -> Vec<u32> {
    let entries = fs::read_dir(format!("/proc/{pid}/task"))
        .into_iter()
        .flatten()
        .flatten();
    entries
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .collect()
}

/// The PIDs of a process's children, if the kernel has `CONFIG_PROC_CHILDREN`.
pub fn children_of(pid: u32) -> Vec<u32> {
    let of_thread =
        |tid| read_lossily(format!("/proc/{pid}/task/{tid}/children")).unwrap_or_default();
    let list: String = threads_of(pid).into_iter().map(of_thread).collect();
    list.split_whitespace()
        .filter_map(|child| child.parse().ok())
        .collect()
}
