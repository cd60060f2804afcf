// SPDX-License-Identifier: GPL-2.0

//! Exact per-process totals of hardware events, from one counter read at each context switch.
//!
//! Each layer imports only from those that are listed after it. docs/internals/architecture.md follows a
//! cycle through all of them.
//!
//! - `interface`: parameters, commands, files, and the API for other modules.
//! - `targets`: what users have asked to count, and who gets the counters.
//! - `tracker`: the hooks on fork, exec, exit and cgroups.
//! - `ledger`: adding a target's counts up by thread, process, program and cgroup.
//! - `span`: counting the calls of functions, and the regions that a program marks.
//! - `switch`: the context switch path.
//! - `trace`: the log of context switches.
//! - `pmu`: the counters of every CPU, in raw or shared mode.
//! - `errors`: turning the kernel's errors into refusals.
//! - `sync`: lock-free data structures.
//! - `os`: safe wrappers of the kernel's C interfaces.
//! - `abi`: events, commands, refusals and formats, which the `pmccount` command shares.

#![deny(unsafe_code)]

mod abi;
mod errors;
mod interface;
mod ledger;
mod os;
mod pmu;
mod span;
mod switch;
mod sync;
mod targets;
mod trace;
mod tracker;

use kernel::prelude::*;

module! {
    type: Pmccount,
    name: "pmccount",
    description: "Exact per-process totals of hardware events",
    license: "GPL",
}

struct Pmccount {
    _interface: interface::Interface,
}

impl kernel::Module for Pmccount {
    fn init(_: &'static ThisModule) -> Result<Self> {
        let interface = interface::Interface::new()
            .inspect_err(|refusal| os::log::error(format_args!("{refusal}")))?;
        Ok(Self {
            _interface: interface,
        })
    }
}
