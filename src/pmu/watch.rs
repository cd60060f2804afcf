// SPDX-License-Identifier: GPL-2.0

//! Keeping an eye on the counters, off the switch path.

use super::{counters::Counters, driver::Driver};
use crate::{
    abi::{flaw::Flaw, limits::SLOTS},
    os::{clock::Tick, cpu::Local, log, power::Power},
};
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use kernel::{
    sync::{Arc, SetOnce},
    time::Delta,
};

/// A driver, and the first thing found wrong with its counters.
pub(super) struct Watch {
    pub(super) driver: Arc<dyn Driver>,
    pub(super) counters: Arc<Counters>,
    flaw: SetOnce<Flaw>,
    throttling_logged: AtomicU32,
}

impl Watch {
    pub(super) fn new(driver: Arc<dyn Driver>, counters: Arc<Counters>) -> Self {
        Self {
            driver,
            counters,
            flaw: SetOnce::new(),
            throttling_logged: AtomicU32::new(0),
        }
    }

    pub(super) fn flaw(&self) -> Option<Flaw> {
        self.flaw.copy()
    }

    /// Marks every count from now on as wrong.
    pub(super) fn spoil(&self, flaw: Flaw) {
        self.counters.spoil();
        if self.flaw.populate(flaw) {
            log::error(format_args!("the counts are no longer valid: {flaw}"));
        }
    }
}

impl Tick for Watch {
    /// Short enough for a 32-bit counter with no interrupt, up to 40 events a nanosecond.
    const INTERVAL: Delta = Delta::from_millis(100);

    fn tick(&self, local: &Local) {
        // Where no tracked thread switches, nothing else would.
        self.counters.cpus.local(local).nmis.lower();
        if let Err(flaw) = self.driver.audit(local) {
            self.spoil(flaw);
        }
        self.counters.end_check(local);
        if let Some(period) = (0..SLOTS)
            .filter_map(|slot| self.driver.throttled(slot))
            .max()
        {
            if self.throttling_logged.swap(1, Relaxed) == 0 && log::is_allowed() {
                log::info(format_args!(
                    "period is too short for the overflow handler, and was throttled to {period}; \
                     the totals are still exact"
                ));
            }
        }
    }
}

/// Waking up programs the counters afresh, which would hide what had been done to them before.
impl Power for Watch {
    const IS_EARLY: bool = true;

    fn sleep(&self, local: &Local) {
        self.tick(local);
    }

    fn wake(&self, _: &Local) {}
}
