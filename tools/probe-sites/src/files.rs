// SPDX-License-Identifier: GPL-2.0

//! The files in which to look for a function.

use super::{code::Elf, programs::Program};
use anyhow::{Context, Result};
use object::{read::elf::ProgramHeader, ReadCache};
use pmccount_client::process::threads_of;
use std::{
    ffi::OsStr,
    fs::File,
    os::unix::ffi::OsStrExt,
    path::PathBuf,
    process::{Command, Stdio},
};

/// Returns `program` and the libraries that it is linked with, in the order in which the dynamic
/// linker searches them for a symbol.
pub fn files_of_program(program: &Program) -> Vec<PathBuf> {
    // At an exec, `$ORIGIN` is the folder of the file itself, and not of a link to it.
    let path = std::fs::canonicalize(&program.path).unwrap_or(program.path.clone());
    let interpreter = File::open(&path).ok().and_then(|file| {
        let cache = ReadCache::new(&file);
        let elf = Elf::parse(&cache).ok()?;
        let path = elf
            .elf_program_headers()
            .iter()
            .find_map(|header| header.interpreter(elf.endian(), &cache).ok()?)?;
        Some(PathBuf::from(OsStr::from_bytes(path)))
    });
    let listing = interpreter.and_then(|loader| {
        let mut command = Command::new(loader);
        command.arg("--list").arg(&path).stdin(Stdio::null());
        program.launch.set_environment(&mut command);
        command.output().ok()
    });
    let listing = listing.map(|output| output.stdout).unwrap_or_default();
    // A line ends with the library's path and then its address in brackets.
    let libraries = listing.split(|&byte| byte == b'\n').filter_map(|line| {
        let end = line.iter().rposition(|&byte| byte == b' ')?;
        let start = line
            .windows(4)
            .position(|arrow| arrow == b" => ")
            .map_or(0, |arrow| arrow + 4);
        Some(PathBuf::from(OsStr::from_bytes(
            line.get(start..end)?.trim_ascii_start(),
        )))
    });
    [path]
        .into_iter()
        .chain(libraries.filter(|path| path.exists()))
        .collect()
}

/// Returns the executable of a running process, followed by every file that it has mapped as code.
pub fn files_of_process(pid: u32) -> Result<Vec<PathBuf>> {
    // A first thread that has exited has no memory, while the rest of its process may run on.
    let mut folders = threads_of(pid)
        .into_iter()
        .map(|tid| PathBuf::from(format!("/proc/{tid}")));
    let folder = folders.find(|folder| folder.join("exe").exists());
    let folder = folder.unwrap_or(format!("/proc/{pid}").into());
    let maps = pmccount_client::process::read_lossily(folder.join("maps")).with_context(|| {
        format!("give a process that is running; cannot read the memory map of {pid}")
    })?;
    // The links in `map_files` open the mapped files even if they have been deleted or are in
    // another mount namespace.
    let mapped = maps.lines().filter_map(|line| {
        let [range, access, ..] = line.split(' ').collect::<Vec<_>>()[..] else {
            return None;
        };
        let (start, end) = range
            .split_once('-')
            .filter(|_| access.contains('x') && line.contains('/'))?;
        let [start, end] = [start, end].map(|address| address.trim_start_matches('0'));
        Some(folder.join(format!("map_files/{start}-{end}")))
    });
    Ok([folder.join("exe")].into_iter().chain(mapped).collect())
}
