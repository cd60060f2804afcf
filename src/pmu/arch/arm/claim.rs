// SPDX-License-Identifier: GPL-2.0

//! Taking an Arm PMU, which is possible only where perf's driver has not.

use super::{access::Registers, monitors::is_cpu_pmu};
use crate::{
    abi::refusal::Refusal,
    errors::failed_to,
    os::{
        cpu::{self, Local, PerCpu},
        device_tree::{self, Irq},
        interrupt::Handler,
        irq::Irqs,
        perf,
    },
    pmu::hal::Claim,
};
use kernel::{cpu::CpuId, prelude::*, sync::Arc};

/// Why `auto` should not choose raw mode although it might work. Arm has no such reason.
pub(crate) fn objection_to_raw_mode() -> Option<Refusal> {
    None
}

/// The refusal for a PMU that perf's driver has taken. One that pmccount does not know, such as
/// Apple's, could not be used without the driver either.
fn held_by_driver() -> Refusal {
    cpu::run_here(|local| match Registers::discover(local) {
        Some((_, monitors)) => Refusal::HeldByDriver(monitors.driver_initcall()),
        None => Refusal::HeldByPerf,
    })
}

/// The PMU's overflow interrupts: one PPI for all CPUs, an SPI for each, or none.
pub(crate) struct Claimed<H: Handler> {
    irqs: Irqs<H>,
    spis: PerCpu<Option<Irq>>,
}

fn refusal_for(error: Error) -> Refusal {
    match error == EBUSY {
        true => held_by_driver(),
        false => failed_to("give up the overflow interrupt")(error),
    }
}

impl<H: Handler> Claim<H> for Claimed<H> {
    fn new(handler: Arc<H>) -> Result<Self, Refusal> {
        if perf::is_able()? {
            return Err(held_by_driver());
        }
        // With ACPI firmware no interrupt is found, and the tick carries the counters instead.
        let mut ppi = None;
        let mut spis = PerCpu::new(|| None)?;
        device_tree::interrupts(is_cpu_pmu, |irq, cpu| match cpu {
            Some(cpu) => *spis.of_mut(cpu) = Some(irq),
            None => ppi = ppi.or(Some(irq)),
        });
        let irqs = Irqs::new(handler, ppi).map_err(refusal_for)?;
        Ok(Self { irqs, spis })
    }

    fn attach(&self, cpu: CpuId) -> Result<(), Refusal> {
        self.irqs
            .attach(cpu, *self.spis.of(cpu))
            .map_err(refusal_for)
    }

    fn enable(&self, local: &Local) -> bool {
        self.irqs.enable(local)
    }

    fn disable(&self, local: &Local) {
        self.irqs.disable(local);
    }

    fn detach(&self, cpu: CpuId) {
        self.irqs.detach(cpu);
    }
}
