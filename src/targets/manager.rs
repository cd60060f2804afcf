// SPDX-License-Identifier: GPL-2.0

//! The manager: the one way to reach the targets, and the owner of their mutex.

use super::{
    counted_functions::Probing,
    kernel_set::{KernelSetScope, SetReader},
    members::{make_room, Member, Members},
    process::ProcessScope,
    rebase::Change,
    request::{Request, Settings, TargetId},
    summary::Summary,
    system_wide::SystemWideScope,
    table::{self, Table},
    target::Scope,
};
use crate::{
    abi::{
        columns::SlotSet,
        command::{LogOptions, Start},
        event::EventList,
        mode::Mode,
        mode_choice::ModeChoice,
        refusal::Refusal,
    },
    errors::failed_to,
    os::{
        control::Descriptor,
        worker::{Job, Worker},
    },
    pmu::{CoreMap, Pmu},
    span::Regions,
    trace::Log,
    tracker::{Family, Following, Rules, Triggers},
};
use kernel::{
    new_delayed_work, new_mutex,
    prelude::*,
    sync::{lock::mutex::MutexGuard, Arc, Mutex},
    task::Task,
};

/// How long the threads that have exited may wait to be added up and freed, if nobody reads a
/// result.
const REAP_DELAY_MS: u32 = 100;

/// The hooks cannot sleep, so they leave the threads that have exited to this job.
impl Job for Mutex<Table> {
    fn run(&self) {
        let (accounting, remains) = {
            let mut table = self.lock();
            table.catch_up();
            let accounting = table
                .engine
                .as_ref()
                .map(|engine| engine.accounting.clone());
            (accounting, core::mem::take(&mut table.remains))
        };
        // Each of these waits for two grace periods, so they are done without the mutex.
        drop(remains);
        accounting.inspect(|accounting| accounting.threads.sweep());
    }
}

/// Owns the targets. Dropping it ends them all, and waits for everything that it has started.
pub(crate) struct Manager {
    pub(super) settings: Settings,
    triggers: Triggers,
    table: Arc<Mutex<Table>>,
    _workers: [Worker; 2],
}

impl Manager {
    /// Makes a manager with no targets, after checking that `events` can be counted.
    pub(crate) fn new(settings: Settings, events: &EventList) -> Result<Arc<Self>, Refusal> {
        let decision = Pmu::open(settings.pmu, &settings.cores, events)?
            .0
            .decision();
        Self::around(settings, Table::new(decision)).map_err(failed_to("make a work item"))
    }

    #[inline(never)]
    fn around(settings: Settings, table: Table) -> Result<Arc<Self>> {
        let table = Arc::pin_init(new_mutex!(table, "pmccount targets"), GFP_KERNEL)?;
        let soon = Worker::new(
            new_delayed_work!("pmccount reap"),
            REAP_DELAY_MS,
            table.clone(),
        )?;
        let now = Worker::new(new_delayed_work!("pmccount settle"), 0, table.clone())?;
        let manager = Self {
            settings,
            triggers: Triggers {
                soon: soon.trigger().clone(),
                now: now.trigger().clone(),
            },
            table,
            _workers: [soon, now],
        };
        Ok(Arc::new(manager, GFP_KERNEL)?)
    }

    /// Locks the table, and brings it up to date with every fork and exit so far.
    pub(super) fn lock(&self) -> MutexGuard<'_, Table> {
        let mut table = self.table.lock();
        table.catch_up();
        table
    }

    /// Makes a target of `task`'s process.
    #[inline(never)]
    pub(crate) fn add_process(&self, task: &Task, request: &Request) -> Result<TargetId, Refusal> {
        // An administrator who has chosen raw mode for the module has ruled shared mode out.
        if request.account.is_some() && self.settings.pmu.mode == ModeChoice::Only(Mode::Raw) {
            return Err(Refusal::NeedsRoot("a module that was loaded for raw mode"));
        }
        if request.account.is_some() {
            // Engines start faster than the job drops their remains, so a member who started one after
            // another could pile those up.
            let remains = core::mem::take(&mut self.table.lock().remains);
            drop(remains);
        }
        let mut table = self.lock();
        let family = Family::new(Rules {
            is_one_thread: !request.threads,
            includes_children: request.children,
            waits_for_exec: request.start == Start::Exec,
            interest: table.interest_for(request),
            details: request.details.then(|| current!().get_pid_ns()).flatten(),
            account: request.account.clone(),
        })?;
        let is_paused = request.start == Start::Paused;
        let scope = Scope::Process(ProcessScope::new(
            request.number_of(task),
            family,
            is_paused,
        )?);
        let attach = |table: &mut Table, id| {
            let (target, engine) = table.live_target(id).ok_or(table::UNKNOWN_ID)?;
            let Scope::Process(scope) = &mut target.scope else {
                return Ok(());
            };
            if request.regions {
                scope
                    .family
                    .regions
                    .populate(Regions::new(&target.columns, id.serial())?);
            }
            scope.attach(engine, task)
        };
        Ok(table
            .add(&self.settings, &self.triggers, request, scope, attach)?
            .0)
    }

    /// Makes a target of every task, present and future.
    #[inline(never)]
    pub(crate) fn add_system_wide(&self, request: &Request) -> Result<TargetId, Refusal> {
        let scope = Scope::SystemWide(SystemWideScope::new(
            request.start == Start::Paused,
            request.details,
        )?);
        let attach = |table: &mut Table, id| {
            if let Some((Scope::SystemWide(scope), engine)) = table.live_scope(id) {
                scope.attach(&engine.tracker)?;
            }
            // The threads have joined one by one. This gives them and the CPUs one start.
            table.rebase_system_wide(id, Change::Reset)
        };
        Ok(self
            .lock()
            .add(&self.settings, &self.triggers, request, scope, attach)?
            .0)
    }

    /// Makes a target that keeps some events counting for another module. With `follows_tasks`, every
    /// thread gets a tally. The reader is good until the target is removed.
    pub(crate) fn add_kernel_set(
        &self,
        request: &Request,
        follows_tasks: bool,
    ) -> Result<(TargetId, SetReader), Refusal> {
        let members = follows_tasks.then(Members::default);
        let scope = Scope::KernelSet(KernelSetScope { members });
        let attach = |table: &mut Table, id| {
            let (target, engine) = table.live_target(id).ok_or(table::UNKNOWN_ID)?;
            if let Scope::KernelSet(KernelSetScope {
                members: Some(members),
            }) = &mut target.scope
            {
                engine
                    .tracker
                    .follow(Following::All, make_room, |room, attached| {
                        members.insert(room, Member::new(attached.thread));
                    })?;
                // A thread that is running now will not be switched in, so its CPU has to be told.
                engine.charge_on_all_cpus();
            }
            Ok(SetReader::new(engine, &target.columns, follows_tasks)?)
        };
        self.lock()
            .add(&self.settings, &self.triggers, request, scope, attach)
    }

    /// Has a target's final totals written to the kernel log, when it ends or is removed.
    pub(crate) fn announce(&self, id: TargetId) {
        if let Some(target) = self.lock().targets.get_mut(id) {
            target.announces = true;
            if !target.is_live {
                table::announce(target);
            }
        }
    }

    /// Resets, pauses or resumes a target, or on an error changes nothing.
    pub(crate) fn rebase(&self, id: TargetId, change: Change) -> Result<(), Refusal> {
        let mut table = self.lock();
        if let Some((Scope::SystemWide(_), _)) = table.live_scope(id) {
            return table.rebase_system_wide(id, change);
        }
        let (baselines, _, scope) = table.with_readings(id, |scope| scope.baselines_for(change))?;
        scope.rebase(baselines);
        Ok(())
    }

    /// Stops counting a target, and forgets its result.
    #[inline(never)]
    pub(crate) fn remove(&self, id: TargetId) {
        self.lock().remove(id, &self.triggers);
    }

    /// Checks the counters of every CPU that has run a tracked thread since its last check.
    pub(crate) fn check(&self) {
        if let Some(engine) = &self.lock().engine {
            engine.pmu.check_active_cpus();
        }
    }

    /// Which CPU is of which kind.
    pub(crate) fn core_map(&self) -> &CoreMap {
        &self.settings.cores
    }

    /// Puts probes on one of a live target's functions.
    #[inline(never)]
    pub(crate) fn probe(&self, id: TargetId, probing: &Probing<'_>) -> Result<(), Refusal> {
        let table = &mut *self.lock();
        let target = table.targets.get_mut(id).ok_or(table::UNKNOWN_ID)?;
        let Scope::Process(scope) = &mut target.scope else {
            return Err(Refusal::NotForAll);
        };
        let engine = table.engine.as_ref().filter(|_| target.is_live);
        let engine = engine.ok_or(Refusal::Exited(scope.census.pid))?;
        let outcome = scope.probe(engine, &target.columns, probing);
        // The function may have brought more events, for which the log needs columns.
        table.reconfigure();
        outcome
    }

    /// The state of the whole module, with the counters freshly checked.
    pub(crate) fn summary(&self) -> Result<Summary> {
        Ok(Summary::of(&self.lock(), &self.settings)?)
    }

    /// Carries out `trace on` for `descriptor`.
    pub(crate) fn start_log(
        &self,
        descriptor: Descriptor,
        options: LogOptions,
    ) -> Result<(), Refusal> {
        let mut table = self.lock();
        table.log.turn_on(descriptor, options)?;
        table.reconfigure();
        Ok(())
    }

    /// Carries out `trace off` for `descriptor`.
    pub(crate) fn stop_log(&self, descriptor: Descriptor) -> Result<(), Refusal> {
        let Table { log, engine, .. } = &mut *self.lock();
        log.turn_off(descriptor, || {
            engine
                .iter_mut()
                .for_each(|engine| engine.log_to(None, SlotSet::default()))
        })
    }

    /// Discards the log if `descriptor`, which is being closed, owns it.
    pub(crate) fn disown_log(&self, descriptor: Descriptor) {
        let Table { log, engine, .. } = &mut *self.table.lock();
        log.disown(descriptor, || {
            engine
                .iter_mut()
                .for_each(|engine| engine.log_to(None, SlotSet::default()))
        });
    }

    /// The log, if it is on or has unread records.
    pub(crate) fn log(&self) -> Option<Arc<Log>> {
        self.table.lock().log.log().cloned()
    }
}

impl Drop for Manager {
    fn drop(&mut self) {
        let mut table = self.lock();
        let first = |table: &Table| table.targets.iter().next().map(|target| target.id);
        while let Some(id) = first(&table) {
            table.remove(id, &self.triggers);
        }
        table.remains.clear();
    }
}
