// SPDX-License-Identifier: GPL-2.0

//! One CPU's registers in raw mode: taking them, running counters on them, and giving them back.

use super::{late_nmi::LateNmiWindow, placement, throttle::Throttle};
use crate::{
    abi::{flaw::Flaw, limits::SLOTS, refusal::Refusal},
    os::{clock, cpu::Local},
    pmu::{
        arch::Core,
        carry::{Carried, Reading},
        driver::Order,
        hal::{CounterSet, Hal, Selectors},
        integrity::{
            checks::{self, Expected, Phase},
            proof::{self, Effort, Proved},
            thresholds::Overflow,
        },
        reading::{counters::Counters, cpu_counters::CpuCounters},
    },
};
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// The current CPU, and the data that its [`RawCpu`] shares with the rest of the module.
pub(super) struct Context<'a> {
    pub(super) local: &'a Local,
    pub(super) counters: &'a Counters,
    pub(super) throttled: &'a [AtomicU32; SLOTS],
}

impl Context<'_> {
    fn cpu(&self) -> &CpuCounters {
        self.counters.local(self.local)
    }

    /// Brings the carry of `slot` up to date, and returns the value of its `counter`.
    fn absorb(&self, core: &Core, slot: usize, counter: u32) -> Reading {
        let reading = core.read(self.local, counter);
        let carry = self.counters.carry(self.local, slot);
        carry.absorb(core.width(counter), reading);
        reading
    }

    /// Returns the value to load for the period of `setting`, and anchors the carry of `slot` at that value.
    fn preload(&self, core: &Core, slot: usize, setting: &Setting) -> Reading {
        let value = core
            .width(setting.counter)
            .preload(setting.throttle.period());
        self.counters.carry(self.local, slot).reloaded(value);
        value
    }
}

/// What has made the CPU look for overflows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Trigger {
    Interrupt,
    Check,
}

/// How a running counter is programmed.
#[derive(Clone, Copy)]
struct Setting {
    counter: u32,
    selector: u64,
    throttle: Throttle,
    /// When the counter's last overflow was handled.
    carried_at: u64,
    /// The counter's selector and value before pmccount used it.
    found: (u64, Reading),
}

/// One CPU's raw state.
#[derive(Default)]
pub(super) struct RawCpu {
    /// The CPU's PMU, and its global registers as they were found.
    taken: Option<(Core, <Core as Hal>::Globals)>,
    /// Whether an overflow interrupt is wired.
    pub(super) has_interrupt: bool,
    /// The CPU is in an idle state or a suspend, and its registers may have been reset.
    is_asleep: bool,
    /// The overflow interrupt is masked, and overflows are ignored, because the CPU was parked.
    is_masked: bool,
    settings: [Option<Setting>; SLOTS],
    late_nmis: LateNmiWindow,
    /// The counters that were last seen past zero with no overflow flag.
    unflagged: CounterSet,
    /// What the overflow handler has found wrong, for the next check to report.
    flaw: Option<Flaw>,
}

impl RawCpu {
    /// This CPU's PMU, once it has been taken.
    pub(super) fn core(&self, context: &Context<'_>) -> Result<Core, Refusal> {
        let absent = Refusal::PmuAbsent(context.local.number());
        self.taken.map(|(core, _)| core).ok_or(absent)
    }

    /// Discovers the PMU, saves its global registers, and sets them for counting.
    pub(super) fn take(&mut self, context: &Context<'_>) -> Result<(), Refusal> {
        let core = Core::discover(context.local)?;
        self.taken = Some((core, core.take(context.local)?));
        core.prepare(context.local);
        Ok(())
    }

    /// Restores the global registers, once every counter has been stopped.
    pub(super) fn give_back(&mut self, context: &Context<'_>) {
        if let Some((core, found)) = self.taken.take() {
            core.give_back(context.local, found);
        }
    }

    fn running(&self) -> impl Iterator<Item = (usize, &Setting)> {
        let slots = self.settings.iter().enumerate();
        slots.filter_map(|(slot, setting)| Some((slot, setting.as_ref()?)))
    }

    fn counter_set(&self) -> CounterSet {
        self.running()
            .fold(0, |set, (_, setting)| set | 1 << setting.counter)
    }

    /// Preloads the counter of `slot` for its period, and starts it.
    fn program(&self, core: &Core, context: &Context<'_>, slot: usize, setting: &Setting) {
        let value = context.preload(core, slot, setting);
        core.load(context.local, setting.counter, setting.selector, value);
        let interrupts = self.has_interrupt && !self.is_masked;
        core.enable(context.local, setting.counter, interrupts);
    }

    /// Finds a counter that can be proved to count, saves its registers, and starts it.
    pub(super) fn start(
        &mut self,
        context: &Context<'_>,
        order: Order,
        period: u64,
    ) -> Result<Proved, Refusal> {
        let (core, local) = (self.core(context)?, context.local);
        let selector = core.selector(order.event, local.number())?;
        let free = core.counters_for(order.event) & !self.counter_set();
        let (counter, proved) = placement::find_counter(&core, local, order, selector, free)?;
        let setting = Setting {
            counter,
            selector,
            throttle: Throttle::new(period, core.longest_period(counter), clock::now(local)),
            carried_at: 0,
            found: (
                core.read_selector(local, counter),
                core.read(local, counter),
            ),
        };
        context.cpu().set_width(order.slot, core.width(counter));
        self.settings[order.slot] = Some(setting);
        self.program(&core, context, order.slot, &setting);
        context
            .counters
            .add_slot(local, order.slot, Some((&core, counter)));
        Ok(proved)
    }

    /// Stops the counter of `slot`, if it is running, and restores its registers.
    pub(super) fn stop(&mut self, context: &Context<'_>, slot: usize) {
        let (Some((core, _)), Some(setting)) = (&self.taken, self.settings[slot].take()) else {
            return;
        };
        let (local, counter) = (context.local, setting.counter);
        core.freeze(local, 1 << counter);
        self.unflagged &= !(1 << counter);
        context.counters.remove_slot(local, slot);
        let wrapped = core.width(counter).has_wrapped(core.read(local, counter));
        self.late_nmis.expect(wrapped.into(), clock::now(local));
        core.load(local, counter, setting.found.0, setting.found.1);
    }

    /// The running counters whose registers have passed zero.
    fn wrapped(&self, core: &Core, context: &Context<'_>) -> CounterSet {
        self.running()
            .map(|(_, setting)| setting.counter)
            .filter(|&counter| {
                core.width(counter)
                    .has_wrapped(core.read(context.local, counter))
            })
            .fold(0, |set, counter| set | 1 << counter)
    }

    /// The running counters that have overflowed.
    fn overflowed(&self, core: &Core, context: &Context<'_>) -> CounterSet {
        match core.overflowed(context.local) {
            Some(flags) => flags & self.counter_set(),
            None => self.wrapped(core, context),
        }
    }

    /// Carries and reloads the counters that have overflowed. Tells whether an interrupt was due.
    pub(super) fn handle_overflows(&mut self, context: &Context<'_>, trigger: Trigger) -> bool {
        let (local, now) = (context.local, clock::now(context.local));
        let Some((core, _)) = self
            .taken
            .as_ref()
            .filter(|_| !self.is_asleep && !self.is_masked)
        else {
            return self.late_nmis.claim(now);
        };
        if self.overflowed(core, context) == 0 {
            core.acknowledge(local, 0);
            // Another NMI handler can clear the flag of an overflow whose own NMI is still to come.
            // That NMI is claimed, once. The counter is not carried, because it looks just like one
            // that has been zeroed, so the next check reports it.
            let unflagged = self.wrapped(core, context) & !self.overflowed(core, context);
            let fresh = unflagged & !core::mem::replace(&mut self.unflagged, unflagged);
            self.late_nmis.expect(fresh.count_ones(), now);
            return trigger == Trigger::Interrupt && self.late_nmis.claim(now);
        }
        // All the counters pause together, so that none counts this handler where another does not.
        let running = core.freeze(local, self.counter_set());
        let overflowed = self.overflowed(core, context);
        for (slot, setting) in self.settings.iter_mut().enumerate() {
            let has_overflowed = |setting: &&mut Setting| overflowed >> setting.counter & 1 != 0;
            let Some(setting) = setting.as_mut().filter(has_overflowed) else {
                continue;
            };
            let counter = setting.counter;
            // The register holds only the skid, the events since the overflow. The carry adds the
            // whole distance from the anchor, which is the rest of the period and then the skid.
            let anchor = context.counters.carry(local, slot).anchor();
            let reading = context.absorb(core, slot, counter);
            let skid = reading.0 & core.width(counter).0;
            if trigger == Trigger::Interrupt {
                let checked_at = context.counters.last_checkpoint(local, slot).time;
                let overflow = Overflow {
                    width: core.width(counter),
                    shortest_wrap: core.shortest_wrap_ns(counter),
                    is_flagged: core.has_overflow_flags(),
                    events: core.width(counter).between(anchor, reading),
                    nanoseconds: now.saturating_sub(checked_at.max(setting.carried_at)),
                    skid: Some(skid),
                };
                self.flaw = self.flaw.or(checks::judge(local, &overflow).err());
            }
            setting.carried_at = now;
            if trigger == Trigger::Interrupt && setting.throttle.interrupted(skid, now) {
                let period = u32::try_from(setting.throttle.period()).unwrap_or(u32::MAX);
                context.throttled[slot].fetch_max(period, Relaxed);
            }
            core.write(local, counter, context.preload(core, slot, setting));
        }
        let count = overflowed.count_ones();
        context.cpu().add_overflows(count);
        // If interrupts can be late, this one may be someone else's, with the overflow's still to
        // come.
        let arrived = trigger == Trigger::Interrupt && !core.interrupts_late();
        self.late_nmis
            .expect(count.saturating_sub(arrived.into()), now);
        core.acknowledge(local, overflowed);
        core.thaw(local, running);
        true
    }

    /// Checks the counters. On an active CPU it then does the overflow handler's work, in case no
    /// interrupt comes.
    pub(super) fn check(&mut self, context: &Context<'_>, phase: Phase) -> Result<(), Flaw> {
        let Some((core, _)) = self.taken.as_ref().filter(|_| !self.is_asleep) else {
            return Ok(());
        };
        let checked = self.running().try_for_each(|(slot, setting)| {
            let expected = Expected {
                slot,
                counter: setting.counter,
                width: core.width(setting.counter),
                selector: setting.selector,
                carried_at: setting.carried_at,
                read: || core.read(context.local, setting.counter),
            };
            checks::check(context.counters, core, context.local, phase, expected)
        });
        if !self.is_masked {
            self.absorb_all(core, context);
            self.handle_overflows(context, Trigger::Check);
        }
        checked.and(self.flaw.map_or(Ok(()), Err))
    }

    /// Checks that each counter still counts.
    pub(super) fn check_progress(
        &mut self,
        context: &Context<'_>,
        effort: Effort,
    ) -> Result<(), Flaw> {
        let Some((core, _)) = self.taken.as_ref().filter(|_| !self.is_asleep) else {
            return Ok(());
        };
        self.running()
            .try_for_each(|(slot, &Setting { counter, .. })| {
                let read = || core.read(context.local, counter);
                proof::check_progress(
                    context.counters,
                    core,
                    context.local,
                    (slot, counter, true),
                    effort,
                    read,
                )
            })
    }

    fn absorb_all(&self, core: &Core, context: &Context<'_>) {
        for (slot, setting) in self.running() {
            context.absorb(core, slot, setting.counter);
        }
    }

    fn program_all(&self, core: &Core, context: &Context<'_>) {
        for (slot, setting) in self.running() {
            self.program(core, context, slot, setting);
        }
    }

    /// Masks the overflow interrupt, and leaves the counters running.
    pub(super) fn mask(&mut self, context: &Context<'_>) {
        let Some((core, _)) = &self.taken else {
            return;
        };
        core.mask_interrupts(context.local, self.counter_set());
        self.is_masked = true;
        // A counter that overflowed just before may have its interrupt on the way.
        let overflows = self.overflowed(core, context).count_ones();
        self.late_nmis.expect(overflows, clock::now(context.local));
    }

    /// Reloads every counter, which drops its overflows from the parked time and unmasks its
    /// interrupt.
    pub(super) fn unmask(&mut self, context: &Context<'_>) {
        (self.is_masked, self.unflagged) = (false, 0);
        if let Some((core, _)) = &self.taken {
            // The counters stop and start together, so that they all miss the same instructions.
            let (local, counters) = (context.local, self.counter_set());
            let running = core.freeze(local, counters);
            self.absorb_all(core, context);
            // The interrupt of a recent overflow may reach the APIC only after the unmasking.
            if core.interrupts_late() {
                let overflows = self.overflowed(core, context).count_ones();
                self.late_nmis.expect(overflows, clock::now(local));
            }
            for (slot, setting) in self.running() {
                let value = context.preload(core, slot, setting);
                core.write(local, setting.counter, value);
            }
            core.acknowledge(local, counters);
            if self.has_interrupt {
                core.unmask_interrupts(local, counters);
            }
            core.thaw(local, running);
        }
    }

    /// Stops the counters and carries them, because the CPU may be about to lose its registers.
    pub(super) fn sleep(&mut self, context: &Context<'_>) {
        let Some((core, _)) = self.taken.as_ref().filter(|_| !self.is_asleep) else {
            return;
        };
        core.freeze(context.local, self.counter_set());
        self.absorb_all(core, context);
        if !self.is_masked {
            let overflowed = self.overflowed(core, context);
            self.late_nmis
                .expect(overflowed.count_ones(), clock::now(context.local));
            core.acknowledge(context.local, overflowed);
        }
        context.counters.pause(context.local);
        self.is_asleep = true;
    }

    /// Programs the PMU again after [`Self::sleep`].
    pub(super) fn wake(&mut self, context: &Context<'_>) {
        if let (Some((core, _)), true) = (&self.taken, core::mem::take(&mut self.is_asleep)) {
            core.prepare(context.local);
            self.program_all(core, context);
            self.unflagged = 0;
            context.counters.resume(context.local);
            if self.is_masked {
                self.mask(context);
            }
        }
    }
}
