// SPDX-License-Identifier: GPL-2.0

//! What shared mode needs on Arm besides perf's counters: word of idle states that lose them.

use crate::{
    model::refusal::Refusal,
    os::{
        cpu::Local,
        failed_to,
        power::{self, Power},
    },
    pmu::counters::Counters,
};
use kernel::sync::Arc;

/// perf's driver stops and restarts its counters, and is told first since it registered first.
/// Between the two a register holds nothing of worth, so other modules' reads must not use it.
impl Power for Counters {
    fn sleep(&self, local: &Local) {
        self.editing(local, || self.pause(local));
    }

    fn wake(&self, local: &Local) {
        self.editing(local, || self.resume(local));
    }
}

/// It must outlast the counters that it is made for.
pub(crate) struct Escort {
    _power: power::Registration<Counters>,
}

impl Escort {
    pub(crate) fn new(counters: Arc<Counters>) -> Result<Self, Refusal> {
        Ok(Self {
            _power: power::Registration::new(counters).map_err(failed_to("tell of suspends"))?,
        })
    }
}
