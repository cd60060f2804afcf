// SPDX-License-Identifier: GPL-2.0

//! What the registers of one CPU's PMU hold.

use super::counter::Program;
use super::model::Model;

/// The number of the first fixed counter. A counter's number is its bit in the global registers.
pub const FIRST_FIXED: usize = 32;

/// The access raises #GP(0).
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fault;

/// EAX, EBX, ECX and EDX of a CPUID leaf.
pub type Leaf = [u32; 4];

pub fn low_bits(count: usize) -> u64 {
    (1 << count) - 1
}

pub fn require(condition: bool) -> Result<(), Fault> {
    if condition {
        Ok(())
    } else {
        Err(Fault)
    }
}

/// Returns `value` if it has no bit outside `allowed`.
pub fn only(allowed: u64, value: u64) -> Result<u64, Fault> {
    require(value & !allowed == 0).map(|()| value)
}

pub struct State {
    pub model: Model,
    /// How many general counters this CPU has.
    pub general: usize,
    pub counts: [u64; FIRST_FIXED + 3],
    pub selectors: [u64; 8],
    pub fixed_control: u64,
    pub global_control: u64,
    pub global_status: u64,
}

impl State {
    pub fn at_reset(model: &Model, cpu: usize) -> Self {
        let general = model.general - cpu % 2 * model.missing_on_odd_cpus;
        Self {
            model: *model,
            general,
            counts: [0; FIRST_FIXED + 3],
            selectors: [0; 8],
            fixed_control: 0,
            // So that software which knows of no global control works.
            global_control: low_bits(general),
            global_status: 0,
        }
    }

    pub fn counters(&self) -> impl Iterator<Item = usize> + use<> {
        (0..self.general).chain(FIRST_FIXED..FIRST_FIXED + self.model.fixed)
    }

    /// The counters' bits in the global registers. These include the counters that this CPU lacks
    /// and others have, since Linux writes the first CPU's set to every CPU.
    pub fn global_bits(&self) -> u64 {
        low_bits(self.model.general) | (low_bits(self.model.fixed) << FIRST_FIXED)
    }

    pub fn largest_count(&self) -> u64 {
        low_bits(self.model.width as usize)
    }

    /// The number of a general counter, if this CPU has it.
    pub fn general(&self, index: u32) -> Result<usize, Fault> {
        require((index as usize) < self.general).map(|()| index as usize)
    }

    /// The number of a fixed counter, if this CPU has it.
    pub fn fixed(&self, index: u32) -> Result<usize, Fault> {
        require((index as usize) < self.model.fixed).map(|()| FIRST_FIXED + index as usize)
    }
}

/// One vendor's view of the state.
pub trait Registers: Send {
    /// The bits that the PMU adds to a leaf.
    fn cpuid(&self, state: &State, leaf: u32) -> Option<Leaf>;
    fn rdmsr(&self, state: &State, msr: u32) -> Result<u64, Fault>;
    fn wrmsr(&self, state: &mut State, msr: u32, value: u64) -> Result<(), Fault>;
    fn rdpmc(&self, state: &State, index: u32) -> Result<u64, Fault>;
    /// What a counter would count if the global control let it.
    fn program(&self, state: &State, counter: usize) -> Option<Program>;
    /// Whether the APIC masks LVTPC when it delivers the interrupt.
    fn masks_lvtpc(&self) -> bool;
}
