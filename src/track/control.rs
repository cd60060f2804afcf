// SPDX-License-Identifier: GPL-2.0

//! Starting, settling and ending targets, and with them the use of the PMU.

use super::{
    log::Log,
    member::Phase,
    registry::Registry,
    session::Session,
    target::{Scope, Target, TargetId},
    Request, Settings,
};
use crate::{
    abi::{
        columns::Columns,
        command::Start,
        mode::{Decision, Mode, ModeChoice},
        refusal::Refusal,
        report::Totals,
    },
    os::{
        control::Peer,
        cpu,
        deferred::{Deferred, Job},
        log, task,
    },
    pmu::{self, Coverage, Pmu},
};
use kernel::{
    prelude::*,
    sync::{Arc, Mutex, SpinLock},
    task::Task,
};

/// What the mutex guards.
pub(super) struct State {
    pub(super) session: Option<Session>,
    /// The mode in use, or the last one.
    pub(super) decision: Decision,
    pub(super) next_id: u64,
    /// The switch log, while it is on or has records left.
    pub(super) log: Option<Arc<Log>>,
    /// The descriptor that has the log to itself, until it is closed.
    pub(super) log_owner: Option<Peer>,
}

impl State {
    /// Brings the session's logging into line, after the log or the pool has changed.
    pub(super) fn adjust_logging(&self) {
        if let (Some(session), Some(log)) = (&self.session, &self.log) {
            session.log_to(Some(log).filter(|log| log.is_on()));
        }
    }
}

/// The mutex is taken before the spinlock.
#[pin_data]
pub(super) struct Control {
    pub(super) settings: Settings,
    #[pin]
    pub(super) state: Mutex<State>,
    #[pin]
    pub(super) registry: SpinLock<Registry>,
}

/// The exit hook cannot sleep, so it leaves a target that has ended to this.
impl Job for Control {
    const DELAY_MS: u32 = 0;

    fn run(&self) {
        self.tidy(&mut self.state.lock());
    }
}

/// Copies what is known to be amiss with the counters into a target that is using them.
pub(super) fn note_condition(target: &mut Target, pmu: &Pmu) {
    if let Some(flaw) = pmu.flaw() {
        target.spoil(flaw);
    }
    let periods = target
        .columns
        .iter()
        .filter_map(|(_, slot)| pmu.throttled(slot));
    target.throttled = periods.max().max(target.throttled);
}

pub(super) fn announce(totals: &Totals) {
    log::info(format_args!("{totals:#}"));
}

/// Logs what a user might not expect of the mode that has just been taken.
fn explain(mode: Mode, period: u64) {
    let line = match mode {
        Mode::Raw => "raw mode holds the PMU, so perf cannot count; mode=shared runs both",
        Mode::Shared if period != 0 => {
            "period has no effect in shared mode, where perf handles the overflows"
        }
        Mode::Shared => return,
    };
    if log::is_allowed() {
        log::info(format_args!("{line}"));
    }
}

impl Control {
    /// Settles the targets whose threads have all ended, and lets the PMU go if none is left.
    pub(super) fn tidy(&self, state: &mut State) {
        while let Some(session) = &mut state.session {
            let ended = |target: &&mut Target| !target.settled && target.has_ended();
            let Some((id, columns)) = self
                .registry
                .lock()
                .targets()
                .find(ended)
                .map(|t| (t.id, t.columns))
            else {
                break;
            };
            // A result is final only once the counters that made it have been checked.
            session.pmu.check_active_cpus();
            if let Some(target) = self.registry.lock().target(id) {
                note_condition(target, &session.pmu);
                target.settled = true;
            }
            session.release(id, &columns);
            state.adjust_logging();
        }
        while let Some(totals) = self.take_announcement() {
            announce(&totals);
        }
        if self.registry.lock().targets().all(|target| target.settled) {
            state.session = None;
        }
        if let Some(session) = &state.session {
            session.pmu.cover(self.coverage(None));
        }
    }

    /// What the live targets need counted, together with one that is being `added`.
    fn coverage(&self, added: Option<Scope>) -> Coverage {
        let mut registry = self.registry.lock();
        let live = registry.targets().filter(|target| !target.settled);
        let mut coverage = Coverage::TrackedThreads;
        for scope in Iterator::chain(live.map(|target| target.scope), added) {
            match scope {
                Scope::Client { .. } => return Coverage::AllCpus,
                Scope::Everyone => coverage = Coverage::AllTasks,
                Scope::Process { .. } => {}
            }
        }
        coverage
    }

    #[inline(never)]
    fn take_announcement(&self) -> Option<Totals> {
        let mut registry = self.registry.lock();
        let target = registry
            .targets()
            .find(|target| target.settled && target.announce)?;
        target.announce = false;
        Some(target.totals(|_| ()))
    }

    /// Has the events of `request` counted, taking the PMU if this is the first live target.
    fn acquire(
        this: &Arc<Deferred<Self>>,
        state: &mut State,
        request: &Request,
    ) -> Result<Columns, Refusal> {
        let Some(session) = &state.session else {
            let choice = request.mode.unwrap_or(this.settings.mode);
            let period = request.period.unwrap_or(this.settings.pmu.period);
            let settings = pmu::Settings {
                period,
                ..this.settings.pmu
            };
            let (pmu, columns) = Pmu::open(settings, choice, &request.events)?;
            state.decision = pmu.decision();
            state.session = Some(Session::new(pmu, this, period)?);
            state.log.as_ref().inspect(|log| log.forget_columns());
            return Ok(columns);
        };
        let mode = session.pmu.decision().mode();
        if matches!(request.mode, Some(ModeChoice::Only(asked)) if asked != mode) {
            return Err(Refusal::OtherMode(mode));
        }
        if request
            .period
            .is_some_and(|period| period != session.period)
        {
            return Err(Refusal::OtherPeriod(session.period));
        }
        if session.pmu.flaw().is_some() {
            return Err(Refusal::Spoiled);
        }
        session.pmu.acquire(&request.events)
    }

    /// Makes a target, of `process` if its scope is one. After an error the caller tidies.
    pub(super) fn add(
        this: &Arc<Deferred<Self>>,
        state: &mut State,
        scope: Scope,
        process: Option<&Task>,
        request: &Request,
    ) -> Result<TargetId, Refusal> {
        let (id, pid) = (TargetId(state.next_id), process.map_or(0, task::pid));
        this.registry
            .lock()
            .admit(scope, pid, request.owner.is_some())?;
        state.next_id += 1;
        let is_first = state.session.is_none();
        let columns = Self::acquire(this, state, request)?;
        state.adjust_logging();
        let phase = match request.start {
            Start::Now => Phase::Counting,
            Start::Exec => Phase::Waiting,
        };
        let Some(session) = &mut state.session else {
            return Err(Refusal::NoMemory);
        };
        session.pmu.cover(this.coverage(Some(scope)));
        let slices = &*session.slices;
        let attached =
            Target::new(id, scope, pid, state.decision.mode(), &columns).and_then(|mut target| {
                target.owned = request.owner.is_some();
                target.chosen = target.owned && request.owner == state.log_owner;
                // A thread that another target follows must not bring its slice so far with it.
                cpu::run_on_each(|local| slices.update(local));
                this.registry
                    .lock()
                    .attach(slices, target, process.map(|task| (task, phase)))
            });
        if let Err(refusal) = attached {
            session.release(id, &columns);
            state.adjust_logging();
            return Err(refusal);
        }
        if scope == Scope::Everyone {
            slices.count_everyone(true);
        }
        // A thread that is running now will not be switched in.
        cpu::run_on_each(|local| slices.update(local));
        if is_first {
            explain(state.decision.mode(), session.period);
        }
        Ok(id)
    }

    /// Forgets a target. The caller tidies.
    pub(super) fn remove(&self, state: &mut State, id: TargetId) {
        let slices = state.session.as_ref().map(|session| &*session.slices);
        let target = self.registry.lock().detach(slices, id);
        if let (Some(session), Some(target)) =
            (&mut state.session, target.filter(|target| !target.settled))
        {
            let is_everyone = |other: &mut Target| other.scope == Scope::Everyone;
            session
                .slices
                .count_everyone(self.registry.lock().targets().any(is_everyone));
            session.release(id, &target.columns);
            state.adjust_logging();
        }
    }
}
