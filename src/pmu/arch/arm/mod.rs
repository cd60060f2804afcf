// SPDX-License-Identifier: GPL-2.0

//! Arm's counters. `arm64` and `armv7` reach the registers; from there on the two are programmed
//! alike, and every counter is used as one of 32 bits.

#[cfg_attr(CONFIG_ARM64, path = "arm64.rs")]
#[cfg_attr(CONFIG_ARM, path = "armv7.rs")]
mod registers;

mod claim;
mod monitors;

pub(crate) use claim::Claimed;

use super::arm::monitors::{
    pmcr, selector, Monitors, Version, COUNTER_BITS, CPU_CYCLES, CYCLE_COUNTER,
};
use crate::{
    abi::{
        event::{Event, Kind},
        flaw::RegisterName,
        refusal::Refusal,
        register::{Decoded, Field},
    },
    os::{cpu::Local, perf::PerfEvent},
    pmu::{
        carry::{Reading, Width},
        hal::{CounterSet, Hal},
    },
};
use registers::{read, write};
use Register::*;

pub(crate) type Core = Monitors;

const WIDTH: Width = Width::of(32);
const ALL_COUNTERS: CounterSet = u32::MAX as CounterSet;

/// A PMU register. Writing ones to a `Set` or a `Clear` sets or clears those bits, and both read
/// as the bits that are set.
#[derive(Clone, Copy)]
enum Register {
    Control,
    EnableSet,
    EnableClear,
    InterruptSet,
    InterruptClear,
    OverflowClear,
    Selector(u32),
    Value(u32),
}

impl Register {
    fn name(self) -> RegisterName {
        match self {
            Control => RegisterName("PMCR", None),
            EnableSet | EnableClear => RegisterName("PMCNTENSET", None),
            InterruptSet | InterruptClear => RegisterName("PMINTENSET", None),
            OverflowClear => RegisterName("PMOVSR", None),
            Selector(CYCLE_COUNTER) => RegisterName("PMCCFILTR", None),
            Selector(counter) => RegisterName("PMEVTYPER", Some(counter)),
            Value(CYCLE_COUNTER) => RegisterName("PMCCNTR", None),
            Value(counter) => RegisterName("PMEVCNTR", Some(counter)),
        }
    }

    fn fields(self) -> &'static [Field] {
        match self {
            Control => pmcr::FIELDS,
            Selector(CYCLE_COUNTER) => selector::FILTER_FIELDS,
            Selector(_) => selector::FIELDS,
            Value(_) => &[],
            _ => COUNTER_BITS,
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Globals {
    control: u64,
    enabled: CounterSet,
    interrupts: CounterSet,
}

impl Monitors {
    fn has_selector(&self, counter: u32) -> bool {
        counter < self.counters || counter == CYCLE_COUNTER && self.has_filter()
    }
}

impl Hal for Monitors {
    const WIDTH: Option<Width> = Some(WIDTH);
    const RAW_NMI: bool = false;
    const PERF_NMI: bool = cfg!(CONFIG_ARM64_PSEUDO_NMI);
    const FLAGS_NMIS: bool = false;
    const ABSENT_COUNTERS_TRAP: bool = true;

    type Table = registers::Table;
    type Globals = Globals;

    fn discover(local: &Local) -> Result<Self, Refusal> {
        let (version, midr) = registers::identify(local);
        let version = version.ok_or(Refusal::PmuAbsent(local.number()))?;
        Ok(Self {
            version,
            midr,
            counters: pmcr::N.get(read(local, Control)) as u32,
            common_events: registers::common_events(local, version),
            shares_cycles: local.has_sibling(),
        })
    }

    #[inline(always)]
    fn counter_of(slot: usize) -> u32 {
        (slot as u32).checked_sub(1).unwrap_or(CYCLE_COUNTER)
    }

    #[inline(always)]
    fn read(local: &Local, counter: u32) -> Reading {
        Reading(read(local, Value(counter)))
    }

    #[inline(always)]
    fn read_any(local: &Local, table: Self::Table, counter: u32) -> Reading {
        Reading(table.read(local, counter))
    }

    #[inline(always)]
    fn table() -> Self::Table {
        registers::Table::find()
    }

    #[inline(always)]
    fn perf_counter(event: &PerfEvent) -> u32 {
        event.index()
    }

    fn is_plain(&self, _: &PerfEvent) -> bool {
        // perf chains counters only for events that ask for 64 bits.
        true
    }

    fn perf_synonym(&self, event: Event) -> Option<Event> {
        // perf's ARMv7 driver counts `cycles` on PMCCNTR alone, so there could be no second one,
        // not even for `perf stat`.
        let kind = Kind::raw(CPU_CYCLES.into());
        (self.version == Version::V2 && event.kind == Event::CYCLES.kind)
            .then_some(Event { kind, ..event })
    }

    fn perf_selector(event: &PerfEvent) -> u64 {
        event.config_base() as u64
    }

    fn width(&self) -> Width {
        WIDTH
    }

    fn longest_period(&self) -> u64 {
        WIDTH.half()
    }

    fn interrupts_late(&self) -> bool {
        false
    }

    fn suits(&self, counter: u32, event: Event) -> bool {
        self.can_count(counter, event)
    }

    fn selector(&self, event: Event, cpu: u32) -> Result<u64, Refusal> {
        self.encode(event, cpu)
    }

    fn take(&self, local: &Local) -> Result<Globals, Refusal> {
        let found = Globals {
            control: read(local, Control),
            enabled: read(local, EnableSet),
            interrupts: read(local, InterruptSet),
        };
        if pmcr::E.is_set(found.control) && found.enabled != 0 {
            return Err(Refusal::PmuRunning(local.number()));
        }
        Ok(found)
    }

    fn prepare(&self, local: &Local) {
        write(local, EnableClear, ALL_COUNTERS);
        write(local, InterruptClear, ALL_COUNTERS);
        // Every other bit is cleared on purpose: firmware may leave the divider on.
        write(
            local,
            Control,
            pmcr::E.mask() | pmcr::LC.when(cfg!(CONFIG_ARM64)),
        );
    }

    fn give_back(&self, local: &Local, found: Globals) {
        write(local, Control, found.control);
        write(local, EnableSet, found.enabled);
        write(local, InterruptSet, found.interrupts);
    }

    fn read_selector(&self, local: &Local, counter: u32) -> u64 {
        match self.has_selector(counter) {
            true => read(local, Selector(counter)),
            false => 0,
        }
    }

    fn load(&self, local: &Local, counter: u32, selector: u64, value: Reading) {
        write(local, EnableClear, 1 << counter);
        write(local, InterruptClear, 1 << counter);
        if self.has_selector(counter) {
            let event = selector::EVENT.when(counter == CYCLE_COUNTER);
            write(local, Selector(counter), selector & !event);
        }
        write(local, Value(counter), value.0);
        self.acknowledge(local, 1 << counter);
    }

    fn enable(&self, local: &Local, counter: u32, interrupt: bool) {
        // A 64-bit PMCCNTR overflows when all its bits do, so its preload needs the upper half.
        self.write(local, counter, Self::read(local, counter));
        write(local, InterruptSet, u64::from(interrupt) << counter);
        write(local, EnableSet, 1 << counter);
    }

    fn mask_interrupts(&self, local: &Local, counters: CounterSet) {
        write(local, InterruptClear, counters);
    }

    fn write(&self, local: &Local, counter: u32, value: Reading) {
        let upper = if counter == CYCLE_COUNTER {
            !WIDTH.0
        } else {
            0
        };
        write(local, Value(counter), upper | value.0);
    }

    fn freeze(&self, local: &Local, counters: CounterSet) -> CounterSet {
        let running = read(local, EnableSet) & counters;
        write(local, EnableClear, counters);
        running
    }

    fn thaw(&self, local: &Local, counters: CounterSet) {
        write(local, EnableSet, counters);
    }

    fn has_overflow_flags(&self) -> bool {
        true
    }

    fn overflowed(&self, local: &Local) -> Option<CounterSet> {
        Some(read(local, OverflowClear))
    }

    fn acknowledge(&self, local: &Local, counters: CounterSet) {
        write(local, OverflowClear, counters);
    }

    fn verify(&self, local: &Local, counter: u32, selector: u64) -> Result<(), RegisterName> {
        let control = read(local, Control);
        let checked = selector::P.when(self.has_filter())
            | selector::U.when(self.has_filter())
            // A vendor's driver may keep a code of its own, which is not what the register holds.
            | selector::EVENT.when(counter != CYCLE_COUNTER && !selector::UNUSED.is_set(selector));
        let wrong = if !pmcr::E.is_set(control) || pmcr::D.is_set(control) {
            Control
        } else if read(local, EnableSet) >> counter & 1 == 0 {
            EnableSet
        } else if self.has_selector(counter)
            && (read(local, Selector(counter)) ^ selector) & checked != 0
        {
            Selector(counter)
        } else {
            return Ok(());
        };
        Err(wrong.name())
    }

    fn name_of(&self, counter: u32) -> RegisterName {
        Value(counter).name()
    }

    fn decode(&self, local: &Local, show: &mut dyn FnMut(Decoded)) {
        let mut show = |register: Register| {
            show(Decoded {
                name: register.name(),
                value: read(local, register),
                fields: register.fields(),
            })
        };
        [Control, EnableSet, InterruptSet, OverflowClear]
            .into_iter()
            .for_each(&mut show);
        for counter in [CYCLE_COUNTER].into_iter().chain(0..self.counters) {
            if self.has_selector(counter) {
                show(Selector(counter));
            }
            show(Value(counter));
        }
    }
}
