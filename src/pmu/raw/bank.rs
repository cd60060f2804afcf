// SPDX-License-Identifier: GPL-2.0

//! One CPU's registers in raw mode: taking them, running counters on them, and giving them back.

use super::{late_nmi::LateNmiWindow, throttle::Throttle};
use crate::{
    abi::{event::Event, flaw::Flaw, limits::SLOTS, refusal::Refusal},
    os::{clock, cpu::Local},
    pmu::{
        audit::{self, Expected},
        carry::Reading,
        counters::{Counters, CpuCounters},
        hal::{CounterSet, Hal},
        Core,
    },
};
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// What a bank works on.
pub(super) struct Context<'a> {
    pub(super) local: &'a Local,
    pub(super) counters: &'a Counters,
    pub(super) throttled: &'a [AtomicU32; SLOTS],
}

impl Context<'_> {
    fn cpu(&self) -> &CpuCounters {
        self.counters.cpus.local(self.local)
    }

    fn read(&self, slot: usize) -> Reading {
        Core::read(self.local, Core::counter_of(slot))
    }

    /// Brings the carry of `slot` up to date, and gives the counter's value.
    fn absorb(&self, slot: usize) -> Reading {
        let reading = self.read(slot);
        self.cpu().slots[slot]
            .carry
            .absorb(self.cpu().width(), reading);
        reading
    }

    /// Gives the value to load for `period`, and has the carry of `slot` go on from it.
    fn preload(&self, slot: usize, period: u64) -> Reading {
        let value = self.cpu().width().preload(period);
        self.cpu().slots[slot].carry.reloaded(value);
        value
    }
}

/// Why overflows are being looked for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Source {
    Interrupt,
    Tick,
}

/// A running counter.
#[derive(Clone, Copy)]
struct Setting {
    selector: u64,
    throttle: Throttle,
    /// Its selector and value before pmccount used it.
    found: (u64, Reading),
}

#[derive(Default)]
pub(super) struct Bank {
    taken: Option<(Core, <Core as Hal>::Globals)>,
    /// Whether an overflow interrupt is wired.
    pub(super) interrupts: bool,
    asleep: bool,
    settings: [Option<Setting>; SLOTS],
    stragglers: LateNmiWindow,
}

impl Bank {
    pub(super) fn core(&self, context: &Context<'_>) -> Result<Core, Refusal> {
        let absent = Refusal::PmuAbsent(context.local.number());
        self.taken.map(|(core, _)| core).ok_or(absent)
    }

    pub(super) fn take(&mut self, context: &Context<'_>) -> Result<(), Refusal> {
        let core = Core::discover(context.local)?;
        self.taken = Some((core, core.take(context.local)?));
        context.cpu().set_width(core.width());
        core.prepare(context.local);
        Ok(())
    }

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
            .fold(0, |set, (slot, _)| set | 1 << Core::counter_of(slot))
    }

    fn program(&self, core: &Core, context: &Context<'_>, slot: usize, setting: &Setting) {
        let value = context.preload(slot, setting.throttle.period());
        core.load(
            context.local,
            Core::counter_of(slot),
            setting.selector,
            value,
        );
        core.enable(context.local, Core::counter_of(slot), self.interrupts);
    }

    pub(super) fn start(
        &mut self,
        context: &Context<'_>,
        slot: usize,
        event: Event,
        period: u64,
    ) -> Result<(), Refusal> {
        let (core, local, counter) = (self.core(context)?, context.local, Core::counter_of(slot));
        if !core.suits(counter, event) {
            return Err(Refusal::CountersTaken(event, local.number()));
        }
        let setting = Setting {
            selector: core.selector(event, local.number())?,
            throttle: Throttle::new(period, core.longest_period(), clock::now(local)),
            found: (core.read_selector(local, counter), context.read(slot)),
        };
        self.settings[slot] = Some(setting);
        self.program(&core, context, slot, &setting);
        context.counters.activate(local, slot, true);
        Ok(())
    }

    pub(super) fn stop(&mut self, context: &Context<'_>, slot: usize) {
        let (Some((core, _)), Some(setting)) = (&self.taken, self.settings[slot].take()) else {
            return;
        };
        let (local, counter) = (context.local, Core::counter_of(slot));
        core.freeze(local, 1 << counter);
        context.counters.deactivate(local, slot);
        let wrapped = core.width().has_wrapped(context.read(slot));
        self.stragglers.expect(wrapped.into(), clock::now(local));
        core.load(local, counter, setting.found.0, setting.found.1);
    }

    /// The running counters that have overflowed.
    fn overflowed(&self, core: &Core, context: &Context<'_>) -> CounterSet {
        match core.overflowed(context.local) {
            Some(flags) => flags & self.counter_set(),
            None => self
                .running()
                .filter(|&(slot, _)| core.width().has_wrapped(context.read(slot)))
                .fold(0, |set, (slot, _)| set | 1 << Core::counter_of(slot)),
        }
    }

    /// Carries and reloads the counters that have overflowed. Tells if an interrupt was due.
    pub(super) fn serve(&mut self, context: &Context<'_>, source: Source) -> bool {
        let (local, now) = (context.local, clock::now(context.local));
        let Some((core, _)) = self.taken.as_ref().filter(|_| !self.asleep) else {
            return self.stragglers.claim(now);
        };
        if self.overflowed(core, context) == 0 {
            core.acknowledge(local, 0);
            return source == Source::Interrupt && self.stragglers.claim(now);
        }
        // All the counters pause together, so that none counts this handler where another does not.
        let running = core.freeze(local, self.counter_set());
        let overflowed = self.overflowed(core, context);
        for (slot, setting) in self.settings.iter_mut().enumerate() {
            let counter = Core::counter_of(slot);
            let Some(setting) = setting.as_mut().filter(|_| overflowed >> counter & 1 != 0) else {
                continue;
            };
            // What is carried is the distance that the counter has gone: the period, and the skid
            // after the wrap. The value in the register is the skid alone.
            let skid = context.absorb(slot).0 & core.width().0;
            if source == Source::Interrupt && setting.throttle.interrupted(skid, now) {
                let period = u32::try_from(setting.throttle.period()).unwrap_or(u32::MAX);
                context.throttled[slot].fetch_max(period, Relaxed);
            }
            core.write(
                local,
                counter,
                context.preload(slot, setting.throttle.period()),
            );
        }
        let count = overflowed.count_ones();
        context.cpu().add_overflows(count);
        // A late interrupt may be this one's own, if someone else's has brought the handler here.
        let arrived = source == Source::Interrupt && !core.interrupts_late();
        self.stragglers
            .expect(count.saturating_sub(arrived.into()), now);
        core.acknowledge(local, overflowed);
        core.thaw(local, running);
        true
    }

    fn check(&self, core: &Core, context: &Context<'_>) -> Result<(), Flaw> {
        self.running().try_for_each(|(slot, setting)| {
            let expected = Expected {
                slot,
                counter: Core::counter_of(slot),
                selector: setting.selector,
                read: || context.read(slot),
            };
            audit::check(context.counters, core, context.local, expected)
        })
    }

    /// Checks the counters, and does the handler's work in case no interrupt comes.
    pub(super) fn audit(&mut self, context: &Context<'_>) -> Result<(), Flaw> {
        let Some((core, _)) = self.taken.as_ref().filter(|_| !self.asleep) else {
            return Ok(());
        };
        let verdict = self.check(core, context);
        self.running()
            .for_each(|(slot, _)| _ = context.absorb(slot));
        self.serve(context, Source::Tick);
        verdict
    }

    pub(super) fn sleep(&mut self, context: &Context<'_>) {
        let Some((core, _)) = self.taken.as_ref().filter(|_| !self.asleep) else {
            return;
        };
        core.freeze(context.local, self.counter_set());
        let overflowed = self.overflowed(core, context);
        self.running()
            .for_each(|(slot, _)| _ = context.absorb(slot));
        self.stragglers
            .expect(overflowed.count_ones(), clock::now(context.local));
        core.acknowledge(context.local, overflowed);
        context.counters.pause(context.local);
        self.asleep = true;
    }

    pub(super) fn wake(&mut self, context: &Context<'_>) {
        if let (Some((core, _)), true) = (&self.taken, core::mem::take(&mut self.asleep)) {
            core.prepare(context.local);
            for (slot, setting) in self.running() {
                self.program(core, context, slot, setting);
            }
            context.counters.resume(context.local);
        }
    }
}
