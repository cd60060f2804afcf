// SPDX-License-Identifier: GPL-2.0

//! Intel's and AMD's counters. `intel` and `amd` find where a CPU's registers are; from there on
//! the two are programmed alike.

mod amd;
mod amd_probe;
mod claim;
mod intel;
mod intel_probe;
mod perfmon;
mod registers;

pub(crate) use claim::Claimed;

use super::x86::perfmon::{lvtpc, selector, Msr, Perfmon};
use crate::{
    abi::{event::Event, flaw::RegisterName, refusal::Refusal, register::Decoded},
    os::{cpu::Local, nmi, perf::PerfEvent},
    pmu::{
        carry::{Reading, Width},
        hal::{CounterSet, Hal},
    },
};
use registers::{cpuid, rdmsr, wrmsr};

pub(crate) type Core = Perfmon;

/// perf numbers Intel's fixed counters from here, as the global registers do.
const FIRST_FIXED: u32 = 32;
/// The fixed counters that are plain ones. The next counts top-down slots, which perf scales.
const PLAIN_FIXED: u32 = 3;

#[derive(Clone, Copy)]
pub(crate) struct Globals {
    control: u64,
    lvtpc: u32,
}

/// Reads a register that [`Hal::take`], or perf, has found to exist.
fn known(local: &Local, address: u32) -> u64 {
    rdmsr(local, address).unwrap_or_default()
}

/// Clears the bits `clear` of a register and sets the bits `set`. Returns the old value.
fn modify(local: &Local, address: u32, clear: u64, set: u64) -> u64 {
    let old = known(local, address);
    wrmsr(local, address, old & !clear | set);
    old
}

impl Perfmon {
    fn members(&self, counters: CounterSet) -> impl Iterator<Item = u32> {
        (0..self.counters).filter(move |counter| counters >> counter & 1 != 0)
    }

    /// Checks that counter 0 keeps a value and that `rdpmc` sees it. Some hypervisors describe a
    /// PMU and ignore it.
    fn try_counter(&self, local: &Local) -> Result<(), Refusal> {
        let faults = Refusal::PmuFaults(local.number());
        let address = self.values.address;
        let found = rdmsr(local, address).ok_or(faults)?;
        let pattern = !found & 0xffff | 0x1_0000;
        let accepted = wrmsr(local, address, pattern);
        let kept = rdmsr(local, address) == Some(pattern);
        let seen = kept && registers::rdpmc(local, 0) == pattern;
        self.write(local, 0, Reading(found));
        match (accepted, kept, seen) {
            (true, true, true) => Ok(()),
            (true, false, _) => Err(Refusal::PmuInert(local.number())),
            _ => Err(faults),
        }
    }
}

/// `rdpmc` takes a counter's number in a register.
#[derive(Clone, Copy)]
pub(crate) struct NoTable;

impl Hal for Perfmon {
    const WIDTH: Option<Width> = None;
    const RAW_NMI: bool = true;
    const PERF_NMI: bool = true;
    const FLAGS_NMIS: bool = true;
    const ABSENT_COUNTERS_TRAP: bool = false;

    type Table = NoTable;
    type Globals = Globals;

    fn discover(local: &Local) -> Result<Self, Refusal> {
        let leaf = cpuid(local, 0);
        let vendor = [leaf.ebx, leaf.edx, leaf.ecx].map(u32::to_le_bytes);
        match vendor.as_flattened() {
            b"GenuineIntel" => intel_probe::discover(local),
            b"AuthenticAMD" | b"HygonGenuine" => amd_probe::discover(local),
            _ => None,
        }
        .ok_or(Refusal::PmuAbsent(local.number()))
    }

    #[inline(always)]
    fn counter_of(slot: usize) -> u32 {
        slot as u32
    }

    #[inline(always)]
    fn read(local: &Local, counter: u32) -> Reading {
        Reading(registers::rdpmc(local, counter))
    }

    #[inline(always)]
    fn read_any(local: &Local, _: NoTable, counter: u32) -> Reading {
        Self::read(local, counter)
    }

    #[inline(always)]
    fn table() -> NoTable {
        NoTable
    }

    #[inline(always)]
    fn perf_counter(event: &PerfEvent) -> u32 {
        event.rdpmc_index()
    }

    fn is_plain(&self, event: &PerfEvent) -> bool {
        event.index() < FIRST_FIXED + PLAIN_FIXED
    }

    fn perf_selector(event: &PerfEvent) -> u64 {
        event.config()
    }

    fn width(&self) -> Width {
        Width::of(self.bits)
    }

    fn longest_period(&self) -> u64 {
        self.longest_preload()
    }

    fn interrupts_late(&self) -> bool {
        self.late_nmi
    }

    fn suits(&self, counter: u32, event: Event) -> bool {
        self.can_count(counter, event)
    }

    fn needs_perf(&self, event: Event) -> bool {
        self.is_special(event)
    }

    fn selector(&self, event: Event, cpu: u32) -> Result<u64, Refusal> {
        self.encode(event, cpu)
    }

    fn take(&self, local: &Local) -> Result<Globals, Refusal> {
        let read = |address| rdmsr(local, address).ok_or(Refusal::PmuFaults(local.number()));
        let mut running = self.fixed_control.map_or(Ok(0), |msr| read(msr.address))? != 0;
        for counter in 0..self.counters {
            running |= selector::EN.is_set(read(self.address(self.selectors, counter))?);
        }
        if running {
            return Err(Refusal::PmuRunning(local.number()));
        }
        self.try_counter(local)?;
        Ok(Globals {
            control: self
                .global
                .map_or(Ok(0), |global| read(global.control.address))?,
            lvtpc: nmi::lvtpc(local),
        })
    }

    fn prepare(&self, local: &Local) {
        nmi::set_lvtpc(local, lvtpc::DELIVER_NMI);
    }

    fn give_back(&self, local: &Local, found: Globals) {
        if let Some(global) = self.global {
            wrmsr(local, global.control.address, found.control);
        }
        nmi::set_lvtpc(local, found.lvtpc);
    }

    fn read_selector(&self, local: &Local, counter: u32) -> u64 {
        known(local, self.address(self.selectors, counter))
    }

    fn load(&self, local: &Local, counter: u32, selector: u64, value: Reading) {
        let stopped = selector & !selector::EN.mask();
        wrmsr(local, self.address(self.selectors, counter), stopped);
        self.write(local, counter, value);
        self.acknowledge(local, 1 << counter);
    }

    fn enable(&self, local: &Local, counter: u32, _interrupt: bool) {
        modify(
            local,
            self.address(self.selectors, counter),
            0,
            selector::EN.mask(),
        );
        if let Some(global) = self.global {
            modify(local, global.control.address, 0, 1 << counter);
        }
    }

    fn mask_interrupts(&self, local: &Local, _: CounterSet) {
        // One write covers every counter, and the selectors keep the values that `status` shows.
        nmi::set_lvtpc(local, lvtpc::DELIVER_NMI | lvtpc::MASKED.mask() as u32);
    }

    fn write(&self, local: &Local, counter: u32, value: Reading) {
        // The legacy register takes the low half and extends its sign, which gives back the whole
        // of any preload that `longest_period` allows.
        let value = if self.full_width_writes {
            value.0
        } else {
            (value.0 as u32).into()
        };
        wrmsr(local, self.address(self.values, counter), value);
    }

    fn freeze(&self, local: &Local, counters: CounterSet) -> CounterSet {
        match self.global {
            Some(global) => modify(local, global.control.address, counters, 0) & counters,
            None => self.members(counters).fold(0, |running, counter| {
                let old = modify(
                    local,
                    self.address(self.selectors, counter),
                    selector::EN.mask(),
                    0,
                );
                running | selector::EN.get(old) << counter
            }),
        }
    }

    fn thaw(&self, local: &Local, counters: CounterSet) {
        match self.global {
            Some(global) => _ = modify(local, global.control.address, 0, counters),
            None => self
                .members(counters)
                .for_each(|counter| self.enable(local, counter, true)),
        }
    }

    fn has_overflow_flags(&self) -> bool {
        self.global.is_some()
    }

    fn overflowed(&self, local: &Local) -> Option<CounterSet> {
        self.global
            .map(|global| known(local, global.status.address))
    }

    fn acknowledge(&self, local: &Local, counters: CounterSet) {
        if let Some(global) = self.global {
            wrmsr(local, global.acknowledge, counters);
        }
        // Intel's APIC masks the entry each time that it delivers the interrupt.
        nmi::set_lvtpc(local, lvtpc::DELIVER_NMI);
    }

    fn verify(&self, local: &Local, counter: u32, selector: u64) -> Result<(), RegisterName> {
        if counter < self.counters {
            let checked =
                self.code_bits | selector::USR.mask() | selector::OS.mask() | selector::EN.mask();
            if (self.read_selector(local, counter) ^ (selector | selector::EN.mask())) & checked
                != 0
            {
                return Err(RegisterName(self.selectors.name, Some(counter)));
            }
        } else if let (Some(fixed), Some(msr)) =
            (counter.checked_sub(FIRST_FIXED), self.fixed_control)
        {
            // Each fixed counter has four bits, and the low two are for kernel and user mode.
            let modes = selector::OS.get(selector) | selector::USR.get(selector) << 1;
            if known(local, msr.address) >> (4 * fixed) & 3 != modes {
                return Err(RegisterName(msr.name, None));
            }
        }
        match self.global.map(|global| global.control) {
            Some(msr) if known(local, msr.address) >> counter & 1 == 0 => {
                Err(RegisterName(msr.name, None))
            }
            _ => Ok(()),
        }
    }

    fn name_of(&self, counter: u32) -> RegisterName {
        match counter.checked_sub(FIRST_FIXED) {
            Some(fixed) => RegisterName("IA32_FIXED_CTR", Some(fixed)),
            None => RegisterName(self.values.name, Some(counter)),
        }
    }

    fn decode(&self, local: &Local, show: &mut dyn FnMut(Decoded)) {
        show(Decoded {
            name: RegisterName("LVTPC", None),
            value: nmi::lvtpc(local).into(),
            fields: lvtpc::FIELDS,
        });
        let mut show = |msr: Msr, counter: Option<u32>, fields| {
            if let Some(value) = rdmsr(local, self.address(msr, counter.unwrap_or(0))) {
                let name = RegisterName(msr.name, counter);
                show(Decoded {
                    name,
                    value,
                    fields,
                });
            }
        };
        let globals = self
            .global
            .iter()
            .flat_map(|global| [global.control, global.status]);
        globals
            .chain(self.fixed_control)
            .for_each(|msr| show(msr, None, &[]));
        for counter in 0..self.counters {
            show(self.selectors, Some(counter), self.selector_fields);
            show(self.values, Some(counter), &[]);
        }
    }
}
