// SPDX-License-Identifier: GPL-2.0

//! The hooks on cgroups, which pass each change on to the ledgers of the system-wide targets.

use super::{hooks::Tracker, sets::Record};
use crate::{
    ledger::{Counts, ProcessKey, ThreadId},
    os::{
        atomic_context::interrupts_are_off,
        cgroup::{Cgroup, CgroupId, OnCgroup},
        cpu,
        remote_call::{RemoteCall, RemoteJob},
    },
    switch::Thread,
    sync::table_entry::Entry,
};
use kernel::{alloc::AllocError, cpu::CpuId, prelude::*, sync::Arc, task::Task};

/// The handlers of the cgroup tracepoints.
pub(crate) struct CgroupHooks {
    tracker: Arc<Tracker>,
    finish_move: RemoteCall<Tracker>,
}

impl CgroupHooks {
    pub(crate) fn new(tracker: &Arc<Tracker>) -> Result<Arc<Self>, AllocError> {
        let finish_move = RemoteCall::new(tracker.clone())?;
        Arc::new(
            Self {
                tracker: tracker.clone(),
                finish_move,
            },
            GFP_KERNEL,
        )
    }

    /// Charges `thread` for its slice so far, if it is running. Only its own CPU can do that, and with
    /// interrupts off this one cannot wait for another. Then that CPU is asked to, and is returned.
    #[inline(always)]
    fn charge(&self, thread: &Entry<Thread<Record>>) -> Option<CpuId> {
        let accounting = self.tracker.accounting();
        let cpu = accounting.cpu_running(thread)?;
        if !interrupts_are_off() {
            cpu::run_on(cpu, |local| accounting.charge_so_far(local));
        } else if cpu == CpuId::current() {
            cpu::run_here(|local| accounting.charge_so_far(local));
        } else if self.finish_move.ask(cpu) {
            return Some(cpu);
        }
        None
    }
}

/// What a CPU does when the thread that it is running has been moved by another.
impl RemoteJob for Tracker {
    fn run(&self) {
        let mut counts = Counts::default();
        for set in self.system_wide_sets() {
            set.ledger.with(|books| {
                let cpu = cpu::run_here(|local| {
                    self.accounting().charge_so_far(local);
                    local.cpu()
                });
                books.finish_move(cpu, &mut counts);
            });
        }
    }
}

impl OnCgroup for CgroupHooks {
    fn made(&self, cgroup: Cgroup<'_>) {
        for set in self.tracker.system_wide_sets() {
            set.ledger
                .with(|books| books.census.has_lost_labels |= books.add_cgroup(cgroup).is_err());
        }
    }

    fn removed(&self, id: CgroupId) {
        for set in self.tracker.system_wide_sets() {
            set.ledger.with(|books| books.remove_cgroup(id));
        }
    }

    fn freed(&self, id: CgroupId) {
        for set in self.tracker.system_wide_sets() {
            set.ledger.with(|books| books.free_cgroup(id));
        }
    }

    /// This allocates nothing. A thread that is not in a ledger yet finds its new cgroup when it joins.
    fn moved(&self, task: &Task, is_whole_process: bool) {
        let [first, last] = if is_whole_process {
            [0, u64::MAX].map(|serial| ThreadId {
                process: ProcessKey::of(task),
                serial,
            })
        } else if let Some(thread) = self.tracker.accounting().threads.get(task) {
            [thread.extra.id; 2]
        } else {
            return;
        };
        let mut counts = Counts::default();
        for set in self.tracker.system_wide_sets() {
            let mut next = Some(first);
            while let Some(from) = next {
                next = set.ledger.with(|books| {
                    books.move_batch([from, last], &mut counts, |thread| self.charge(thread))
                });
            }
        }
    }
}
