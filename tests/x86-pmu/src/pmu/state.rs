// SPDX-License-Identifier: GPL-2.0

//! What the registers of one CPU's PMU hold.

use super::cores::{Core, Extra};
use super::counter::Program;
use super::model::{Model, OddCpus};

/// The number of the first fixed counter. A counter's number is its bit in the global registers.
pub const FIRST_FIXED: usize = 32;

/// The bit of IA32_PERF_METRICS in the global registers.
const METRICS_BIT: usize = 48;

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
    /// How many fixed counters this CPU has.
    pub fixed: usize,
    /// This CPU's kind of core, on a model of a real CPU.
    pub core: Option<&'static Core>,
    pub is_odd: bool,
    pub counts: [u64; FIRST_FIXED + 4],
    pub selectors: [u64; 8],
    pub fixed_control: u64,
    pub global_control: u64,
    pub global_status: u64,
    pub extra: Extra<u64>,
    /// MSR_TSX_FORCE_ABORT.
    pub force_abort: u64,
    /// IA32_PERF_METRICS, which keeps what is written to it and measures nothing.
    pub metrics: u64,
}

impl State {
    pub fn at_reset(model: &Model, cpu: usize) -> Self {
        let is_odd = cpu % 2 == 1;
        let (general, fixed, core) = match model.odd_cpus {
            OddCpus::Lesser { general } if is_odd => (general, model.fixed, model.core),
            OddCpus::Small {
                general,
                fixed,
                core,
            } if is_odd => (general, fixed, Some(core)),
            _ => (model.general, model.fixed, model.core),
        };
        Self {
            model: *model,
            general,
            fixed,
            core,
            is_odd,
            counts: [0; FIRST_FIXED + 4],
            selectors: [0; 8],
            fixed_control: 0,
            // So that software which knows of no global control works.
            global_control: low_bits(general),
            global_status: 0,
            extra: Extra::default(),
            force_abort: 0,
            metrics: 0,
        }
    }

    pub fn counters(&self) -> impl Iterator<Item = usize> + use<> {
        (0..self.general).chain(FIRST_FIXED..FIRST_FIXED + self.fixed)
    }

    /// The counters' bits in the global registers.
    pub fn global_bits(&self) -> u64 {
        let general = match self.model.odd_cpus {
            // Linux takes these CPUs to be alike, and writes the first one's set to them all.
            OddCpus::Lesser { .. } => self.model.general,
            _ => self.general,
        };
        let metrics = u64::from(self.has_top_down()) << METRICS_BIT;
        low_bits(general) | (low_bits(self.fixed) << FIRST_FIXED) | metrics
    }

    /// Whether this CPU has the fourth fixed counter, of top-down slots, and IA32_PERF_METRICS.
    pub fn has_top_down(&self) -> bool {
        self.fixed > 3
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
        require((index as usize) < self.fixed).map(|()| FIRST_FIXED + index as usize)
    }
}

/// One vendor's view of the state.
pub trait Registers: Send {
    /// The bits that the PMU adds to a leaf.
    fn cpuid(&self, state: &State, leaf: u32, subleaf: u32) -> Option<Leaf>;
    fn rdmsr(&self, state: &State, msr: u32) -> Result<u64, Fault>;
    fn wrmsr(&self, state: &mut State, msr: u32, value: u64) -> Result<(), Fault>;
    fn rdpmc(&self, state: &State, index: u32) -> Result<u64, Fault>;
    /// What a counter would count if the global control let it.
    fn program(&self, state: &State, counter: usize) -> Option<Program>;
    /// Whether the APIC masks LVTPC when it delivers the interrupt.
    fn masks_lvtpc(&self) -> bool;
}
