// SPDX-License-Identifier: GPL-2.0

//! One vCPU's PMU, and how its instructions are emulated.
//!
//! An instruction is never skipped: in the middle of a block, TCG has not yet stored how to compute
//! the arithmetic flags, so leaving the block there would corrupt them. QEMU runs each instruction
//! as it would with no PMU, and a [`Fixup`] then puts the outcome right.

use std::mem;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::apic::{Lvtpc, LVTPC_MSR};
use crate::frame::{Frame, NON_CANONICAL};
use crate::meter::Meter;
use crate::pmu::{Fault, Leaf, Pmu, Ring};
use crate::qemu::{Cpu, Reg};

const CR4_USER_RDPMC: u64 = 1 << 8;

/// QEMU ignores MSRs that it does not know. This one, the DFR that x2APIC lacks, always faults.
const FAULTING_MSR: u64 = 0x80e;

/// On a model whose CPUs share a core, a bit for each that is not halted.
static AWAKE: AtomicU64 = AtomicU64::new(0);

/// What is left to do once QEMU has run an instruction.
enum Fixup {
    /// Add these bits to what CPUID returned.
    Cpuid(Leaf),
    /// Replace what RDMSR returned.
    Rdmsr(u64),
    /// Restore RCX, which was changed to make RDMSR or WRMSR fault.
    Rcx(u64),
    /// Undo the #UD with which QEMU answers RDPMC, and give this outcome.
    Rdpmc(Result<u64, Fault>),
    /// The vCPU was sent to [`NON_CANONICAL`] to get a #GP. Blame the RDPMC at this address.
    Blame(u64),
}

pub struct Vcpu {
    pmu: Pmu,
    meter: Meter,
    lvtpc: Lvtpc,
    fixup: Option<Fixup>,
    /// Whether the next handler is entered for an exception, and not for an interrupt.
    exception: bool,
    /// Whether that exception is the work of an INT3 or an INT.
    trap: bool,
}

impl Vcpu {
    pub fn new(pmu: Pmu, meter: Meter) -> Self {
        Self {
            pmu,
            meter,
            lvtpc: Lvtpc::new(),
            fixup: None,
            exception: false,
            trap: false,
        }
    }

    /// Counts the instructions so far, runs `action`, and plans when to look again.
    fn up_to_date(&mut self, cpu: &Cpu, action: impl FnOnce(&mut Self)) {
        self.pmu.retire(self.meter.take(cpu));
        action(self);
        if self.pmu.take_interrupt() {
            self.lvtpc.raise(cpu, self.pmu.masks_lvtpc());
        }
        // An instruction may be the last of its block. Then the next block applies its fixup.
        let budget = if self.fixup.is_some() {
            0
        } else {
            self.pmu.quiet_instructions()
        };
        self.meter.set_budget(cpu, budget);
    }

    /// Runs between two instructions, after one with a fixup or when the budget is spent.
    pub fn catch_up(&mut self, cpu: &Cpu) {
        self.up_to_date(cpu, |this| match this.fixup.take() {
            Some(Fixup::Cpuid(leaf)) => add_to_leaf(cpu, leaf),
            Some(Fixup::Rdmsr(value)) => set_edx_eax(cpu, value),
            other => this.fixup = other,
        });
    }

    pub fn cpuid(&mut self, cpu: &Cpu) {
        let (leaf, subleaf) = (cpu.get(Reg::Rax) as u32, cpu.get(Reg::Rcx) as u32);
        self.up_to_date(cpu, |this| {
            this.fixup = this.pmu.cpuid(leaf, subleaf).map(Fixup::Cpuid)
        });
    }

    pub fn rdmsr(&mut self, cpu: &Cpu) {
        match cpu.get(Reg::Rcx) as u32 {
            LVTPC_MSR => self.up_to_date(cpu, |this| {
                this.fixup = Some(Fixup::Rdmsr(this.lvtpc.x2apic.into()));
            }),
            msr if self.pmu.owns(msr) => self.up_to_date(cpu, |this| {
                this.fixup = Some(
                    this.pmu
                        .rdmsr(msr)
                        .map_or_else(|_| fault(cpu), Fixup::Rdmsr),
                );
            }),
            _ => {}
        }
    }

    pub fn wrmsr(&mut self, cpu: &Cpu) {
        match cpu.get(Reg::Rcx) as u32 {
            LVTPC_MSR => {
                // An overflow from before this write meets the entry as it was.
                self.catch_up(cpu);
                self.lvtpc.x2apic = edx_eax(cpu) as u32;
            }
            msr if self.pmu.owns(msr) => self.up_to_date(cpu, |this| {
                this.fixup = this.pmu.wrmsr(msr, edx_eax(cpu)).err().map(|_| fault(cpu));
            }),
            _ => {}
        }
    }

    pub fn rdpmc(&mut self, cpu: &Cpu) {
        let ring = Ring::of_selector(cpu.get(Reg::Cs));
        // Where this does not hold, QEMU raises the #GP.
        if ring == Ring::Kernel || cpu.get(Reg::Cr4) & CR4_USER_RDPMC != 0 {
            let index = cpu.get(Reg::Rcx) as u32;
            self.up_to_date(cpu, |this| {
                this.fixup = Some(Fixup::Rdpmc(this.pmu.execute_rdpmc(index, ring)))
            });
        }
    }

    /// No instruction will run to bring on an interrupt that is under way, so it arrives now.
    pub fn hlt(&mut self, cpu: &Cpu) {
        self.up_to_date(cpu, |this| this.pmu.halt());
        if self.pmu.shares_core() {
            AWAKE.fetch_and(!(1 << cpu.index()), Relaxed);
        }
    }

    /// QEMU returns from an interrupt with RF set, and an INT3 that runs next pushes that flag as if
    /// it had faulted. So its frame does not show that it retired.
    pub fn trap(&mut self) {
        self.trap = true;
    }

    pub fn exception_raised(&mut self) {
        self.exception = true;
    }

    /// Runs before the first instruction of any handler, with the general registers untouched.
    pub fn handler_entered(&mut self, cpu: &Cpu) {
        let (is_raised, is_trap) = (mem::take(&mut self.exception), mem::take(&mut self.trap));
        let (exception, fixup) = (is_raised && !is_trap, self.fixup.take());
        if let Some(noise) = &mut self.pmu.noise {
            noise.enter(cpu.get(Reg::Cr3) >> 12);
            // Of the exceptions that have an error code, only page faults are common.
            if let Some(frame) =
                Frame::read(cpu).filter(|frame| !is_trap && is_raised == frame.has_error_code())
            {
                self.pmu.overcount(frame.ring());
            }
        }
        if self.pmu.shares_core() {
            // What a CPU sees of its siblings at an interrupt goes for all its work since the last.
            let own = 1 << cpu.index();
            self.pmu.is_contended = AWAKE.fetch_or(own, Relaxed) & !own != 0;
        } else if !exception && fixup.is_none() && self.pmu.noise.is_none() {
            return;
        }
        let frame = Frame::read(cpu);
        let mut unretired = frame
            .as_ref()
            .filter(|it| exception && it.cut_an_instruction_short(cpu))
            .map(|it| (it.ring(), it.returns_to_a_branch(cpu)));
        match (fixup, frame) {
            (Some(Fixup::Cpuid(leaf)), _) if unretired.is_none() => add_to_leaf(cpu, leaf),
            (Some(Fixup::Rdmsr(value)), _) if unretired.is_none() => set_edx_eax(cpu, value),
            (Some(Fixup::Rcx(rcx)), _) => cpu.set(Reg::Rcx, rcx),
            (Some(Fixup::Rdpmc(Ok(value))), Some(frame)) => {
                set_edx_eax(cpu, value);
                let next = after_rdpmc(cpu, frame.rip);
                frame.undo(cpu, next);
                unretired = None;
            }
            (Some(Fixup::Rdpmc(Err(Fault))), Some(frame)) => {
                self.fixup = Some(Fixup::Blame(frame.rip));
                frame.undo(cpu, NON_CANONICAL);
            }
            // If an interrupt came before the #GP, it returns to the RDPMC, which runs again.
            (Some(Fixup::Blame(rip)), Some(frame)) => frame.set_return_address(cpu, rip),
            _ => {}
        }
        if let Some((ring, is_branch)) = unretired {
            self.meter.retract(cpu, ring, is_branch);
        }
        self.up_to_date(cpu, |_| {});
    }
}

/// Makes the RDMSR or WRMSR that is about to run raise #GP.
fn fault(cpu: &Cpu) -> Fixup {
    let rcx = cpu.get(Reg::Rcx);
    cpu.set(Reg::Rcx, FAULTING_MSR);
    Fixup::Rcx(rcx)
}

/// The address after the RDPMC at `rip`, which may have prefixes.
fn after_rdpmc(cpu: &Cpu, rip: u64) -> u64 {
    let opcode = (rip..rip + 14).find(|&at| cpu.load(at) == Some([0x0f, 0x33]));
    // If another vCPU has unmapped the code, the plain form is the best guess.
    opcode.unwrap_or(rip) + 2
}

fn add_to_leaf(cpu: &Cpu, leaf: Leaf) {
    for (reg, bits) in [Reg::Rax, Reg::Rbx, Reg::Rcx, Reg::Rdx]
        .into_iter()
        .zip(leaf)
    {
        cpu.set(reg, cpu.get(reg) | u64::from(bits));
    }
}

fn edx_eax(cpu: &Cpu) -> u64 {
    (cpu.get(Reg::Rdx) << 32) | u64::from(cpu.get(Reg::Rax) as u32)
}

fn set_edx_eax(cpu: &Cpu, value: u64) {
    cpu.set(Reg::Rax, u64::from(value as u32));
    cpu.set(Reg::Rdx, value >> 32);
}
