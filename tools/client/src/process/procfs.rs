// SPDX-License-Identifier: GPL-2.0

//! Reading information about processes from `/proc`.

use crate::{abi::refusal::Refusal, module::Refused};
use anyhow::Result;
use itertools::Itertools;
use procfs_core::{process::Status, FromRead, MountEntry};
use std::{
    fs, io,
    path::{Path, PathBuf},
};

/// Reads a file that may not be valid UTF-8, such as one that contains a process's name.
pub fn read_lossily(path: impl AsRef<Path>) -> io::Result<String> {
    Ok(String::from_utf8_lossy(&fs::read(path)?).into_owned())
}

/// Parses a file of `/proc`. `procfs_core` would refuse one that has a name which is not UTF-8.
pub(crate) fn read_proc<T: FromRead>(path: impl AsRef<Path>) -> Result<T> {
    Ok(T::from_read(read_lossily(path)?.as_bytes())?)
}

/// Returns the first mount point of a `filesystem`, given the text of `/proc/mounts`.
pub fn mount_point(mounts: &str, filesystem: &str) -> Option<PathBuf> {
    let mounts = Vec::<MountEntry>::from_read(mounts.as_bytes()).ok()?;
    let mount = mounts
        .into_iter()
        .find(|mount| mount.fs_vfstype == filesystem)?;
    Some(mount.fs_file.into())
}

/// Returns the PIDs of the processes that `threads` belong to, without duplicates.
pub(crate) fn processes_of(threads: &[u32]) -> Result<Vec<u32>> {
    let process_of = |&thread| match read_proc::<Status>(format!("/proc/{thread}/status")) {
        Ok(status) => Ok(status.tgid as u32),
        Err(_) => Err(Refused::from(Refusal::NoProcess(thread))),
    };
    let processes: Vec<u32> = threads.iter().map(process_of).try_collect()?;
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
pub(crate) fn children_of(pid: u32) -> Vec<u32> {
    let of_thread =
        |tid| read_lossily(format!("/proc/{pid}/task/{tid}/children")).unwrap_or_default();
    let list: String = threads_of(pid).into_iter().map(of_thread).collect();
    list.split_whitespace()
        .filter_map(|child| child.parse().ok())
        .collect()
}
