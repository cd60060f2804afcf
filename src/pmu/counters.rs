// SPDX-License-Identifier: GPL-2.0

//! The running counters of each CPU, as a context switch sees them.
//!
//! The counters never stop. A *lap* gives the events since the last one.

use super::{
    carry::{self, Carried, NmiFlag, Width},
    hal::Hal,
    slot::{RawReader, Reader, Reads, SharedReader, Slot},
    slots::SlotSet,
    Core,
};
use crate::{
    abi::{limits::SLOTS, mode::Mode, tally::OVERFLOWS},
    os::{
        clock,
        cpu::{Local, PerCpu},
    },
    sync::wide::Wide,
};
use core::sync::atomic::{
    AtomicU32,
    Ordering::{Acquire, Relaxed, Release, SeqCst},
};
use kernel::{alloc::AllocError, cpu::CpuId};

/// In [`CpuCounters::state`], the slots that are counting.
const ACTIVE: u32 = (1 << SLOTS) - 1;
/// Overflows, or the last events of a stopped counter, wait for the next lap.
const LEFTOVER: u32 = 1 << SLOTS;
/// Shifted by a slot's number: its counter is read through perf's callback.
const BY_CALLBACK: u32 = LEFTOVER << 1;

/// What a slot needs off the switch path.
#[derive(Default)]
struct SlotNotes {
    leftover: Wide,
    checked_total: Wide,
    checked_at: Wide,
    /// What had been carried when the last check was over.
    carried: Wide,
}

/// What has happened to a counter from one check to the next.
pub(super) struct Pace {
    pub(super) nanoseconds: u64,
    /// Something other than a check, such as an overflow's handler, has carried it.
    pub(super) was_carried: bool,
}

/// One CPU's counters. But for closing a slot, only that CPU writes them, with interrupts off.
#[derive(Default)]
#[repr(C)]
pub(crate) struct CpuCounters {
    state: AtomicU32,
    overflows: AtomicU32,
    width: Wide,
    pub(super) nmis: NmiFlag,
    pub(super) slots: [Slot; SLOTS],
    notes: [SlotNotes; SLOTS],
    /// Not zero while a carry or a register is being changed outside an NMI.
    edits: AtomicU32,
    /// The `state` that a pause has put aside.
    paused: AtomicU32,
}

impl CpuCounters {
    /// The same, for their own CPU, unless the next lap needs [`Counters::take_deltas`].
    #[inline(always)]
    pub(crate) fn fast(&self) -> Option<FastCounters<'_>> {
        let active = self.state.load(Relaxed);
        (active <= ACTIVE).then_some(FastCounters {
            counters: self,
            active,
        })
    }

    #[inline(always)]
    pub(super) fn width(&self) -> Width {
        Core::WIDTH.unwrap_or_else(|| Width(self.width.get()))
    }

    pub(super) fn set_width(&self, width: Width) {
        self.width.set(width.0);
    }

    #[inline(always)]
    pub(super) fn active(&self) -> SlotSet {
        SlotSet(self.state.load(Relaxed) & ACTIVE)
    }

    /// Whether the active `slot` is read without perf's callback.
    pub(super) fn is_direct(&self, slot: usize) -> bool {
        self.state.load(Relaxed) & BY_CALLBACK.wrapping_shl(slot as u32) == 0
    }

    /// Notes overflows, for the thread that is running. This may interrupt a lap.
    pub(super) fn add_overflows(&self, count: u32) {
        self.overflows.fetch_add(count, Relaxed);
        self.state.fetch_or(LEFTOVER, Relaxed);
    }

    /// For reads that are right by themselves.
    #[inline(always)]
    fn wary_reads<'a>(&self, local: &'a Local) -> Reads<'a> {
        Reads {
            local,
            width: self.width(),
            table: Core::table(),
            is_wary: true,
        }
    }

    /// For reads that are right unless [`Self::may_be_torn`] afterwards.
    #[inline(always)]
    pub(super) fn quick_reads<'a>(&self, local: &'a Local) -> Reads<'a> {
        Reads {
            is_wary: !Core::FLAGS_NMIS,
            ..self.wary_reads(local)
        }
    }

    #[inline(always)]
    pub(super) fn may_be_torn(&self) -> bool {
        Core::FLAGS_NMIS && self.nmis.is_raised()
    }

    /// The total of the active `slot`, as `R` reads it.
    #[inline(always)]
    pub(super) fn total<R: Reader>(&self, local: &Local, slot: usize) -> u64 {
        R::total(&self.slots[slot % SLOTS], slot, self.wary_reads(local))
    }

    /// Moves the mark of `slot` to `total`, and gives the events between.
    #[inline(always)]
    fn advance(&self, slot: usize, total: u64) -> u64 {
        self.slots[slot % SLOTS].mark.advance(total)
    }
}

/// A CPU's counters while nothing but a register read stands between them and a lap.
pub(crate) struct FastCounters<'a> {
    counters: &'a CpuCounters,
    active: u32,
}

impl FastCounters<'_> {
    /// Does as [`Counters::take_deltas`], in straight-line code. If this gives `false`, what it has charged
    /// is right only together with what [`Self::reread`] goes on to charge.
    #[inline(always)]
    #[must_use]
    pub(crate) fn take_deltas<R: Reader>(
        &self,
        local: &Local,
        charge: impl Fn(usize, u64),
    ) -> bool {
        self.read_each::<R>(
            local,
            #[inline(always)]
            |slot, total| charge(slot, self.counters.advance(slot, total)),
        );
        !self.counters.may_be_torn()
    }

    /// The same, for a lap whose events go to nobody.
    #[inline(always)]
    #[must_use]
    pub(crate) fn discard_deltas<R: Reader>(&self, local: &Local) -> bool {
        self.read_each::<R>(
            local,
            #[inline(always)]
            |slot, total| self.counters.slots[slot % SLOTS].mark.set(total),
        );
        !self.counters.may_be_torn()
    }

    /// Makes a lap that no NMI can tear.
    #[inline(always)]
    pub(crate) fn reread<R: Reader>(&self, local: &Local, charge: impl Fn(usize, u64)) {
        self.counters.nmis.lower();
        for slot in SlotSet(self.active).iter() {
            let total = self.counters.total::<R>(local, slot);
            charge(slot, self.counters.advance(slot, total));
        }
    }

    #[inline(always)]
    fn read_each<R: Reader>(&self, local: &Local, take: impl Fn(usize, u64)) {
        let reads = self.counters.quick_reads(local);
        // Unrolled, so that each slot's register is named in its instruction.
        macro_rules! each_slot {
            ($($slot:literal)+) => {
                const _: [usize; SLOTS] = [$($slot),+];
                $(if self.active & 1 << $slot != 0 {
                    take($slot, R::total(&self.counters.slots[$slot], $slot, reads));
                } else if self.active < 1 << $slot {
                    return;
                })+
            };
        }
        each_slot!(0 1 2 3 4 5 6 7);
    }
}

/// The counters of all CPUs.
pub(crate) struct Counters {
    pub(super) cpus: PerCpu<CpuCounters>,
    mode: Mode,
    spoiled: AtomicU32,
}

impl Counters {
    #[inline(never)]
    pub(super) fn new(mode: Mode) -> Result<Self, AllocError> {
        let cpus = PerCpu::new(CpuCounters::default)?;
        Ok(Self {
            cpus,
            mode,
            spoiled: AtomicU32::new(0),
        })
    }

    /// The counters of `cpu`.
    pub(crate) fn of(&self, cpu: CpuId) -> &CpuCounters {
        self.cpus.of(cpu)
    }

    /// Passes `charge` the events of each column of a tally since this CPU's last lap.
    pub(crate) fn take_deltas(&self, local: &Local, mut charge: impl FnMut(usize, u64)) {
        let counters = self.cpus.local(local);
        for slot in counters.active().iter() {
            charge(slot, counters.advance(slot, self.total(local, slot)));
        }
        if counters.state.load(Relaxed) & LEFTOVER != 0 {
            counters.state.fetch_and(!LEFTOVER, Relaxed);
            charge(OVERFLOWS, counters.overflows.swap(0, Relaxed).into());
            for (slot, notes) in counters.notes.iter().enumerate() {
                charge(slot, notes.leftover.get());
                notes.leftover.set(0);
            }
        }
    }

    /// The events of `slot` that the laps of `cpu` have given out, from an arbitrary start. The
    /// caller is that CPU, or it is offline.
    #[inline(always)]
    pub(crate) fn charged(&self, cpu: CpuId, slot: usize) -> u64 {
        let counters = self.cpus.of(cpu);
        let (Some(counter), Some(notes)) = (counters.slots.get(slot), counters.notes.get(slot))
        else {
            return 0;
        };
        let mark = if counters.active().contains(slot) {
            counter.mark.get()
        } else {
            0
        };
        counter
            .origin
            .get()
            .wrapping_add(mark)
            .wrapping_sub(notes.leftover.get())
    }

    /// The events of `slot` on this CPU up to now, from the same start.
    #[inline(always)]
    pub(crate) fn now(&self, local: &Local, slot: usize) -> u64 {
        let counters = self.cpus.local(local);
        let origin = counters.slots.get(slot).map_or(0, |slot| slot.origin.get());
        match counters.active().contains(slot) {
            true => origin.wrapping_add(self.total(local, slot)),
            false => origin,
        }
    }

    /// Notes that a check has found the counters wrong.
    pub(super) fn spoil(&self) {
        if self.spoiled.swap(1, SeqCst) == 0 {
            let slots = self.cpus.iter().flat_map(|(_, cpu)| &cpu.slots);
            slots.for_each(Slot::close);
        }
    }

    /// Whether a check has found the counters wrong.
    #[inline(always)]
    pub(crate) fn is_spoiled(&self) -> bool {
        self.spoiled.load(Relaxed) != 0
    }

    /// Runs `edit`, which changes this CPU's counters in more than one step.
    pub(super) fn editing<R>(&self, local: &Local, edit: impl FnOnce() -> R) -> R {
        let edits = &self.cpus.local(local).edits;
        edits.fetch_add(1, Acquire);
        let result = edit();
        edits.fetch_sub(1, Release);
        result
    }

    /// Whether an NMI can read this CPU's counters: it has not caught pmccount or perf halfway.
    pub(crate) fn is_steady(&self, local: &Local) -> bool {
        let counters = self.cpus.local(local);
        let mut events = counters
            .slots
            .iter()
            .filter_map(|slot| slot.place.get(local));
        counters.edits.load(Relaxed) == 0 && events.all(|event| event.is_running())
    }

    /// The total of this CPU's active `slot`, from an arbitrary start.
    #[inline(always)]
    pub(super) fn total(&self, local: &Local, slot: usize) -> u64 {
        let counters = self.cpus.local(local);
        match (self.mode, counters.slots.get(slot)) {
            (_, None) => 0,
            (Mode::Raw, _) => counters.total::<RawReader>(local, slot),
            (Mode::Shared, _) if counters.is_direct(slot) => {
                counters.total::<SharedReader>(local, slot)
            }
            (Mode::Shared, Some(slot)) => slot
                .place
                .get(local)
                .map_or(0, |event| self.editing(local, || event.read_by_callback())),
        }
    }

    /// Includes `slot`, whose counter has started, in this CPU's laps.
    pub(super) fn activate(&self, local: &Local, slot: usize, direct: bool) {
        let counters = self.cpus.local(local);
        let by_callback = if direct { 0 } else { BY_CALLBACK };
        counters.state.fetch_or((1 | by_callback) << slot, Relaxed);
        let total = self.total(local, slot);
        counters.slots[slot].mark.set(total);
        counters.slots[slot].origin.add(total.wrapping_neg());
        counters.notes[slot].checked_total.set(total);
        counters.notes[slot].checked_at.set(clock::now(local));
        counters.notes[slot].carried.set(self.carried(local, slot));
        if direct {
            counters.slots[slot].open(self.mode, slot);
        }
        // Either this sees that they are spoiled, or `spoil` comes after and closes the slot.
        if self.spoiled.load(SeqCst) != 0 {
            counters.slots[slot].close();
        }
    }

    /// Leaves `slot` out of this CPU's laps. Its events up to now still go into the next.
    pub(super) fn deactivate(&self, local: &Local, slot: usize) {
        let counters = self.cpus.local(local);
        if counters.active().contains(slot) {
            counters.slots[slot].close();
            let events = counters.advance(slot, self.total(local, slot));
            counters.notes[slot].leftover.add(events);
            counters.slots[slot]
                .origin
                .add(counters.slots[slot].mark.get());
            counters.state.fetch_or(LEFTOVER, Relaxed);
            counters
                .state
                .fetch_and(!((1 | BY_CALLBACK) << slot), Relaxed);
        }
    }

    /// Deactivates all of this CPU's slots, whose registers are about to be lost.
    pub(super) fn pause(&self, local: &Local) {
        let counters = self.cpus.local(local);
        counters
            .paused
            .fetch_or(counters.state.load(Relaxed), Relaxed);
        counters
            .active()
            .iter()
            .for_each(|slot| self.deactivate(local, slot));
    }

    /// Activates them again, once their counters are running.
    pub(super) fn resume(&self, local: &Local) {
        let state = self.cpus.local(local).paused.swap(0, Relaxed);
        for slot in SlotSet(state & ACTIVE).iter() {
            self.activate(local, slot, state & BY_CALLBACK << slot == 0);
        }
    }

    fn carried(&self, local: &Local, slot: usize) -> u64 {
        let slot = &self.cpus.local(local).slots[slot];
        match self.mode {
            Mode::Raw => slot.carry.count(),
            Mode::Shared => slot.place.occupant(local).count(),
        }
    }

    /// Notes that this CPU's counters have been checked, and then carried.
    pub(super) fn end_check(&self, local: &Local) {
        let counters = self.cpus.local(local);
        for slot in counters.active().iter() {
            counters.notes[slot].carried.set(self.carried(local, slot));
        }
    }

    /// Tells what has happened since the last check, unless the active `slot` has moved further
    /// meanwhile than any counter can.
    pub(super) fn check_pace(&self, local: &Local, slot: usize) -> Option<Pace> {
        let notes = &self.cpus.local(local).notes[slot];
        let was_carried = notes.carried.get() != self.carried(local, slot);
        let (total, now) = (self.total(local, slot), clock::now(local));
        let events = total.wrapping_sub(notes.checked_total.get());
        let elapsed = now.saturating_sub(notes.checked_at.get());
        notes.checked_total.set(total);
        notes.checked_at.set(now);
        let pace = Pace {
            nanoseconds: elapsed,
            was_carried,
        };
        carry::is_plausible(events, elapsed).then_some(pace)
    }
}
