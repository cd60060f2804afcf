// SPDX-License-Identifier: GPL-2.0

//! What the manager's mutex protects: the targets, the engine and the log, and the life of a target.
//!
//! A target is *live* from [`Table::create`] on. When its last thread has exited it is *settled*: its
//! counters are checked once more and given back, and its result stays until [`Table::remove`]. The
//! engine starts with the first live target, and stops with the last.

use super::{
    engine::{Engine, Remains},
    request::{Request, Settings},
    sharing,
    target::Target,
};
use crate::{
    abi::{
        code::Code,
        columns::Columns,
        event::{Event, EventList},
        mode::Mode,
        mode_choice::{Decision, ModeChoice},
        refusal::Refusal,
        report::Totals,
    },
    ledger::Scope,
    os::{log, worker::Trigger},
    pmu::{self, Coverage},
    span::SpanTotals,
    trace::{Interest, LogControl},
    tracker::Tracker,
};
use core::mem;
use kernel::{
    prelude::*,
    sync::{Arc, UniqueArc},
};

/// A target in the table.
struct Entry {
    target: Arc<Target>,
    /// The extra counters that measure the cost of its functions' probes.
    kernel_parts: Option<Arc<Columns>>,
    /// Whether its final totals have yet to be written to the kernel log.
    announces: bool,
    /// Whether it may have probes, which have to be removed once it has ended.
    has_probes: bool,
    /// Whether it is about to be settled.
    is_ending: bool,
}

/// The manager's fields that are protected by its mutex.
pub(super) struct Table {
    /// The oldest comes first. Those that have ended stay until they are removed.
    entries: KVec<Entry>,
    /// There is an engine exactly while some target is live.
    pub(super) engine: Option<KBox<Engine>>,
    /// The remains of engines that have stopped. The manager's job drops them, so that no
    /// command has to wait for that.
    pub(super) remains: KVec<Remains>,
    /// The mode in use, or the last one, and why it was chosen.
    pub(super) decision: Decision,
    pub(super) log: LogControl,
    /// How many times a target could not take in a new thread, under the engines that have stopped.
    pub(super) missed_threads: u64,
    made: u32,
}

impl Table {
    pub(super) fn new(decision: Decision) -> Self {
        Self {
            entries: KVec::new(),
            engine: None,
            remains: KVec::new(),
            decision,
            log: LogControl::default(),
            missed_threads: 0,
            made: 0,
        }
    }

    pub(super) fn targets(&self) -> impl Iterator<Item = &Arc<Target>> + Clone {
        self.entries.iter().map(|entry| &entry.target)
    }

    pub(super) fn live(&self) -> impl Iterator<Item = &Arc<Target>> + Clone {
        self.targets().filter(|target| target.is_live())
    }

    fn position(&self, target: &Target) -> Option<usize> {
        self.targets()
            .position(|other| core::ptr::eq(&**other, target))
    }

    /// Settles the targets that have ended, and returns whether there were any.
    pub(super) fn settle(&mut self) -> bool {
        let mut has_any = false;
        for entry in self.entries.iter_mut() {
            entry.is_ending = entry.target.has_just_ended();
            has_any |= entry.is_ending;
        }
        let (true, Some(engine)) = (has_any, &self.engine) else {
            return false;
        };
        // A result is final only once the counters that made it have been checked.
        engine.pmu.checker.check_active_cpus();
        for entry in self.entries.iter_mut().filter(|entry| entry.is_ending) {
            entry.end(engine);
            entry.announce();
        }
        self.reconfigure();
        true
    }

    /// Makes the engine do what the live targets and the log need, or stops it if no target is live.
    pub(super) fn reconfigure(&mut self) {
        let (mut coverage, mut interest_in_all, mut splits_interrupts) = (None, None, false);
        for target in self.live() {
            let needed = match target.scope() {
                Scope::Process(_) => Coverage::TrackedThreads,
                Scope::System => Coverage::AllTasks,
                Scope::KernelSet => Coverage::AllCpus,
            };
            coverage = coverage.max(Some(needed));
            if target.scope() == Scope::System {
                interest_in_all = interest_in_all.max(Some(target.tasks.rules.interest));
            }
            splits_interrupts |= target.columns().splits_interrupts;
        }
        let Some(coverage) = coverage else {
            return self.stop_engine();
        };
        let hidden = sharing::only_members_slots(self.live());
        let Some(engine) = &mut self.engine else {
            return;
        };
        engine.pmu.cover(coverage);
        engine.set_needs(interest_in_all.is_some(), splits_interrupts);
        let log = self.log.active_log();
        if let Some(log) = log {
            log.set_interest_in_all(interest_in_all.unwrap_or(Interest::None));
        }
        engine.log_to(log, hidden);
    }

    fn stop_engine(&mut self) {
        if let Some(engine) = self.engine.take() {
            self.missed_threads += engine.tracker.missed();
            // Without memory, the remains are dropped here.
            _ = self.remains.push(Engine::stop(engine), GFP_KERNEL);
        }
    }

    /// The log's interest in the threads of a target that is made for `request`.
    fn interest_for(&self, request: &Request) -> Interest {
        match request.owner {
            _ if request.quota.user().is_some() => Interest::None,
            Some(owner) if self.log.is_owned_by(owner.descriptor) => Interest::CountedForOwner,
            _ => Interest::Counted,
        }
    }

    /// Refuses a target that has no owner if it would get the name of another.
    fn check_name(&self, scope: Scope) -> Result<(), Refusal> {
        let is_rival = |rival: &&Arc<Target>| rival.owner.is_none() && rival.scope() == scope;
        for rival in self.targets().filter(is_rival) {
            match scope {
                Scope::Process(pid) if rival.has_own_process() => {
                    return Err(Refusal::AlreadyCounted(pid))
                }
                Scope::System => return Err(Refusal::AllCounted),
                _ => {}
            }
        }
        Ok(())
    }

    /// Makes a live target that has no threads yet, starting the engine if it is the first. If that fails,
    /// nothing is left of it.
    pub(super) fn create(
        &mut self,
        scope: Scope,
        request: &Request,
        settings: &Settings,
        set_ended: &Trigger,
    ) -> Result<Arc<Target>, Refusal> {
        if request.owner.is_none() {
            self.check_name(scope)?;
        }
        sharing::check_limits(self.targets(), request)?;
        if request.leaves_spare {
            self.check_spare(request, settings)?;
        }
        self.entries.reserve(1, GFP_KERNEL)?;
        let mut columns = match self.acquire(request, settings, set_ended) {
            Err(refusal) if request.quota.user().is_none() => {
                self.make_way_for(request, refusal)?;
                self.acquire(request, settings, set_ended)?
            }
            outcome => outcome?,
        };
        columns.splits_interrupts = request.splits_interrupts;
        (columns.has_details, columns.knows_wait) = (request.details, cfg!(CONFIG_SCHED_INFO));
        let columns = Arc::from(columns);
        let outcome = self.make_target(scope, request, settings, &columns);
        match (&outcome, &self.engine) {
            (Ok(target), _) => {
                let entry = Entry {
                    target: target.clone(),
                    kernel_parts: None,
                    has_probes: false,
                    announces: false,
                    is_ending: false,
                };
                _ = self.entries.push_within_capacity(entry);
            }
            (Err(_), Some(engine)) => engine.pmu.release(&columns),
            (Err(_), None) => {}
        }
        self.reconfigure();
        outcome
    }

    /// Refuses `request` if its new events would take a CPU's last free general counter. Raw mode shuts
    /// out everyone who could use one.
    fn check_spare(&self, request: &Request, settings: &Settings) -> Result<(), Refusal> {
        let is_raw = match &self.engine {
            Some(engine) => engine.mode() == Mode::Raw,
            None => request.mode.unwrap_or(settings.pmu.mode) == ModeChoice::Only(Mode::Raw),
        };
        let is_new = |event: &&Event| {
            self.live()
                .all(|target| !target.columns().events.contains(event))
        };
        if is_raw {
            return Ok(());
        }
        pmu::check_spare(&settings.cores, request.events.iter().filter(is_new))
    }

    /// Has the events of `request` counted, starting the engine if there is none.
    fn acquire(
        &mut self,
        request: &Request,
        settings: &Settings,
        set_ended: &Trigger,
    ) -> Result<UniqueArc<Columns>, Refusal> {
        if let Some(engine) = &self.engine {
            return engine.acquire(request);
        }
        let (engine, columns) = Engine::start(settings, request, set_ended)?;
        self.decision = self.engine.insert(engine).pmu.decision();
        Ok(columns)
    }

    /// Makes the target for `columns`, which the engine has just begun to count.
    fn make_target(
        &mut self,
        scope: Scope,
        request: &Request,
        settings: &Settings,
        columns: &Arc<Columns>,
    ) -> Result<Arc<Target>, Refusal> {
        if let Some(engine) = &self.engine {
            sharing::check_share(self.live(), request, columns, engine.pmu.forecast())?;
        }
        let (serial, interest) = (self.made % (1 << 30) + 1, self.interest_for(request));
        self.made = self.made.wrapping_add(1);
        let engine = self.engine.as_mut().ok_or(Refusal::Evicted)?;
        engine.add_hooks(request, scope == Scope::System)?;
        let identity = (scope, serial, interest);
        Ok(Target::new(
            identity,
            request,
            columns,
            engine,
            &settings.cores,
        )?)
    }

    /// Evicts the members' targets that have caused root's `refusal`, but only if root's `request` would
    /// then be granted. Otherwise it returns why not.
    #[inline(never)]
    fn make_way_for(&mut self, request: &Request, refusal: Refusal) -> Result<(), Refusal> {
        let Some(engine) = &self.engine else {
            return Err(refusal);
        };
        let are_all_members = self.live().all(|target| target.quota().user().is_some());
        let forecast = engine.pmu.forecast();
        let fits_raw_mode = || forecast.check_raw_mode(&request.events);
        let slots = match refusal.code() {
            Code::CountersTaken if !request.leaves_spare => {
                Some(sharing::slots_to_free(self.live(), request, forecast).ok_or(refusal)?)
            }
            Code::OtherMode if are_all_members => fits_raw_mode().map(|()| None)?,
            Code::OtherPeriod if are_all_members && fits_raw_mode().is_ok() => None,
            // Their results are all invalid already.
            Code::CountersDisturbed if are_all_members => None,
            _ => return Err(refusal),
        };
        for entry in self.entries.iter_mut() {
            let uses_slots =
                slots.is_none_or(|slots| entry.target.columns().slot_set().0 & slots.0 != 0);
            if uses_slots && entry.target.is_live() {
                if let Some(tracker) = entry.target.withdraw(false) {
                    entry.end(engine);
                    tracker.detach(&entry.target.tasks);
                }
            }
        }
        self.reconfigure();
        Ok(())
    }

    /// Has the kernel-mode forms of a live target's events counted too, or no longer. With no counter to
    /// spare, its functions' calls are still counted and the probes' cost is unknown.
    #[inline(never)]
    pub(super) fn count_kernel_parts(&mut self, target: &Target, on: bool) -> Option<Arc<Columns>> {
        let (index, engine) = (self.position(target)?, self.engine.as_ref()?);
        self.entries[index].has_probes = on;
        let kernel_parts = &mut self.entries[index].kernel_parts;
        if let Some(columns) = kernel_parts.take() {
            engine.pmu.release(&columns);
        }
        if on && target.is_live() {
            let mut wanted = KBox::new_uninit(GFP_KERNEL).ok()?.write(EventList::EMPTY);
            SpanTotals::kernel_parts(&target.columns().events, &mut wanted);
            if engine.mode() == Mode::Raw || engine.pmu.forecast().leaves_spare(&wanted) {
                *kernel_parts = engine.pmu.acquire(&wanted).ok().map(Arc::from);
            }
        }
        let columns = kernel_parts.clone();
        // The log needs a column for each event.
        self.reconfigure();
        columns
    }

    /// A target that has ended and may still have probes. The caller removes them.
    pub(super) fn take_one_with_probes(&mut self) -> Option<Arc<Target>> {
        let mut entries = self.entries.iter_mut();
        let entry = entries.find(|entry| entry.has_probes && !entry.target.is_live())?;
        entry.has_probes = false;
        Some(entry.target.clone())
    }

    /// Has the final totals of every target so far written to the kernel log, when it ends or is removed.
    pub(super) fn announce_all(&mut self) {
        for entry in self.entries.iter_mut() {
            entry.announces = true;
            if !entry.target.is_live() {
                entry.announce();
            }
        }
    }

    /// Forgets a target. If it was live, returns the tracker that the caller is to detach it from.
    pub(super) fn remove(&mut self, target: &Target) -> Option<Arc<Tracker>> {
        let mut entry = self.entries.remove(self.position(target)?).ok()?;
        if let (true, Some(engine)) = (entry.announces, &self.engine) {
            target.charge_running_threads();
            engine.pmu.checker.check_active_cpus();
            entry.announce();
        }
        let tracker = target.withdraw(true)?;
        entry.end(self.engine.as_ref()?);
        self.reconfigure();
        Some(tracker)
    }
}

impl Entry {
    /// Gives back the counters of the target, which is live.
    fn end(&mut self, engine: &Engine) {
        self.target.end();
        if let Some(columns) = self.kernel_parts.take() {
            engine.pmu.release(&columns);
        }
        engine.pmu.release(self.target.columns());
    }

    /// Writes the target's totals to the kernel log, if that was asked for and has not been done.
    #[inline(never)]
    fn announce(&mut self) {
        if !mem::take(&mut self.announces) {
            return;
        }
        if let Ok((summary, total)) = &self.target.totals() {
            let totals = Totals {
                summary,
                columns: self.target.columns(),
                counts: total.counts(0),
            };
            log::info(format_args!("{totals:#}"));
        }
    }
}
