// SPDX-License-Identifier: GPL-2.0

//! The PMU and the hooks, which exist only while a target is live.

use super::{
    function::FunctionProbes,
    log::Log,
    slices::{Hook, Slices},
    Control, TargetId,
};
use crate::{
    abi::{columns::Columns, mode::Mode, refusal::Refusal},
    os::{
        deferred::{Deferred, Job},
        failed_to,
        tracepoint::{Lifecycle, Probes},
    },
    pmu::{
        slot::{RawReader, SharedReader},
        Pmu,
    },
};
use kernel::{prelude::*, sync::Arc, task::Task};

/// Frees the entries of threads that are no longer followed.
struct Sweeper(Arc<Slices>);

impl Job for Sweeper {
    const DELAY_MS: u32 = 100;

    fn run(&self) {
        self.0.threads.sweep();
    }
}

/// The hooks on fork, exec and exit.
struct Follower {
    slices: Arc<Slices>,
    sweeper: Arc<Deferred<Sweeper>>,
    control: Arc<Deferred<Control>>,
}

impl Lifecycle for Follower {
    fn forked(&self, parent: &Task, child: &Task, is_thread: bool) {
        self.control
            .registry
            .lock()
            .forked(&self.slices, parent, child, is_thread);
    }

    fn will_exec(&self, task: &Task) {
        if self.slices.threads.get(task).is_some() {
            self.control.registry.lock().will_exec(task);
        }
    }

    fn renamed(&self, task: &Task) {
        if self.slices.threads.get(task).is_some() {
            self.control.registry.lock().renamed(&self.slices, task);
        }
    }

    fn exited(&self, task: &Task) {
        let outcome = self.control.registry.lock().exited(&self.slices, task);
        if outcome.is_some() {
            self.sweeper.request();
        }
        if outcome == Some(true) {
            self.control.request();
        }
    }
}

/// Waits for the sweeper, once nothing is left that could ask for it.
struct Sweeping(Arc<Deferred<Sweeper>>);

impl Drop for Sweeping {
    fn drop(&mut self) {
        self.0.finish();
    }
}

pub(super) struct Session {
    // Dropped in this order. The PMU goes first, because perf may be waiting for it and taking the
    // hooks off is slow.
    pub(super) pmu: Pmu,
    pub(super) functions: KVec<FunctionProbes>,
    _probes: Probes<Slices, Follower>,
    sweeper: Sweeping,
    pub(super) slices: Arc<Slices>,
    pub(super) period: u64,
}

impl Session {
    #[inline(never)]
    pub(super) fn new(
        pmu: Pmu,
        control: &Arc<Deferred<Control>>,
        period: u64,
    ) -> Result<Self, Refusal> {
        let slices = Slices::new(pmu.counters().clone(), control.settings.max_threads)?;
        let slices = Arc::new(slices, GFP_KERNEL)?;
        pmu.monitor(slices.clone())?;
        let sweeper = Deferred::new(
            kernel::new_delayed_work!("pmccount sweep"),
            Sweeper(slices.clone()),
        );
        let sweeper = Sweeping(sweeper.map_err(failed_to("make a work item"))?);
        let follower = Follower {
            slices: slices.clone(),
            sweeper: sweeper.0.clone(),
            control: control.clone(),
        };
        let follower = Arc::new(follower, GFP_KERNEL)?;
        let probes = match pmu.decision().mode() {
            Mode::Raw => Probes::new::<Hook<RawReader>>(slices.clone(), follower),
            Mode::Shared => Probes::new::<Hook<SharedReader>>(slices.clone(), follower),
        }?;
        Ok(Self {
            pmu,
            functions: KVec::new(),
            _probes: probes,
            sweeper,
            slices,
            period,
        })
    }

    /// Gives up the counters and probes of a target that has ended or gone.
    pub(super) fn release(&mut self, id: TargetId, columns: &Columns) {
        self.pmu.release(columns);
        self.release_function(id);
        self.sweep();
    }

    /// Takes the probes off a target's function, if it has one.
    pub(super) fn release_function(&mut self, id: TargetId) {
        self.functions.retain(|probes| {
            let parts = probes.kernel_parts.as_ref().filter(|_| probes.target == id);
            parts.inspect(|columns| self.pmu.release(columns));
            probes.target != id
        });
    }

    /// Has the switches logged to `log`, with the events that are now being counted.
    pub(super) fn log_to(&self, log: Option<&Arc<Log>>) {
        self.slices.log_to(log, &self.pmu.pool());
    }

    /// Has the entries that were taken out of the table freed, soon.
    pub(super) fn sweep(&self) {
        self.sweeper.0.request();
    }
}
