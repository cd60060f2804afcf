// SPDX-License-Identifier: GPL-2.0

//! The counters and the hooks. They exist only while a target is live, so an idle module costs
//! nothing.

use super::request::{Request, Settings};
use crate::{
    abi::{
        columns::{Columns, SlotSet},
        mode::Mode,
        mode_choice::ModeChoice,
        refusal::Refusal,
    },
    errors::failed_to,
    os::{
        cgroup,
        hotplug::DeathNotifier,
        irq_probes, marker,
        tracepoint::{probe_scheduler, ProbeSet, SchedulerProbes},
        worker::{Trigger, Worker},
    },
    pmu::{self, Pmu, RawReader, SharedReader, SlotCodes},
    switch::{Accounting, Hook},
    trace::Log,
    tracker::{CgroupHooks, MarkerHook, Record, Threads, Tracker},
};
use kernel::{
    new_delayed_work,
    prelude::*,
    sync::{Arc, UniqueArc},
};

/// How long the entries of threads that have exited wait to be freed, so that one sweep frees many.
const SWEEP_DELAY_MS: u32 = 100;

/// The probes that are attached.
pub(super) struct Hooks {
    scheduler: SchedulerProbes<Accounting<Record>, Tracker>,
    /// While there is a system-wide target.
    cgroups: Option<ProbeSet<CgroupHooks>>,
    /// While a target has `irq=split`.
    interrupts: Option<ProbeSet<Accounting<Record>>>,
    /// From the first target with `regions=1` on. Only an unknown `prctl` pays for it.
    markers: Option<ProbeSet<MarkerHook>>,
    _sweeper: Worker,
}

/// What is left of an engine that has stopped. Dropping it waits for grace periods, which can take a
/// tenth of a second.
pub(super) type Remains = (pmu::Remains, Hooks);

/// The PMU, the switch path and the tracker, connected to the kernel.
pub(super) struct Engine {
    pub(super) pmu: Pmu,
    probes: Hooks,
    _hotplug: DeathNotifier<Accounting<Record>>,
    pub(super) tracker: Arc<Tracker>,
    /// The overflow period that all live targets share.
    pub(super) period: u64,
    /// While switches are logged, the events that the log has columns for.
    logged_events: Option<SlotCodes>,
}

impl Engine {
    /// Takes the PMU and attaches the hooks for a first target, whose events are then being
    /// counted. The hooks schedule `set_ended` when a target loses its last thread.
    pub(super) fn start(
        settings: &Settings,
        request: &Request,
        set_ended: &Trigger,
    ) -> Result<(KBox<Self>, UniqueArc<Columns>), Refusal> {
        let period = request.period.unwrap_or(settings.pmu.period);
        let wanted = pmu::Settings {
            mode: request.mode.unwrap_or(settings.pmu.mode),
            prefer: request.prefer.unwrap_or(settings.pmu.prefer),
            period,
            ..settings.pmu
        };
        let (pmu, columns) = Pmu::open(wanted, &settings.cores, &request.events)?;
        let engine = Self::attach_hooks(pmu, period, settings, set_ended)?;
        Ok((engine, columns))
    }

    #[inline(never)]
    fn attach_hooks(
        pmu: Pmu,
        period: u64,
        settings: &Settings,
        set_ended: &Trigger,
    ) -> Result<KBox<Self>, Refusal> {
        let (max_threads, splits) = (settings.max_threads, settings.cores.kinds().count() > 1);
        let accounting = Accounting::new(pmu.counters().clone(), max_threads, splits)?;
        let accounting = Arc::new(accounting, GFP_KERNEL)?;
        pmu.monitor(accounting.clone())?;
        let threads = Threads::new(accounting.clone(), max_threads)?;
        let work = new_delayed_work!("pmccount sweep");
        let sweeper = Worker::new(work, SWEEP_DELAY_MS, threads.clone());
        let sweeper = sweeper.map_err(failed_to("make a work item"))?;
        let tracker = Tracker::new(threads, sweeper.trigger().clone(), set_ended.clone())?;
        let hotplug =
            DeathNotifier::new(accounting.clone()).map_err(failed_to("tell of CPU hotplug"))?;
        let attach = match (pmu.decision().mode(), splits) {
            (Mode::Raw, false) => probe_scheduler::<Hook<RawReader, false>, _, _>,
            (Mode::Raw, true) => probe_scheduler::<Hook<RawReader, true>, _, _>,
            (Mode::Shared, false) => probe_scheduler::<Hook<SharedReader, false>, _, _>,
            (Mode::Shared, true) => probe_scheduler::<Hook<SharedReader, true>, _, _>,
        };
        let probes = Hooks {
            scheduler: attach(accounting, tracker.clone())?,
            cgroups: None,
            interrupts: None,
            markers: None,
            _sweeper: sweeper,
        };
        let engine = Self {
            pmu,
            probes,
            _hotplug: hotplug,
            tracker,
            period,
            logged_events: None,
        };
        Ok(KBox::new(engine, GFP_KERNEL)?)
    }

    /// Gives the PMU back and detaches the hooks.
    #[inline(never)]
    pub(super) fn stop(this: KBox<Self>) -> Remains {
        let Self {
            pmu, mut probes, ..
        } = KBox::into_inner(this);
        // The PMU goes first, because perf may be waiting for it.
        let pmu = pmu.close();
        probes.scheduler.detach();
        if let Some(cgroups) = &mut probes.cgroups {
            cgroups.detach();
        }
        if let Some(interrupts) = &mut probes.interrupts {
            interrupts.detach();
        }
        if let Some(markers) = &mut probes.markers {
            markers.detach();
        }
        (pmu, probes)
    }

    /// Attaches the further hooks that a new target needs, unless they are attached.
    pub(super) fn add_hooks(
        &mut self,
        request: &Request,
        is_system_wide: bool,
    ) -> Result<(), Refusal> {
        let (probes, accounting) = (&mut self.probes, self.tracker.accounting());
        if is_system_wide && probes.cgroups.is_none() {
            probes.cgroups = Some(cgroup::probe_cgroups(CgroupHooks::new(&self.tracker)?)?);
        }
        if request.splits_interrupts && probes.interrupts.is_none() {
            accounting.forget_interrupts();
            probes.interrupts = Some(irq_probes::probe_interrupts(accounting.clone())?);
        }
        if request.regions && probes.markers.is_none() {
            let hook = Arc::new(MarkerHook(accounting.clone()), GFP_KERNEL)?;
            probes.markers = Some(marker::probe_markers(hook)?);
        }
        Ok(())
    }

    /// Does what the live targets need from now on, and no more.
    pub(super) fn set_needs(&mut self, has_system_wide: bool, splits_interrupts: bool) {
        let accounting = self.tracker.accounting();
        accounting.charge_all_tasks(has_system_wide);
        accounting.note_split_interrupts(splits_interrupts);
        if !has_system_wide {
            self.probes.cgroups = None;
        }
        if !splits_interrupts {
            self.probes.interrupts = None;
        }
    }

    pub(super) fn mode(&self) -> Mode {
        self.pmu.decision().mode()
    }

    /// Has the events of a further target counted, unless it conflicts with the live ones.
    pub(super) fn acquire(&self, request: &Request) -> Result<UniqueArc<Columns>, Refusal> {
        if matches!(request.mode, Some(ModeChoice::Only(asked)) if asked != self.mode()) {
            if request.quota.user().is_some() {
                return Err(Refusal::RawModeInUse);
            }
            return Err(Refusal::OtherMode(self.mode()));
        }
        if request.period.is_some_and(|period| period != self.period) {
            return Err(Refusal::OtherPeriod(self.period));
        }
        if self.pmu.checker.flaw().is_some() {
            return Err(Refusal::CountersDisturbed);
        }
        self.pmu.acquire(&request.events)
    }

    /// Anything about the mode that could surprise the user who has just started it.
    pub(super) fn remark(&self) -> Option<&'static str> {
        match self.mode() {
            Mode::Raw => {
                Some("raw mode holds the PMU, so perf cannot count; mode=shared runs both")
            }
            Mode::Shared if self.period != 0 => {
                Some("period has no effect in shared mode, where perf handles the overflows")
            }
            Mode::Shared => None,
        }
    }

    /// Has switches written to `log` with the events that are now counted, but for the `hidden` slots,
    /// or with `None` not logged. The CPUs are interrupted only if that is a change.
    pub(super) fn log_to(&mut self, log: Option<&Arc<Log>>, hidden: SlotSet) {
        let mut codes = self.pmu.codes();
        for slot in hidden.iter() {
            codes[slot] = None;
        }
        let wanted = log.map(|_| codes);
        if wanted == self.logged_events {
            return;
        }
        if let (Some(log), None) = (log, self.logged_events) {
            log.clear_columns();
        }
        self.tracker.accounting().log_to(log, &codes);
        self.logged_events = wanted;
    }
}
