// SPDX-License-Identifier: GPL-2.0

//! The hooks on cgroups, which pass each change on to the manager.

use super::news::{CgroupChange, Inbox, Label};
use crate::os::{
    cgroup::{self, Cgroup, CgroupId, OnCgroup},
    cpu,
    irq_lock::IrqLock,
    remote_call::RemoteCall,
};
use core::sync::atomic::{fence, Ordering::SeqCst};
use kernel::{alloc::AllocError, prelude::*, sync::Arc, task::Task};

/// The handlers of the cgroup tracepoints.
#[pin_data]
pub(crate) struct CgroupHooks {
    inbox: Arc<Inbox>,
    #[pin]
    stampers: IrqLock<RemoteCall<Inbox>>,
}

impl CgroupHooks {
    pub(super) fn new(inbox: Arc<Inbox>) -> Result<Arc<Self>, AllocError> {
        let stampers = RemoteCall::new(inbox.clone())?;
        let hooks = pin_init!(Self { inbox, stampers <- IrqLock::new(stampers) });
        Arc::pin_init(hooks, GFP_KERNEL).map_err(|_| AllocError)
    }
}

impl OnCgroup for CgroupHooks {
    fn made(&self, cgroup: Result<Cgroup, AllocError>) {
        match cgroup {
            Ok(cgroup) => self
                .inbox
                .post(CgroupChange::Made(cgroup), |news| &mut news.cgroups),
            Err(AllocError) => self.inbox.note_loss(),
        }
    }

    fn removed(&self, id: CgroupId) {
        self.inbox
            .post(CgroupChange::Removed(id), |news| &mut news.cgroups);
    }

    fn freed(&self, id: CgroupId) {
        self.inbox.post(id, |news| &mut news.freed);
    }

    fn moved(&self, task: &Task) {
        let (inbox, accounting) = (&self.inbox, &self.inbox.accounting);
        // Pairs with `Record::note_first_cgroup`: either this finds the task's new entry, or that
        // finds the task's new cgroup.
        fence(SeqCst);
        let Some(thread) = accounting
            .threads
            .get(task)
            .filter(|thread| !thread.is_teardown())
        else {
            return;
        };
        let Some(node) = inbox.prepare(&thread, Label::Cgroup(cgroup::of_task(task))) else {
            return;
        };
        // A node that is not needed is freed after interrupts are on again.
        let _unused = cpu::run_here(|local| {
            if inbox.amend(local, &node) {
                return Some(node);
            }
            match accounting.cpu_running(&thread) {
                None => inbox.stamp(local, node),
                Some(cpu) if cpu == local.cpu() => {
                    accounting.charge_so_far(local);
                    inbox.stamp(local, node);
                }
                // Only that CPU can read the slice in progress. It does so as soon as the IPI arrives.
                Some(cpu) => {
                    inbox.defer(local, node, cpu);
                    if !self.stampers.with(local, |stampers| stampers.ask(cpu)) {
                        inbox.stamp_for(local, cpu);
                    }
                }
            }
            None
        });
    }
}
