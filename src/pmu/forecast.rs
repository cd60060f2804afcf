// SPDX-License-Identifier: GPL-2.0

//! Finding out what would be refused, without stopping any counter. It is for shared mode, which is
//! the only one that unprivileged users have.

use super::{
    arch::Core,
    hal::{Hal, DEDICATED},
    reading::counters::Counters,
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
        cpu,
        perf::{self, Counter},
        task, task_list,
    },
};

/// The slots that are not on one of this CPU's dedicated counters.
pub(super) fn general_slots(counters: &Counters) -> SlotSet {
    cpu::run_here(|local| {
        let is_general = |&slot: &usize| {
            counters
                .event(local, slot)
                .is_none_or(|event| DEDICATED.wrapping_shr(event.index()) & 1 == 0)
        };
        (0..SLOTS).filter(is_general).collect()
    })
}

/// Whether every CPU has a general counter that no pinned event is using. Only perf knows, so this
/// asks it for one, with an event that no PMU has a dedicated counter for.
pub(super) fn has_free_general_counter() -> bool {
    let event = Encoding {
        kind: Kind::raw(0),
        privilege: Privilege::User,
    };
    cpu::all().all(|cpu| {
        Counter::start(cpu, event, cfg!(CONFIG_X86)).map_or(true, |counter| counter.is_active())
    })
}

/// Why raw mode could not count `events` even if shared mode gave back all its counters.
pub(super) fn check_raw_mode(counters: &Counters, events: &EventList) -> Result<(), Refusal> {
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
        taken |= 1
            << free
                .checked_ilog2()
                .ok_or(Refusal::CountersTaken(event, here))?;
    }
    for cpu in cpu::all() {
        let has_others = cpu::run_on(cpu, |local| {
            let own = counters.events(local).count();
            counters
                .events(local)
                .any(|event| event.events_on_its_pmu() > own)
        });
        if has_others == Some(true) {
            return Err(Refusal::HeldByPerf);
        }
    }
    if task_list::all_threads()?
        .iter()
        .any(|task| task::has_perf_events(task))
    {
        return Err(Refusal::HeldByPerf);
    }
    Ok(())
}
