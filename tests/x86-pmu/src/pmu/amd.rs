// SPDX-License-Identifier: GPL-2.0

//! AMD's core performance counters (AMD APM vol. 2, "Performance Monitoring Counters").

use super::counter::{select, Event, Program};
use super::model::Generation;
use super::state::{only, Fault, Leaf, Registers, State};

const CPUID_8000_0001_ECX_CORE_EXTENSION: u32 = 1 << 23;
const CPUID_8000_0022_EAX_PERFMON_V2: u32 = 1 << 0;

const SELECT_EXTENDED_EVENT: u64 = 0xf << 32;
const SELECT_GUEST: u64 = 1 << 40;
const SELECT_HOST: u64 = 1 << 41;
const SELECT_BITS: u64 = select::COMMON | SELECT_EXTENDED_EVENT | SELECT_GUEST | SELECT_HOST;

enum Msr {
    Count(usize),
    Selector(usize),
    GlobalStatus,
    GlobalControl,
    GlobalStatusClear,
    GlobalStatusSet,
}

/// Whether an address belongs to the PMU in any generation.
pub fn owns(msr: u32) -> bool {
    matches!(msr, 0xc000_0300..=0xc000_0303 | 0xc001_0000..=0xc001_0007 | 0xc001_0200..=0xc001_021f)
}

pub struct Amd(pub Generation);

impl Amd {
    fn decode(&self, state: &State, msr: u32) -> Result<Msr, Fault> {
        use Generation::{CoreExtension, PerfMonV2};
        Ok(match (msr, self.0) {
            // With the core extension, these are aliases of its first four counters.
            (0xc001_0000..=0xc001_0003, _) => Msr::Selector(state.general(msr - 0xc001_0000)?),
            (0xc001_0004..=0xc001_0007, _) => Msr::Count(state.general(msr - 0xc001_0004)?),
            (0xc001_0200..=0xc001_021f, CoreExtension | PerfMonV2) => {
                let counter = state.general((msr - 0xc001_0200) / 2)?;
                if msr % 2 == 0 {
                    Msr::Selector(counter)
                } else {
                    Msr::Count(counter)
                }
            }
            (0xc000_0300, PerfMonV2) => Msr::GlobalStatus,
            (0xc000_0301, PerfMonV2) => Msr::GlobalControl,
            (0xc000_0302, PerfMonV2) => Msr::GlobalStatusClear,
            (0xc000_0303, PerfMonV2) => Msr::GlobalStatusSet,
            _ => return Err(Fault),
        })
    }
}

impl Registers for Amd {
    fn cpuid(&self, state: &State, leaf: u32, _subleaf: u32) -> Option<Leaf> {
        match leaf {
            0x8000_0001 if self.0 >= Generation::CoreExtension => {
                Some([0, 0, CPUID_8000_0001_ECX_CORE_EXTENSION, 0])
            }
            0x8000_0022 if self.0 >= Generation::PerfMonV2 => {
                Some([CPUID_8000_0022_EAX_PERFMON_V2, state.general as u32, 0, 0])
            }
            _ => None,
        }
    }

    fn rdmsr(&self, state: &State, msr: u32) -> Result<u64, Fault> {
        Ok(match self.decode(state, msr)? {
            Msr::Count(counter) => state.counts[counter],
            Msr::Selector(counter) => state.selectors[counter],
            Msr::GlobalStatus => state.global_status,
            Msr::GlobalControl => state.global_control,
            Msr::GlobalStatusClear | Msr::GlobalStatusSet => 0,
        })
    }

    fn wrmsr(&self, state: &mut State, msr: u32, value: u64) -> Result<(), Fault> {
        match self.decode(state, msr)? {
            Msr::Count(counter) => state.counts[counter] = value & state.largest_count(),
            Msr::Selector(counter) => state.selectors[counter] = only(SELECT_BITS, value)?,
            Msr::GlobalControl => state.global_control = only(state.global_bits(), value)?,
            // Reserved bits do not fault here: Linux's interrupt handler writes ones to them all.
            Msr::GlobalStatusClear => state.global_status &= !value,
            Msr::GlobalStatusSet => state.global_status |= only(state.global_bits(), value)?,
            Msr::GlobalStatus => return Err(Fault),
        }
        Ok(())
    }

    fn rdpmc(&self, state: &State, index: u32) -> Result<u64, Fault> {
        Ok(state.counts[state.general(index)?])
    }

    fn program(&self, state: &State, counter: usize) -> Option<Program> {
        let selector = state.selectors[counter];
        // All code is taken for the host's.
        if selector & (SELECT_GUEST | SELECT_HOST) == SELECT_GUEST {
            return None;
        }
        match selector & (select::WHAT | SELECT_EXTENDED_EVENT) {
            0x76 => Program::from_selector(selector, Event::CYCLES),
            0xc0 => Program::from_selector(selector, Event::Instructions),
            0xc2 => Program::from_selector(selector, Event::Branches),
            _ => None,
        }
    }

    fn masks_lvtpc(&self) -> bool {
        false
    }
}
