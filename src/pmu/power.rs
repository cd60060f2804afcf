// SPDX-License-Identifier: GPL-2.0

//! Power management: keeping the counts across idle states and suspends that reset the PMU.
//!
//! Waking up reprograms the counters, which would hide a disturbance from before. So two notifiers
//! are registered. The first to be called checks the counters, before perf's driver stops them. The
//! second has pmccount's driver save and restore them, after perf's driver has done its own part.

use super::{integrity::proof::Effort, monitor::Monitor};
use crate::os::{
    cpu::Local,
    power::{Power, Registration},
};
use kernel::{alloc::AllocError, prelude::*, sync::Arc};

struct CheckBeforeSleep(Arc<Monitor>);

impl Power for CheckBeforeSleep {
    const IS_EARLY: bool = true;

    fn sleep(&self, local: &Local) {
        // On x86 this is called only for a suspend, which is rare enough to check every time.
        match cfg!(CONFIG_X86) {
            true => self.0.check_here(local, Effort::Final),
            false => self.0.check_before_idle(local),
        }
    }

    fn wake(&self, _: &Local) {}
}

struct SaveAndRestore(Arc<Monitor>);

impl Power for SaveAndRestore {
    fn sleep(&self, local: &Local) {
        self.0.driver.sleep(local);
    }

    fn wake(&self, local: &Local) {
        self.0.driver.wake(local);
    }
}

/// Both notifiers. They must be registered for as long as any counter runs.
pub(super) struct PowerNotifiers {
    _check: Registration<CheckBeforeSleep>,
    _save: Registration<SaveAndRestore>,
}

impl PowerNotifiers {
    pub(super) fn new(monitor: &Arc<Monitor>) -> Result<Self, AllocError> {
        let save = Registration::new(Arc::new(SaveAndRestore(monitor.clone()), GFP_KERNEL)?)?;
        // On x86 the notifier that is registered last is the first to hear of a suspend.
        let check = Registration::new(Arc::new(CheckBeforeSleep(monitor.clone()), GFP_KERNEL)?)?;
        Ok(Self {
            _check: check,
            _save: save,
        })
    }
}
