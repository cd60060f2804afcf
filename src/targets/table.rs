// SPDX-License-Identifier: GPL-2.0

//! What the manager's mutex protects: the targets, the engine and the log, and the life of a
//! target.
//!
//! A target is *live* from [`Table::add`] on. When its last thread has exited it is *settled*: its
//! counters are checked once more and given back, and its result stays until [`Table::remove`]. The
//! engine starts with the first live target, and stops with the last.

use super::{
    engine::{Engine, Remains},
    list::TargetList,
    members::Readings,
    process::ProcessScope,
    rebase::Change,
    request::{Request, Settings, TargetId},
    system_wide::SystemWideScope,
    target::{Scope, Target},
};
use crate::{
    abi::{
        code::Code,
        columns::{Columns, SlotSet},
        mode_choice::Decision,
        refusal::Refusal,
    },
    os::{credentials, log},
    pmu::Coverage,
    switch::Cut,
    trace::{Interest, LogControl},
    tracker::{Needs, Relabelling, Triggers},
};
use core::mem::MaybeUninit;
use kernel::{
    alloc::AllocError,
    prelude::*,
    sync::{Arc, UniqueArc},
};

/// The manager's fields that are protected by its mutex.
pub(super) struct Table {
    pub(super) targets: TargetList,
    /// There is an engine exactly while some target is live.
    pub(super) engine: Option<KBox<Engine>>,
    /// The remains of engines that have stopped. The manager's job drops them, so that no
    /// command has to wait for that.
    pub(super) remains: KVec<Remains>,
    /// The mode in use, or the last one, and why it was chosen.
    pub(super) decision: Decision,
    pub(super) log: LogControl,
    next_id: u64,
}

impl Table {
    pub(super) fn new(decision: Decision) -> Self {
        Self {
            targets: TargetList::default(),
            engine: None,
            remains: KVec::new(),
            decision,
            log: LogControl::default(),
            next_id: 0,
        }
    }

    /// Takes in the forks and exits that the hooks have queued, and settles the targets that have
    /// ended.
    pub(super) fn catch_up(&mut self) {
        let Some(engine) = &self.engine else {
            return;
        };
        self.targets.apply(engine.tracker.take_changes(), &|_| true);
        if !self.targets.iter().any(Target::is_ready_to_settle) {
            return;
        }
        // A result is final only once the counters that made it have been checked.
        engine.pmu.check_active_cpus();
        for target in self
            .targets
            .iter_mut()
            .filter(|target| target.is_ready_to_settle())
        {
            target.note_counters(engine);
            target.release(engine);
            announce(target);
        }
        self.reconfigure();
    }

    /// Makes the engine do what the live targets and the log need, or stops it if no target is
    /// live.
    pub(super) fn reconfigure(&mut self) {
        if let Some(engine) = self
            .engine
            .take_if(|_| self.targets.live().next().is_none())
        {
            // Without memory, the remains are dropped here.
            _ = self.remains.push(Engine::stop(engine), GFP_KERNEL);
            self.targets.postponed = Default::default();
        }
        let Some(engine) = &mut self.engine else {
            return;
        };
        let coverage = self
            .targets
            .live()
            .map(|target| target.scope.coverage())
            .max();
        engine
            .pmu
            .cover(coverage.unwrap_or(Coverage::TrackedThreads));
        let system_wide = self
            .targets
            .live()
            .filter(|target| matches!(target.scope, Scope::SystemWide(_)));
        let interest_in_all = system_wide.map(|target| target.interest).max();
        engine.set_needs(Needs {
            teardown: interest_in_all.is_some(),
            interrupts: self
                .targets
                .live()
                .any(|target| target.columns.splits_interrupts),
        });
        let log = self.log.active_log();
        if let Some(log) = log {
            log.set_interest_in_all(interest_in_all.unwrap_or(Interest::None));
        }
        let hidden = self.targets.only_users_events().map(|(_, slot)| slot);
        engine.log_to(log, hidden.collect());
    }

    /// The log's interest in the threads of a target that is made for `request`.
    pub(super) fn interest_for(&self, request: &Request) -> Interest {
        match request.owner {
            _ if request.account.is_some() => Interest::None,
            Some(owner) if self.log.is_owned_by(owner) => Interest::CountedForOwner,
            _ => Interest::Counted,
        }
    }

    /// Makes a live target with `scope`, and calls `attach` to have its threads followed. If either
    /// fails, nothing is left of the target.
    pub(super) fn add<R>(
        &mut self,
        settings: &Settings,
        triggers: &Triggers,
        request: &Request,
        scope: Scope,
        attach: impl FnOnce(&mut Self, TargetId) -> Result<R, Refusal>,
    ) -> Result<(TargetId, R), Refusal> {
        let is_first = self.engine.is_none();
        let has_cgroups = matches!(scope, Scope::SystemWide(_));
        let id = self.create(settings, triggers, request, scope)?;
        self.reconfigure();
        let watching = self.engine.iter_mut().try_for_each(|engine| {
            has_cgroups.then(|| engine.watch_cgroups()).transpose()?;
            request
                .regions
                .then(|| engine.watch_markers())
                .transpose()?;
            request
                .splits_interrupts
                .then(|| engine.watch_interrupts())
                .transpose()
                .map(drop)
        });
        // `remove` undoes a call of `attach`, so that is made even if a probe has failed.
        let attached = watching
            .and(attach(self, id))
            .inspect_err(|_| self.remove(id, triggers))?;
        if let Some(engine) = self
            .engine
            .as_ref()
            .filter(|_| is_first && !request.is_quiet)
        {
            engine.explain_mode();
        }
        Ok((id, attached))
    }

    /// Makes a live target that follows no thread yet, starting the engine if it is the first.
    fn create(
        &mut self,
        settings: &Settings,
        triggers: &Triggers,
        request: &Request,
        scope: Scope,
    ) -> Result<TargetId, Refusal> {
        self.targets.admit(&scope, request)?;
        let room = KBox::new_uninit(GFP_KERNEL)?;
        let mut columns = match request.account {
            // perf lets only a privileged task count a whole CPU, as shared mode does. The user's
            // events have been checked, and that user sees only their own threads' slices.
            Some(_) => credentials::as_kernel(|| self.acquire(settings, triggers, request)),
            None => match self.acquire(settings, triggers, request) {
                Err(refusal) if self.evict_for(request, &refusal, triggers) => {
                    self.acquire(settings, triggers, request)
                }
                outcome => outcome,
            },
        }?;
        columns.splits_interrupts = request.splits_interrupts;
        Ok(self.enlist(room, request, scope, columns.into()))
    }

    /// Has the events of `request` counted, starting the engine if there is none.
    fn acquire(
        &mut self,
        settings: &Settings,
        triggers: &Triggers,
        request: &Request,
    ) -> Result<UniqueArc<Columns>, Refusal> {
        if let Some(engine) = &self.engine {
            return engine.acquire(request);
        }
        let (engine, columns) = Engine::start(settings, request, triggers)?;
        self.decision = self.engine.insert(engine).pmu.decision();
        Ok(columns)
    }

    /// Removes the live targets of unprivileged users if they may be the cause of root's `refusal`, and
    /// returns whether there were any.
    #[inline(never)]
    fn evict_for(&mut self, request: &Request, refusal: &Refusal, triggers: &Triggers) -> bool {
        let is_unprivileged = |target: &&Target| target.scope.account().is_some();
        let may_help = match refusal.code() {
            Code::CountersTaken => self
                .targets
                .only_users_events()
                .any(|(held, _)| request.events.iter().all(|wanted| wanted != held)),
            Code::OtherMode | Code::OtherPeriod | Code::CountersDisturbed => {
                self.targets.live().all(|target| is_unprivileged(&target))
            }
            _ => false,
        };
        let first = |table: &Self| {
            table
                .targets
                .live()
                .find(is_unprivileged)
                .map(|target| target.id)
        };
        let has_victims = may_help && first(self).is_some();
        while let Some(id) = first(self).filter(|_| may_help) {
            self.remove(id, triggers);
        }
        has_victims
    }

    #[inline(never)]
    fn enlist(
        &mut self,
        room: KBox<MaybeUninit<Target>>,
        request: &Request,
        scope: Scope,
        columns: Arc<Columns>,
    ) -> TargetId {
        let id = TargetId(self.next_id);
        self.next_id += 1;
        self.targets.push(
            room.write(Target {
                id,
                scope,
                columns,
                mode: self.decision.mode(),
                interest: self.interest_for(request),
                is_owned: request.owner.is_some(),
                is_live: true,
                announces: false,
                throttled: None,
                unproven: SlotSet::default(),
                is_split: self
                    .engine
                    .as_ref()
                    .is_some_and(|engine| engine.accounting.splits_by_kind),
                kinds: 0,
                flaw: None,
                has_lost_labels: false,
            }),
        );
        id
    }

    /// A target that is live, and the engine.
    pub(super) fn live_target(&mut self, id: TargetId) -> Option<(&mut Target, &Engine)> {
        let target = self.targets.get_mut(id).filter(|target| target.is_live)?;
        Some((target, self.engine.as_deref()?))
    }

    /// The scope of a target that is live, and the engine.
    pub(super) fn live_scope(&mut self, id: TargetId) -> Option<(&mut Scope, &Engine)> {
        self.live_target(id)
            .map(|(target, engine)| (&mut target.scope, engine))
    }

    /// A target, with its running threads charged up to this moment. Only their CPUs are
    /// interrupted.
    pub(super) fn refreshed(&mut self, id: TargetId) -> Option<&mut Target> {
        if let Some((target, engine)) = self.live_target(id) {
            if let Some((members, _)) = target.scope.followed() {
                engine.charge_where(|thread| members.contains(thread));
            }
            target.note_counters(engine);
        }
        self.targets.get_mut(id)
    }

    /// Takes a cut through all CPUs and threads, and passes it to `read` with the system-wide
    /// target `id`.
    pub(super) fn with_cut<R>(
        &mut self,
        id: TargetId,
        read: impl Fn(&SystemWideScope, &Arc<Columns>, &Cut) -> Result<R, AllocError>,
    ) -> Result<(R, &mut Target), Refusal> {
        let (Some(engine), targets) = (&self.engine, &mut self.targets) else {
            return Err(UNKNOWN_ID);
        };
        let capacity = system_wide(targets, id)?.0.cut_capacity();
        engine.charge_on_all_cpus();
        let outcome = engine.accounting.with_cut(capacity, |cut| {
            // Every thread that was charged before the cut has arrived by now. The exits must wait,
            // since they would bring counts from after it.
            let is_due =
                |change: &Relabelling| change.stamp.is_up_to(&cut.tally_of(&change.thread));
            targets.apply(engine.tracker.take_arrivals(), &is_due);
            let (scope, columns) = system_wide(targets, id)?;
            Ok::<R, Refusal>(read(scope, columns, cut)?)
        })?;
        let target = targets.get_mut(id).ok_or(UNKNOWN_ID)?;
        target.note_counters(engine);
        Ok((outcome, target))
    }

    /// Has `read` take readings of a process target's threads, and applies the execs that came before
    /// those. Returns what else `read` gave, the readings, and the target's scope.
    pub(super) fn with_readings<R>(
        &mut self,
        id: TargetId,
        read: impl FnOnce(&mut ProcessScope) -> Result<(R, Readings), AllocError>,
    ) -> Result<(R, Readings, &mut ProcessScope), Refusal> {
        let (outcome, readings) = read(process(self.refreshed(id))?)?;
        if let Some(engine) = &self.engine {
            let is_due = |change: &Relabelling| {
                readings
                    .of(&change.thread)
                    .is_some_and(|reading| change.stamp.is_up_to(reading))
            };
            self.targets.apply_news(engine.tracker.take_news(), &is_due);
        }
        Ok((outcome, readings, process(self.targets.get_mut(id))?))
    }

    /// Resets, pauses or resumes the system-wide target `id`, at one moment for threads and CPUs
    /// alike.
    pub(super) fn rebase_system_wide(
        &mut self,
        id: TargetId,
        change: Change,
    ) -> Result<(), Refusal> {
        let (baselines, target) =
            self.with_cut(id, |scope, _, cut| scope.baselines_for(change, cut))?;
        if let Scope::SystemWide(scope) = &mut target.scope {
            scope.rebase(baselines);
        }
        Ok(())
    }

    /// Forgets a target, and stops following the threads that no other target wants.
    pub(super) fn remove(&mut self, id: TargetId, triggers: &Triggers) {
        if self
            .live_target(id)
            .is_some_and(|(target, _)| target.announces)
        {
            self.announce_live(id);
        }
        if let Some((target, engine)) = self.live_target(id) {
            if let Some((_, family)) = target.scope.followed() {
                engine.tracker.stop_following(family);
            }
            // No more threads can arrive for the target, so after this its members are complete.
            let changes = engine.tracker.take_arrivals();
            self.targets.apply(changes, &|_| true);
        }
        let Some(mut target) = self.targets.remove(id) else {
            return;
        };
        if let Some(engine) = self.engine.as_ref().filter(|_| target.is_live) {
            target.release(engine);
            if let Some((members, family)) = target.scope.followed() {
                members
                    .iter()
                    .for_each(|member| engine.tracker.release(&member.thread, family));
            }
            self.reconfigure();
            // The job frees the entries that have left the task table, and any remains.
            triggers.soon.schedule();
        }
    }

    /// Writes the totals of a target that is still live to the kernel log.
    #[inline(never)]
    fn announce_live(&mut self, id: TargetId) {
        let mut totals = self.refreshed(id).and_then(|target| target.totals(|_| ()));
        if let (Some(totals), Some(engine)) = (&mut totals, &self.engine) {
            // The check comes after the totals, so that it covers every slice in them.
            engine.pmu.check_active_cpus();
            totals.flaw = totals.flaw.or(engine.pmu.flaw());
            log::info(format_args!("{totals:#}"));
        }
    }
}

/// For an ID that names no suitable target. The interface keeps an ID only while its target exists,
/// unless [`Table::evict_for`] has removed that.
pub(super) const UNKNOWN_ID: Refusal = Refusal::Evicted;

fn process(target: Option<&mut Target>) -> Result<&mut ProcessScope, Refusal> {
    match target.map(|target| &mut target.scope) {
        Some(Scope::Process(scope)) => Ok(scope),
        _ => Err(UNKNOWN_ID),
    }
}

fn system_wide(
    targets: &mut TargetList,
    id: TargetId,
) -> Result<(&SystemWideScope, &Arc<Columns>), Refusal> {
    match targets.get_mut(id) {
        Some(Target {
            scope: Scope::SystemWide(scope),
            columns,
            ..
        }) => Ok((scope, columns)),
        _ => Err(UNKNOWN_ID),
    }
}

/// Writes a target's totals to the kernel log, if that was asked for and has not been done.
#[inline(never)]
pub(super) fn announce(target: &mut Target) {
    if core::mem::take(&mut target.announces) {
        if let Some(totals) = &target.totals(|_| ()) {
            log::info(format_args!("{totals:#}"));
        }
    }
}
