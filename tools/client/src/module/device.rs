// SPDX-License-Identifier: GPL-2.0

//! The control device: its protocol, opening it, and loading the module if it is not loaded.

use crate::abi::limits::{USERS, USER_DESCRIPTORS};
use anyhow::{anyhow, Context, Result};
use rustix::{
    fs::{Mode, OFlags},
    io::Errno,
};
use std::{
    env,
    fs::File,
    io::{self, ErrorKind, Read, Seek, SeekFrom, Write},
    path::Path,
    process::{Command, Stdio},
};

const DEVICE: &str = "/dev/pmccount";
const NEEDS_ROOT: &str =
    "counting needs root: counters are a side channel, so the module's device \
    admits no other user, even one with CAP_PERFMON, unless root has loaded the module and put \
    that user in the group pmccount, which must be able to read and write /dev/pmccount; run this with sudo";

/// What the module's commands are sent to. `/dev/pmccount`, as an open [`File`], is one.
pub trait Device: Send {
    /// Sends one command, and returns the whole reply. That starts with `ok`, or else is a refusal.
    fn exchange(&mut self, command: &str) -> io::Result<Vec<u8>>;
}

impl Device for File {
    fn exchange(&mut self, command: &str) -> io::Result<Vec<u8>> {
        let (written, mut reply) = (self.write(command.as_bytes()), Vec::new());
        self.read_to_end(&mut reply)?;
        match written {
            Err(error) if reply.is_empty() => Err(error),
            _ => Ok(reply),
        }
    }
}

/// Opens the kernel log, positioned so that only later messages are read.
fn follow_kernel_log() -> Option<File> {
    let opened = rustix::fs::open(
        "/dev/kmsg",
        OFlags::NONBLOCK | OFlags::CLOEXEC,
        Mode::empty(),
    );
    let mut log = File::from(opened.ok()?);
    log.seek(SeekFrom::End(0)).ok().map(|_| log)
}

/// Returns the last error message from the module in `log`.
fn last_error(mut log: File) -> Option<String> {
    let (mut last, mut record) = (None, [0; 8192]);
    while let Ok(length @ 1..) = log.read(&mut record) {
        let record = String::from_utf8_lossy(&record[..length]);
        // A record starts with its log level, and 3 is `KERN_ERR`.
        if let Some((_, message)) = record
            .strip_prefix("3,")
            .and_then(|rest| rest.split_once(";pmccount: "))
        {
            last = message.lines().next().map(String::from);
        }
    }
    last
}

fn load() -> Result<()> {
    let (tool, module) = match env::var_os("PMCCOUNT_MODULE") {
        Some(file) => ("insmod", file),
        None => ("modprobe", "pmccount".into()),
    };
    let path = which::which(tool).unwrap_or_else(|_| Path::new("/sbin").join(tool));
    let log = follow_kernel_log();
    let outcome = Command::new(path).arg(module).stdin(Stdio::null()).output();
    let outcome =
        outcome.with_context(|| format!("install kmod; cannot run {tool} to load the module"))?;
    // The device decides, not the exit status: another pmccount command may have loaded the module
    // first.
    if Path::new(DEVICE).exists() {
        return Ok(());
    }
    Err(match log.and_then(last_error) {
        Some(cause) => anyhow!("the module cannot count here: {cause}"),
        None if outcome.status.success() => anyhow!("the module is loaded, but there is no {DEVICE}; in a container, pass that device in"),
        None => anyhow!(
            "cannot load the module ({}); install it, or name its file in PMCCOUNT_MODULE; pmccount doctor says what is missing",
            crate::text::escape(outcome.stderr.trim_ascii())
        ),
    })
}

/// Opens the control device, loading the module if it is not there.
pub(super) fn open() -> Result<File> {
    if !Path::new(DEVICE).exists() {
        anyhow::ensure!(rustix::process::geteuid().is_root(), NEEDS_ROOT);
        load()?;
    }
    match File::options().read(true).write(true).open(DEVICE) {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => Err(anyhow!(NEEDS_ROOT)),
        Err(error) if matches!(Errno::from_io_error(&error), Some(Errno::MFILE | Errno::USERS)) => Err(anyhow!(
            "without root, {USERS} users can each run {USER_DESCRIPTORS} pmccount commands at once; wait for one to end"
        )),
        opened => opened.with_context(|| format!("try pmccount doctor; cannot open {DEVICE}")),
    }
}
