// SPDX-License-Identifier: GPL-2.0

//! A set of events that another module has open.

use super::{slices::Slices, target::Scope, Request, TargetId, Tracker};
use crate::{
    abi::{event::EventList, refusal::Refusal},
    os::cpu::Local,
    pmu::{counters::Counters, event_reader::EventReader},
};
use core::mem::MaybeUninit;
use kernel::{prelude::*, sync::Arc};

/// The set. It is a target with no file, so it keeps its counters running.
pub(crate) struct Client {
    /// One for each event.
    pub(crate) gauges: KVec<EventReader>,
    counters: Arc<Counters>,
    tasks: bool,
    slices: Arc<Slices>,
    tracker: Arc<Tracker>,
    id: TargetId,
}

impl Client {
    /// Starts counting `events`, and with `tasks`, following every thread.
    pub(crate) fn new(
        tracker: Arc<Tracker>,
        events: EventList,
        tasks: bool,
    ) -> Result<Self, Refusal> {
        let request = Request {
            events,
            ..Request::default()
        };
        let mut state = tracker.lock();
        let id = tracker.add_to(&mut state, Scope::Client { tasks }, None, &request)?;
        let columns = tracker
            .0
            .registry
            .lock()
            .target(id)
            .map(|target| target.columns);
        let slices = state.session.as_ref().map(|session| session.slices.clone());
        drop(state);
        let (columns, slices) = columns.zip(slices).ok_or(Refusal::NoMemory)?;
        let mut this = Self {
            gauges: KVec::new(),
            counters: slices.counters.clone(),
            tasks,
            slices,
            tracker,
            id,
        };
        for (_, slot) in columns.iter() {
            this.gauges
                .push(EventReader::new(&this.counters, slot)?, GFP_KERNEL)?;
        }
        Ok(this)
    }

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
        for (place, gauge) in counts.iter_mut().zip(&self.gauges) {
            place.write(count(gauge.slot()));
        }
        Ok(())
    }

    /// This CPU's counts.
    #[inline(always)]
    pub(crate) fn read_cpu(
        &self,
        local: &Local,
        in_nmi: bool,
        counts: &mut [MaybeUninit<u64>],
    ) -> Result {
        self.fill(local, in_nmi, counts, |slot| self.counters.now(local, slot))
    }

    /// The current task's counts.
    #[inline(always)]
    pub(crate) fn read_task(
        &self,
        local: &Local,
        in_nmi: bool,
        counts: &mut [MaybeUninit<u64>],
    ) -> Result {
        if !self.tasks {
            return Err(EINVAL);
        }
        let threads = &self.slices.threads;
        let thread = threads.cursor(local).find(current!()).get().ok_or(ESRCH)?;
        if thread.tally.is_being_charged() {
            return Err(EBUSY);
        }
        // In a `sched_switch` probe that runs after pmccount's, the task's slice has been charged.
        let running = threads
            .current(local)
            .is_some_and(|current| core::ptr::eq(current, thread));
        self.fill(local, in_nmi, counts, |slot| {
            let uncharged = || {
                self.counters
                    .now(local, slot)
                    .wrapping_sub(self.counters.charged(local.cpu(), slot))
            };
            thread
                .tally
                .column(slot)
                .wrapping_add(if running { uncharged() } else { 0 })
        })
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.tracker.remove(self.id);
    }
}
