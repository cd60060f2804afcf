// SPDX-License-Identifier: GPL-2.0

//! A connection to the module, through which commands are sent and files are read.

use super::{
    device::{self, Device},
    records::Record,
    refused::Refused,
};
use crate::{abi::core_name::CoreName, topology};
use anyhow::{ensure, Context, Result};
use std::sync::{Arc, Mutex, PoisonError};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The numbers of a version such as `0.2.0`, by which releases are ordered.
fn numbers_of(version: &str) -> Vec<u32> {
    version
        .split('.')
        .map_while(|part| part.parse().ok())
        .collect()
}

/// Cores that have the same design and the same perf PMU.
#[derive(Clone, Debug)]
pub struct CoreKind {
    /// The name by which an event is tied to this kind, such as `cpu_atom`.
    pub name: CoreName,
    /// The design: MIDR on Arm, and a word of CPUID on x86.
    pub model: String,
    /// The kind's CPUs, as in `0,2-3`.
    pub cpu_list: String,
}

impl CoreKind {
    /// Whether `cpu` is of this kind.
    pub fn has(&self, cpu: u32) -> bool {
        topology::parse_list(&self.cpu_list).is_some_and(|cpus| cpus.contains(&cpu))
    }
}

/// The nanoseconds that one read of a counter takes.
#[derive(Clone, Copy, Debug)]
pub struct ReadTime(pub u64);

impl ReadTime {
    /// Whether each read traps. A physical CPU takes tens of nanoseconds, and an exit to a hypervisor 500 or more.
    pub fn is_slow(self) -> bool {
        self.0 >= 300
    }

    /// Says what counting so many hardware `events` adds to a switch.
    pub fn cost(self, events: usize) -> String {
        let [read, switch] = [1, events].map(|reads| (self.0 * reads as u64) as f64 / 1e3);
        format!("a read of a counter takes {read:.2} µs, and a context switch that is counted reads {events} of them, which adds {switch:.2} µs")
    }
}

/// A connection to the kernel module. Its clones share one descriptor.
#[derive(Clone)]
pub struct Module {
    device: Arc<Mutex<dyn Device>>,
    is_unprivileged: bool,
    version: Arc<str>,
}

impl Module {
    /// Connects to `/dev/pmccount`. If that is missing, root loads the module first.
    pub fn open() -> Result<Self> {
        Self::with_device(device::open()?)
    }

    /// Connects through `device`.
    pub fn with_device(device: impl Device + 'static) -> Result<Self> {
        let mut module = Self {
            device: Arc::new(Mutex::new(device)),
            is_unprivileged: false,
            version: "".into(),
        };
        // The first release has no such command.
        module.version = module.send("version").unwrap_or_default().into();
        ensure!(
            numbers_of(&module.version) >= numbers_of(VERSION),
            "the loaded module is older than this command; install the module of release {VERSION}, \
             and run: rmmod pmccount"
        );
        module.send("codes on")?;
        module.send("quiet on")?;
        module.is_unprivileged = module.send("access")? != "all";
        Ok(module)
    }

    /// The module's release, such as `0.2.0`.
    pub fn version(&self) -> &str {
        &self.version
    }

    /// Whether this process may count only the commands that it starts, in user mode.
    pub fn is_unprivileged(&self) -> bool {
        self.is_unprivileged
    }

    /// Sends a command, and returns what follows `ok` in the reply.
    pub(crate) fn send(&self, command: &str) -> Result<String> {
        Ok(String::from_utf8_lossy(self.exchange(command)?.trim_ascii()).into())
    }

    /// The same, with the reply's bytes as they are.
    pub(super) fn exchange(&self, command: &str) -> Result<Vec<u8>> {
        let mut device = self.device.lock().unwrap_or_else(PoisonError::into_inner);
        let mut reply = device
            .exchange(command)
            .context("cannot send a command to the module")?;
        if !reply.starts_with(b"ok") {
            return Err(Refused::parse(&String::from_utf8_lossy(&reply)).into());
        }
        Ok(reply.split_off("ok".len()))
    }

    /// Reads one of the module's files.
    pub(super) fn read(&self, name: &str) -> Result<String> {
        let reply = self.exchange(&format!("show {name}"))?;
        Ok(std::str::from_utf8(&reply)?.trim_start_matches('\n').into())
    }

    /// Returns the machine's kinds of core.
    pub fn kinds(&self) -> Result<Vec<CoreKind>> {
        let kind = |record: Record<'_>| {
            Some(CoreKind {
                name: CoreName::new(record.last.trim().as_bytes())?,
                model: record.get("model")?.into(),
                cpu_list: record.get("cpus")?.into(),
            })
        };
        let kinds: Option<_> = Record::of_table(&self.read("cores")?).map(kind).collect();
        kinds.context("cannot read the module's list of the kinds of core")
    }

    /// Returns the text of `status`, which describes the machine to people. This interrupts every CPU, and
    /// needs root.
    pub fn status(&self) -> Result<String> {
        self.read("status")
    }

    /// How long one read of a counter took when the module was loaded. This interrupts every CPU, and needs root.
    pub fn read_time(&self) -> Result<ReadTime> {
        Ok(ReadTime(
            Record::of_file(&self.status()?)
                .optional("read_ns")
                .unwrap_or(0),
        ))
    }

    /// How many targets hold counters, whoever has added them. This interrupts every CPU, and needs root.
    pub fn live_targets(&self) -> Result<u64> {
        Record::of_file(&self.status()?).number("live_targets")
    }
}
