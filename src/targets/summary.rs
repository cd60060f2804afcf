// SPDX-License-Identifier: GPL-2.0

//! The state of the whole module, for the file `status`.

use super::{request::Settings, table::Table, target::Scope};
use crate::{
    abi::{columns::Columns, flaw::Flaw, limits::SLOTS, mode_choice::Decision, tally::Tally},
    os::cpu,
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
    pub(crate) live_targets: usize,
    /// The number of threads in the task table, and its limit.
    pub(crate) threads: u32,
    pub(crate) max_threads: u32,
    pub(crate) missed_threads: u64,
    pub(crate) log: Option<Arc<Log>>,
    /// For the oldest system-wide target: its events, and what threads have used after their exit.
    pub(crate) teardown: Option<(Arc<Columns>, Tally)>,
}

impl Summary {
    #[inline(never)]
    pub(super) fn of(table: &Table, settings: &Settings) -> Result<Self, AllocError> {
        let (engine, targets) = (table.engine.as_deref(), &table.targets);
        let pmu = engine.map(|engine| &engine.pmu);
        if let Some(pmu) = pmu {
            // Parked CPUs are checked too, since `status` goes on to read every CPU's registers.
            cpu::run_on_each(|local| pmu.check_here(local));
        }
        let mut of_all_threads = targets
            .iter()
            .filter(|target| !matches!(target.scope, Scope::Process(_)));
        Ok(Self {
            period: engine.map_or(settings.pmu.period, |engine| engine.period),
            decision: table.decision,
            flaw: pmu
                .and_then(|pmu| pmu.flaw())
                .or_else(|| of_all_threads.find_map(|target| target.flaw)),
            pool: pmu.map(|pmu| pmu.pool()).transpose()?,
            throttled: core::array::from_fn(|slot| pmu?.throttled(slot)),
            targets: targets.iter().count(),
            live_targets: targets.live().count(),
            threads: engine.map_or(0, |engine| engine.tracker.followed()),
            max_threads: settings.max_threads,
            missed_threads: targets.missed_threads,
            log: table.log.peek().cloned(),
            teardown: targets.iter().find_map(|target| match &target.scope {
                Scope::SystemWide(scope) => Some((target.columns.clone(), scope.teardown(engine?))),
                _ => None,
            }),
        })
    }
}
