// SPDX-License-Identifier: GPL-2.0

//! The state of the whole module, for the file `status`.

use super::{request::Settings, table::Table, target::Target};
use crate::{
    abi::{flaw::Flaw, limits::SLOTS, mode_choice::Decision},
    os::rounds,
    pmu::Pool,
    trace::Log,
};
use kernel::{alloc::AllocError, prelude::*, sync::Arc};

/// The state of the whole module at one moment.
pub(crate) struct Summary {
    pub(crate) period: u64,
    pub(crate) decision: Decision,
    /// What is wrong with the counters, or else with any target that is not of one process.
    pub(crate) flaw: Option<Flaw>,
    pub(crate) pool: Option<KBox<Pool>>,
    /// For each slot, the longest period that throttling has given it.
    pub(crate) throttled: [Option<u32>; SLOTS],
    pub(crate) targets: usize,
    /// The oldest comes first.
    pub(crate) live_targets: KVec<Arc<Target>>,
    /// The number of threads in the task table, and its limit.
    pub(crate) threads: u32,
    pub(crate) max_threads: u32,
    pub(crate) missed_threads: u64,
    pub(crate) log: Option<Arc<Log>>,
}

impl Summary {
    #[inline(never)]
    pub(super) fn of(table: &Table, settings: &Settings) -> Result<Self, AllocError> {
        let mut summary = Self {
            period: settings.pmu.period,
            decision: table.decision,
            flaw: None,
            pool: None,
            throttled: [None; SLOTS],
            targets: table.targets().count(),
            live_targets: KVec::new(),
            threads: 0,
            max_threads: settings.max_threads,
            missed_threads: table.missed_threads,
            log: table.log.peek().cloned(),
        };
        if let Some(engine) = &table.engine {
            let checker = &engine.pmu.checker;
            // Parked CPUs are checked too, since `status` goes on to read every CPU's registers.
            rounds::run_on_each(&|local| checker.check_here(local));
            summary.period = engine.period;
            summary.flaw = checker.flaw();
            summary.pool = Some(engine.pmu.pool()?);
            summary.throttled = core::array::from_fn(|slot| checker.throttled(slot));
            summary.threads = engine.tracker.threads.followed();
            summary.missed_threads += engine.tracker.missed();
        }
        for target in table.live() {
            if target.scope().pid().is_none() {
                summary.flaw = summary.flaw.or(target.health().flaw);
            }
            summary.live_targets.push(target.clone(), GFP_KERNEL)?;
        }
        Ok(summary)
    }
}
