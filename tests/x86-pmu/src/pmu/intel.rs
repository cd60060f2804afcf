// SPDX-License-Identifier: GPL-2.0

//! Intel's architectural performance monitoring (Intel SDM vol. 3B, "Performance Monitoring";
//! addresses from vol. 4, "Architectural MSRs").

use super::counter::{select, Event, Program};
use super::state::{only, require, Fault, Leaf, Registers, State, FIRST_FIXED};

const CPUID_1_ECX_PDCM: u32 = 1 << 15;
const CPUID_A_EDX_ANY_THREAD_DEPRECATED: u32 = 1 << 15;
const ARCHITECTURAL_EVENTS: u32 = 7;
const CAPABILITY_FULL_WIDTH_WRITES: u64 = 1 << 13;
const RDPMC_FIXED: u32 = 1 << 30;

const SELECT_PIN_CONTROL: u64 = 1 << 19;
const SELECT_ANY_THREAD: u64 = 1 << 21;

// Each fixed counter has four bits in IA32_FIXED_CTR_CTRL.
const FIXED_KERNEL: u64 = 1 << 0;
const FIXED_USER: u64 = 1 << 1;
const FIXED_ANY_THREAD: u64 = 1 << 2;
const FIXED_INTERRUPT: u64 = 1 << 3;

/// The third counts reference cycles, and the core runs at the reference frequency.
const FIXED_EVENTS: [Event; 3] = [Event::Instructions, Event::Cycles, Event::Cycles];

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
}

/// Whether an address belongs to the PMU in any version.
pub fn owns(msr: u32) -> bool {
    matches!(
        msr,
        0xc1..=0xc8 | 0x186..=0x18f | 0x309..=0x30f | 0x345 | 0x38d..=0x392 | 0x4c1..=0x4ca | 0x1900..=0x19ff
    )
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
            _ => return Err(Fault),
        })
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
        (0..state.model.fixed)
            .map(|index| field << (4 * index))
            .sum()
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
    fn cpuid(&self, state: &State, leaf: u32) -> Option<Leaf> {
        let (width, fixed) = (state.model.width, state.model.fixed as u32);
        let eax = self.version
            | ((state.general as u32) << 8)
            | (width << 16)
            | (ARCHITECTURAL_EVENTS << 24);
        let edx = fixed | (width << 5);
        match (leaf, self.version) {
            (1, _) if self.full_width_writes => Some([0, 0, CPUID_1_ECX_PDCM, 0]),
            (0xa, 1) => Some([eax, 0, 0, 0]),
            (0xa, 2..=4) => Some([eax, 0, 0, edx]),
            (0xa, _) => Some([
                eax,
                0,
                (1 << fixed) - 1,
                edx | CPUID_A_EDX_ANY_THREAD_DEPRECATED,
            ]),
            _ => None,
        }
    }

    fn rdmsr(&self, state: &State, msr: u32) -> Result<u64, Fault> {
        Ok(match self.decode(state, msr)? {
            Msr::LegacyCount(counter) | Msr::Count(counter) => state.counts[counter],
            Msr::Selector(counter) => state.selectors[counter],
            Msr::Capabilities => CAPABILITY_FULL_WIDTH_WRITES,
            Msr::FixedControl => state.fixed_control,
            Msr::GlobalStatus => state.global_status,
            Msr::GlobalControl => state.global_control,
            Msr::GlobalStatusReset | Msr::GlobalStatusSet => 0,
            Msr::GlobalInUse => in_use(state),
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
            Msr::Capabilities | Msr::GlobalStatus | Msr::GlobalInUse => return Err(Fault),
        }
        Ok(())
    }

    fn rdpmc(&self, state: &State, index: u32) -> Result<u64, Fault> {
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
        let selector = state.selectors[counter];
        match selector & select::WHAT {
            0x3c => Program::from_selector(selector, Event::Cycles),
            0xc0 => Program::from_selector(selector, Event::Instructions),
            _ => None,
        }
    }

    fn masks_lvtpc(&self) -> bool {
        true
    }
}
