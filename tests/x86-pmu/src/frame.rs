// SPDX-License-Identifier: GPL-2.0

//! The frame that an interrupt or exception pushes in 64-bit mode (Intel SDM vol. 3A, "Exception
//! and Interrupt Handling in 64-bit Mode").

use std::array;

use crate::decode;
use crate::pmu::Ring;
use crate::qemu::{Cpu, Reg};

const EFER_LONG_MODE_ACTIVE: u64 = 1 << 10;
const FLAG_TRAP: u64 = 1 << 8;
const FLAG_INTERRUPT: u64 = 1 << 9;
const FLAG_NESTED_TASK: u64 = 1 << 14;
const FLAG_RESUME: u64 = 1 << 16;
const PAGE_FAULT_ON_FETCH: u64 = 1 << 4;
const LONGEST_INSTRUCTION: u64 = 15;

/// An address from which a fetch raises #GP(0).
pub const NON_CANONICAL: u64 = 1 << 63;

pub struct Frame {
    /// Where the return address is kept.
    address: u64,
    error_code: Option<u64>,
    pub rip: u64,
    cs: u64,
    rflags: u64,
    rsp: u64,
    ss: u64,
}

impl Frame {
    /// Reads the frame of the handler that is about to start. Other modes' frames give `None`.
    pub fn read(cpu: &Cpu) -> Option<Self> {
        if cpu.get(Reg::Efer) & EFER_LONG_MODE_ACTIVE == 0 {
            return None;
        }
        // The stack was aligned to 16 bytes. Then came five words, or six with an error code.
        let top = cpu.get(Reg::Rsp);
        let (address, error_code) = match top % 16 {
            0 => (top + 8, Some(u64::from_le_bytes(cpu.load(top)?))),
            _ => (top, None),
        };
        let bytes: [u8; 40] = cpu.load(address)?;
        let word = |index| u64::from_le_bytes(array::from_fn(|byte| bytes[8 * index + byte]));
        let [rip, cs, rflags, rsp, ss] = array::from_fn(word);
        Some(Self {
            address,
            error_code,
            rip,
            cs,
            rflags,
            rsp,
            ss,
        })
    }

    pub fn ring(&self) -> Ring {
        Ring::of_selector(self.cs)
    }

    pub fn has_error_code(&self) -> bool {
        self.error_code.is_some()
    }

    /// Whether this exception stopped an instruction that had started. A trap comes after its
    /// instruction, and a fault on fetch before it.
    pub fn cut_an_instruction_short(&self, cpu: &Cpu) -> bool {
        let is_fault = self.rflags & FLAG_RESUME != 0;
        let is_canonical = matches!(self.rip as i64 >> 47, 0 | -1);
        let on_fetch = self
            .error_code
            .is_some_and(|code| code & PAGE_FAULT_ON_FETCH != 0)
            && cpu.get(Reg::Cr2).wrapping_sub(self.rip) < LONGEST_INSTRUCTION;
        is_fault && is_canonical && !on_fetch
    }

    /// Whether the instruction at the return address is a branch.
    pub fn returns_to_a_branch(&self, cpu: &Cpu) -> bool {
        if let Some(bytes) = cpu.load::<{ LONGEST_INSTRUCTION as usize }>(self.rip) {
            return decode::is_branch(&bytes);
        }
        // A shorter instruction may lie just before a page that is not mapped.
        let bytes: Vec<u8> = (0..LONGEST_INSTRUCTION)
            .map_while(|offset| cpu.load(self.rip.checked_add(offset)?))
            .map(|[byte]| byte)
            .collect();
        decode::is_branch(&bytes)
    }

    pub fn set_return_address(&self, cpu: &Cpu, rip: u64) {
        cpu.store(self.address, rip);
    }

    /// Undoes the delivery, and goes on at `rip` in the interrupted context. Unlike IRET, this
    /// leaves NMIs blocked if they were.
    pub fn undo(self, cpu: &Cpu, rip: u64) {
        let cleared = self.rflags & (FLAG_TRAP | FLAG_INTERRUPT | FLAG_NESTED_TASK);
        cpu.set(Reg::Eflags, cpu.get(Reg::Eflags) | cleared);
        cpu.set(Reg::Rsp, self.rsp);
        cpu.set(Reg::Rip, rip);
        cpu.set(Reg::Cs, self.cs);
        // QEMU takes the privilege level from SS.
        cpu.set(Reg::Ss, self.ss);
    }
}
