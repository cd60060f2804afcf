// SPDX-License-Identifier: GPL-2.0

//! Making sense of the module's parameters.

use crate::{
    model::{
        command::{parse_pid, Start},
        event::EventList,
        limits,
        mode::ModeChoice,
        refusal::Refusal,
        syntax,
    },
    os::{parameters, task},
    pmu,
    track::{Request, Settings},
};
use kernel::{prelude::*, sync::aref::ARef, task::Task};

/// The parameters that the kernel has parsed itself.
pub(crate) struct Numbers {
    pub(crate) children: bool,
    pub(crate) period: u64,
    pub(crate) max_threads: u32,
    pub(crate) fast_read: bool,
}

pub(super) struct Parameters {
    pub(super) settings: Settings,
    pub(super) defaults: Request,
    /// One thread of each process in `pid=`.
    pub(super) processes: KVec<ARef<Task>>,
}

impl Parameters {
    pub(super) fn read(numbers: Numbers) -> Result<Self, Refusal> {
        if numbers.period > limits::PERIOD {
            return Err(Refusal::BadPeriod);
        }
        if !(1..=limits::TASKS).contains(&numbers.max_threads) {
            return Err(Refusal::BadMaxThreads);
        }
        let strings = parameters::strings();
        let events = strings
            .events
            .map(|text| EventList::parse(text, pmu::TERMS));
        let settings = Settings {
            mode: strings
                .mode
                .map_or(Ok(ModeChoice::Auto), ModeChoice::parse)?,
            max_threads: numbers.max_threads,
            pmu: pmu::Settings {
                period: numbers.period,
                fast_read: numbers.fast_read,
            },
        };
        let defaults = Request {
            events: events.transpose()?.unwrap_or_default(),
            children: numbers.children,
            start: Start::Now,
            mode: None,
        };
        let mut processes = KVec::<ARef<Task>>::new();
        for item in strings.pid.into_iter().flat_map(syntax::items) {
            let pid = parse_pid(item)?;
            let task = task::find(pid).ok_or(Refusal::NoProcess(pid))?;
            if processes.iter().all(|known| known.tgid() != task.tgid()) {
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
