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
        cpu::{self, Local},
        hotplug::DeathNotifier,
        irq_probes, log, marker,
        tracepoint::{probe_scheduler, ProbeSet, SchedulerProbes},
    },
    pmu::{self, Pmu, RawReader, SharedReader, SlotCodes},
    switch::{Accounting, Hook},
    trace::Log,
    tracker::{CgroupHooks, MarkerHook, Needs, Record, ThreadRef, Tracker, Triggers},
};
use kernel::{
    prelude::*,
    sync::{Arc, UniqueArc},
};

/// The probes that are attached.
pub(super) struct Hooks {
    scheduler: SchedulerProbes<Accounting<Record>, Tracker>,
    /// While there is a system-wide target.
    cgroups: Option<ProbeSet<CgroupHooks>>,
    /// While a target has `irq=split`.
    interrupts: Option<ProbeSet<Accounting<Record>>>,
    /// From the first target with `regions=1` on. Only an unknown `prctl` pays for it.
    markers: Option<ProbeSet<MarkerHook>>,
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
    pub(super) accounting: Arc<Accounting<Record>>,
    /// The overflow period that all live targets share.
    pub(super) period: u64,
    /// While switches are logged, the events that the log has columns for.
    logged_events: Option<SlotCodes>,
}

impl Engine {
    /// Takes the PMU and attaches the hooks for a first target, whose events are then being
    /// counted.
    pub(super) fn start(
        settings: &Settings,
        request: &Request,
        triggers: &Triggers,
    ) -> Result<(KBox<Self>, UniqueArc<Columns>), Refusal> {
        let period = request.period.unwrap_or(settings.pmu.period);
        let wanted = pmu::Settings {
            mode: request.mode.unwrap_or(settings.pmu.mode),
            prefer: request.prefer.unwrap_or(settings.pmu.prefer),
            period,
            ..settings.pmu
        };
        let (pmu, columns) = Pmu::open(wanted, &settings.cores, &request.events)?;
        Ok((
            Self::around(pmu, period, settings.max_threads, triggers)?,
            columns,
        ))
    }

    #[inline(never)]
    fn around(
        pmu: Pmu,
        period: u64,
        max_threads: u32,
        triggers: &Triggers,
    ) -> Result<KBox<Self>, Refusal> {
        let splits = pmu.kinds().count() > 1;
        let accounting = Arc::new(
            Accounting::new(pmu.counters().clone(), max_threads, splits)?,
            GFP_KERNEL,
        )?;
        pmu.monitor(accounting.clone())?;
        let tracker = Tracker::new(accounting.clone(), max_threads, triggers.clone())?;
        let hotplug =
            DeathNotifier::new(accounting.clone()).map_err(failed_to("tell of CPU hotplug"))?;
        let attach = match (pmu.decision().mode(), splits) {
            (Mode::Raw, false) => probe_scheduler::<Hook<RawReader, false>, _, _>,
            (Mode::Raw, true) => probe_scheduler::<Hook<RawReader, true>, _, _>,
            (Mode::Shared, false) => probe_scheduler::<Hook<SharedReader, false>, _, _>,
            (Mode::Shared, true) => probe_scheduler::<Hook<SharedReader, true>, _, _>,
        };
        let probes = Hooks {
            scheduler: attach(accounting.clone(), tracker.clone())?,
            cgroups: None,
            interrupts: None,
            markers: None,
        };
        let engine = Self {
            pmu,
            probes,
            _hotplug: hotplug,
            tracker,
            accounting,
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
        probes.cgroups.iter_mut().for_each(ProbeSet::detach);
        probes.interrupts.iter_mut().for_each(ProbeSet::detach);
        probes.markers.iter_mut().for_each(ProbeSet::detach);
        (pmu, probes)
    }

    /// Attaches the hooks on cgroups, unless they are attached.
    pub(super) fn watch_cgroups(&mut self) -> Result<(), Refusal> {
        if self.probes.cgroups.is_none() {
            self.probes.cgroups = Some(cgroup::probe_cgroups(self.tracker.cgroup_hooks()?)?);
        }
        Ok(())
    }

    /// Attaches the hooks on interrupts, unless they are attached.
    pub(super) fn watch_interrupts(&mut self) -> Result<(), Refusal> {
        if self.probes.interrupts.is_none() {
            self.accounting.forget_interrupts();
            self.probes.interrupts = Some(irq_probes::probe_interrupts(self.accounting.clone())?);
        }
        Ok(())
    }

    /// Attaches the hook on markers, unless it is attached.
    pub(super) fn watch_markers(&mut self) -> Result<(), Refusal> {
        if self.probes.markers.is_none() {
            let hook = Arc::new(MarkerHook(self.accounting.clone()), GFP_KERNEL)?;
            self.probes.markers = Some(marker::probe_markers(hook)?);
        }
        Ok(())
    }

    /// Keeps what the live targets need from now on, and no more.
    pub(super) fn set_needs(&mut self, needs: Needs) {
        self.accounting.charge_all_tasks(needs.teardown);
        self.accounting.note_split_interrupts(needs.interrupts);
        self.tracker.set_needs(needs);
        self.probes.cgroups.take_if(|_| !needs.teardown);
        self.probes.interrupts.take_if(|_| !needs.interrupts);
    }

    pub(super) fn mode(&self) -> Mode {
        self.pmu.decision().mode()
    }

    /// Has the events of a further target counted, unless it conflicts with the live ones.
    pub(super) fn acquire(&self, request: &Request) -> Result<UniqueArc<Columns>, Refusal> {
        if matches!(request.mode, Some(ModeChoice::Only(asked)) if asked != self.mode()) {
            return Err(Refusal::OtherMode(self.mode()));
        }
        if request.period.is_some_and(|period| period != self.period) {
            return Err(Refusal::OtherPeriod(self.period));
        }
        if self.pmu.flaw().is_some() {
            return Err(Refusal::CountersDisturbed);
        }
        self.pmu.acquire(&request.events)
    }

    /// Logs anything about the mode that could surprise the user who has just started it.
    pub(super) fn explain_mode(&self) {
        let line = match self.mode() {
            Mode::Raw => "raw mode holds the PMU, so perf cannot count; mode=shared runs both",
            Mode::Shared if self.period != 0 => {
                "period has no effect in shared mode, where perf handles the overflows"
            }
            Mode::Shared => return,
        };
        if log::is_allowed() {
            log::info(format_args!("{line}"));
        }
    }

    /// Brings the tallies of all running threads up to date, by interrupting every CPU.
    pub(super) fn charge_on_all_cpus(&self) {
        let (accounting, pmu) = (&*self.accounting, &self.pmu);
        cpu::run_on_each(|local| charge_and_check(accounting, pmu, local));
    }

    /// Does the same for the threads that `is_wanted` accepts, and interrupts only the CPUs that
    /// are running one. A thread that has left its CPU since this call began was charged as it
    /// left.
    pub(super) fn charge_where(&self, is_wanted: impl Fn(&ThreadRef) -> bool) {
        let (accounting, pmu) = (&*self.accounting, &self.pmu);
        for cpu in cpu::all() {
            if accounting
                .threads
                .current_on(cpu)
                .is_some_and(|thread| is_wanted(&thread))
            {
                cpu::run_on(cpu, |local| charge_and_check(accounting, pmu, local));
            }
        }
        cpu::run_here(|local| pmu.check_here(local));
    }

    /// Has switches written to `log` with the events that are now counted, but for the `hidden` slots,
    /// or with `None` not logged. The CPUs are interrupted only if that is a change.
    pub(super) fn log_to(&mut self, log: Option<&Arc<Log>>, hidden: SlotSet) {
        let mut codes = self.pmu.codes();
        hidden.iter().for_each(|slot| codes[slot] = None);
        let wanted = log.map(|_| codes);
        if wanted == self.logged_events {
            return;
        }
        if let (Some(log), None) = (log, self.logged_events) {
            log.clear_columns();
        }
        self.accounting.log_to(log, &codes);
        self.logged_events = wanted;
    }
}

/// Charges the running task for its slice so far, and checks the counters that measured it.
fn charge_and_check(accounting: &Accounting<Record>, pmu: &Pmu, local: &Local) {
    accounting.charge_so_far(local);
    pmu.check_here(local);
}
