// SPDX-License-Identifier: GPL-2.0

//! What the subcommands get from the machine that they run on.

use anyhow::{ensure, Result};
use pmccount_client::{events::Catalogue, Module};
use std::path::PathBuf;

/// The way to the module, to the names of the CPU's events, and to the folder under which containers' runtimes
/// keep their files. Each is called only if it is needed.
#[derive(Clone, Copy)]
pub struct Host {
    pub connect: fn() -> Result<Module>,
    pub catalogue: fn() -> Catalogue,
    pub root: fn() -> PathBuf,
}

impl Host {
    /// This machine.
    pub const REAL: Self = Self {
        connect: Module::open,
        catalogue: Catalogue::read,
        root: || "/".into(),
    };

    /// Connects, for a subcommand that has nothing to offer an unprivileged user.
    pub(crate) fn connect_as_root(self) -> Result<Module> {
        let module = (self.connect)()?;
        ensure!(
            !module.is_unprivileged(),
            "this needs root; without it, use stat, perf stat, bench or list"
        );
        Ok(module)
    }
}
