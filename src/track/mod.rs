// SPDX-License-Identifier: GPL-2.0

//! Targets, their threads, and the hooks that follow them.

mod client;
mod control;
mod everyone;
mod function;
mod log;
mod member;
mod registry;
mod session;
mod slices;
mod snapshot;
mod target;
mod thread;

pub(crate) use {client::Client, log::Log, target::TargetId};

use crate::{
    abi::{
        columns::Columns,
        command::Start,
        event::EventList,
        flaw::Flaw,
        limits::SLOTS,
        mode::{Decision, ModeChoice},
        refusal::Refusal,
        report::{Row, Totals},
        tally::Tally,
    },
    os::{
        control::Peer,
        cpu::{self, PerCpu},
        deferred::Deferred,
        failed_to,
    },
    pmu::{self, slots::Pool, Pmu},
};
use control::{Control, State};
use kernel::{
    new_mutex, new_spinlock,
    prelude::*,
    sync::{lock::mutex::MutexGuard, Arc},
    task::Task,
};
use registry::{Census, Registry};
use target::Scope;

/// The module's parameters that hold for every target.
#[derive(Clone, Copy)]
pub(crate) struct Settings {
    pub(crate) mode: ModeChoice,
    pub(crate) max_threads: u32,
    pub(crate) pmu: pmu::Settings,
}

/// How a new target is to be counted.
#[derive(Clone, Copy, Default)]
pub(crate) struct Request {
    pub(crate) events: EventList,
    pub(crate) children: bool,
    pub(crate) start: Start,
    /// The mode and the period, if the request itself names them.
    pub(crate) mode: Option<ModeChoice>,
    pub(crate) period: Option<u64>,
    /// The descriptor that it is to end with. Such a target is in no other's way.
    pub(crate) owner: Option<Peer>,
}

/// The tracker as a whole.
pub(crate) struct Summary {
    pub(crate) period: u64,
    pub(crate) decision: Decision,
    pub(crate) flaw: Option<Flaw>,
    pub(crate) pool: Pool,
    pub(crate) throttled: [Option<u32>; SLOTS],
    pub(crate) targets: usize,
    pub(crate) live_targets: usize,
    pub(crate) census: Census,
    pub(crate) log: Option<Arc<Log>>,
    /// While all tasks are counted: their events, and what has gone to threads past their exit.
    pub(crate) teardown: Option<(Columns, Tally)>,
}

/// Keeps the targets. Dropping it ends them all, and waits for everything that it has started.
pub(crate) struct Tracker(Arc<Deferred<Control>>);

impl Tracker {
    /// Makes a tracker with no targets, once `events` have been seen to be countable.
    pub(crate) fn new(settings: Settings, events: &EventList) -> Result<Self, Refusal> {
        let decision = Pmu::open(settings.pmu, settings.mode, events)?.0.decision();
        Self::idle(settings, decision)
    }

    #[inline(never)]
    fn idle(settings: Settings, decision: Decision) -> Result<Self, Refusal> {
        let state = State {
            session: None,
            decision,
            next_id: 0,
            log: None,
            log_owner: None,
        };
        let registry = Registry::new(settings.max_threads)?;
        let control = pin_init!(Control {
            settings,
            state <- new_mutex!(state),
            registry <- new_spinlock!(registry),
        });
        let control = Deferred::new(kernel::new_delayed_work!("pmccount tidy"), control);
        control.map(Self).map_err(failed_to("make a work item"))
    }

    /// Locks the state, with every target that has ended by now settled.
    fn lock(&self) -> MutexGuard<'_, State> {
        let mut state = self.0.state.lock();
        self.0.tidy(&mut state);
        state
    }

    /// Makes a target of `task`'s process.
    pub(crate) fn add(&self, task: &Task, request: &Request) -> Result<TargetId, Refusal> {
        let children = request.children;
        self.add_to(
            &mut self.lock(),
            Scope::Process { children },
            Some(task),
            request,
        )
    }

    fn add_to(
        &self,
        state: &mut State,
        scope: Scope,
        process: Option<&Task>,
        request: &Request,
    ) -> Result<TargetId, Refusal> {
        Control::add(&self.0, state, scope, process, request).inspect_err(|_| self.0.tidy(state))
    }

    /// Has a target's final totals logged, when it ends or is removed.
    pub(crate) fn announce(&self, id: TargetId) {
        if let Some(target) = self.0.registry.lock().target(id) {
            target.announce = true;
        }
        drop(self.lock());
    }

    /// Sets a target's counts to zero.
    pub(crate) fn reset(&self, id: TargetId) -> Result<(), Refusal> {
        let state = self.lock();
        if self
            .0
            .registry
            .lock()
            .target(id)
            .is_some_and(|target| target.scope == Scope::Everyone)
        {
            return self.restart_everyone(&state, id);
        }
        self.refresh(&state, id)?;
        let mut registry = self.0.registry.lock();
        registry
            .target(id)
            .map_or(Ok(()), |target| target.reset(|_, tally| tally.read()))
    }

    /// Forgets a target.
    pub(crate) fn remove(&self, id: TargetId) {
        let state = &mut *self.lock();
        if self
            .0
            .registry
            .lock()
            .target(id)
            .is_some_and(|target| target.announce)
        {
            if let Some(session) = &state.session {
                session.pmu.check_active_cpus();
            }
            if let Ok(totals) = self.totals_with(state, id) {
                control::announce(&totals);
            }
        }
        self.0.remove(state, id);
        self.0.tidy(state);
    }

    /// Charges the slices of a target's running threads, interrupting only their CPUs.
    fn refresh(&self, state: &State, id: TargetId) -> Result<(), Refusal> {
        let Some(session) = &state.session else {
            return Ok(());
        };
        let slices = &*session.slices;
        let mut running = PerCpu::new(|| false)?;
        match self.0.registry.lock().target(id) {
            Some(target) if !target.settled => target.members.values().for_each(|member| {
                if let Some(cpu) = member.thread.cpu() {
                    *running.of_mut(cpu) |= slices.threads.is_current_on(cpu, &member.thread);
                }
            }),
            _ => return Ok(()),
        }
        let pmu = &session.pmu;
        let audit = |local: &_| pmu.check_here(local);
        for (cpu, _) in running.iter().filter(|(_, running)| **running) {
            cpu::run_on(cpu, |local| {
                slices.update(local);
                audit(local);
            });
        }
        cpu::run_here(audit);
        if let Some(target) = self.0.registry.lock().target(id) {
            control::note_condition(target, &session.pmu);
        }
        Ok(())
    }

    fn totals_with(&self, state: &State, id: TargetId) -> Result<Totals> {
        self.refresh(state, id)?;
        Ok(self
            .0
            .registry
            .lock()
            .target(id)
            .ok_or(ESRCH)?
            .totals(|_| ()))
    }

    /// A target's totals, up to this moment.
    pub(crate) fn totals(&self, id: TargetId) -> Result<Totals> {
        self.totals_with(&self.lock(), id)
    }

    /// A target's totals, and the rows that they are the sum of.
    #[inline(never)]
    pub(crate) fn rows(&self, id: TargetId) -> Result<(Totals, KVVec<Row>)> {
        let state = self.lock();
        self.refresh(&state, id)?;
        let mut rows = KVVec::new();
        loop {
            let mut registry = self.0.registry.lock();
            let target = registry.target(id).ok_or(ESRCH)?;
            let wanted = target.row_count();
            if wanted <= rows.capacity() {
                let totals = target.totals(|row| _ = rows.push_within_capacity(*row));
                return Ok((totals, rows));
            }
            drop(registry);
            rows.reserve(wanted + wanted / 8 + 16, GFP_KERNEL)?;
        }
    }

    /// The tracker as a whole, with every CPU's counters freshly checked.
    #[inline(never)]
    pub(crate) fn summary(&self) -> Summary {
        let state = self.lock();
        let pmu = state.session.as_ref().map(|session| &session.pmu);
        if let Some(pmu) = pmu {
            cpu::run_on_each(|local| pmu.check_here(local));
        }
        let pool = pmu.map(Pmu::pool).unwrap_or_default();
        let mut registry = self.0.registry.lock();
        Summary {
            period: state
                .session
                .as_ref()
                .map_or(self.0.settings.pmu.period, |session| session.period),
            decision: state.decision,
            flaw: pmu.and_then(Pmu::flaw).or_else(|| registry.flaw_of_all()),
            pool,
            throttled: core::array::from_fn(|slot| pmu?.throttled(slot)),
            targets: registry.targets().count(),
            live_targets: registry.targets().filter(|target| !target.settled).count(),
            census: registry.census,
            log: state.log.clone(),
            teardown: everyone::teardown(&state, &mut registry),
        }
    }
}

impl Drop for Tracker {
    fn drop(&mut self) {
        let first = || {
            self.0
                .registry
                .lock()
                .targets()
                .next()
                .map(|target| target.id)
        };
        while let Some(id) = first() {
            self.remove(id);
        }
        // With the last target the hooks have gone, and nothing else asks for a run.
        self.0.finish();
    }
}
