// SPDX-License-Identifier: GPL-2.0

//! Arm's counters. `arm64.rs` and `armv7.rs` have the instructions that reach the registers, and
//! this file programs both in the same way.

mod access;
#[cfg(CONFIG_ARM64)]
mod arm64;
#[cfg(CONFIG_ARM)]
mod armv7;
mod claim;
mod identity;
mod instructions;
mod monitors;
mod register;

pub(crate) use claim::{objection_to_raw_mode, Claimed};
pub(crate) use identity::identify;

use crate::{
    abi::{
        encoding::{Encoding, Kind, Named},
        refusal::Refusal,
        register::{Decoded, RegisterName},
    },
    os::{
        cpu::Local,
        perf::{LocalEvent, PerfEvent},
    },
    pmu::{
        carry::{Reading, Width, SHORTEST_WRAP_NS, USUAL_WRAP_NS},
        hal::{CounterSet, Hal, Selectors},
    },
};
use access::Registers;
use core::fmt::{self, Display, Formatter};
use monitors::{pmcr, selector, Monitors, Version, CPU_CYCLES, CYCLE_COUNTER};
use register::Register::{self, *};

const NARROW: Width = Width::of(32);
const LONG: Width = Width::of(64);
/// The bit of `config1` that asks perf for 64 bits.
const PERF_LONG: u64 = 1;
const ALL_COUNTERS: CounterSet = u32::MAX as CounterSet;

/// The global registers as they were found.
#[derive(Clone, Copy)]
pub(crate) struct Globals {
    control: u64,
    enabled: CounterSet,
    interrupts: CounterSet,
}

/// One core's PMU.
#[derive(Clone, Copy)]
pub(crate) struct Core {
    monitors: Monitors,
    registers: Registers,
}

impl Display for Core {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.monitors.fmt(f)
    }
}

impl Selectors for Core {
    fn has_selector(&self, local: &Local, counter: u32) -> bool {
        // Without a privilege filter, PMCCNTR's selector reads as zero and ignores writes.
        self.registers.has(local, Value(counter))
    }

    fn read_selector(&self, local: &Local, counter: u32) -> u64 {
        self.registers.read(local, Selector(counter))
    }

    fn write_selector(&self, local: &Local, counter: u32, selector: u64) {
        self.registers.write(local, Selector(counter), selector);
    }

    fn counts_any_loop(&self, counter: u32, selector: u64) -> bool {
        counter == CYCLE_COUNTER || self.monitors.selects_loop_event(selector)
    }

    fn widened_to_kernel(&self, selector: u64) -> Option<u64> {
        let widened = selector & !selector::P.mask() | selector::NSH.mask();
        (self.monitors.has_filter() && selector::P.is_set(selector)).then_some(widened)
    }

    fn switched_to(&self, counter: u32, _: u64, event: Named) -> Option<u64> {
        let code = self.monitors.code_of(event)?;
        let levels = selector::NSH.when(self.monitors.has_filter());
        (counter != CYCLE_COUNTER).then_some(u64::from(code) | levels)
    }
}

#[allow(unsafe_code)]
impl Hal for Core {
    const WIDTH: Option<Width> = if cfg!(CONFIG_ARM) { Some(NARROW) } else { None };
    const RAW_NMI: bool = false;
    const PERF_NMI: bool = cfg!(CONFIG_ARM64_PSEUDO_NMI);
    const FLAGS_NMIS: bool = false;
    const ABSENT_COUNTERS_TRAP: bool = true;

    type Table = instructions::Table;
    type Globals = Globals;

    fn discover(local: &Local) -> Result<Self, Refusal> {
        let (registers, monitors) =
            Registers::discover(local).ok_or(Refusal::PmuAbsent(local.number()))?;
        Ok(Self {
            monitors,
            registers,
        })
    }

    #[inline(always)]
    fn counter_of(slot: usize) -> Option<u32> {
        Some((slot as u32).checked_sub(1).unwrap_or(CYCLE_COUNTER))
    }

    fn read_number(counter: u32) -> u32 {
        counter
    }

    #[inline(always)]
    unsafe fn read_unchecked(local: &Local, counter: u32) -> Reading {
        // SAFETY: The caller guarantees that `can_read` has found this counter on this CPU.
        Reading(unsafe { instructions::read(local, Value(counter)) })
    }

    #[inline(always)]
    unsafe fn read_by_table(local: &Local, table: Self::Table, counter: u32) -> Reading {
        // SAFETY: The caller guarantees that this CPU has a PMU, and that the number is -1, or is
        // one that `can_read` has found or that perf's driver has given to an event of this CPU.
        Reading(unsafe { table.read(local, counter) })
    }

    #[inline(always)]
    fn table() -> Self::Table {
        instructions::Table::find()
    }

    fn can_read(&self, local: &Local, counter: u32) -> bool {
        self.registers.has(local, Value(counter))
    }

    fn read(&self, local: &Local, counter: u32) -> Reading {
        Reading(self.registers.read(local, Value(counter)))
    }

    fn read_event(&self, local: &Local, event: LocalEvent<'_>) -> Reading {
        Reading(self.registers.read_event(local, event))
    }

    #[inline(always)]
    fn perf_counter(event: &PerfEvent) -> u32 {
        event.index()
    }

    fn is_plain(&self, event: &PerfEvent) -> bool {
        // `config1` can ask for 64 bits, for which perf may chain two counters.
        event.config1() == self.perf_config1()
    }

    fn perf_synonym(&self, event: Encoding) -> Option<Encoding> {
        // perf's ARMv7 driver counts `cycles` on PMCCNTR alone, so there could be no second one,
        // not even for `perf stat`.
        let kind = Kind::raw(CPU_CYCLES.into());
        (self.monitors.version == Version::V2 && event.kind == Encoding::CYCLES.kind)
            .then_some(Encoding { kind, ..event })
    }

    fn driver_initcall(&self) -> Option<&'static str> {
        Some(self.monitors.driver_initcall())
    }

    fn perf_selector(event: &PerfEvent) -> u64 {
        event.config_base() as u64
    }

    // On an earlier core only PMCCNTR is long, and perf would chain two counters whenever that was taken.
    fn perf_config1(&self) -> u64 {
        PERF_LONG * u64::from(self.monitors.has_long_counters())
    }

    fn event_width(&self, event: &PerfEvent) -> Width {
        if event.config1() & PERF_LONG != 0 {
            LONG
        } else {
            NARROW
        }
    }

    fn width(&self, counter: u32) -> Width {
        let is_long = counter == CYCLE_COUNTER || self.monitors.has_long_counters();
        if cfg!(CONFIG_ARM64) && is_long {
            LONG
        } else {
            NARROW
        }
    }

    fn shortest_wrap_ns(&self, counter: u32) -> u64 {
        // The cores of ARMv7 are three instructions wide at most.
        if counter == CYCLE_COUNTER || self.monitors.version < Version::V3 {
            USUAL_WRAP_NS
        } else {
            SHORTEST_WRAP_NS
        }
    }

    fn longest_period(&self, counter: u32) -> u64 {
        self.width(counter).half()
    }

    fn interrupts_late(&self) -> bool {
        false
    }

    fn validate(&self, event: Encoding, cpu: u32) -> Result<(), Refusal> {
        self.monitors.vet(event, cpu)
    }

    fn selector(&self, event: Encoding, cpu: u32) -> Result<u64, Refusal> {
        self.monitors.encode(event, cpu)
    }

    fn counters_for(&self, event: Encoding) -> CounterSet {
        self.monitors.able_counters(event)
    }

    fn take(&self, local: &Local) -> Result<Globals, Refusal> {
        let found = Globals {
            control: self.registers.read(local, Control),
            enabled: self.registers.read(local, EnableSet),
            interrupts: self.registers.read(local, InterruptSet),
        };
        if pmcr::E.is_set(found.control) && found.enabled != 0 {
            return Err(Refusal::PmuRunning(local.number()));
        }
        Ok(found)
    }

    fn prepare(&self, local: &Local) {
        self.registers.write(local, EnableClear, ALL_COUNTERS);
        self.registers.write(local, InterruptClear, ALL_COUNTERS);
        // Every other bit is cleared on purpose: firmware may leave the divider on.
        self.registers.write(
            local,
            Control,
            pmcr::E.mask()
                | pmcr::LC.when(cfg!(CONFIG_ARM64))
                | pmcr::LP.when(self.monitors.has_long_counters()),
        );
    }

    fn give_back(&self, local: &Local, found: Globals) {
        self.registers.write(local, Control, found.control);
        self.registers.write(local, EnableSet, found.enabled);
        self.registers.write(local, InterruptSet, found.interrupts);
    }

    fn load(&self, local: &Local, counter: u32, selector: u64, value: Reading) {
        self.registers.write(local, EnableClear, 1 << counter);
        self.registers.write(local, InterruptClear, 1 << counter);
        let event = selector::EVENT.when(counter == CYCLE_COUNTER);
        self.registers
            .write(local, Selector(counter), selector & !event);
        self.registers.write(local, Value(counter), value.0);
        self.acknowledge(local, 1 << counter);
    }

    fn enable(&self, local: &Local, counter: u32, interrupt: bool) {
        self.registers
            .write(local, InterruptSet, u64::from(interrupt) << counter);
        self.registers.write(local, EnableSet, 1 << counter);
    }

    fn mask_interrupts(&self, local: &Local, counters: CounterSet) {
        self.registers.write(local, InterruptClear, counters);
    }

    fn unmask_interrupts(&self, local: &Local, counters: CounterSet) {
        self.registers.write(local, InterruptSet, counters);
    }

    fn write(&self, local: &Local, counter: u32, value: Reading) {
        self.registers.write(local, Value(counter), value.0);
    }

    fn freeze(&self, local: &Local, counters: CounterSet) -> CounterSet {
        let running = self.registers.read(local, EnableSet) & counters;
        self.registers.write(local, EnableClear, counters);
        running
    }

    fn thaw(&self, local: &Local, counters: CounterSet) {
        self.registers.write(local, EnableSet, counters);
    }

    fn has_overflow_flags(&self) -> bool {
        !self.monitors.can_miss_overflow_flags()
    }

    fn overflowed(&self, local: &Local) -> Option<CounterSet> {
        let flags = self.registers.read(local, OverflowClear);
        // Where a flag can be missing, a counter that has left its preload behind has overflowed.
        let unflagged = (0..self.monitors.counters)
            .filter(|_| self.monitors.can_miss_overflow_flags())
            .filter(|&counter| NARROW.has_wrapped(self.read(local, counter)));
        Some(unflagged.fold(flags, |set, counter| set | 1 << counter))
    }

    fn acknowledge(&self, local: &Local, counters: CounterSet) {
        self.registers.write(local, OverflowClear, counters);
    }

    fn verify(&self, local: &Local, counter: u32, selector: u64) -> Result<(), RegisterName> {
        let control = self.registers.read(local, Control);
        let checked = selector::P.when(self.monitors.has_filter())
            | selector::U.when(self.monitors.has_filter())
            // A vendor's driver may keep a code of its own, which is not what the register holds.
            | selector::EVENT.when(counter != CYCLE_COUNTER && !selector::UNUSED.is_set(selector));
        let wrong = if !pmcr::E.is_set(control) || pmcr::D.is_set(control) {
            Control
        } else if self.registers.read(local, EnableSet) >> counter & 1 == 0 {
            EnableSet
        } else if self.registers.has(local, Selector(counter))
            && (self.registers.read(local, Selector(counter)) ^ selector) & checked != 0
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
                value: self.registers.read(local, register),
                fields: register.fields(),
            })
        };
        [Control, EnableSet, InterruptSet, OverflowClear]
            .into_iter()
            .for_each(&mut show);
        for counter in [CYCLE_COUNTER].into_iter().chain(0..self.monitors.counters) {
            if self.registers.has(local, Selector(counter)) {
                show(Selector(counter));
            }
            show(Value(counter));
        }
    }
}
