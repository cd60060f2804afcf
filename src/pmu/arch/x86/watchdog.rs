// SPDX-License-Identifier: GPL-2.0

//! Warning an administrator who turns on the NMI watchdog while raw mode holds the PMU.
//!
//! The watchdog then gets no counter, but the kernel says nothing and the sysctl reads as on. No
//! notifier tells of the change, so pmccount looks at the sysctl.

use crate::os::{
    log, settings,
    worker::{Job, Worker},
};
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use kernel::{new_delayed_work, prelude::*, sync::Arc};

const INTERVAL_MS: u32 = 1000;

#[derive(Default)]
struct Look {
    has_warned: AtomicU32,
}

impl Job for Look {
    fn run(&self) {
        let is_on = || {
            settings::first_byte(
                kernel::c_str!("proc"),
                kernel::c_str!("sys/kernel/nmi_watchdog"),
            ) == Some(b'1')
        };
        if self.repeats() && is_on() && self.has_warned.swap(1, Relaxed) == 0 {
            log::error(format_args!(
                "kernel.nmi_watchdog is 1, but the watchdog cannot start while raw mode holds the \
                 PMU; remove the targets, set it to 0 and then to 1, and use mode=shared"
            ));
        }
    }

    fn repeats(&self) -> bool {
        self.has_warned.load(Relaxed) == 0
    }
}

/// Looks at the sysctl about once a second, and once more when it is dropped.
pub(super) struct WatchdogWarning {
    look: Arc<Look>,
    _worker: Worker,
}

impl WatchdogWarning {
    /// Starts to look, unless this kernel's watchdog needs no counter.
    pub(super) fn new() -> Result<Option<Self>> {
        if !cfg!(CONFIG_HARDLOCKUP_DETECTOR_PERF) {
            return Ok(None);
        }
        let look = Arc::new(Look::default(), GFP_KERNEL)?;
        let work = new_delayed_work!("pmccount watchdog");
        let worker = Worker::deferrable(work, INTERVAL_MS, look.clone())?;
        worker.trigger().schedule();
        Ok(Some(Self {
            look,
            _worker: worker,
        }))
    }
}

impl Drop for WatchdogWarning {
    fn drop(&mut self) {
        self.look.run();
    }
}
