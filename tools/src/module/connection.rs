// SPDX-License-Identifier: GPL-2.0

//! The open control device, through which commands are sent, and the module's debugfs directory.

use super::{
    files::{self, CoreKind, KeyValues},
    load,
    refused::Refused,
};
use crate::{process::read_lossily, text::quoted};
use anyhow::{bail, ensure, Context, Result};
use rustix::io::Errno;
use std::{
    fs::{self, File},
    io::{Read, Write},
    path::PathBuf,
};

const MODULE_TOO_OLD: &str = "the loaded module is older than this command; \
    install the module of this release, and run: rmmod pmccount";

/// A connection to the kernel module.
pub struct Module {
    device: File,
    /// Only root can enter it.
    directory: Option<PathBuf>,
    /// Whether this process may count only the commands that it starts, in user mode.
    pub is_unprivileged: bool,
    /// Whether the subcommand has `--mode`, so that a refusal may advise it.
    has_mode_flag: bool,
}

impl Module {
    /// Connects to the module, and loads it first if necessary.
    pub fn open() -> Result<Self> {
        let mut module = Self {
            device: load::open_device()?,
            directory: None,
            is_unprivileged: false,
            has_mode_flag: true,
        };
        let replies = ["codes on", "quiet on", "access"].into_iter();
        module.is_unprivileged = match replies
            .map(|command| module.send(command))
            .try_fold(String::new(), |_, reply| reply)
        {
            // A module without these lacks other commands and files too.
            Err(error) if Refused::is(&error, Errno::INVAL) => bail!(MODULE_TOO_OLD),
            access => access? != "all",
        };
        if !module.is_unprivileged && rustix::process::geteuid().is_root() {
            let debugfs = load::find_debugfs(&read_lossily("/proc/mounts")?)
                .context("debugfs is not mounted; run: mount -t debugfs none /sys/kernel/debug")?;
            module.directory = Some(debugfs.join("pmccount"));
        }
        Ok(module)
    }

    /// Like [`Self::open`], for a subcommand that has nothing to offer an unprivileged user.
    pub fn open_as_root() -> Result<Self> {
        let module = Self::open()?;
        ensure!(
            module.directory.is_some(),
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
        Ok(self.exchange(command)?.trim().into())
    }

    /// The same, with the reply's white space kept.
    fn exchange(&self, command: &str) -> Result<String> {
        let written = (&self.device).write(command.as_bytes());
        let mut reply = String::new();
        (&self.device)
            .read_to_string(&mut reply)
            .context("cannot read the module's reply")?;
        match written {
            Ok(_) => Ok(reply.trim_start_matches("ok").into()),
            Err(error) if reply.is_empty() => Err(error).context("the module refused a command"),
            Err(error) => {
                let mut refused = Refused::new(Errno::from_io_error(&error), &reply);
                if !self.has_mode_flag {
                    refused.remove_mode_advice();
                }
                Err(refused.into())
            }
        }
    }

    /// The path of one of the module's files.
    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.directory.clone().unwrap_or_default().join(name)
    }

    /// Reads one of the module's files.
    pub(super) fn read(&self, name: &str) -> Result<String> {
        if self.directory.is_none() {
            return Ok(self
                .exchange(&format!("show {name}"))?
                .trim_start_matches('\n')
                .into());
        }
        let path = self.path(name);
        fs::read_to_string(&path).with_context(|| {
            format!(
                "run as root, and remove no target of this command; cannot read {}",
                quoted(&path)
            )
        })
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
