// SPDX-License-Identifier: GPL-2.0

//! Raw mode: pmccount programs the counters, and carries their overflows itself.

mod bank;
mod late_nmi;
mod throttle;

use super::{
    counters::Counters,
    driver::Driver,
    hal::{Claim, Hal},
    slots::SlotSet,
    Claimed, Core,
};
use crate::{
    abi::{event::Event, flaw::Flaw, limits::SLOTS, refusal::Refusal},
    os::{
        cpu::{self, Local, PerCpu},
        interrupt::Handler,
        power::{self, Power},
    },
    sync::try_lock::TryLock,
};
use bank::{Bank, Context, Source};
use core::sync::atomic::{
    compiler_fence, AtomicU32,
    Ordering::{Relaxed, SeqCst},
};
use kernel::{cpu::CpuId, prelude::*, sync::Arc};

#[derive(Default)]
struct Cpu {
    bank: TryLock<Bank>,
    /// An NMI came while the bank was in use.
    missed: AtomicU32,
}

/// What the interrupt handler and the power notifier share with the driver.
struct Banks {
    counters: Arc<Counters>,
    cpus: PerCpu<Cpu>,
    throttled: [AtomicU32; SLOTS],
}

impl Banks {
    fn context<'a>(&'a self, local: &'a Local) -> Context<'a> {
        Context {
            local,
            counters: &self.counters,
            throttled: &self.throttled,
        }
    }

    /// Runs `action` on this CPU's bank, then does the work of any NMI that found it in use.
    fn with_bank<R>(
        &self,
        local: &Local,
        action: impl FnOnce(&mut Bank, &Context<'_>) -> R,
    ) -> Option<R> {
        let (cpu, context) = (self.cpus.local(local), self.context(local));
        self.counters.editing(local, || {
            let result = cpu.bank.try_with(|bank| action(bank, &context));
            compiler_fence(SeqCst);
            while cpu.missed.swap(0, Relaxed) != 0 {
                cpu.bank
                    .try_with(|bank| bank.serve(&context, Source::Interrupt));
                compiler_fence(SeqCst);
            }
            result
        })
    }

    /// Runs `action` on the bank of the online `cpu`.
    fn on<R: Send>(
        &self,
        cpu: CpuId,
        action: impl FnOnce(&mut Bank, &Context<'_>) -> Result<R, Refusal> + Send,
    ) -> Result<R, Refusal> {
        cpu::run_on(cpu, |local| self.with_bank(local, action))
            .flatten()
            .unwrap_or(Err(Refusal::PmuAbsent(cpu.as_u32())))
    }
}

impl Handler for Banks {
    fn interrupted(&self, local: &Local) -> bool {
        if Core::FLAGS_NMIS {
            self.counters.cpus.local(local).nmis.raise();
        }
        let cpu = self.cpus.local(local);
        // Where this is no NMI, one can come between a carry and the write that goes with it.
        let served = self.counters.editing(local, || {
            cpu.bank
                .try_with(|bank| bank.serve(&self.context(local), Source::Interrupt))
        });
        served.unwrap_or_else(|| {
            cpu.missed.store(1, Relaxed);
            true
        })
    }
}

impl Power for Banks {
    fn sleep(&self, local: &Local) {
        self.with_bank(local, Bank::sleep);
    }

    fn wake(&self, local: &Local) {
        self.with_bank(local, Bank::wake);
    }
}

/// The driver of raw mode.
pub(super) struct Raw {
    claim: Claimed<Banks>,
    _power: power::Registration<Banks>,
    banks: Arc<Banks>,
    period: u64,
}

impl Raw {
    /// Claims the PMU. `period` is the number of events between overflows, or 0 for the most.
    #[inline(never)]
    pub(super) fn new(counters: Arc<Counters>, period: u64) -> Result<Self, Refusal> {
        let banks = Banks {
            counters,
            cpus: PerCpu::new(Cpu::default)?,
            throttled: Default::default(),
        };
        let banks = Arc::new(banks, GFP_KERNEL)?;
        Ok(Self {
            claim: Claimed::new(banks.clone())?,
            _power: power::Registration::new(banks.clone())?,
            banks,
            period,
        })
    }
}

impl Driver for Raw {
    fn enter(&self, cpu: CpuId) -> Result<(), Refusal> {
        self.banks.on(cpu, Bank::take)?;
        let attached = self.claim.attach(cpu).and_then(|interrupts| {
            if !interrupts && self.period != 0 {
                return Err(Refusal::PmuWithoutInterrupt(cpu.as_u32()));
            }
            self.banks.on(cpu, |bank, _| {
                bank.interrupts = interrupts;
                Ok(())
            })
        });
        attached.inspect_err(|_| self.leave(cpu))
    }

    fn leave(&self, cpu: CpuId) {
        self.claim.detach(cpu);
        cpu::run_on(cpu, |local| self.banks.with_bank(local, Bank::give_back));
    }

    fn slots_for(&self, cpu: CpuId, event: Event) -> Result<SlotSet, Refusal> {
        let core = self.banks.on(cpu, |bank, context| bank.core(context))?;
        core.selector(event, cpu.as_u32())?;
        if core.needs_perf(event) {
            return Err(Refusal::NeedsPerf(event));
        }
        Ok((0..SLOTS)
            .filter(|&slot| core.suits(Core::counter_of(slot), event))
            .collect())
    }

    fn start(&self, cpu: CpuId, slot: usize, event: Event) -> Result<(), Refusal> {
        self.banks.on(cpu, |bank, context| {
            bank.start(context, slot, event, self.period)
        })
    }

    fn stop(&self, cpu: CpuId, slot: usize) {
        cpu::run_on(cpu, |local| {
            self.banks
                .with_bank(local, |bank, context| bank.stop(context, slot))
        });
        if self
            .banks
            .counters
            .cpus
            .iter()
            .all(|(_, cpu)| !cpu.active().contains(slot))
        {
            self.banks.throttled[slot].store(0, Relaxed);
        }
    }

    fn audit(&self, local: &Local) -> Result<(), Flaw> {
        self.banks.with_bank(local, Bank::audit).unwrap_or(Ok(()))
    }

    fn throttled(&self, slot: usize) -> Option<u32> {
        Some(self.banks.throttled[slot].load(Relaxed)).filter(|&period| period != 0)
    }
}
