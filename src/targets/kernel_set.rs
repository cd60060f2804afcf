// SPDX-License-Identifier: GPL-2.0

//! The reads of a set of events that another module has open. Its target has no file.

use super::target::Target;
use crate::{
    abi::refusal::Refusal,
    os::cpu::Local,
    pmu::{Counters, EventReader},
    switch::Accounting,
    tracker::Record,
};
use core::mem::MaybeUninit;
use kernel::{prelude::*, sync::Arc};

/// Reads an open set from any context, without the manager.
pub(crate) struct SetReader {
    /// One reader for each event, in the order of the set's list.
    pub(crate) events: KVec<EventReader>,
    counters: Arc<Counters>,
    follows_tasks: bool,
    accounting: Arc<Accounting<Record>>,
}

impl SetReader {
    pub(super) fn new(target: &Target, follows_tasks: bool) -> Result<Self, Refusal> {
        let accounting = target
            .tracker()
            .ok_or(Refusal::Evicted)?
            .accounting()
            .clone();
        let counters = accounting.counters.clone();
        let mut events = KVec::new();
        for (_, slot) in target.columns().iter() {
            events.push(EventReader::new(&counters, slot)?, GFP_KERNEL)?;
        }
        Ok(Self {
            events,
            counters,
            follows_tasks,
            accounting,
        })
    }

    /// Fills `counts` with what `count` gives for each event's slot, if the counters can be read
    /// now.
    #[inline(always)]
    fn fill(
        &self,
        local: &Local,
        in_nmi: bool,
        counts: &mut [MaybeUninit<u64>],
        count: impl Fn(usize) -> u64,
    ) -> Result {
        if self.counters.is_spoiled() {
            return Err(EIO);
        }
        if in_nmi && !self.counters.is_steady(local) {
            return Err(EBUSY);
        }
        for (place, event) in counts.iter_mut().zip(&self.events) {
            place.write(count(event.slot()));
        }
        Ok(())
    }

    /// Reads this CPU's counts.
    #[inline(always)]
    pub(crate) fn read_cpu(
        &self,
        local: &Local,
        in_nmi: bool,
        counts: &mut [MaybeUninit<u64>],
    ) -> Result {
        self.fill(local, in_nmi, counts, |slot| self.counters.now(local, slot))
    }

    /// Reads the current task's counts: its tally, and what its slice in progress has added.
    #[inline(always)]
    pub(crate) fn read_task(
        &self,
        local: &Local,
        in_nmi: bool,
        counts: &mut [MaybeUninit<u64>],
    ) -> Result {
        if !self.follows_tasks {
            return Err(EINVAL);
        }
        let cursor = self.accounting.threads.cursor(local);
        let thread = cursor
            .find(current!())
            .get()
            .filter(|thread| !thread.extra.has_exited())
            .ok_or(ESRCH)?;
        if thread.tally.is_being_charged() {
            return Err(EBUSY);
        }
        // In a `sched_switch` probe that runs after pmccount's, the task's slice has been charged
        // already.
        let is_in_slice = cursor
            .get()
            .is_some_and(|running| core::ptr::eq(running, thread));
        self.fill(local, in_nmi, counts, |slot| {
            let mut count = thread.tally.column(slot);
            if is_in_slice {
                count = count
                    .wrapping_add(self.counters.now(local, slot))
                    .wrapping_sub(self.counters.charged(local.cpu(), slot));
            }
            count
        })
    }
}
