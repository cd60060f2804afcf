// SPDX-License-Identifier: GPL-2.0

//! The driver of raw mode, and its overflow handler.

use super::cpu::{Context, RawCpu, Trigger};
use crate::{
    abi::{columns::SlotSet, encoding::Encoding, flaw::Flaw, limits::SLOTS, refusal::Refusal},
    os::{
        cpu::{self, Local, PerCpu},
        interrupt::Handler,
        rounds::CpuSet,
    },
    pmu::{
        arch::{Claimed, Core},
        driver::{Driver, Order},
        hal::{Claim, Hal},
        integrity::{
            checks::Phase,
            proof::{Effort, Proved},
        },
        reading::counters::Counters,
    },
    sync::try_lock::TryLock,
};
use core::sync::atomic::{
    compiler_fence, AtomicU32,
    Ordering::{Relaxed, SeqCst},
};
use kernel::{cpu::CpuId, prelude::*, sync::Arc};

#[derive(Default)]
struct LockedCpu {
    state: TryLock<RawCpu>,
    /// Nonzero if an NMI has found `state` locked, and left its work to the holder of the lock.
    missed: AtomicU32,
}

/// Every CPU's raw state, which the overflow handler shares with the driver.
struct RawCpus {
    counters: Arc<Counters>,
    cpus: PerCpu<LockedCpu>,
    throttled: [AtomicU32; SLOTS],
}

impl RawCpus {
    fn context<'a>(&'a self, local: &'a Local) -> Context<'a> {
        Context {
            local,
            counters: &self.counters,
            throttled: &self.throttled,
        }
    }

    /// Runs `action` on this CPU's state, and then does the work of any NMI that found the state
    /// locked.
    fn with_state<R>(
        &self,
        local: &Local,
        action: impl FnOnce(&mut RawCpu, &Context<'_>) -> R,
    ) -> Option<R> {
        let (cpu, context) = (self.cpus.local(local), self.context(local));
        self.counters.editing(local, || {
            let result = cpu.state.try_with(|state| action(state, &context));
            compiler_fence(SeqCst);
            while cpu.missed.swap(0, Relaxed) != 0 {
                cpu.state
                    .try_with(|state| state.handle_overflows(&context, Trigger::Interrupt));
                compiler_fence(SeqCst);
            }
            result
        })
    }

    /// The same for an `action` that can be refused.
    fn try_with_state<R>(
        &self,
        local: &Local,
        action: impl FnOnce(&mut RawCpu, &Context<'_>) -> Result<R, Refusal>,
    ) -> Result<R, Refusal> {
        self.with_state(local, action)
            .unwrap_or(Err(Refusal::PmuAbsent(local.number())))
    }
}

impl Handler for RawCpus {
    fn interrupted(&self, local: &Local) -> bool {
        if Core::FLAGS_NMIS {
            self.counters.local(local).nmis.raise();
        }
        let cpu = self.cpus.local(local);
        // On Arm this handler is an IRQ, so an NMI can come between a carry and its register write.
        let served = self.counters.editing(local, || {
            cpu.state
                .try_with(|state| state.handle_overflows(&self.context(local), Trigger::Interrupt))
        });
        served.unwrap_or_else(|| {
            cpu.missed.store(1, Relaxed);
            true
        })
    }
}

/// Owns the PMU, and programs its registers.
pub(crate) struct RawDriver {
    claim: Claimed<RawCpus>,
    cpus: Arc<RawCpus>,
    period: u64,
}

impl RawDriver {
    /// Claims the PMU. `period` is the number of events between overflows, or 0 for the longest.
    #[inline(never)]
    pub(crate) fn new(counters: Arc<Counters>, period: u64) -> Result<Self, Refusal> {
        let cpus = RawCpus {
            counters,
            cpus: PerCpu::new(LockedCpu::default)?,
            throttled: Default::default(),
        };
        let cpus = Arc::new(cpus, GFP_KERNEL)?;
        Ok(Self {
            claim: Claimed::new(cpus.clone())?,
            cpus,
            period,
        })
    }
}

impl Driver for RawDriver {
    fn take(&self, local: &Local) -> Result<(), Refusal> {
        self.cpus.try_with_state(local, RawCpu::take)
    }

    fn attach(&self, cpu: CpuId) -> Result<(), Refusal> {
        self.claim.attach(cpu)
    }

    fn listen(&self, local: &Local) -> Result<(), Refusal> {
        let has_interrupt = self.claim.enable(local);
        if !has_interrupt && self.period != 0 {
            return Err(Refusal::PmuWithoutInterrupt(local.number()));
        }
        self.cpus
            .with_state(local, |state, _| state.has_interrupt = has_interrupt);
        Ok(())
    }

    fn detach(&self, cpu: CpuId) {
        self.claim.detach(cpu);
    }

    fn give_back(&self, local: &Local) {
        self.claim.disable(local);
        self.cpus.with_state(local, RawCpu::give_back);
    }

    fn slots_for(&self, local: &Local, event: Encoding) -> Result<SlotSet, Refusal> {
        let core = self
            .cpus
            .try_with_state(local, |state, context| state.core(context))?;
        core.selector(event, local.number())?;
        let able = core.counters_for(event);
        let suits = |&slot: &usize| Core::counter_of(slot).is_none_or(|own| able >> own & 1 != 0);
        Ok((0..SLOTS).filter(suits).collect())
    }

    fn start(&self, local: &Local, order: Order) -> Result<Proved, Refusal> {
        self.cpus.try_with_state(local, |state, context| {
            state.start(context, order, self.period)
        })
    }

    fn stop(&self, local: &Local, slot: usize) {
        self.cpus
            .with_state(local, |state, context| state.stop(context, slot));
    }

    fn close(&self, _: &CpuSet<'_>, slots: SlotSet) {
        for slot in slots.iter() {
            let is_counting = |cpu| self.cpus.counters.of(cpu).counting().contains(slot);
            if !cpu::all().any(is_counting) {
                self.cpus.throttled[slot].store(0, Relaxed);
            }
        }
    }

    fn check(&self, local: &Local, phase: Phase) -> Result<(), Flaw> {
        let check = |state: &mut RawCpu, context: &Context<'_>| state.check(context, phase);
        self.cpus.with_state(local, check).unwrap_or(Ok(()))
    }

    fn check_progress(&self, local: &Local, effort: Effort) -> Result<(), Flaw> {
        let checked = self.cpus.with_state(local, |state, context| {
            state.check_progress(context, effort)
        });
        checked.unwrap_or(Ok(()))
    }

    fn has_overflow_interrupt(&self, local: &Local) -> bool {
        self.cpus.with_state(local, |state, _| state.has_interrupt) == Some(true)
    }

    fn mask_overflows(&self, local: &Local) {
        self.cpus.with_state(local, RawCpu::mask);
    }

    fn unmask_overflows(&self, local: &Local) {
        self.cpus.with_state(local, RawCpu::unmask);
    }

    fn sleep(&self, local: &Local) {
        self.cpus.with_state(local, RawCpu::sleep);
    }

    fn wake(&self, local: &Local) {
        self.cpus.with_state(local, RawCpu::wake);
    }

    fn throttled(&self, slot: usize) -> Option<u32> {
        Some(self.cpus.throttled[slot].load(Relaxed)).filter(|&period| period != 0)
    }
}
