// SPDX-License-Identifier: GPL-2.0

//! Intel's and AMD's counters. The two vendors' files find a CPU's registers and event codes. After
//! that, this file programs both in the same way.

mod amd;
mod amd_probe;
mod claim;
mod identity;
mod intel;
mod intel_probe;
mod intel_rules;
mod msr;
mod perfmon;
mod registers;
mod selectors;
mod watchdog;

pub(crate) use claim::{objection_to_raw_mode, Claimed};
pub(crate) use identity::identify;

use crate::{
    abi::{
        encoding::{Encoding, Kind},
        refusal::Refusal,
        register::{Decoded, RegisterName},
    },
    os::{
        cpu::Local,
        nmi,
        perf::{LocalEvent, PerfEvent},
    },
    pmu::{
        carry::{Reading, Width},
        hal::{CounterSet, Hal, Selectors},
    },
};
use msr::{intel::FIXED_VALUES, Msr};
use perfmon::{fixed, lvtpc, selector, Perfmon};
use registers::{cpuid, modify, rdmsr, read_existing, wrmsr};

pub(crate) type Core = Perfmon;

/// In the argument of `rdpmc`: the rest is the number of a fixed counter.
const RDPMC_FIXED: u32 = 1 << 30;

/// The global registers as they were found.
#[derive(Clone, Copy)]
pub(crate) struct Globals {
    control: u64,
    lvtpc: u32,
}

impl Perfmon {
    fn counters_in(&self, counters: CounterSet) -> impl Iterator<Item = u32> {
        (0..self.counters).filter(move |counter| counters >> counter & 1 != 0)
    }

    /// Checks that counter 0 keeps a value and that `rdpmc` sees it. Some hypervisors describe a
    /// PMU and ignore it.
    fn try_counter(&self, local: &Local) -> Result<(), Refusal> {
        let faults = Refusal::PmuFaults(local.number());
        let msr = self.values.of(0);
        let found = rdmsr(local, msr).ok_or(faults)?;
        let pattern = !found & 0xffff | 0x1_0000;
        let accepted = wrmsr(local, msr, pattern);
        let kept = rdmsr(local, msr) == Some(pattern);
        let seen = kept && registers::rdpmc(local, 0) == pattern;
        self.write(local, 0, Reading(found));
        match (accepted, kept, seen) {
            (true, true, true) => Ok(()),
            (true, false, _) => Err(Refusal::PmuKeepsNoValue(local.number())),
            _ => Err(faults),
        }
    }
}

/// x86 needs no table, because `rdpmc` takes a counter's number in a register.
#[derive(Clone, Copy)]
pub(crate) struct NoTable;

#[allow(unsafe_code)]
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
    fn counter_of(_: usize) -> Option<u32> {
        None
    }

    fn read_number(counter: u32) -> u32 {
        let number = counter.checked_sub(fixed::FIRST);
        number.map_or(counter, |number| RDPMC_FIXED | number)
    }

    #[inline(always)]
    unsafe fn read_unchecked(local: &Local, counter: u32) -> Reading {
        Reading(registers::rdpmc(local, counter))
    }

    #[inline(always)]
    unsafe fn read_by_table(local: &Local, _: NoTable, counter: u32) -> Reading {
        Reading(registers::rdpmc(local, counter))
    }

    #[inline(always)]
    fn table() -> NoTable {
        NoTable
    }

    fn can_read(&self, _: &Local, _: u32) -> bool {
        // The exception table recovers from a bad `rdpmc`.
        true
    }

    fn read(&self, local: &Local, counter: u32) -> Reading {
        match self.has_selector(local, counter) {
            true => Reading(registers::rdpmc(local, Self::read_number(counter))),
            false => Reading(0),
        }
    }

    fn read_event(&self, local: &Local, event: LocalEvent<'_>) -> Reading {
        Reading(registers::rdpmc(local, event.rdpmc_index()))
    }

    #[inline(always)]
    fn perf_counter(event: &PerfEvent) -> u32 {
        event.rdpmc_index()
    }

    fn is_plain(&self, event: &PerfEvent) -> bool {
        event.index() < fixed::FIRST + msr::intel::FIXED_COUNTERS
    }

    fn audit_perf_event(&self, event: &PerfEvent, asked: Encoding) -> Result<(), Refusal> {
        let Kind::Raw(code) = asked.kind else {
            return Ok(());
        };
        // perf silently drops the bits that the model lacks, and a `config1` that it has no use for.
        let dropped_bits = code.config() & self.model_bits & !event.config();
        match (event.has_extra_register(), code.config1()) {
            (true, 0) => Err(Refusal::NeedsConfig1(asked)),
            (false, 1..) => Err(Refusal::ReservedBits(asked, event.cpu())),
            _ if dropped_bits != 0 => Err(Refusal::ReservedBits(asked, event.cpu())),
            _ => Ok(()),
        }
    }

    fn perf_selector(event: &PerfEvent) -> u64 {
        event.config()
    }

    fn width(&self, _: u32) -> Width {
        Width::of(self.bits)
    }

    fn longest_period(&self, _: u32) -> u64 {
        self.longest_preload()
    }

    fn interrupts_late(&self) -> bool {
        self.late_nmi
    }

    fn validate(&self, event: Encoding, cpu: u32) -> Result<(), Refusal> {
        self.vet(event, cpu)
    }

    fn selector(&self, event: Encoding, cpu: u32) -> Result<u64, Refusal> {
        self.encode(event, cpu)
    }

    fn can_be_reserved(&self) -> bool {
        self.version < 6
    }

    fn counters_for(&self, event: Encoding) -> CounterSet {
        self.able_counters(event)
    }

    fn take(&self, local: &Local) -> Result<Globals, Refusal> {
        let read = |msr| rdmsr(local, msr).ok_or(Refusal::PmuFaults(local.number()));
        let mut running = self.fixed_control.map_or(Ok(0), read)? != 0;
        for counter in 0..self.counters {
            running |= selector::EN.is_set(read(self.selectors.of(counter))?);
        }
        if running {
            return Err(Refusal::PmuRunning(local.number()));
        }
        self.try_counter(local)?;
        Ok(Globals {
            control: self.global.map_or(Ok(0), |global| read(global.control))?,
            lvtpc: nmi::lvtpc(local),
        })
    }

    fn prepare(&self, local: &Local) {
        nmi::set_lvtpc(local, lvtpc::DELIVER_NMI);
    }

    fn give_back(&self, local: &Local, found: Globals) {
        if let Some(global) = self.global {
            wrmsr(local, global.control, found.control);
        }
        nmi::set_lvtpc(local, found.lvtpc);
    }

    fn load(&self, local: &Local, counter: u32, selector: u64, value: Reading) {
        // A fixed counter has no enable bit but the global one.
        if counter >= fixed::FIRST {
            self.freeze(local, 1 << counter);
        }
        self.write_selector(local, counter, selector & !selector::EN.mask());
        self.write(local, counter, value);
        self.acknowledge(local, 1 << counter);
    }

    fn enable(&self, local: &Local, counter: u32, _interrupt: bool) {
        if counter < fixed::FIRST {
            modify(local, self.selectors.of(counter), 0, selector::EN.mask());
        }
        if let Some(global) = self.global {
            modify(local, global.control, 0, 1 << counter);
        }
    }

    fn mask_interrupts(&self, local: &Local, _: CounterSet) {
        // One write covers every counter, and the selectors keep the values that `status` shows.
        nmi::set_lvtpc(local, lvtpc::DELIVER_NMI | lvtpc::MASKED.mask() as u32);
    }

    fn unmask_interrupts(&self, local: &Local, _: CounterSet) {
        nmi::set_lvtpc(local, lvtpc::DELIVER_NMI);
    }

    fn write(&self, local: &Local, counter: u32, value: Reading) {
        // The legacy register takes the low half and extends its sign, which gives back the whole
        // of any preload that `longest_period` allows.
        match counter.checked_sub(fixed::FIRST) {
            Some(number) => wrmsr(local, FIXED_VALUES.of(number), value.0),
            None if self.full_width_writes => wrmsr(local, self.values.of(counter), value.0),
            None => wrmsr(local, self.values.of(counter), (value.0 as u32).into()),
        };
    }

    fn freeze(&self, local: &Local, counters: CounterSet) -> CounterSet {
        match self.global {
            Some(global) => modify(local, global.control, counters, 0) & counters,
            None => self.counters_in(counters).fold(0, |running, counter| {
                let old = modify(local, self.selectors.of(counter), selector::EN.mask(), 0);
                running | selector::EN.get(old) << counter
            }),
        }
    }

    fn thaw(&self, local: &Local, counters: CounterSet) {
        match self.global {
            Some(global) => _ = modify(local, global.control, 0, counters),
            None => self
                .counters_in(counters)
                .for_each(|counter| self.enable(local, counter, true)),
        }
    }

    fn has_overflow_flags(&self) -> bool {
        self.global.is_some()
    }

    fn overflowed(&self, local: &Local) -> Option<CounterSet> {
        self.global
            .map(|global| read_existing(local, global.status))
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
                return Err(RegisterName(self.selectors.name(), Some(counter)));
            }
        } else if let Some(msr) = self.fixed_control.filter(|_| counter >= fixed::FIRST) {
            let levels = selector::USR.mask() | selector::OS.mask();
            if (self.read_selector(local, counter) ^ selector) & levels != 0 {
                return Err(RegisterName(msr.name(), None));
            }
        }
        match self.global.map(|global| global.control) {
            Some(msr) if read_existing(local, msr) >> counter & 1 == 0 => {
                Err(RegisterName(msr.name(), None))
            }
            _ => Ok(()),
        }
    }

    fn name_of(&self, counter: u32) -> RegisterName {
        match counter.checked_sub(fixed::FIRST) {
            Some(number) => RegisterName(FIXED_VALUES.name(), Some(number)),
            None => RegisterName(self.values.name(), Some(counter)),
        }
    }

    fn decode(&self, local: &Local, show: &mut dyn FnMut(Decoded)) {
        show(Decoded {
            name: RegisterName("LVTPC", None),
            value: nmi::lvtpc(local).into(),
            fields: lvtpc::FIELDS,
        });
        let mut show = |msr: Msr, counter: Option<u32>, fields| {
            if let Some(value) = rdmsr(local, msr.of(counter.unwrap_or(0))) {
                let name = RegisterName(msr.name(), counter);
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
        for number in (0..u64::BITS).filter(|number| self.fixed >> number & 1 != 0) {
            show(FIXED_VALUES, Some(number), &[]);
        }
    }
}
