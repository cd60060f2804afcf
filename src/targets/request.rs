// SPDX-License-Identifier: GPL-2.0

//! What the interface tells the manager, and how it names a target afterwards.

use crate::{
    abi::{
        command::Start, event::EventList, mode::Mode, mode_choice::ModeChoice, refusal::Refusal,
        terms::TERMS,
    },
    os::{control::Descriptor, task},
    pmu::{self, CoreMap},
    tracker::Account,
};
use kernel::{
    prelude::*,
    sync::{Arc, UniqueArc},
    task::Task,
};

/// The module's parameters that hold for every target, and what is known of the machine.
pub(crate) struct Settings {
    pub(crate) max_threads: u32,
    pub(crate) pmu: pmu::Settings,
    pub(crate) cores: Arc<CoreMap>,
}

/// How a new target is to be counted.
pub(crate) struct Request {
    pub(crate) events: Arc<EventList>,
    pub(crate) children: bool,
    /// Whether the other threads of the task's process are counted too.
    pub(crate) threads: bool,
    /// Whether the time and the page faults of each thread are wanted.
    pub(crate) details: bool,
    /// Whether the regions that the threads mark are wanted.
    pub(crate) regions: bool,
    /// Whether the interrupts' parts of each count are wanted.
    pub(crate) splits_interrupts: bool,
    /// Whether nothing is to be said in the kernel log.
    pub(crate) is_quiet: bool,
    pub(crate) start: Start,
    /// The mode, the mode that `auto` tries first, and the period, if the request itself names them.
    pub(crate) mode: Option<ModeChoice>,
    pub(crate) prefer: Option<Mode>,
    pub(crate) period: Option<u64>,
    /// The descriptor whose closing ends the target. An owned target never conflicts with another.
    pub(crate) owner: Option<Descriptor>,
    /// Set if the request is an unprivileged user's.
    pub(crate) account: Option<Arc<Account>>,
}

impl Request {
    /// A request for the events in `text`, with no options.
    #[inline(never)]
    pub(crate) fn parse(text: &[u8]) -> Result<Self, Refusal> {
        let mut events = UniqueArc::new_uninit(GFP_KERNEL)?.write(EventList::EMPTY);
        events.parse_into(text, TERMS)?;
        Ok(Self::of(events.into()))
    }

    /// The number by which the target of `task` is known.
    pub(crate) fn number_of(&self, task: &Task) -> u32 {
        let (pid, tid) = task::ids(task);
        if self.threads {
            pid
        } else {
            tid
        }
    }

    /// A request for `events`, with no options.
    pub(crate) fn of(events: Arc<EventList>) -> Self {
        Self {
            events,
            children: false,
            threads: true,
            details: false,
            regions: false,
            splits_interrupts: false,
            is_quiet: false,
            start: Start::Now,
            mode: None,
            prefer: None,
            period: None,
            owner: None,
            account: None,
        }
    }
}

/// Names a target. No two targets have the same ID while the module is loaded.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct TargetId(pub(super) u64);

impl TargetId {
    /// A number from 1 to 2^30 that no recent target has had, for the name of an owned target.
    pub(crate) fn serial(self) -> u32 {
        self.0 as u32 % (1 << 30) + 1
    }
}
