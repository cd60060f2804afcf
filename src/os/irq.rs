// SPDX-License-Identifier: GPL-2.0

//! Arm: the overflow IRQ, which is one PPI for all CPUs or one SPI for each.

use super::{
    bindings,
    cpu::{self, Local, PerCpu},
    device_tree::Irq,
    interrupt::{Handler, Installed},
    rounds,
};
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use kernel::{bindings as crate_bindings, cpu::CpuId, error::to_result, prelude::*, sync::Arc};

/// The overflow interrupts of all CPUs.
///
/// # Invariants
///
/// `ppi`, if any, is requested. A CPU's element of `attached` is 0, or the PPI when that may be enabled
/// on the CPU, or an SPI that is requested with the element's address as its identity.
pub(crate) struct Irqs<H: Handler> {
    ppi: Option<u32>,
    attached: PerCpu<AtomicU32>,
    _handler: Installed<H>,
}

impl<H: Handler> Irqs<H> {
    /// Gets ready to pass interrupts to `handler`, and requests `ppi` if there is one.
    pub(crate) fn new(handler: Arc<H>, ppi: Option<Irq>) -> Result<Self> {
        let mut this = Self {
            ppi: None,
            attached: PerCpu::new(AtomicU32::default)?,
            _handler: Installed::new(handler)?,
        };
        if let Some(irq) = ppi.map(Irq::number) {
            // SAFETY: `drop` frees the interrupt before the handler is uninstalled.
            to_result(unsafe { bindings::pmccount_request_ppi(irq, Some(Self::call_ppi)) })?;
            this.ppi = Some(irq);
        }
        Ok(this)
    }

    /// Requests `spi` for the online `cpu`, unless there is a PPI. [`Self::enable`] follows.
    pub(crate) fn attach(&self, cpu: CpuId, spi: Option<Irq>) -> Result {
        let attached = self.attached.of(cpu);
        let irq = match (self.ppi, spi.map(Irq::number)) {
            (Some(irq), _) => irq,
            (None, Some(irq)) => {
                let flags = crate_bindings::IRQF_PERCPU
                    | crate_bindings::IRQF_NOBALANCING
                    | crate_bindings::IRQF_NO_THREAD;
                // SAFETY: An `Irq` is a mapped interrupt. `detach` frees it before the handler is
                // uninstalled.
                unsafe {
                    to_result(bindings::pmccount_aim_irq(irq, cpu.as_u32()))?;
                    to_result(crate_bindings::request_threaded_irq(
                        irq,
                        Some(Self::call_spi),
                        None,
                        flags as c_ulong,
                        kernel::c_str!("pmccount").as_char_ptr(),
                        attached.as_ptr().cast(),
                    ))?;
                }
                irq
            }
            (None, None) => 0,
        };
        attached.store(irq, Relaxed);
        Ok(())
    }

    /// Turns on this CPU's PPI, if it has one. Tells whether it has any interrupt.
    pub(crate) fn enable(&self, local: &Local) -> bool {
        let irq = self.attached.local(local).load(Relaxed);
        if self.ppi == Some(irq) {
            // SAFETY: The PPI is requested. A type of 0 keeps the trigger as it is described.
            unsafe { crate_bindings::enable_percpu_irq(irq, 0) };
        }
        irq != 0
    }

    /// Undoes [`Self::enable`].
    pub(crate) fn disable(&self, local: &Local) {
        let Some(irq) = self.ppi else {
            return;
        };
        if self.attached.local(local).swap(0, Relaxed) != 0 {
            // SAFETY: `new` requested the PPI.
            unsafe { crate_bindings::disable_percpu_irq(irq) };
        }
    }

    /// Frees the SPI of `cpu`, if it has one.
    pub(crate) fn detach(&self, cpu: CpuId) {
        if self.ppi.is_some() {
            return;
        }
        let attached = self.attached.of(cpu);
        let irq = attached.swap(0, Relaxed);
        if irq != 0 {
            // SAFETY: `attach` requested this SPI with the same identity, and the swap above
            // lets only one caller free it. The call waits for a handler that is running.
            unsafe { crate_bindings::free_irq(irq, attached.as_ptr().cast()) };
        }
    }

    /// # Safety
    ///
    /// Called in a hard interrupt that an `Irqs<H>` has requested.
    unsafe extern "C" fn call_ppi(_: c_int, _: *mut c_void) -> bindings::irqreturn_t {
        // SAFETY: The handler is installed for as long as any interrupt is requested.
        match unsafe { Installed::<H>::call() } {
            true => bindings::IRQ_HANDLED,
            false => bindings::IRQ_NONE,
        }
    }

    /// [`Self::call_ppi`], with the return type that the `kernel` crate's bindings expect.
    ///
    /// # Safety
    ///
    /// As for [`Self::call_ppi`].
    unsafe extern "C" fn call_spi(irq: c_int, id: *mut c_void) -> crate_bindings::irqreturn_t {
        // SAFETY: The caller is a hard interrupt that an `Irqs<H>` has requested. Both return types
        // are `enum irqreturn`.
        unsafe { core::mem::transmute(Self::call_ppi(irq, id)) }
    }
}

impl<H: Handler> Drop for Irqs<H> {
    fn drop(&mut self) {
        cpu::all().for_each(|cpu| self.detach(cpu));
        if let Some(irq) = self.ppi {
            rounds::run_on_each(&|local| self.disable(local));
            // SAFETY: The PPI is requested, and now off on every CPU. Each CPU turned it off
            // itself, so none is in the handler.
            unsafe { bindings::pmccount_free_ppi(irq) };
        }
    }
}
