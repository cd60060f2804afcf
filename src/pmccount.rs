// SPDX-License-Identifier: GPL-2.0

//! Exact per-process totals of hardware events, from one counter read at each context switch.
//!
//! Imports run one way: `ui` → `track` → `pmu` → `os`, and any of them → `model`.

#![deny(unsafe_code)]

mod model;
mod os;
mod pmu;
mod track;
mod ui;

use kernel::prelude::*;

module! {
    type: Pmccount,
    name: "pmccount",
    description: "Exact per-process totals of hardware events",
    license: "GPL",
    params: {
        children: bool {
            default: true,
            description: "Include processes forked from now on (default: 1)",
        },
        period: u64 {
            default: 0,
            description: "Raw mode: events between overflow interrupts (default: 0, the most)",
        },
        max_threads: u32 {
            default: 262144,
            description: "Most threads followed at once (default: 262144)",
        },
        fast_read: bool {
            default: true,
            description: "Shared mode: read the registers, not perf's callback (default: 1)",
        },
    },
}

struct Pmccount {
    _interface: ui::Interface,
}

impl kernel::Module for Pmccount {
    fn init(_: &'static ThisModule) -> Result<Self> {
        let interface = ui::Interface::new(ui::Numbers {
            children: module_parameters::children.value(),
            period: module_parameters::period.value(),
            max_threads: module_parameters::max_threads.value(),
            fast_read: module_parameters::fast_read.value(),
        });
        let interface =
            interface.inspect_err(|refusal| os::log::error(format_args!("{refusal}")))?;
        Ok(Self {
            _interface: interface,
        })
    }
}
