// SPDX-License-Identifier: GPL-2.0

//! Sets up the vCPUs, and adds the counting and the hooks to each block of guest code.

use std::sync::{Mutex, MutexGuard, OnceLock};

use crate::decode::{self, Kind};
use crate::meter::{self, Meter};
use crate::pmu::{Pmu, Ring, MODELS};
use crate::qemu::{Block, Cpu, Hook, Word};
use crate::vcpu::Vcpu;

struct Machine {
    word: Word,
    /// Only a vCPU's own thread takes its lock.
    vcpus: Vec<Mutex<Vcpu>>,
}

static MACHINE: OnceLock<Machine> = OnceLock::new();

fn machine() -> &'static Machine {
    MACHINE
        .get()
        .expect("callbacks are registered after the machine is made")
}

fn vcpu(cpu: &Cpu) -> MutexGuard<'static, Vcpu> {
    machine().vcpus[cpu.index()].lock().expect("a panic aborts")
}

pub fn install(arguments: &[String], vcpus: usize, word: Word) -> Result<(), String> {
    let Some(model) = MODELS
        .iter()
        .find(|it| arguments == [format!("model={}", it.name)])
    else {
        let names: Vec<_> = MODELS.iter().map(|it| it.name).collect();
        return Err(format!(
            "give one argument, model=NAME, from: {}",
            names.join(" ")
        ));
    };
    let vcpu = |index| Mutex::new(Vcpu::new(Pmu::new(model, index), Meter::new(word)));
    let machine = Machine {
        word,
        vcpus: (0..vcpus).map(vcpu).collect(),
    };
    MACHINE
        .set(machine)
        .map_err(|_| "the plugin was given twice".into())
}

pub fn start(cpu: &Cpu) {
    catch_up(cpu);
}

pub fn exception_raised(cpu: &Cpu) {
    vcpu(cpu).exception_raised();
}

pub fn handler_entered(cpu: &Cpu) {
    vcpu(cpu).handler_entered(cpu);
}

fn catch_up(cpu: &Cpu) {
    vcpu(cpu).catch_up(cpu);
}

/// The hook that emulates an instruction. In user mode, the privileged ones only fault.
fn hook(kind: Kind, ring: Ring) -> Option<Hook> {
    Some(match (kind, ring) {
        (Kind::Cpuid, _) => |cpu| vcpu(cpu).cpuid(cpu),
        (Kind::Rdpmc, _) => |cpu| vcpu(cpu).rdpmc(cpu),
        (Kind::Trap, _) => |cpu| vcpu(cpu).trap(),
        (Kind::Rdmsr, Ring::Kernel) => |cpu| vcpu(cpu).rdmsr(cpu),
        (Kind::Wrmsr, Ring::Kernel) => |cpu| vcpu(cpu).wrmsr(cpu),
        (Kind::Hlt, Ring::Kernel) => |cpu| vcpu(cpu).hlt(cpu),
        // A vCPU that spins is waiting for another, which may have no core of the host to run on.
        (Kind::Pause, _) if machine().vcpus.len() > 1 => |_| std::thread::yield_now(),
        _ => return None,
    })
}

/// Wherever the block is left, the meter holds exactly the instructions that have started. In a
/// hook, it holds exactly those before the hooked one.
pub fn instrument(block: &Block) {
    let word = machine().word;
    let ring = Ring::of_selector(block.code_selector());
    block.call_when(word, meter::DUE, catch_up);

    let mut uncounted = 0;
    let mut needs_fixup = false;
    let mut instructions = block
        .instructions()
        .map(|instruction| {
            let mut buffer = [0; 15];
            let bytes = instruction.bytes(&mut buffer);
            (decode::kind(bytes), decode::is_branch(bytes), instruction)
        })
        .peekable();
    while let Some((kind, is_branch, instruction)) = instructions.next() {
        if needs_fixup {
            instruction.call(catch_up);
        }
        needs_fixup = matches!(kind, Kind::Cpuid | Kind::Rdmsr);
        if let Some(hook) = hook(kind, ring) {
            instruction.call(hook);
        }
        uncounted += meter::step(ring, is_branch);
        // A simple instruction leaves its count to the next one, unless that has a hook.
        let next_adds = instructions
            .peek()
            .is_some_and(|(next, ..)| hook(*next, ring).is_none());
        if !(kind == Kind::Simple && next_adds) {
            instruction.add(word, uncounted);
            uncounted = 0;
        }
    }
}
