// SPDX-License-Identifier: GPL-2.0

//! Shared mode: perf holds one pinned counter for each CPU and event, and pmccount reads them.

mod driver;
#[cfg(CONFIG_X86)]
mod nmi;

pub(super) use driver::SharedDriver;
