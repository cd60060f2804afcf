// SPDX-License-Identifier: GPL-2.0

//! Finding out what would be refused, without stopping any counter. It is for shared mode, which is
//! the only one that unprivileged users have.

use super::{
    arch::Core,
    core_map::CoreMap,
    first_refusal::{try_in_parallel, try_round},
    hal::{Hal, DEDICATED},
    pool::CounterPool,
    slots::Pool,
};
use crate::{
    abi::{
        columns::SlotSet,
        encoding::{Encoding, Kind, Privilege},
        event::{Event, EventList},
        limits::SLOTS,
        refusal::Refusal,
    },
    os::{
        cpu::{self, Local},
        perf::{self, Counter},
        rounds::CpuSet,
        task, task_list,
    },
};
use kernel::{
    cpu::CpuId,
    prelude::{KVec, ENOMEM, GFP_KERNEL},
};

/// An event that no dedicated counter can count.
fn general_event() -> Encoding {
    Encoding {
        kind: Kind::raw(0),
        privilege: Privilege::User,
    }
}

/// Refuses `events`, which are not being counted, if they would take a CPU's last free general counter.
///
/// perf is asked to place them and one more, as events that are not pinned. A pinned trial would take the
/// counter of a running task's pinned event, which perf then never starts again. A CPU on which perf
/// refuses an event passes here. Either it is offline, or the event gets its own refusal when it is started.
///
/// The trials queue behind the CPU's other unpinned events. While those are too many for the counters, any
/// event can be refused here.
#[inline(never)]
pub(crate) fn check_spare<'a>(
    cores: &CoreMap,
    events: impl Iterator<Item = &'a Event> + Clone + Sync,
) -> Result<(), Refusal> {
    if events.clone().next().is_none() {
        return Ok(());
    }
    // When its last event goes, perf's x86 driver frees buffers of every CPU, so one is kept throughout.
    let _kept = cpu::all().find_map(|cpu| Counter::trial(cpu).ok());
    cores.survey()?;
    try_in_parallel(CpuSet::online(), &|cpu| {
        let kind = cores.known_kind_of(cpu);
        let Some(kind) = kind.and_then(|number| cores.kinds().get(number).copied()) else {
            return Ok(());
        };
        let core = cpu::run_on(cpu, |local| Core::discover(local).ok()).flatten();
        let mut trials = KVec::new();
        for event in events.clone().filter_map(|event| kind.encoding_of(event)) {
            let event = core
                .and_then(|core| core.perf_synonym(event))
                .unwrap_or(event);
            if !add_trial(&mut trials, cpu, event)? {
                return Ok(());
            }
        }
        // This comes before the spare trial. If that has no counter, perf takes turns among the trials,
        // and places none of those that are behind it in the queue.
        if are_all_placed(&mut trials, cpu, is_dedicated) {
            return Ok(());
        }
        if add_trial(&mut trials, cpu, general_event())?
            && !are_all_placed(&mut trials, cpu, |_| true)
        {
            return Err(Refusal::NoSpareCounter(cpu.as_u32()));
        }
        Ok(())
    })
}

/// Adds `event` to the `trials` on `cpu`, and returns whether perf has accepted it.
fn add_trial(trials: &mut KVec<Counter>, cpu: CpuId, event: Encoding) -> Result<bool, Refusal> {
    match Counter::start_unpinned(cpu, event) {
        Ok(trial) => trials.push(trial, GFP_KERNEL)?,
        Err(error) if error == ENOMEM => return Err(Refusal::NoMemory),
        Err(_) => return Ok(false),
    }
    Ok(true)
}

/// Whether each of the `trials` is on a counter whose number `suits`. A CPU that is offline passes.
fn are_all_placed(trials: &mut [Counter], cpu: CpuId, suits: fn(u32) -> bool) -> bool {
    // perf moves a CPU's events only on that CPU, so there they can all be seen at one moment.
    let look = move |_: &Local| {
        trials
            .iter_mut()
            .all(|trial| trial.index().is_some_and(suits))
    };
    cpu::run_on(cpu, look) != Some(false)
}

fn is_dedicated(counter: u32) -> bool {
    DEDICATED.wrapping_shr(counter) & 1 != 0
}

/// Answers questions about the pool of a PMU that is in shared mode.
#[derive(Clone, Copy)]
pub(crate) struct Forecast<'a>(pub(super) &'a CounterPool);

impl Forecast<'_> {
    /// The slots that are not on one of this CPU's dedicated counters.
    pub(crate) fn general_slots(&self) -> SlotSet {
        cpu::run_here(|local| {
            let is_general = |&slot: &usize| {
                let event = self.0.monitor.counters.event(local, slot);
                event.is_none_or(|event| !is_dedicated(event.index()))
            };
            (0..SLOTS).filter(is_general).collect()
        })
    }

    /// Whether any one more event could be counted. Only perf knows whether every CPU has a free general
    /// counter, so this asks it for one. The trial is not pinned, for the reason that [`check_spare`] gives.
    pub(crate) fn has_free_counter(&self) -> bool {
        let has_one = |cpu| match Counter::start_unpinned(cpu, general_event()) {
            Ok(trial) if trial.index().is_none() => Err(Refusal::NoSpareCounter(cpu.as_u32())),
            _ => Ok(()),
        };
        self.0.with_slots(Pool::free) != SlotSet::default()
            && try_in_parallel(CpuSet::online(), &has_one).is_ok()
    }

    /// Whether `events` could be counted without taking a CPU's last free general counter.
    pub(crate) fn leaves_spare(&self, events: &EventList) -> bool {
        let is_new = |event: &&Event| {
            self.0
                .with_slots(|pool| pool.iter().all(|(_, held, _)| held != *event))
        };
        check_spare(&self.0.cores, events.iter().filter(is_new)).is_ok()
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
        if perf::is_lent_to_guests() == Some(true) {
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
        let is_alone = |local: &Local| {
            let own = || self.0.monitor.counters.events(local);
            if own().any(|event| event.events_on_its_pmu() > own().count()) {
                return Err(Refusal::HeldByPerf);
            }
            Ok(())
        };
        try_round(CpuSet::online(), &is_alone)?;
        let tasks = task_list::all_threads()?;
        if tasks.iter().any(|task| task::has_perf_events(task)) {
            return Err(Refusal::HeldByPerf);
        }
        Ok(())
    }
}
