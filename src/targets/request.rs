// SPDX-License-Identifier: GPL-2.0

//! What the interface tells the manager.

use crate::{
    abi::{
        command::Start, event::EventList, mode::Mode, mode_choice::ModeChoice, refusal::Refusal,
        terms::TERMS, text::Comm,
    },
    os::{control::Descriptor, quota::Quota, task, task_list},
    pmu::{self, CoreMap},
};
use kernel::{
    pid_namespace::PidNamespace,
    prelude::*,
    sync::{aref::ARef, Arc, UniqueArc},
    task::Task,
};

/// The module's parameters that hold for every target, and what is known of the machine.
pub(crate) struct Settings {
    pub(crate) max_threads: u32,
    pub(crate) pmu: pmu::Settings,
    pub(crate) cores: Arc<CoreMap>,
}

/// The descriptor whose closing ends a target, and the process that added the target through it.
#[derive(Clone, Copy)]
pub(crate) struct Owner {
    pub(crate) descriptor: Descriptor,
    pub(crate) pid: u32,
    pub(crate) comm: Comm,
}

impl Owner {
    /// The current process, with its `descriptor`.
    pub(crate) fn current(descriptor: Descriptor) -> Self {
        Self {
            descriptor,
            pid: task::pid(current!()),
            comm: task::process_name(current!()),
        }
    }
}

/// How a new target is to be counted.
pub(crate) struct Request {
    pub(crate) events: Arc<EventList>,
    pub(crate) children: bool,
    /// Whether the other threads of the task's process are counted too.
    pub(crate) threads: bool,
    /// Whether the time and the page faults of each thread are wanted.
    pub(crate) details: bool,
    /// The PID namespace in which the details number the threads.
    pub(crate) namespace: Option<ARef<PidNamespace>>,
    /// Whether the regions that the threads mark are wanted.
    pub(crate) regions: bool,
    /// Whether the interrupts' parts of each count are wanted.
    pub(crate) splits_interrupts: bool,
    /// Whether each CPU must be left a free general counter, and no member's target may be evicted for one.
    pub(crate) leaves_spare: bool,
    /// Whether nothing is to be said in the kernel log.
    pub(crate) is_quiet: bool,
    pub(crate) start: Start,
    /// The mode, the mode that `auto` tries first, and the period, if the request itself names them.
    pub(crate) mode: Option<ModeChoice>,
    pub(crate) prefer: Option<Mode>,
    pub(crate) period: Option<u64>,
    /// An owned target never conflicts with another.
    pub(crate) owner: Option<Owner>,
    pub(crate) quota: Quota,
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

    /// Whether every thread that the target of `task` would start with has begun to exit.
    pub(super) fn finds_no_thread(&self, task: &Task) -> Result<bool, Refusal> {
        if !task::is_exiting(task) || !self.threads {
            return Ok(task::is_exiting(task));
        }
        let threads = task_list::threads_of(task)?;
        Ok(threads.iter().all(|thread| task::is_exiting(thread)))
    }

    /// A request for `events`, with no options.
    pub(crate) fn of(events: Arc<EventList>) -> Self {
        Self {
            events,
            children: false,
            threads: true,
            details: false,
            namespace: None,
            regions: false,
            splits_interrupts: false,
            leaves_spare: false,
            is_quiet: false,
            start: Start::Now,
            mode: None,
            prefer: None,
            period: None,
            owner: None,
            quota: Quota::default(),
        }
    }
}
