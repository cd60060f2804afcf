// SPDX-License-Identifier: GPL-2.0

//! The counters of all CPUs: the general way to take deltas, and the bookkeeping that keeps each
//! CPU's count continuous while counters start, stop and are parked.
//!
//! A counter's *total* is its register extended to 64 bits, from an arbitrary start. Its *mark* is
//! the total at the last delta. Its *origin* turns a total into the CPU's count for that slot.

use super::{
    cpu_counters::{Checkpoint, CpuCounters, BY_CALLBACK, COUNTING, LEFTOVER, PARKED},
    slot::{RawReader, SharedReader, Slot},
};
use crate::{
    abi::{columns::SlotSet, limits::SLOTS, mode::Mode, tally::OVERFLOWS},
    os::{
        clock,
        cpu::{Local, PerCpu},
        hotplug::Dead,
        irq_work::{IrqJob, IrqWork},
        perf::{Counter, LocalEvent},
    },
    pmu::{
        arch::Core,
        carry::{Carried, Carry},
        hal::Hal,
    },
    sync::try_lock::TryLock,
};
use core::sync::atomic::{
    AtomicU32,
    Ordering::{Acquire, Relaxed, Release, SeqCst},
};
use kernel::{alloc::AllocError, cpu::CpuId, sync::Arc};

/// Does the part of unparking a CPU that a context switch may not do.
pub(crate) trait AfterUnpark: Send + Sync {
    /// Runs in a hard interrupt on the CPU that has just been unparked.
    fn unparked(&self, local: &Local);
}

/// A CPU's [`AfterUnpark`], while it has one. Only that CPU takes the lock, with interrupts off.
#[derive(Default)]
struct UnparkJob(TryLock<Option<Arc<dyn AfterUnpark>>>);

impl IrqJob for UnparkJob {
    fn run(&self, local: &Local) {
        self.0.try_with(|handler| {
            if let Some(handler) = handler {
                handler.unparked(local);
            }
        });
    }
}

/// The counters of all CPUs.
pub(crate) struct Counters {
    cpus: PerCpu<CpuCounters>,
    mode: Mode,
    spoiled: AtomicU32,
    unpark_work: PerCpu<IrqWork<UnparkJob>>,
}

/// Reading.
impl Counters {
    /// The counters of `cpu`.
    pub(crate) fn of(&self, cpu: CpuId) -> &CpuCounters {
        self.cpus.of(cpu)
    }

    /// The counters of this CPU.
    #[inline(always)]
    pub(crate) fn local(&self, local: &Local) -> &CpuCounters {
        self.cpus.local(local)
    }

    /// Passes `charge` each tally column's events since this CPU's last delta. A parked CPU has
    /// none, except for what was left over when it was parked.
    pub(crate) fn take_deltas(&self, local: &Local, mut charge: impl FnMut(usize, u64)) {
        let counters = self.local(local);
        let state = counters.state.load(Relaxed);
        if state & PARKED == 0 {
            counters.has_charged.store(1, Relaxed);
            for slot in SlotSet(state & COUNTING).iter() {
                // SAFETY: The slot comes from this CPU's counting bits.
                let total = unsafe { self.total(local, slot) };
                charge(slot, counters.advance(slot, total));
            }
        }
        Self::drain_leftover(counters, charge);
    }

    /// Passes `charge` the events and overflows that a dead CPU counted after its last delta, and
    /// clears them. Otherwise they would be charged when the CPU next comes online.
    pub(crate) fn take_leftover(&self, cpu: &Dead<'_>, charge: impl FnMut(usize, u64)) {
        Self::drain_leftover(self.of(cpu.cpu()), charge);
    }

    #[inline(always)]
    fn drain_leftover(counters: &CpuCounters, mut charge: impl FnMut(usize, u64)) {
        if counters.state.load(Relaxed) & LEFTOVER != 0 {
            counters.state.fetch_and(!LEFTOVER, Relaxed);
            charge(OVERFLOWS, counters.overflows.swap(0, Relaxed).into());
            for (slot, cold) in counters.cold.iter().enumerate() {
                charge(slot, cold.leftover.get());
                cold.leftover.set(0);
            }
        }
    }

    /// The sum of all the deltas that `cpu` has taken of `slot`, from an arbitrary start. The
    /// caller runs on that CPU, or else the CPU is offline.
    #[inline(always)]
    pub(crate) fn charged(&self, cpu: CpuId, slot: usize) -> u64 {
        let counters = self.of(cpu);
        let (Some(hot), Some(cold)) = (counters.slots.get(slot), counters.cold.get(slot)) else {
            return 0;
        };
        let mark = match counters.counting().contains(slot) {
            true => hot.mark.get(),
            false => 0,
        };
        let origin = hot.origin.get();
        origin.wrapping_add(mark).wrapping_sub(cold.leftover.get())
    }

    /// This CPU's count for `slot` up to now, from the same start as [`Self::charged`]. It means
    /// nothing while the CPU is parked.
    #[inline(always)]
    pub(crate) fn now(&self, local: &Local, slot: usize) -> u64 {
        let counters = self.local(local);
        let origin = counters.slots.get(slot).map_or(0, |slot| slot.origin.get());
        match counters.counting().contains(slot) {
            // SAFETY: This CPU's counting bits include the slot.
            true => origin.wrapping_add(unsafe { self.total(local, slot) }),
            false => origin,
        }
    }

    /// The total of this CPU's `slot`.
    ///
    /// # Safety
    ///
    /// The slot is counting on this CPU.
    #[inline(always)]
    unsafe fn total(&self, local: &Local, slot: usize) -> u64 {
        let counters = self.local(local);
        match self.mode {
            // SAFETY: The counters are this CPU's, and in raw mode every counting slot is direct.
            Mode::Raw => unsafe { counters.total::<RawReader>(local, slot) },
            Mode::Shared if counters.is_direct(slot) => {
                // SAFETY: The counters are this CPU's, and the counting slot has no callback bit.
                unsafe { counters.total::<SharedReader>(local, slot) }
            }
            Mode::Shared => self.read_by_callback(local, slot),
        }
    }

    /// Has perf's driver carry the counter of `slot`, and returns its total.
    pub(crate) fn read_by_callback(&self, local: &Local, slot: usize) -> u64 {
        self.event(local, slot)
            .map_or(0, |event| self.editing(local, || event.read_by_callback()))
    }

    /// Whether an integrity check has failed.
    #[inline(always)]
    pub(crate) fn is_spoiled(&self) -> bool {
        self.spoiled.load(Relaxed) != 0
    }

    /// Whether an NMI can read this CPU's counters, because it has interrupted neither pmccount nor
    /// perf in the middle of changing them.
    pub(crate) fn is_steady(&self, local: &Local) -> bool {
        self.local(local).edits.load(Relaxed) == 0
            && self.events(local).all(|event| event.is_running())
    }
}

/// Parking.
impl Counters {
    /// Makes this CPU's counters fit to count a tracked thread. A switch calls this before
    /// [`Self::take_deltas`] whenever the thread that comes in is tracked.
    #[inline(always)]
    pub(crate) fn unpark(&self, local: &Local) {
        if self.local(local).state.load(Relaxed) & PARKED != 0 {
            self.unpark_and_queue_work(local);
        }
    }

    #[cold]
    #[inline(never)]
    fn unpark_and_queue_work(&self, local: &Local) {
        self.leave_parked_state(local);
        self.unpark_work.local(local).queue(local);
    }

    /// Unparks this CPU in software, if it is parked. The overflow interrupts stay masked.
    ///
    /// The registers may have wrapped any number of times, so each carry is anchored at the
    /// register's present value. The mark moves to the new total and the origin moves back by as
    /// much, which leaves the parked time out of [`Self::charged`].
    pub(crate) fn leave_parked_state(&self, local: &Local) {
        let counters = self.local(local);
        if !self.is_parked(local.cpu()) {
            return;
        }
        self.editing(local, || {
            for slot in counters.counting().iter() {
                let hot = &counters.slots[slot % SLOTS];
                match self.mode {
                    Mode::Raw => {
                        // SAFETY: The slot is this CPU's, and in raw mode every counting slot has
                        // been added for direct reads.
                        let reading = unsafe { hot.read_raw(local, slot) };
                        hot.carry.absorb(hot.width(), reading);
                    }
                    Mode::Shared => _ = self.read_by_callback(local, slot),
                }
                let skipped = counters.advance(slot, self.save_checkpoint(local, slot));
                hot.origin.add(skipped.wrapping_neg());
            }
            counters.state.fetch_and(!PARKED, Relaxed);
        });
    }

    /// Marks this CPU as parked. The caller has checked its counters and masked their interrupts.
    pub(crate) fn enter_parked_state(&self, local: &Local) {
        // Pairs with `is_parked`: whoever skips a parked CPU sees the result of its last check.
        self.local(local).state.fetch_or(PARKED, Release);
    }

    /// Whether `cpu` is parked. Any CPU may ask.
    pub(crate) fn is_parked(&self, cpu: CpuId) -> bool {
        self.of(cpu).state.load(Acquire) & PARKED != 0
    }

    /// A value that changes when `cpu` takes a delta that has any events in it. Any CPU may ask.
    /// Unlike the marks, it stays the same through an idle state that stops the counters.
    pub(crate) fn sum_of_deltas(&self, cpu: CpuId) -> u64 {
        (0..SLOTS)
            .map(|slot| self.charged(cpu, slot))
            .fold(0, u64::wrapping_add)
    }

    /// A value that changes when any counter of `cpu` is carried. Any CPU may ask.
    pub(crate) fn sum_of_carries(&self, local: &Local, cpu: CpuId) -> u64 {
        let carries = self
            .of(cpu)
            .slots
            .iter()
            .map(|slot| self.carried(local, slot));
        carries.fold(0, u64::wrapping_add)
    }

    fn carried(&self, local: &Local, slot: &Slot) -> u64 {
        match self.mode {
            Mode::Raw => slot.carry.count(),
            Mode::Shared => slot.event.peek(local).count(),
        }
    }

    /// Sets what is called after [`Self::unpark`] on this CPU. The caller has a reference to the old one too.
    pub(crate) fn set_after_unpark(&self, local: &Local, handler: Option<Arc<dyn AfterUnpark>>) {
        let lock = &self.unpark_work.local(local).job().0;
        lock.try_with(|old| *old = handler);
    }
}

/// What the drivers and the integrity checks use. Nothing outside `pmu` needs these.
impl Counters {
    #[inline(never)]
    pub(crate) fn new(mode: Mode) -> Result<Self, AllocError> {
        Ok(Self {
            cpus: PerCpu::try_new(|cpu| Ok(CpuCounters::new(cpu)))?,
            mode,
            spoiled: AtomicU32::new(0),
            unpark_work: PerCpu::try_new(|_| IrqWork::new(UnparkJob::default()))?,
        })
    }

    /// In raw mode, the carry of this CPU's `slot`.
    pub(crate) fn carry(&self, local: &Local, slot: usize) -> &Carry {
        &self.local(local).slots[slot].carry
    }

    /// In shared mode, the perf event of this CPU's `slot`.
    #[inline(always)]
    pub(crate) fn event<'a>(&self, local: &'a Local, slot: usize) -> Option<LocalEvent<'a>> {
        self.local(local).slots.get(slot)?.event.get(local)
    }

    /// In shared mode, the perf events of all this CPU's slots.
    pub(crate) fn events<'a>(&'a self, local: &'a Local) -> impl Iterator<Item = LocalEvent<'a>> {
        (0..SLOTS).filter_map(|slot| self.event(local, slot))
    }

    /// Keeps `counter` in `slot` of the CPU that it counts on.
    pub(crate) fn set_event(&self, slot: usize, counter: Counter) {
        let cell = &self.of(counter.cpu()).slots[slot].event;
        cell.replace(Some(counter));
    }

    /// Releases the perf event in `slot` of `cpu`, which can sleep.
    pub(crate) fn release_event(&self, cpu: CpuId, slot: usize) {
        self.of(cpu).slots[slot].event.replace(None);
    }

    /// Records that an integrity check has failed, so that other modules' reads fail too.
    pub(crate) fn spoil(&self) {
        if self.spoiled.swap(1, SeqCst) == 0 {
            let slots = self.cpus.iter().flat_map(|(_, cpu)| &cpu.slots);
            slots.for_each(Slot::close);
        }
    }

    /// Runs `edit`, which changes this CPU's counters in more than one step. Meanwhile
    /// [`Self::is_steady`] is false.
    pub(crate) fn editing<R>(&self, local: &Local, edit: impl FnOnce() -> R) -> R {
        let edits = &self.local(local).edits;
        edits.fetch_add(1, Acquire);
        let result = edit();
        edits.fetch_sub(1, Release);
        result
    }

    /// Includes `slot`, whose counter has started, in this CPU's deltas.
    ///
    /// With this CPU's PMU and the counter's number as `direct`, the slot is read from its register.
    /// Otherwise it is read through perf's callback, which only shared mode has.
    pub(crate) fn add_slot(&self, local: &Local, slot: usize, direct: Option<(&Core, u32)>) {
        let counter = direct.and_then(|(core, counter)| {
            let counter = Core::counter_of(slot).unwrap_or(counter);
            core.can_read(local, counter).then_some(counter)
        });
        if let Some(counter) = counter {
            let hot = &self.local(local).slots[slot];
            hot.counter.store(Core::read_number(counter), Relaxed);
        }
        let is_direct = counter.is_some();
        if is_direct || self.mode == Mode::Shared {
            // SAFETY: `can_read` has just decided `is_direct`, and it is false only in shared mode.
            unsafe { self.add_slot_unchecked(local, slot, is_direct) };
        }
    }

    /// # Safety
    ///
    /// If `is_direct` is true, `Hal::can_read` has accepted the counter of `slot` on this CPU. If
    /// it is false, the mode is shared.
    unsafe fn add_slot_unchecked(&self, local: &Local, slot: usize, is_direct: bool) {
        let counters = self.local(local);
        let hot = &counters.slots[slot];
        let by_callback = if is_direct { 0 } else { BY_CALLBACK };
        counters.state.fetch_or((1 | by_callback) << slot, Relaxed);
        let total = self.save_checkpoint(local, slot);
        hot.mark.set(total);
        hot.origin.add(total.wrapping_neg());
        if is_direct {
            hot.open(self.mode);
        }
        // Either this load sees the flag, or `spoil` sets it later and then closes the slot.
        if self.spoiled.load(SeqCst) != 0 {
            hot.close();
        }
    }

    /// Leaves `slot` out of this CPU's deltas. Its events up to now are kept for the next delta.
    pub(crate) fn remove_slot(&self, local: &Local, slot: usize) {
        let counters = self.local(local);
        if !counters.counting().contains(slot) {
            return;
        }
        let hot = &counters.slots[slot];
        hot.close();
        if !self.is_parked(local.cpu()) {
            // SAFETY: This CPU's counting bits include the slot, as was tested above.
            let events = counters.advance(slot, unsafe { self.total(local, slot) });
            counters.cold[slot].leftover.add(events);
            counters.state.fetch_or(LEFTOVER, Relaxed);
        }
        hot.origin.add(hot.mark.get());
        let bits = (1 | BY_CALLBACK) << slot;
        counters.state.fetch_and(!bits, Relaxed);
    }

    /// Runs `action`, and leaves whatever `slot` counts meanwhile out of this CPU's deltas.
    pub(crate) fn leaving_out<R>(
        &self,
        local: &Local,
        slot: usize,
        action: impl FnOnce() -> R,
    ) -> R {
        let counters = self.local(local);
        let (was_counting, is_direct) =
            (counters.counting().contains(slot), counters.is_direct(slot));
        self.editing(local, || {
            self.remove_slot(local, slot);
            let result = action();
            if was_counting {
                // SAFETY: Both bits come from this CPU's state, where `add_slot` had set them.
                unsafe { self.add_slot_unchecked(local, slot, is_direct) };
            }
            result
        })
    }

    /// Removes all of this CPU's slots, because the CPU is about to lose its registers.
    pub(crate) fn pause(&self, local: &Local) {
        let counters = self.local(local);
        let state = counters.state.load(Relaxed);
        counters.paused.fetch_or(state, Relaxed);
        counters.has_charged.store(0, Relaxed);
        for slot in SlotSet(state & COUNTING).iter() {
            self.remove_slot(local, slot);
        }
    }

    /// Whether this CPU has taken deltas since its last [`Self::pause`]. A pause leaves a leftover,
    /// so the first deltas after it are never taken by the fast path, which keeps no such record.
    pub(crate) fn has_charged_since_pause(&self, local: &Local) -> bool {
        self.local(local).has_charged.load(Relaxed) != 0
    }

    /// Adds the slots that [`Self::pause`] removed, once their counters are running again.
    pub(crate) fn resume(&self, local: &Local) {
        let state = self.local(local).paused.swap(0, Relaxed);
        for slot in SlotSet(state & COUNTING).iter() {
            // SAFETY: `pause` copied these bits from this CPU's state, where `add_slot` had set
            // them.
            unsafe { self.add_slot_unchecked(local, slot, state & BY_CALLBACK << slot == 0) };
        }
    }

    /// The present state of this CPU's counting `slot`.
    pub(crate) fn checkpoint_now(&self, local: &Local, slot: usize) -> Checkpoint {
        let hot = &self.local(local).slots[slot % SLOTS];
        Checkpoint {
            carried: self.carried(local, hot),
            total: self.now(local, slot).wrapping_sub(hot.origin.get()),
            time: clock::now(local),
        }
    }

    /// The state that [`Self::save_checkpoint`] last saved.
    pub(crate) fn last_checkpoint(&self, local: &Local, slot: usize) -> Checkpoint {
        self.local(local).cold[slot].checkpoint()
    }

    /// Saves the state of the counting `slot` for the next check to start from. Returns its total.
    pub(crate) fn save_checkpoint(&self, local: &Local, slot: usize) -> u64 {
        let mut checkpoint = self.checkpoint_now(local, slot);
        // Reading the total through perf's callback is itself a carry, which the next check must
        // not take for an overflow.
        checkpoint.carried = self.carried(local, &self.local(local).slots[slot % SLOTS]);
        self.local(local).cold[slot % SLOTS].set_checkpoint(checkpoint);
        checkpoint.total
    }
}
