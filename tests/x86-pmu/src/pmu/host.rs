// SPDX-License-Identifier: GPL-2.0

//! A hypervisor that, like KVM, backs each of the guest's counters with a perf event of its own.
//!
//! The guest's registers always work. But a counter stays at rest if the host's filter forbids its
//! event, or if the host has no physical counter to spare, and nothing tells the guest so.

use super::counter::select;
use super::state::{State, FIRST_FIXED};

/// A made-up register, with which a test plays the host. Its only bit is [`Host::has_taken_all`].
pub const TAKEN_MSR: u32 = 0x4b56_4dff;

/// The unit masks and codes of retired branches and of UOPS_ISSUED.ANY.
const FILTERED_EVENTS: [u64; 2] = [0x00c4, 0x010e];

/// The general counter for which the host never finds a physical one.
const DEAD_COUNTER: usize = 2;

#[derive(Default)]
pub struct Host {
    /// Whether the host is using every physical counter itself for now.
    pub has_taken_all: bool,
}

impl Host {
    /// Whether a physical counter is counting on behalf of this one.
    pub fn backs(&self, state: &State, counter: usize) -> bool {
        let is_filtered = counter < FIRST_FIXED
            && FILTERED_EVENTS
                .contains(&(state.selectors[counter] & (select::EVENT | select::UNIT_MASK)));
        !is_filtered && counter != DEAD_COUNTER && !self.has_taken_all
    }
}
