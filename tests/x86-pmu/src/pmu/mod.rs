// SPDX-License-Identifier: GPL-2.0

//! One CPU's PMU: instructions and register accesses go in, values and interrupts come out.

mod amd;
mod counter;
mod intel;
mod model;
mod state;

#[cfg(test)]
mod tests;

pub use counter::{Retired, Ring};
pub use model::MODELS;
pub use state::{Fault, Leaf};

use counter::Program;
use model::{Defect, Model, Vendor};
use state::{Registers, State};

/// Whether an MSR is a PMU's, of either vendor. The other vendor's raise #GP.
pub fn owns(msr: u32) -> bool {
    intel::owns(msr) || amd::owns(msr)
}

pub struct Pmu {
    registers: Box<dyn Registers>,
    state: State,
    /// The instructions until an interrupt that is under way arrives.
    interrupt_in: Option<u64>,
}

impl Pmu {
    pub fn new(model: &Model, cpu: usize) -> Self {
        let registers: Box<dyn Registers> = match model.vendor {
            Vendor::Intel {
                version,
                full_width_writes,
            } => Box::new(intel::Intel {
                version,
                full_width_writes,
            }),
            Vendor::Amd(generation) => Box::new(amd::Amd(generation)),
        };
        Self {
            registers,
            state: State::at_reset(model, cpu),
            interrupt_in: None,
        }
    }

    /// The bits that the PMU adds to a leaf.
    pub fn cpuid(&self, leaf: u32) -> Option<Leaf> {
        self.registers.cpuid(&self.state, leaf)
    }

    pub fn rdmsr(&self, msr: u32) -> Result<u64, Fault> {
        self.defect()
            .unwrap_or_else(|| self.registers.rdmsr(&self.state, msr))
    }

    pub fn wrmsr(&mut self, msr: u32, value: u64) -> Result<(), Fault> {
        match self.defect() {
            Some(outcome) => outcome.map(drop),
            None => self.registers.wrmsr(&mut self.state, msr, value),
        }
    }

    pub fn rdpmc(&self, index: u32) -> Result<u64, Fault> {
        self.defect()
            .unwrap_or_else(|| self.registers.rdpmc(&self.state, index))
    }

    /// What every access gives, on a model with a defect.
    fn defect(&self) -> Option<Result<u64, Fault>> {
        self.state.model.defect.map(|defect| match defect {
            Defect::Zeros => Ok(0),
            Defect::Faults => Err(Fault),
        })
    }

    fn running(&self, counter: usize) -> Option<Program> {
        let enabled = self.state.global_control & (1 << counter) != 0;
        self.registers
            .program(&self.state, counter)
            .filter(|_| enabled)
    }

    pub fn retire(&mut self, retired: Retired) {
        if let Some(left) = &mut self.interrupt_in {
            *left = left.saturating_sub(retired.user + retired.kernel);
        }
        let largest = self.state.largest_count();
        for counter in self.state.counters() {
            let Some(program) = self.running(counter) else {
                continue;
            };
            let sum = self.state.counts[counter] + program.events_in(retired);
            self.state.counts[counter] = sum & largest;
            if sum > largest {
                self.state.global_status |= 1 << counter;
                if program.interrupt {
                    self.interrupt_in.get_or_insert(self.state.model.latency);
                }
            }
        }
    }

    /// The CPU is halting, which gives a late interrupt time to arrive.
    pub fn halt(&mut self) {
        self.interrupt_in = self.interrupt_in.and(Some(0));
    }

    /// Whether an interrupt has reached the APIC since the last call.
    pub fn take_interrupt(&mut self) -> bool {
        self.interrupt_in.take_if(|left| *left == 0).is_some()
    }

    pub fn masks_lvtpc(&self) -> bool {
        self.registers.masks_lvtpc()
    }

    /// The fewest instructions after which an interrupt can start or arrive.
    pub fn quiet_instructions(&self) -> u64 {
        let until_overflow = self.state.counters().filter_map(|counter| {
            let program = self.running(counter).filter(|program| program.interrupt)?;
            Some(
                program
                    .instructions_for(self.state.largest_count() - self.state.counts[counter] + 1),
            )
        });
        until_overflow
            .chain(self.interrupt_in)
            .min()
            .unwrap_or(u64::MAX)
    }
}
