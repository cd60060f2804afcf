// SPDX-License-Identifier: GPL-2.0

//! All that a context switch touches, and the slow path, which ends a slice in any situation.

use super::{cut::Cut, nesting::Nesting, thread::Thread, untracked::Untracked};
use crate::{
    abi::{
        limits::SLOTS,
        record::SwitchReason,
        tally::{Interrupt, SWITCHES},
    },
    os::{
        cpu::{self, HotplugLock, Lent, Local, PerCpu},
        hotplug::{AfterDeath, Dead},
        irq_probes::OnInterrupt,
        rounds::CpuSet,
        task,
    },
    pmu::{Counters, CpuCounters, Occupancy, SlotCodes},
    sync::{
        projection::Projection, published::Published, table_entry::Entry, task_table::TaskTable,
    },
    trace::{Interest, Log},
};
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use kernel::{
    alloc::AllocError,
    cpu::CpuId,
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
    task::Task,
};

/// A feature: the slices of tasks that are not in the table are charged too, to idle or to
/// teardown.
pub(super) const CHARGE_ALL: u32 = 1;
/// A feature: slices are written to the switch log.
const LOG: u32 = 2;
/// A feature: a [`Cut`] is being taken. It is on from before the cut is published until afterwards.
const CUT: u32 = 4;
/// A feature: a slice can end inside a softirq whose part is wanted. That needs `PREEMPT_RT`.
pub(super) const PREEMPTIBLE_SOFTIRQS: u32 = 8;

/// The state of the switch path. `X` is what the layer above keeps for each thread.
#[repr(C)]
pub(crate) struct Accounting<X> {
    /// The optional features that are on. While none is, together they cost a switch one test.
    features: AtomicU32,
    pub(crate) counters: Arc<Counters>,
    /// The tracked threads. Each CPU's cursor points to the one that it is running.
    pub(crate) threads: TaskTable<Thread<X>, Projection<Counters, CpuCounters>>,
    pub(super) untracked: PerCpu<Untracked>,
    nesting: PerCpu<Nesting>,
    pub(super) cut: Published<Cut>,
    pub(super) log: Published<Log>,
    /// Whether each thread's tally is split by kind of core.
    pub(crate) splits_by_kind: bool,
    /// How many times a CPU has gone offline.
    deaths: AtomicU32,
    /// Held while a cut is published.
    cutting: Pin<KBox<Mutex<()>>>,
}

impl<X: Send + Sync> Accounting<X> {
    /// Makes the state for `counters`, with an empty table that is sized for `max_threads`.
    pub(crate) fn new(
        counters: Arc<Counters>,
        max_threads: u32,
        splits_by_kind: bool,
    ) -> Result<Self, AllocError> {
        let counters_of = |cpu| Projection::new(counters.clone(), |counters| counters.of(cpu));
        let threads = TaskTable::new(max_threads, counters_of).map_err(|_| AllocError)?;
        Ok(Self {
            features: AtomicU32::new(0),
            counters,
            threads,
            untracked: PerCpu::new(Untracked::default)?,
            nesting: PerCpu::new(Nesting::default)?,
            cut: Published::new(),
            log: Published::new(),
            splits_by_kind,
            deaths: AtomicU32::new(0),
            cutting: KBox::pin_init(new_mutex!((), "pmccount cut"), GFP_KERNEL)
                .map_err(|_| AllocError)?,
        })
    }

    #[inline(always)]
    pub(super) fn features(&self) -> u32 {
        self.features.load(Relaxed)
    }

    fn set_feature(&self, feature: u32, on: bool) {
        if on {
            self.features.fetch_or(feature, Relaxed);
        } else {
            self.features.fetch_and(!feature, Relaxed);
        }
    }

    /// Ends this CPU's slice, and begins one of `next`. `switches` is 1 at a context switch, and 0
    /// when the same task goes on running.
    #[cold]
    #[inline(never)]
    pub(super) fn charge_slice(&self, local: Lent<'_>, was_idle: bool, switches: u64, next: &Task) {
        self.charge(&local, was_idle, switches, next, None);
    }

    /// The same, for a slice that was all spent in a handler of the kind `within`, if that is given.
    #[inline(always)]
    fn charge(
        &self,
        local: &Local,
        was_idle: bool,
        switches: u64,
        next: &Task,
        within: Option<Interrupt>,
    ) {
        let cursor = self.threads.cursor(local);
        let outgoing = cursor.get();
        if let Some(cut) = self.cut.get(local) {
            self.save_for(cut, local, outgoing);
        }
        let incoming = cursor.find(next);
        if let Some(thread) = incoming.get() {
            self.counters.unpark(local);
            thread.arrive_on_any_kind(local, self.counters.local(local));
        }
        let untracked = self.untracked.local(local);
        let (tally, parts) = match outgoing {
            Some(thread) => (&thread.tally, within.and_then(|_| thread.parts())),
            None if was_idle => (&untracked.idle.tally, Some(&untracked.idle.parts)),
            None => (&untracked.teardown.tally, Some(&untracked.teardown.parts)),
        };
        let charge = tally.charge();
        self.counters.take_deltas(local, |column, delta| {
            charge.add(column, delta);
            if let Some((kind, parts)) = within.zip(parts) {
                parts.add(kind, column, delta);
                untracked.all_parts.add(kind, column, delta);
            }
        });
        charge.add(SWITCHES, switches);
        incoming.make_current();
        drop(charge);
    }

    /// Saves in `cut` what this CPU is about to change: its own totals, and those of `outgoing`.
    #[cold]
    fn save_for(&self, cut: &Cut, local: &Local, outgoing: Option<&Thread<X>>) {
        cut.save_cpu(local.cpu(), &self.counters, self.untracked.local(local));
        if let Some(thread) = outgoing {
            cut.preserve(thread);
        }
    }

    /// Charges the running task for its slice so far. If the task has entered or left the table
    /// since it was switched in, this CPU counts it, or stops counting it, from here on.
    pub(crate) fn charge_so_far(&self, local: &Local) {
        let running = || self.threads.current(local).map(core::ptr::from_ref);
        let before = running();
        let within = self.nesting.local(local).innermost();
        self.charge(local, task::is_idle(current!()), 0, current!(), within);
        if running() != before {
            self.begin_record(local);
        }
    }

    /// The current task's count in each slot, up to this moment.
    pub(crate) fn counts_now(&self) -> [u64; SLOTS] {
        cpu::run_here(|local| {
            self.charge_so_far(local);
            let thread = self.threads.current(local);
            core::array::from_fn(|slot| thread.map_or(0, |thread| thread.tally.column(slot)))
        })
    }

    fn begin_record(&self, local: &Local) {
        if let Some(log) = self.log.get(local) {
            log.switched(local, None, self.threads.current(local));
        }
    }

    /// Brings the running thread's tally up to date and calls `start`, in which targets begin to
    /// count the thread. If that makes the log include the thread, its first record begins here
    /// too.
    pub(crate) fn start_counting(&self, local: &Local, start: impl FnOnce()) {
        self.charge_so_far(local);
        let running = self.log.get(local).zip(self.threads.current(local));
        let was_logged = running.is_some_and(|(log, thread)| log.includes(thread));
        start();
        if !was_logged {
            self.begin_record(local);
        }
    }

    /// The CPU that is running `thread`, if one is. If not, its tally has all its slices so far.
    pub(crate) fn cpu_running(&self, thread: &Entry<Thread<X>>) -> Option<CpuId> {
        thread
            .last_cpu()
            .filter(|&cpu| self.threads.is_current_on(cpu, thread))
    }

    /// Charges the last slice of the current `task`, which is exiting, and ends its part in the log.
    /// Its entry leaves the table at that moment, unless it `stays` to count the teardown.
    pub(crate) fn end_last_slice(&self, task: &Task, stays: bool) {
        // Interrupts are off from the unlinking to the record. An IPI in between would find that
        // the task has left the table, and would end the slice without logging it.
        self.threads.remove_within(task, |unlink| {
            cpu::run_here(|local| {
                let outgoing = self.threads.current(local);
                if !stays {
                    unlink();
                }
                self.charge_slice(local.lend(), false, 0, task);
                if let Some(log) = self.log.get(local) {
                    log.switched(
                        local,
                        outgoing.map(|thread| (thread, task, SwitchReason::Exited)),
                        None,
                    );
                }
                if let Some(thread) = self.threads.current(local) {
                    thread.set_interest(Interest::Never);
                }
            })
        });
    }

    /// Gets ready for the probes on interrupts, which are not attached.
    pub(crate) fn forget_interrupts(&self) {
        self.nesting.iter().for_each(|(_, nesting)| nesting.clear());
    }

    /// Notes whether any target has `irq=split`.
    pub(crate) fn note_split_interrupts(&self, on: bool) {
        self.set_feature(PREEMPTIBLE_SOFTIRQS, on && cfg!(CONFIG_PREEMPT_RT));
    }

    /// Ends the running task's slice at the edge of a handler, and notes the `step` in or out.
    fn cross(&self, local: &Local, kind: Interrupt, step: i32) {
        let has_parts = match self.threads.current(local) {
            Some(thread) => thread.parts().is_some(),
            None => self.features() & CHARGE_ALL != 0,
        };
        if has_parts {
            self.charge_so_far(local);
        }
        self.nesting.local(local).step(kind, step);
    }

    /// Turns on or off the charging of every slice, which a [`Cut`] needs in order to add up.
    pub(crate) fn charge_all_tasks(&self, on: bool) {
        self.set_feature(CHARGE_ALL, on);
    }

    /// Makes a [`Cut`] during which up to `capacity` different threads may run.
    pub(crate) fn new_cut(&self, capacity: usize) -> Result<Arc<Cut>, AllocError> {
        Cut::new(capacity, &self.deaths)
    }

    /// Takes `cut`, and keeps it up for as long as `read` runs, which may sleep. This interrupts every
    /// CPU.
    pub(crate) fn with_cut(&self, cut: &Arc<Cut>, read: impl FnOnce()) {
        let _only_one = self.cutting.lock();
        self.set_feature(CUT, true);
        self.publish(cut);
        read();
        self.cut.withdraw();
        self.set_feature(CUT, false);
    }

    /// Publishes `cut`, and returns once every CPU's totals are in it.
    fn publish(&self, cut: &Arc<Cut>) {
        let hotplug = HotplugLock::new();
        let save = |cpu| cut.save_cpu(cpu, &self.counters, self.untracked.of(cpu));
        self.cut
            .set(Some(cut.clone()), &hotplug, &|local| save(local.cpu()));
        // Only the CPUs that are offline are left.
        for cpu in cpu::all() {
            save(cpu);
        }
    }

    /// Sends slices to `log`, with a column for each event in `codes`, or stops logging them. This
    /// interrupts every CPU.
    pub(crate) fn log_to(&self, log: Option<&Arc<Log>>, codes: &SlotCodes) {
        let hotplug = HotplugLock::new();
        self.set_feature(LOG, log.is_some());
        self.log.set(log.cloned(), &hotplug, &|local| {
            if let Some(log) = log {
                self.charge_so_far(local);
                let running = self.threads.current(local);
                log.set_columns(
                    local.cpu(),
                    codes,
                    running.map(|thread| (local, &thread.tally)),
                );
            }
        });
        if let Some(log) = log {
            let online = CpuSet::online();
            for cpu in cpu::all().filter(|&cpu| !online.has(cpu)) {
                log.set_columns(cpu, codes, None);
            }
        }
    }
}

/// Each stretch between two edges goes to the innermost handler, so a nested one is counted once.
impl<X: Send + Sync + 'static> OnInterrupt for Accounting<X> {
    fn entered(&self, local: &Local, kind: Interrupt) {
        self.cross(local, kind, 1);
    }

    fn left(&self, local: &Local, kind: Interrupt) {
        self.cross(local, kind, -1);
    }
}

impl<X: Send + Sync + 'static> Occupancy for Accounting<X> {
    fn is_occupied(&self, cpu: CpuId) -> bool {
        self.threads.has_current_on(cpu)
    }
}

impl<X: Send + Sync + 'static> AfterDeath for Accounting<X> {
    /// Ends the last slice of a CPU that has gone offline, so that nothing of it is left for a
    /// target that is added before the CPU comes back.
    ///
    /// Tracepoints are silent on a CPU that is marked offline, so the hook has missed the last
    /// switch, from the stopper thread to the idle task. The CPU's counters had been stopped before
    /// that.
    fn cpu_died(&self, dead: Dead<'_>) {
        self.deaths.fetch_add(1, Relaxed);
        self.threads.clear_current(dead.cpu());
        // With interrupts off, no reader of the seqcount can preempt its writer.
        cpu::run_here(|_| {
            let charge = self.untracked.of(dead.cpu()).teardown.tally.charge();
            self.counters
                .take_leftover(&dead, |column, delta| charge.add(column, delta));
        });
    }
}
