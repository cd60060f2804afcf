// SPDX-License-Identifier: GPL-2.0

//! One CPU's PMU: instructions and register accesses go in, values and interrupts come out.

mod amd;
mod cores;
mod counter;
mod host;
mod intel;
mod model;
mod noise;
mod state;

#[cfg(test)]
mod tests;

pub use counter::{ByRing, Retired, Ring};
pub use model::MODELS;
pub use state::{Fault, Leaf};

use counter::{Event, Program};
use host::{Host, TAKEN_MSR};
use model::{Defect, Model, Vendor};
use noise::Noise;
use state::{only, Registers, State};

pub struct Pmu {
    registers: Box<dyn Registers>,
    state: State,
    host: Option<Host>,
    pub noise: Option<Noise>,
    /// The instructions until an interrupt that is under way arrives.
    interrupt_in: Option<u64>,
    /// Whether another thread of the same core is running, which doubles the cycles of each instruction.
    pub is_contended: bool,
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
            host: model.is_guest.then(Host::default),
            noise: model.is_noisy.then(Noise::default),
            interrupt_in: None,
            is_contended: false,
        }
    }

    pub fn shares_core(&self) -> bool {
        self.state.model.shares_core
    }

    /// Whether an MSR is a PMU's, of either vendor. Those that this CPU lacks raise #GP.
    pub fn owns(&self, msr: u32) -> bool {
        intel::owns(msr)
            || amd::owns(msr)
            || (self.state.core.is_some() && intel::is_model_specific(msr))
            || (self.host.is_some() && msr == TAKEN_MSR)
    }

    /// The bits that the PMU adds to a leaf.
    pub fn cpuid(&self, leaf: u32, subleaf: u32) -> Option<Leaf> {
        self.registers.cpuid(&self.state, leaf, subleaf)
    }

    pub fn rdmsr(&self, msr: u32) -> Result<u64, Fault> {
        if let (TAKEN_MSR, Some(host)) = (msr, &self.host) {
            return Ok(host.has_taken_all.into());
        }
        self.defect()
            .unwrap_or_else(|| self.registers.rdmsr(&self.state, msr))
    }

    pub fn wrmsr(&mut self, msr: u32, value: u64) -> Result<(), Fault> {
        if let (TAKEN_MSR, Some(host)) = (msr, &mut self.host) {
            host.has_taken_all = only(1, value)? == 1;
            return Ok(());
        }
        match self.defect() {
            Some(outcome) => outcome.map(drop),
            None => self.registers.wrmsr(&mut self.state, msr, value),
        }
    }

    /// Runs an RDPMC in `ring`. A hypervisor emulates the instruction, and then adds one in
    /// software to each counter of instructions, even one that is otherwise at rest.
    pub fn execute_rdpmc(&mut self, index: u32, ring: Ring) -> Result<u64, Fault> {
        let value = self.rdpmc(index)?;
        if self.host.is_some() {
            for counter in self.state.counters() {
                let program = self
                    .enabled(counter)
                    .filter(|it| it.event == Event::Instructions && it.counts_in(ring));
                if let Some(program) = program {
                    self.advance(counter, program, 1);
                }
            }
        }
        Ok(value)
    }

    fn rdpmc(&self, index: u32) -> Result<u64, Fault> {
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

    /// What a counter has been told to count.
    fn enabled(&self, counter: usize) -> Option<Program> {
        let enabled = self.state.global_control & (1 << counter) != 0;
        self.registers
            .program(&self.state, counter)
            .filter(|_| enabled)
    }

    /// What a counter really counts.
    fn running(&self, counter: usize) -> Option<Program> {
        let is_backed = self
            .host
            .as_ref()
            .is_none_or(|host| host.backs(&self.state, counter));
        self.enabled(counter).filter(|_| is_backed)
    }

    fn advance(&mut self, counter: usize, program: Program, events: u64) {
        let largest = self.state.largest_count();
        let sum = self.state.counts[counter] + events;
        self.state.counts[counter] = sum & largest;
        if sum > largest {
            self.state.global_status |= 1 << counter;
            if program.interrupt {
                self.interrupt_in.get_or_insert(self.state.model.latency);
            }
        }
    }

    pub fn retire(&mut self, retired: Retired) {
        if let Some(left) = &mut self.interrupt_in {
            *left = left.saturating_sub(retired.instructions.user + retired.instructions.kernel);
        }
        let noise = self
            .noise
            .as_mut()
            .map(|noise| noise.cycles_of(retired.instructions));
        for counter in self.state.counters() {
            if let Some(program) = self.running(counter) {
                let mut events = program.events_in(retired);
                if program.event == Event::CYCLES {
                    events = (events << u8::from(self.is_contended))
                        + program.share_of(noise.unwrap_or_default());
                }
                self.advance(counter, program, events);
            }
        }
    }

    /// Counts the instruction that a physical CPU adds when it leaves `ring` for an interrupt or a page fault.
    pub fn overcount(&mut self, ring: Ring) {
        let instructions = ByRing {
            user: (ring == Ring::User).into(),
            kernel: (ring == Ring::Kernel).into(),
        };
        self.retire(Retired {
            instructions,
            branches: ByRing::default(),
        });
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
            let events = self.state.largest_count() - self.state.counts[counter] + 1;
            // Noise never doubles the cycles.
            Some(program.instructions_for(events.div_ceil(1 + u64::from(self.noise.is_some()))))
        });
        until_overflow
            .chain(self.interrupt_in)
            .min()
            .unwrap_or(u64::MAX)
    }
}
