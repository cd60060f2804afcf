// SPDX-License-Identifier: GPL-2.0

//! Finding out what would be refused, without stopping any counter. It is for shared mode, which is
//! the only one that unprivileged users have.

use super::{
    arch::Core,
    hal::{Hal, DEDICATED},
    pool::CounterPool,
    slots::Pool,
};
use crate::{
    abi::{
        columns::SlotSet,
        encoding::{Encoding, Kind, Privilege},
        event::EventList,
        limits::SLOTS,
        refusal::Refusal,
    },
    os::{
        cpu::{self, Local},
        perf::{self, Counter},
        task, task_list,
    },
};

/// Answers questions about the pool of a PMU that is in shared mode.
#[derive(Clone, Copy)]
pub(crate) struct Forecast<'a>(pub(super) &'a CounterPool);

impl Forecast<'_> {
    /// The slots that are not on one of this CPU's dedicated counters.
    pub(crate) fn general_slots(&self) -> SlotSet {
        cpu::run_here(|local| {
            let is_general = |&slot: &usize| {
                let event = self.0.monitor.counters.event(local, slot);
                event.is_none_or(|event| DEDICATED.wrapping_shr(event.index()) & 1 == 0)
            };
            (0..SLOTS).filter(is_general).collect()
        })
    }

    /// Whether any one more event could be counted. Only perf knows whether every CPU has a general counter
    /// that no pinned event is using, so this asks it for one, with an event that has no dedicated counter.
    pub(crate) fn has_free_counter(&self) -> bool {
        let event = Encoding {
            kind: Kind::raw(0),
            privilege: Privilege::User,
        };
        let has_one =
            |cpu| Counter::start(cpu, event, cfg!(CONFIG_X86)).map_or(true, |it| it.is_active());
        self.0.with_slots(Pool::free) != SlotSet::default() && cpu::all().all(has_one)
    }

    /// Which of the `evictable` slots would have to be given up for `events` to fit, if that would be enough.
    pub(crate) fn room_for(&self, events: &EventList, evictable: SlotSet) -> Option<SlotSet> {
        self.0.room_for(events, evictable, self.general_slots())
    }

    /// Why raw mode could not count `events` even if shared mode gave back all its counters.
    pub(crate) fn check_raw_mode(&self, events: &EventList) -> Result<(), Refusal> {
        let (core, here) = cpu::run_here(|local| (Core::discover(local), local.number()));
        let core = core?;
        if let Some(initcall) = core.driver_initcall() {
            return Err(Refusal::HeldByDriver(initcall));
        }
        if perf::is_lent_to_guests() {
            return Err(Refusal::LentToGuests);
        }
        if !core.can_be_reserved() {
            return Err(Refusal::ReservationIneffective);
        }
        let mut taken = 0;
        for event in events.iter().map(|event| event.first_encoding()) {
            core.selector(event, here)?;
            let free = core.counters_for(event) & !taken;
            // The dedicated counters have the highest numbers.
            let counter = free.checked_ilog2();
            taken |= 1 << counter.ok_or(Refusal::CountersTaken(event, here))?;
        }
        let has_others = |local: &Local| {
            let own = || self.0.monitor.counters.events(local);
            own().any(|event| event.events_on_its_pmu() > own().count())
        };
        let tasks = task_list::all_threads()?;
        if cpu::all().any(|cpu| cpu::run_on(cpu, has_others) == Some(true))
            || tasks.iter().any(|task| task::has_perf_events(task))
        {
            return Err(Refusal::HeldByPerf);
        }
        Ok(())
    }
}
