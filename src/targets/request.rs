// SPDX-License-Identifier: GPL-2.0

//! What the interface tells the manager, and how it names a target afterwards.

use crate::{
    abi::{command::Start, event::EventList, mode_choice::ModeChoice},
    os::control::Descriptor,
    pmu,
};

/// The module's parameters that hold for every target.
#[derive(Clone, Copy)]
pub(crate) struct Settings {
    pub(crate) mode: ModeChoice,
    pub(crate) max_threads: u32,
    pub(crate) pmu: pmu::Settings,
}

/// How a new target is to be counted.
#[derive(Clone, Copy, Default)]
pub(crate) struct Request {
    pub(crate) events: EventList,
    pub(crate) children: bool,
    pub(crate) start: Start,
    /// The mode and the period, if the request itself names them.
    pub(crate) mode: Option<ModeChoice>,
    pub(crate) period: Option<u64>,
    /// The descriptor whose closing ends the target. An owned target never conflicts with another.
    pub(crate) owner: Option<Descriptor>,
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
