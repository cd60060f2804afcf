// SPDX-License-Identifier: GPL-2.0

//! The open control device, through which commands are sent and files are read.

use super::{
    files::{self, CoreKind, KeyValues},
    load,
    refused::Refused,
};
use anyhow::{ensure, Context, Result};
use rustix::io::Errno;
use std::{
    fs::File,
    io::{Read, Write},
    sync::{Mutex, PoisonError},
};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The numbers of a version such as `0.2.0`, by which releases are ordered.
fn numbers_of(version: &str) -> Vec<u32> {
    version
        .split('.')
        .map_while(|part| part.parse().ok())
        .collect()
}

/// A connection to the kernel module.
pub struct Module {
    /// It is locked from each command to the end of its reply.
    device: Mutex<File>,
    /// Whether this process may count only the commands that it starts, in user mode.
    pub is_unprivileged: bool,
    /// Whether the subcommand has `--mode`, so that a refusal may advise it.
    has_mode_flag: bool,
}

impl Module {
    /// Connects to the module, and loads it first if necessary.
    pub fn open() -> Result<Self> {
        let mut module = Self {
            device: Mutex::new(load::open_device()?),
            is_unprivileged: false,
            has_mode_flag: true,
        };
        // The first release has no such command.
        let version = module.send("version").unwrap_or_default();
        ensure!(
            numbers_of(&version) >= numbers_of(VERSION),
            "the loaded module is older than this command; install the module of release {VERSION}, \
             and run: rmmod pmccount"
        );
        module.send("codes on")?;
        module.send("quiet on")?;
        module.is_unprivileged = module.send("access")? != "all";
        Ok(module)
    }

    /// Like [`Self::open`], for a subcommand that has nothing to offer an unprivileged user.
    pub fn open_as_root() -> Result<Self> {
        let module = Self::open()?;
        ensure!(
            !module.is_unprivileged,
            "this needs root; without it, use stat, perf stat, bench or list"
        );
        Ok(module)
    }

    /// Keeps every refusal from advising `--mode`, for a subcommand that has no such flag.
    pub fn without_mode_flag(mut self) -> Self {
        self.has_mode_flag = false;
        self
    }

    /// Sends a command, and returns what follows `ok` in the reply.
    pub(super) fn send(&self, command: &str) -> Result<String> {
        Ok(String::from_utf8_lossy(self.exchange(command)?.trim_ascii()).into())
    }

    /// The same, with the reply's bytes as they are.
    pub(super) fn exchange(&self, command: &str) -> Result<Vec<u8>> {
        let mut device = self.device.lock().unwrap_or_else(PoisonError::into_inner);
        let written = device.write(command.as_bytes());
        let mut reply = Vec::new();
        device
            .read_to_end(&mut reply)
            .context("cannot read the module's reply")?;
        match written {
            Ok(_) => Ok(reply.split_off(reply.len().min("ok".len()))),
            Err(error) if reply.is_empty() => Err(error).context("the module refused a command"),
            Err(error) => {
                let mut refused = Refused::new(
                    Errno::from_io_error(&error),
                    &String::from_utf8_lossy(&reply),
                );
                if !self.has_mode_flag {
                    refused.remove_mode_advice();
                }
                Err(refused.into())
            }
        }
    }

    /// Reads one of the module's files.
    pub(super) fn read(&self, name: &str) -> Result<String> {
        let reply = self.exchange(&format!("show {name}"))?;
        Ok(std::str::from_utf8(&reply)?.trim_start_matches('\n').into())
    }

    /// Has the module check the counters of each CPU that has run a target since its last check.
    /// A target's validity then covers everything that it counted before this call.
    pub fn check(&self) -> Result<()> {
        self.send("check").map(drop)
    }

    /// Returns the machine's kinds of core.
    pub fn kinds(&self) -> Result<Vec<CoreKind>> {
        files::kinds(&self.read("cores")?)
    }

    /// Reads `status`, which interrupts every CPU. Use it only to describe the machine: its `valid`
    /// line also reports the flaws of other programs' targets.
    pub fn status(&self) -> Result<KeyValues> {
        self.read("status").map(KeyValues)
    }
}
