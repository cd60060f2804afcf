// SPDX-License-Identifier: GPL-2.0

//! What the subcommands get from the machine that they run on.

use anyhow::{ensure, Result};
use pmccount_client::{events::Catalogue, Module};

/// The way to the module, and to the names of the CPU's events. Each is called only if it is needed.
#[derive(Clone, Copy)]
pub struct Host {
    pub connect: fn() -> Result<Module>,
    pub catalogue: fn() -> Catalogue,
}

impl Host {
    /// This machine.
    pub const REAL: Self = Self {
        connect: Module::open,
        catalogue: Catalogue::read,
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
