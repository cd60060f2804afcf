// SPDX-License-Identifier: GPL-2.0

//! Parses and validates the module's parameters.

use crate::{
    abi::{
        command::parse_pid, limits, mode::Mode, mode_choice::ModeChoice, refusal::Refusal, syntax,
    },
    os::{parameters, task},
    pmu::{self, CoreMap},
    targets::{Request, Settings},
};
use kernel::{prelude::*, sync::aref::ARef, task::Task};

pub(super) struct Parameters {
    pub(super) settings: Settings,
    /// The events and options of a target that does not give its own.
    pub(super) defaults: Request,
    /// One thread of each process in `pid=`.
    pub(super) processes: KVec<ARef<Task>>,
}

impl Parameters {
    #[inline(never)]
    pub(super) fn read() -> Result<Self, Refusal> {
        let given = parameters::given();
        if given.period > limits::PERIOD {
            return Err(Refusal::BadPeriod);
        }
        if !(1..=limits::TASKS).contains(&given.max_threads) {
            return Err(Refusal::BadMaxThreads);
        }
        let settings = Settings {
            max_threads: given.max_threads,
            pmu: pmu::Settings {
                mode: given.mode.map_or(Ok(ModeChoice::Auto), ModeChoice::parse)?,
                prefer: Mode::Shared,
                period: given.period,
                fast_read: given.fast_read,
            },
            cores: CoreMap::new()?,
        };
        let defaults = Request {
            children: given.children,
            ..Request::parse(given.events.unwrap_or(b"cycles"))?
        };
        let mut processes = KVec::<ARef<Task>>::new();
        for item in given.pid.into_iter().flat_map(syntax::items) {
            let pid = parse_pid(item)?;
            let task = task::find(pid).ok_or(Refusal::NoProcess(pid))?;
            if processes
                .iter()
                .all(|known| task::pid(known) != task::pid(&task))
            {
                processes.push(task, GFP_KERNEL)?;
            }
        }
        Ok(Self {
            settings,
            defaults,
            processes,
        })
    }
}
