// SPDX-License-Identifier: GPL-2.0

//! The driver of shared mode.

use crate::{
    abi::{
        columns::SlotSet,
        encoding::{Encoding, Kind, Named},
        flaw::Flaw,
        limits::SLOTS,
        refusal::Refusal,
    },
    os::{
        cpu::{self, Local, PerCpu},
        perf::{self, Counter, LocalEvent},
        release::SetOnce,
        rounds::CpuSet,
    },
    pmu::{
        arch::Core,
        carry::{Carried, Reading, Width},
        driver::{Driver, Order},
        first_refusal::try_in_parallel,
        hal::{CounterSet, Hal},
        integrity::{
            checks::{self, Expected, Phase},
            proof::{self, Effort, Failure, Proved},
        },
        reading::counters::Counters,
    },
    sync::try_lock::TryLock,
};
use kernel::{cpu::CpuId, prelude::*, sync::Arc};

/// Whether a parked CPU's overflow interrupts are masked. Arm has a mask bit for each counter. On
/// x86 the bit is in a selector that perf owns, and a 48-bit counter takes hours to overflow.
const MASKS_OVERFLOWS: bool = cfg!(any(CONFIG_ARM64, CONFIG_ARM));

/// Whether perf's driver stops its counters before the CPU loses power, and restarts them after.
/// The Arm driver does, in a notifier that runs before pmccount's. The x86 drivers do neither.
const PERF_RESTORES_COUNTERS: bool = cfg!(any(CONFIG_ARM64, CONFIG_ARM));

/// Asks perf for the counters, and checks that they stay as perf programmed them.
pub(crate) struct SharedDriver {
    #[cfg(CONFIG_X86)]
    _nmi: crate::os::nmi::Nmi<Counters>,
    counters: Arc<Counters>,
    /// Each CPU's PMU, unless it is of a kind that only perf knows.
    cores: PerCpu<SetOnce<Core>>,
    /// The counters of each CPU that have been proved to count.
    proved: PerCpu<TryLock<CounterSet>>,
    fast_read: bool,
    /// What [`perf::is_lent_to_guests`] has said. Only if it was sure that KVM does not lend the PMU can the
    /// events include guests, since they would otherwise keep any from starting.
    is_lent: Option<bool>,
}

impl SharedDriver {
    /// Without `fast_read`, every read goes through perf's callback.
    pub(crate) fn new(counters: Arc<Counters>, fast_read: bool) -> Result<Self, Refusal> {
        Ok(Self {
            #[cfg(CONFIG_X86)]
            _nmi: super::nmi::flag_nmis(counters.clone())?,
            counters,
            cores: PerCpu::new(SetOnce::new)?,
            proved: PerCpu::new(TryLock::default)?,
            fast_read,
            is_lent: perf::is_lent_to_guests(),
        })
    }

    fn core(&self, local: &Local) -> Option<Core> {
        self.cores.local(local).copy()
    }

    fn core_of(&self, cpu: CpuId) -> Option<Core> {
        self.cores.of(cpu).copy()
    }

    /// Whether the count from the register lies between two counts from perf's callback.
    fn agrees_with_perf(core: &Core, local: &Local, event: LocalEvent<'_>) -> bool {
        let before = event.read_by_callback();
        let read = || core.read_event(local, event);
        let direct = event.total(core.event_width(&event), Core::PERF_NMI, read);
        (before..=event.read_by_callback()).contains(&direct)
    }

    /// Notes that the counter of `event` is being proved, and tells whether it has been before.
    fn mark_as_proved(&self, local: &Local, event: LocalEvent<'_>) -> bool {
        let bit = 1u64.wrapping_shl(event.index());
        let mark = |proved: &mut CounterSet| core::mem::replace(proved, *proved | bit) & bit != 0;
        self.proved.local(local).try_with(mark) == Some(true)
    }

    /// Proves an event whose register pmccount can't read, as far as perf's callback allows.
    fn prove_by_callback(event: LocalEvent<'_>, asked: Encoding) -> Result<Proved, Failure> {
        let is_loop_event = matches!(asked.kind, Kind::Named(Named::Cycles | Named::Instructions));
        if !is_loop_event || !asked.privilege.in_kernel() {
            return Ok(Proved::NotTheEvent);
        }
        let counts = proof::advances(|| Reading(event.read_by_callback()));
        counts.then_some(Proved::Event).ok_or(Failure::Event)
    }

    /// Checks the event that perf has just started for `order`, and adds its slot to the deltas.
    fn admit(&self, local: &Local, order: Order) -> Result<Proved, Refusal> {
        let event = self.counters.event(local, order.slot);
        let event = event.filter(|event| event.is_active());
        let event = event.ok_or(Refusal::CountersTaken(order.event, local.number()))?;
        let mut width = Width::of(32);
        if let Some(core) = self.core(local) {
            core.audit_perf_event(&event, order.event)?;
            width = core.event_width(&event);
        }
        self.counters.local(local).set_width(order.slot, width);
        let core = self.core(local).filter(|core| core.is_plain(&event));
        let proof = match &core {
            Some(core) => {
                proof::prove(core, local, event.index(), || core.read_event(local, event))
            }
            None => Self::prove_by_callback(event, order.event),
        };
        let proved = proof.map_err(|failure| failure.refusal(local, order.event))?;
        self.mark_as_proved(local, event);
        let direct =
            core.filter(|core| self.fast_read && Self::agrees_with_perf(core, local, event));
        let direct = direct.as_ref().map(|core| (core, event.index()));
        self.counters.add_slot(local, order.slot, direct);
        Ok(proved)
    }

    /// Asks perf for the event of `order` on `cpu`, in the form that takes least from other tools.
    fn open_on(&self, cpu: CpuId, order: Order) -> Result<(), Refusal> {
        let core = self.core_of(cpu);
        let config1 = core.map_or(0, |core| core.perf_config1());
        let start = |event| Counter::start(cpu, event, config1, self.is_lent != Some(false));
        let synonym = core.and_then(|core| start(core.perf_synonym(order.event)?).ok());
        if let Some(counter) = synonym.filter(|counter| counter.index().is_some()) {
            self.counters.set_event(order.slot, counter);
            if cpu::run_on(cpu, |local| self.counts(local, order.slot)) == Some(true) {
                return Ok(());
            }
            self.counters.release_event(cpu, order.slot);
        }
        let counter = start(order.event).map_err(|error| self.explain(error, cpu, order.event))?;
        self.counters.set_event(order.slot, counter);
        Ok(())
    }

    /// Whether the event in `slot`, which is not yet part of the deltas, passes its proof.
    fn counts(&self, local: &Local, slot: usize) -> bool {
        let (Some(core), Some(event)) = (self.core(local), self.counters.event(local, slot)) else {
            return false;
        };
        event.is_active()
            && proof::prove(&core, local, event.index(), || {
                core.read_event(local, event)
            })
            .is_ok()
    }

    /// Has perf's driver stop all of pmccount's counters on this CPU, or reprogram and start them.
    fn set_running(&self, local: &Local, running: bool) {
        for event in self.counters.events(local) {
            event.set_running(running);
        }
    }

    /// Turns the error from creating a perf event into a refusal that names the cause.
    fn explain(&self, error: Error, cpu: CpuId, event: Encoding) -> Refusal {
        let number = cpu.as_u32();
        if error == ENOMEM {
            Refusal::NoMemory
        } else if error == EBUSY {
            Refusal::CountersTaken(event, number)
        } else if error == EINVAL && !matches!(event.kind, Kind::Raw(_)) {
            // perf's tables give this error for a generic event that makes no sense on the model.
            Refusal::Unsupported(event, number)
        } else if error != ENOENT {
            Refusal::PerfRefused(event, number, error.to_errno())
        } else if Counter::trial(cpu).is_ok() {
            Refusal::Unsupported(event, number)
        } else if let Some(core) = self.core_of(cpu) {
            match core
                .driver_initcall()
                .filter(|_| perf::is_able() == Ok(true))
            {
                Some(initcall) => Refusal::PartialPerfDriver(number, initcall),
                None => Refusal::NoPerfDriver(number),
            }
        } else {
            Refusal::PmuAbsent(number)
        }
    }
}

impl Driver for SharedDriver {
    fn take(&self, local: &Local) -> Result<(), Refusal> {
        if let Ok(core) = Core::discover(local) {
            self.cores.local(local).populate(core);
        }
        Ok(())
    }

    fn slots_for(&self, local: &Local, event: Encoding) -> Result<SlotSet, Refusal> {
        if let Some(core) = self.core(local) {
            core.validate(event, local.number())?;
        }
        Ok((0..SLOTS).collect())
    }

    fn open(
        &self,
        cpus: &CpuSet<'_>,
        order_of: &(dyn Fn(CpuId) -> Option<Order> + Sync),
    ) -> Result<(), Refusal> {
        try_in_parallel(cpus, &|cpu| {
            order_of(cpu).map_or(Ok(()), |order| self.open_on(cpu, order))
        })
    }

    fn start(&self, local: &Local, order: Order) -> Result<Proved, Refusal> {
        self.counters.editing(local, || self.admit(local, order))
    }

    fn stop(&self, local: &Local, slot: usize) {
        self.counters
            .editing(local, || self.counters.remove_slot(local, slot));
    }

    fn close(&self, cpus: &CpuSet<'_>, slots: SlotSet) {
        cpus.in_parallel(&|cpu| {
            for slot in slots.iter() {
                self.counters.release_event(cpu, slot);
            }
        });
    }

    fn misses_guests(&self, has_kvm: bool) -> bool {
        self.is_lent != Some(false) && !perf::is_lent_to_guests().unwrap_or(!has_kvm)
    }

    fn check(&self, local: &Local, phase: Phase) -> Result<(), Flaw> {
        let core = self.core(local);
        for slot in self.counters.local(local).counting().iter() {
            let event = self.counters.event(local, slot);
            let event = event
                .filter(|event| event.is_active())
                .ok_or(Flaw::Evicted(local.number()))?;
            if let Some(core) = core.as_ref().filter(|core| core.is_plain(&event)) {
                let expected = Expected {
                    slot,
                    counter: event.index(),
                    width: core.event_width(&event),
                    selector: Core::perf_selector(&event),
                    carried_at: 0,
                    read: || core.read_event(local, event),
                };
                checks::check(&self.counters, core, local, phase, expected)?;
            }
            // This carries the counter on a board where perf gets no overflow interrupt.
            if phase != Phase::Parked {
                self.counters.read_by_callback(local, slot);
            }
        }
        Ok(())
    }

    fn check_progress(&self, local: &Local, effort: Effort) -> Result<(), Flaw> {
        let Some(core) = self.core(local) else {
            return Ok(());
        };
        self.counters
            .local(local)
            .counting()
            .iter()
            .try_for_each(|slot| {
                let event = self.counters.event(local, slot);
                let Some(event) = event.filter(|event| event.is_running() && core.is_plain(event))
                else {
                    return Ok(());
                };
                let place = (slot, event.index(), self.mark_as_proved(local, event));
                let read = || core.read_event(local, event);
                proof::check_progress(&self.counters, &core, local, place, effort, read)
            })
    }

    fn has_overflow_interrupt(&self, local: &Local) -> bool {
        let mut events = self.counters.events(local);
        events.all(|event| event.has_overflow_interrupt())
    }

    fn mask_overflows(&self, local: &Local) {
        if let Some(core) = self.core(local).filter(|_| MASKS_OVERFLOWS) {
            let events = self.counters.events(local);
            let counters = events
                .filter(|event| event.is_active())
                .fold(0, |set, event| set | 1u64.wrapping_shl(event.index()));
            core.mask_interrupts(local, counters);
        }
    }

    fn unmask_overflows(&self, local: &Local) {
        // Restarting an event clears its overflow flag, preloads its counter and enables its
        // interrupt.
        if MASKS_OVERFLOWS {
            self.counters.editing(local, || {
                self.set_running(local, false);
                self.set_running(local, true);
            });
        }
    }

    fn sleep(&self, local: &Local) {
        // Until `wake`, the registers hold nothing that another module's read could use.
        self.counters.editing(local, || {
            if !PERF_RESTORES_COUNTERS {
                self.set_running(local, false);
            }
            self.counters.pause(local);
        });
    }

    fn wake(&self, local: &Local) {
        self.counters.editing(local, || {
            if !PERF_RESTORES_COUNTERS {
                self.set_running(local, true);
            }
            self.counters.resume(local);
        });
        // perf has just enabled the interrupts of all its counters.
        if self.counters.is_parked(local.cpu()) {
            self.mask_overflows(local);
        }
    }
}
