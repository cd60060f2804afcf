// SPDX-License-Identifier: GPL-2.0

//! Intel's architectural performance monitoring (Intel SDM vol. 3B, "Performance Monitoring";
//! addresses from vol. 4, "Architectural MSRs").

use super::cores::EXTRA_REGISTERS;
use super::counter::{select, Event, Program};
use super::model::OddCpus;
use super::state::{only, require, Fault, Leaf, Registers, State, FIRST_FIXED};

const CPUID_1_ECX_PDCM: u32 = 1 << 15;
const CPUID_7_EDX_TSX_FORCE_ABORT: u32 = 1 << 13;
const CPUID_7_EDX_HYBRID: u32 = 1 << 15;
const CPUID_A_EDX_ANY_THREAD_DEPRECATED: u32 = 1 << 15;
// The type of core, above a native model ID of 1.
const CPUID_1A_EAX_BIG_CORE: u32 = 0x4000_0001;
const CPUID_1A_EAX_SMALL_CORE: u32 = 0x2000_0001;
const CAPABILITY_FULL_WIDTH_WRITES: u64 = 1 << 13;
const CAPABILITY_METRICS: u64 = 1 << 15;
const RDPMC_METRICS: u32 = 1 << 29;
const RDPMC_FIXED: u32 = 1 << 30;

const SELECT_PIN_CONTROL: u64 = 1 << 19;
const SELECT_ANY_THREAD: u64 = 1 << 21;

// Each fixed counter has four bits in IA32_FIXED_CTR_CTRL.
const FIXED_KERNEL: u64 = 1 << 0;
const FIXED_USER: u64 = 1 << 1;
const FIXED_ANY_THREAD: u64 = 1 << 2;
const FIXED_INTERRUPT: u64 = 1 << 3;

const REFERENCE_CYCLES: Event = Event::PerInstruction(3);
/// Top-down slots, of which a cycle has six.
const SLOTS: Event = Event::PerInstruction(12);
const FIXED_EVENTS: [Event; 4] = [Event::Instructions, Event::CYCLES, REFERENCE_CYCLES, SLOTS];

const METRICS_MSR: u32 = 0x329;
const TSX_FORCE_ABORT_MSR: u32 = 0x10f;
const RTM_FORCE_ABORT: u64 = 1 << 0;
/// The general counter that the microcode uses while [`RTM_FORCE_ABORT`] is clear.
const MICROCODE_COUNTER: usize = 3;
/// What that counter then counts, whichever event is selected.
const MICROCODE_EVENT: Event = Event::PerInstruction(13);

const STATUS_CONDITION_CHANGED: u64 = 1 << 63;
const STATUS_BUFFER_OVERFLOW: u64 = 1 << 62;
const STATUS_UNCORE_OVERFLOW: u64 = 1 << 61;
const STATUS_COUNTERS_FROZEN: u64 = 1 << 59;
const STATUS_LBRS_FROZEN: u64 = 1 << 58;
const IN_USE_INTERRUPT: u64 = 1 << 63;

enum Msr {
    /// IA32_PMCx, to which a write is 32 bits, sign-extended.
    LegacyCount(usize),
    /// IA32_A_PMCx, IA32_FIXED_CTRx and their aliases in version 6.
    Count(usize),
    Selector(usize),
    Capabilities,
    FixedControl,
    GlobalStatus,
    GlobalControl,
    GlobalStatusReset,
    GlobalStatusSet,
    GlobalInUse,
    /// One of [`EXTRA_REGISTERS`].
    Extra {
        index: usize,
        valid_bits: u64,
    },
    ForceAbort,
    Metrics,
}

/// Whether an address belongs to the PMU in any version.
pub fn owns(msr: u32) -> bool {
    matches!(
        msr,
        0xc1..=0xc8 | 0x186..=0x18f | 0x309..=0x30f | 0x345 | 0x38d..=0x392 | 0x4c1..=0x4ca | 0x1900..=0x19ff
    )
}

/// Whether an address belongs to the PMU of any of the real CPUs that have a model here.
pub fn is_model_specific(msr: u32) -> bool {
    matches!(msr, METRICS_MSR | TSX_FORCE_ABORT_MSR) || EXTRA_REGISTERS.contains(&msr)
}

pub struct Intel {
    pub version: u32,
    pub full_width_writes: bool,
}

impl Intel {
    fn decode(&self, state: &State, msr: u32) -> Result<Msr, Fault> {
        Ok(match (msr, self.version) {
            (0xc1..=0xc8, _) => Msr::LegacyCount(state.general(msr - 0xc1)?),
            (0x186..=0x18d, _) => Msr::Selector(state.general(msr - 0x186)?),
            (0x345, _) if self.full_width_writes => Msr::Capabilities,
            (0x4c1..=0x4c8, _) if self.full_width_writes => Msr::Count(state.general(msr - 0x4c1)?),
            (0x309..=0x30f, 2..) => Msr::Count(state.fixed(msr - 0x309)?),
            (0x38d, 2..) => Msr::FixedControl,
            (0x38e, 2..) => Msr::GlobalStatus,
            (0x38f, 2..) => Msr::GlobalControl,
            (0x390, 2..) => Msr::GlobalStatusReset,
            (0x391, 4..) => Msr::GlobalStatusSet,
            (0x392, 4..) => Msr::GlobalInUse,
            // Four addresses to a counter, of which the last two are for features not offered.
            (0x1900..0x1980, 6..) if msr % 4 == 0 => Msr::Count(state.general((msr - 0x1900) / 4)?),
            (0x1900..0x1980, 6..) if msr % 4 == 1 => {
                Msr::Selector(state.general((msr - 0x1900) / 4)?)
            }
            (0x1980..0x1a00, 6..) if msr % 4 == 0 => Msr::Count(state.fixed((msr - 0x1980) / 4)?),
            (TSX_FORCE_ABORT_MSR, _) if state.model.tsx_force_abort => Msr::ForceAbort,
            (METRICS_MSR, _) if state.has_top_down() => Msr::Metrics,
            _ => extra_register(state, msr).ok_or(Fault)?,
        })
    }

    /// Leaf 0xA of CPUID.
    fn describe(&self, state: &State) -> Leaf {
        let (general, fixed) = match state.model.odd_cpus {
            // Every core of a hybrid CPU reports the counters that they all have.
            OddCpus::Small { general, fixed, .. } => (general as u32, fixed as u32),
            _ => (state.general as u32, state.fixed as u32),
        };
        // The eighth architectural event is the slots of the fourth fixed counter.
        let events = if fixed > 3 { 8 } else { 7 };
        let width = state.model.width;
        let eax = self.version | (general << 8) | (width << 16) | (events << 24);
        let edx = fixed | (width << 5);
        match self.version {
            1 => [eax, 0, 0, 0],
            2..=4 => [eax, 0, 0, edx],
            _ => [
                eax,
                0,
                (1 << fixed) - 1,
                edx | CPUID_A_EDX_ANY_THREAD_DEPRECATED,
            ],
        }
    }

    fn has_any_thread(&self) -> bool {
        matches!(self.version, 3 | 4)
    }

    fn selector_bits(&self) -> u64 {
        let any_thread = if self.has_any_thread() {
            SELECT_ANY_THREAD
        } else {
            0
        };
        select::COMMON | SELECT_PIN_CONTROL | any_thread
    }

    fn fixed_control_bits(&self, state: &State) -> u64 {
        let any_thread = if self.has_any_thread() {
            FIXED_ANY_THREAD
        } else {
            0
        };
        let field = FIXED_KERNEL | FIXED_USER | FIXED_INTERRUPT | any_thread;
        (0..state.fixed).map(|index| field << (4 * index)).sum()
    }

    fn status_bits(&self, state: &State) -> u64 {
        let newer = match self.version {
            ..3 => 0,
            3 => STATUS_UNCORE_OVERFLOW,
            4.. => STATUS_UNCORE_OVERFLOW | STATUS_COUNTERS_FROZEN | STATUS_LBRS_FROZEN,
        };
        state.global_bits() | STATUS_CONDITION_CHANGED | STATUS_BUFFER_OVERFLOW | newer
    }
}

fn extra_register(state: &State, msr: u32) -> Option<Msr> {
    let index = EXTRA_REGISTERS.iter().position(|&it| it == msr)?;
    let valid_bits = state.core?.extra_bits[index]?;
    Some(Msr::Extra { index, valid_bits })
}

/// The event that a general counter counts, if it counts any.
fn general_event(state: &State, counter: usize) -> Option<Event> {
    let microcode_counts = state.model.tsx_force_abort && state.force_abort & RTM_FORCE_ABORT == 0;
    match state.selectors[counter] & select::WHAT {
        _ if microcode_counts && counter == MICROCODE_COUNTER => Some(MICROCODE_EVENT),
        0x003c => Some(Event::CYCLES),
        0x00c0 => Some(Event::Instructions),
        0x00c4 => Some(Event::Branches),
        0x013c => Some(REFERENCE_CYCLES),
        0x01a4 if state.has_top_down() => Some(SLOTS),
        code => state.core?.event(code, counter, &state.extra),
    }
}

fn fixed_field(state: &State, counter: usize) -> u64 {
    state.fixed_control >> (4 * (counter - FIRST_FIXED))
}

fn in_use(state: &State) -> u64 {
    state.counters().fold(0, |bits, counter| {
        let (control, used, interrupt) = match counter {
            ..FIRST_FIXED => (state.selectors[counter], select::EVENT, select::INTERRUPT),
            _ => (
                fixed_field(state, counter),
                FIXED_KERNEL | FIXED_USER,
                FIXED_INTERRUPT,
            ),
        };
        let interrupt = if control & interrupt != 0 {
            IN_USE_INTERRUPT
        } else {
            0
        };
        bits | (u64::from(control & used != 0) << counter) | interrupt
    })
}

impl Registers for Intel {
    fn cpuid(&self, state: &State, leaf: u32, subleaf: u32) -> Option<Leaf> {
        let is_hybrid = matches!(state.model.odd_cpus, OddCpus::Small { .. });
        Some(match (leaf, subleaf) {
            (1, _) if self.full_width_writes => [0, 0, CPUID_1_ECX_PDCM, 0],
            (7, 0) if state.model.tsx_force_abort => [0, 0, 0, CPUID_7_EDX_TSX_FORCE_ABORT],
            (7, 0) if is_hybrid => [0, 0, 0, CPUID_7_EDX_HYBRID],
            (0xa, _) => self.describe(state),
            (0x1a, 0) if is_hybrid && state.is_odd => [CPUID_1A_EAX_SMALL_CORE, 0, 0, 0],
            (0x1a, 0) if is_hybrid => [CPUID_1A_EAX_BIG_CORE, 0, 0, 0],
            _ => return None,
        })
    }

    fn rdmsr(&self, state: &State, msr: u32) -> Result<u64, Fault> {
        Ok(match self.decode(state, msr)? {
            Msr::LegacyCount(counter) | Msr::Count(counter) => state.counts[counter],
            Msr::Selector(counter) => state.selectors[counter],
            Msr::Capabilities if state.has_top_down() => {
                CAPABILITY_FULL_WIDTH_WRITES | CAPABILITY_METRICS
            }
            Msr::Capabilities => CAPABILITY_FULL_WIDTH_WRITES,
            Msr::FixedControl => state.fixed_control,
            Msr::GlobalStatus => state.global_status,
            Msr::GlobalControl => state.global_control,
            Msr::GlobalStatusReset | Msr::GlobalStatusSet => 0,
            Msr::GlobalInUse => in_use(state),
            Msr::Extra { index, .. } => state.extra[index],
            Msr::ForceAbort => state.force_abort,
            Msr::Metrics => state.metrics,
        })
    }

    fn wrmsr(&self, state: &mut State, msr: u32, value: u64) -> Result<(), Fault> {
        let largest = state.largest_count();
        match self.decode(state, msr)? {
            Msr::LegacyCount(counter) => state.counts[counter] = value as i32 as u64 & largest,
            Msr::Count(counter) => state.counts[counter] = only(largest, value)?,
            Msr::Selector(counter) => state.selectors[counter] = only(self.selector_bits(), value)?,
            Msr::FixedControl => state.fixed_control = only(self.fixed_control_bits(state), value)?,
            Msr::GlobalControl => state.global_control = only(state.global_bits(), value)?,
            Msr::GlobalStatusReset => state.global_status &= !only(self.status_bits(state), value)?,
            Msr::GlobalStatusSet => {
                require(value & STATUS_CONDITION_CHANGED == 0)?;
                state.global_status |= only(self.status_bits(state), value)?;
            }
            Msr::Extra { index, valid_bits } => state.extra[index] = only(valid_bits, value)?,
            Msr::ForceAbort => state.force_abort = only(RTM_FORCE_ABORT, value)?,
            Msr::Metrics => state.metrics = value,
            Msr::Capabilities | Msr::GlobalStatus | Msr::GlobalInUse => return Err(Fault),
        }
        Ok(())
    }

    fn rdpmc(&self, state: &State, index: u32) -> Result<u64, Fault> {
        if index == RDPMC_METRICS && state.has_top_down() {
            return Ok(state.metrics);
        }
        let counter = match index & RDPMC_FIXED {
            0 => state.general(index)?,
            _ => state.fixed(index & !RDPMC_FIXED)?,
        };
        Ok(state.counts[counter])
    }

    fn program(&self, state: &State, counter: usize) -> Option<Program> {
        if state.global_status & STATUS_COUNTERS_FROZEN != 0 {
            return None;
        }
        if counter >= FIRST_FIXED {
            let field = fixed_field(state, counter);
            return Some(Program {
                event: FIXED_EVENTS[counter - FIRST_FIXED],
                user: field & FIXED_USER != 0,
                kernel: field & FIXED_KERNEL != 0,
                interrupt: field & FIXED_INTERRUPT != 0,
            });
        }
        Program::from_selector(state.selectors[counter], general_event(state, counter)?)
    }

    fn masks_lvtpc(&self) -> bool {
        true
    }
}
