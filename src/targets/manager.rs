// SPDX-License-Identifier: GPL-2.0

//! The manager: the one way to add and remove targets, and the owner of their mutex.

use super::{
    functions::Probing,
    kernel_set::SetReader,
    request::{Request, Settings},
    sharing,
    summary::Summary,
    table::Table,
    target::Target,
};
use crate::{
    abi::{
        columns::SlotSet, command::LogOptions, event::EventList, mode::Mode,
        mode_choice::ModeChoice, refusal::Refusal,
    },
    errors::failed_to,
    ledger::Scope,
    os::{
        control::Descriptor,
        log,
        quota::Quota,
        uprobe::ProbedFiles,
        worker::{self, Job, Trigger, Worker},
    },
    pmu::{CoreMap, Pmu},
    trace::Log,
};
use core::mem;
use kernel::{
    alloc::AllocError,
    new_delayed_work, new_mutex,
    prelude::*,
    sync::{lock::mutex::MutexGuard, Arc, Mutex},
    task::Task,
};

/// How long what is left of targets and engines waits to be cleared up, so that the command which has
/// ended them can finish first.
const CLEAR_UP_DELAY_MS: u32 = 100;

/// How many stopped engines may be waiting for that when root starts another.
const MOST_REMAINS: usize = 16;

/// Clears up what is slow to drop, without the mutex.
impl Job for Mutex<Table> {
    fn run(&self) {
        let remains = mem::take(&mut self.lock().remains);
        drop(remains);
        loop {
            let Some(target) = self.lock().take_one_with_probes() else {
                return;
            };
            target.remove_probes();
        }
    }
}

/// The table, with the trigger of the job that clears it up.
struct LockedTable {
    table: Arc<Mutex<Table>>,
    clear_up: Trigger,
}

impl LockedTable {
    /// Locks the table, and settles the targets that have ended.
    fn lock(&self) -> MutexGuard<'_, Table> {
        let mut table = self.table.lock();
        if table.settle() {
            self.clear_up.schedule();
        }
        table
    }
}

/// The hooks cannot sleep, so they leave it to this job to settle a target that nobody reads.
impl Job for LockedTable {
    fn run(&self) {
        drop(self.lock());
    }
}

/// Owns the targets. Dropping it ends them all, and waits for everything that it has started.
pub(crate) struct Manager {
    settings: Settings,
    /// How long a read of a counter took when the module was loaded.
    pub(crate) read_ns: u64,
    pub(crate) probed_files: Arc<ProbedFiles>,
    table: Arc<LockedTable>,
    /// Held while anything is done for a member, so that root waits for one such thing at most.
    members_turn: Pin<KBox<Mutex<()>>>,
    settler: Worker,
    _clearer: Worker,
}

impl Manager {
    /// Makes a manager with no targets, after checking that `events` can be counted.
    pub(crate) fn new(settings: Settings, events: &EventList) -> Result<Arc<Self>, Refusal> {
        let (pmu, _) = Pmu::open(settings.pmu, &settings.cores, events)?;
        let (decision, read_ns) = (pmu.decision(), pmu.checker.time_a_read());
        drop(pmu);
        Self::with_table(settings, Table::new(decision), read_ns.unwrap_or(0))
            .map_err(failed_to("make a work item"))
    }

    #[inline(never)]
    fn with_table(settings: Settings, table: Table, read_ns: u64) -> Result<Arc<Self>> {
        let table = Arc::pin_init(new_mutex!(table, "pmccount targets"), GFP_KERNEL)?;
        let work = new_delayed_work!("pmccount clear up");
        let clearer = Worker::new(work, CLEAR_UP_DELAY_MS, table.clone())?;
        let clear_up = clearer.trigger().clone();
        let table = Arc::new(LockedTable { table, clear_up }, GFP_KERNEL)?;
        let manager = Self {
            settings,
            read_ns,
            probed_files: Arc::pin_init(
                new_mutex!(KVec::new(), "pmccount probed files"),
                GFP_KERNEL,
            )?,
            members_turn: KBox::pin_init(new_mutex!((), "pmccount members"), GFP_KERNEL)?,
            settler: Worker::new(new_delayed_work!("pmccount settle"), 0, table.clone())?,
            _clearer: clearer,
            table,
        };
        Ok(Arc::new(manager, GFP_KERNEL)?)
    }

    /// Runs `action`, which takes locks that others need, for the user who has `quota`.
    ///
    /// A member could be kept off the CPU for seconds while holding one, at `SCHED_IDLE` for instance. So
    /// a kernel thread does it for them. That also gives it the privilege that perf wants for counting a
    /// whole CPU. The member's events have been checked, and they see only their own threads' slices.
    pub(crate) fn on_behalf_of<R: Send>(
        &self,
        quota: &Quota,
        action: impl FnOnce() -> R + Send,
    ) -> R {
        if quota.user().is_none() {
            return action();
        }
        worker::delegate(|| {
            let _turn = self.members_turn.lock();
            action()
        })
    }

    /// Makes a target of `task`'s process, or with `None` of every task, present and future.
    pub(crate) fn add(
        &self,
        task: Option<&Task>,
        request: &Request,
    ) -> Result<Arc<Target>, Refusal> {
        // An administrator who has chosen raw mode for the module has ruled shared mode out.
        if request.quota.user().is_some() && self.settings.pmu.mode == ModeChoice::Only(Mode::Raw) {
            return Err(Refusal::NeedsRoot("a module that was loaded for raw mode"));
        }
        let mut scope = Scope::System;
        if let Some(task) = task {
            // This is found out first, so that no member is evicted for nothing.
            if request.finds_no_thread(task)? {
                return Err(Refusal::Exited(request.number_of(task)));
            }
            scope = Scope::Process(request.number_of(task));
        }
        self.create(scope, request, |target| target.attach(task))
            .map(|(target, ())| target)
    }

    /// Makes a target that keeps some events counting for another module. With `follows_tasks`, every
    /// thread gets a tally. The reader is good until the target is removed.
    pub(crate) fn add_kernel_set(
        &self,
        request: &Request,
        follows_tasks: bool,
    ) -> Result<(Arc<Target>, SetReader), Refusal> {
        self.create(Scope::KernelSet, request, |target| {
            if follows_tasks {
                target.attach(None)?;
            }
            SetReader::new(target, follows_tasks)
        })
    }

    /// Makes a live target, and calls `attach` with no lock held. If either fails, nothing is left of it.
    #[inline(never)]
    fn create<R>(
        &self,
        scope: Scope,
        request: &Request,
        attach: impl FnOnce(&Target) -> Result<R, Refusal>,
    ) -> Result<(Arc<Target>, R), Refusal> {
        let (target, remark) =
            self.on_behalf_of(&request.quota, || self.create_locked(scope, request))?;
        let attached = attach(&target).inspect_err(|_| self.remove(&target))?;
        if let Some(remark) = remark {
            if !request.is_quiet && log::is_allowed() {
                log::info(format_args!("{remark}"));
            }
        }
        Ok((target, attached))
    }

    /// Returns the new target, and the engine's remark if it has started the engine.
    fn create_locked(
        &self,
        scope: Scope,
        request: &Request,
    ) -> Result<(Arc<Target>, Option<&'static str>), Refusal> {
        // Engines can start faster than the job drops their remains, so the caller may have to.
        let most = if request.quota.user().is_some() {
            0
        } else {
            MOST_REMAINS
        };
        if self.table.lock().remains.len() > most {
            let remains = mem::take(&mut self.table.lock().remains);
            drop(remains);
        }
        let mut table = self.table.lock();
        let outcome = table.create(scope, request, &self.settings, self.settler.trigger());
        if !table.remains.is_empty() {
            self.table.clear_up.schedule();
        }
        let (target, mut remark) = (outcome?, None);
        if table.live().count() == 1 {
            remark = table.engine.as_ref().and_then(|engine| engine.remark());
        }
        Ok((target, remark))
    }

    /// Has the final totals of every target so far written to the kernel log, when it ends or is removed.
    pub(crate) fn announce_all(&self) {
        self.table.lock().announce_all();
    }

    /// Settles `target` if it has ended, so that a read shows it as exited with its counters given back.
    /// The `reader` has that quota.
    pub(crate) fn settle(&self, target: &Target, reader: &Quota) {
        if target.has_just_ended() {
            self.on_behalf_of(reader, || drop(self.table.lock()));
        }
    }

    /// Stops counting a target, and forgets its result.
    #[inline(never)]
    pub(crate) fn remove(&self, target: &Target) {
        let tracker = self.on_behalf_of(target.quota(), || self.table.lock().remove(target));
        target.remove_probes();
        if let Some(tracker) = tracker {
            tracker.detach(&target.tasks);
            self.table.clear_up.schedule();
        }
    }

    /// Checks the counters of every CPU that has run a tracked thread since its last check.
    pub(crate) fn check(&self) {
        if let Some(engine) = &self.table.lock().engine {
            engine.pmu.checker.check_active_cpus();
        }
    }

    /// Each user whose targets hold counters, and how many they hold. `None` is root.
    pub(crate) fn holders(&self) -> Result<KVec<(Option<u32>, usize)>, AllocError> {
        sharing::holders(self.table.lock().live())
    }

    /// Which CPU is of which kind.
    pub(crate) fn core_map(&self) -> &CoreMap {
        &self.settings.cores
    }

    /// Puts probes on one of the functions of a live process target.
    pub(crate) fn probe(&self, target: &Target, probing: &Probing<'_>) -> Result<(), Refusal> {
        if target.scope().pid().is_none() {
            return Err(Refusal::NotForAll);
        }
        self.settle(target, &Quota::default());
        target.probe(probing, |on| {
            self.table.lock().count_kernel_parts(target, on)
        })
    }

    /// The state of the whole module, with the counters freshly checked.
    pub(crate) fn summary(&self) -> Result<Summary, AllocError> {
        Summary::of(&self.table.lock(), &self.settings)
    }

    /// Carries out `trace on` for `descriptor`.
    pub(crate) fn start_log(
        &self,
        descriptor: Descriptor,
        options: LogOptions,
    ) -> Result<(), Refusal> {
        let mut table = self.table.lock();
        table.log.turn_on(descriptor, options)?;
        table.reconfigure();
        Ok(())
    }

    /// Carries out `trace off` for `descriptor`. If that `is_closing`, a log that it owns is discarded,
    /// and any other is left alone.
    pub(crate) fn stop_log(&self, descriptor: Descriptor, is_closing: bool) -> Result<(), Refusal> {
        let Table { log, engine, .. } = &mut *self.table.lock();
        let stop_writers = || {
            if let Some(engine) = engine {
                engine.log_to(None, SlotSet::default());
            }
        };
        if is_closing {
            log.disown(descriptor, stop_writers);
            return Ok(());
        }
        log.turn_off(descriptor, stop_writers)
    }

    /// The log, if it is on or has unread records.
    pub(crate) fn log(&self) -> Option<Arc<Log>> {
        self.table.table.lock().log.log().cloned()
    }
}

impl Drop for Manager {
    fn drop(&mut self) {
        loop {
            let Some(target) = self.table.lock().targets().next().cloned() else {
                break;
            };
            self.remove(&target);
        }
        self.table.lock().remains.clear();
    }
}
