// SPDX-License-Identifier: GPL-2.0

//! Exact per-process totals of hardware events, from one counter read at each context switch.
//!
//! Imports run one way: `ui` → `track` → `pmu` → `os`, and any of them → `model`.

#![deny(unsafe_code)]

mod abi;
mod function;
mod os;
mod pmu;
mod sync;
mod trace;
mod track;
mod ui;

use kernel::prelude::*;

module! {
    type: Pmccount,
    name: "pmccount",
    description: "Exact per-process totals of hardware events",
    license: "GPL",
}

struct Pmccount {
    _interface: ui::Interface,
}

impl kernel::Module for Pmccount {
    fn init(_: &'static ThisModule) -> Result<Self> {
        let interface = ui::Interface::new()
            .inspect_err(|refusal| os::log::error(format_args!("{refusal}")))?;
        Ok(Self {
            _interface: interface,
        })
    }
}
