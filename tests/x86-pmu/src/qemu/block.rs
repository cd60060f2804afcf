// SPDX-License-Identifier: GPL-2.0

//! A block of guest code that is being translated, and what can be added to it.

use std::ffi::c_uint;
use std::marker::PhantomData;
use std::ptr;

use super::cpu::{read_register, Cpu, Reg};
use super::sys;

/// What generated code calls.
pub type Hook = fn(&Cpu);

/// A 64-bit word for each vCPU, which generated code can add to and test without a call.
///
/// # Invariants
///
/// The field is the address of a scoreboard that is never freed.
#[derive(Clone, Copy)]
pub struct Word(usize);

impl Word {
    pub(super) fn new() -> Self {
        // Two cache lines each, so that no vCPU's word shares one with another's.
        // SAFETY: any size will do.
        Self(unsafe { sys::qemu_plugin_scoreboard_new(128) }.expose_provenance())
    }

    fn entry(self) -> sys::Entry {
        sys::Entry {
            scoreboard: ptr::with_exposed_provenance_mut(self.0),
            offset: 0,
        }
    }

    pub fn get(self, cpu: &Cpu) -> u64 {
        // SAFETY: the scoreboard is live, and only this vCPU's thread uses this element.
        unsafe { sys::qemu_plugin_u64_get(self.entry(), cpu.index() as c_uint) }
    }

    pub fn set(self, cpu: &Cpu, value: u64) {
        // SAFETY: the scoreboard is live, and only this vCPU's thread uses this element.
        unsafe { sys::qemu_plugin_u64_set(self.entry(), cpu.index() as c_uint, value) }
    }
}

/// # Invariants
///
/// A value exists only during the translation callback that was given the pointer.
pub struct Block(sys::Opaque);

impl Block {
    /// # Safety
    ///
    /// The caller is the translation callback for `block`, and drops the value before it returns.
    pub(super) unsafe fn new(block: sys::Opaque) -> Self {
        Self(block)
    }

    /// The code segment's selector. QEMU translates anew for each privilege level.
    pub fn code_selector(&self) -> u64 {
        // SAFETY: by the invariant, this is a translation callback, which may use registers.
        unsafe { read_register(Reg::Cs) }
    }

    pub fn instructions(&self) -> impl Iterator<Item = Instruction<'_>> {
        // SAFETY: by the invariant, the block is live.
        let count = unsafe { sys::qemu_plugin_tb_n_insns(self.0) };
        (0..count).map(|index| {
            // SAFETY: the block is live, and the index is in range.
            let instruction = unsafe { sys::qemu_plugin_tb_get_insn(self.0, index) };
            Instruction(instruction, PhantomData)
        })
    }

    /// Calls `hook` before the block runs, if `word` is `threshold` or more.
    pub fn call_when(&self, word: Word, threshold: u64, hook: Hook) {
        // SAFETY: the block and the scoreboard are live, and `call_hook` gets what it expects.
        unsafe {
            sys::qemu_plugin_register_vcpu_tb_exec_cond_cb(
                self.0,
                call_hook,
                sys::CB_RW_REGS,
                sys::COND_GE,
                word.entry(),
                threshold,
                hook as sys::Opaque,
            );
        }
    }
}

/// An instruction of a live [`Block`]. What is added to it runs before it, in the order added.
pub struct Instruction<'block>(sys::Opaque, PhantomData<&'block Block>);

impl Instruction<'_> {
    pub fn bytes<'a>(&self, buffer: &'a mut [u8; 15]) -> &'a [u8] {
        // SAFETY: the block is live, and the length is that of the buffer.
        let len = unsafe { sys::qemu_plugin_insn_data(self.0, buffer.as_mut_ptr(), buffer.len()) };
        &buffer[..len]
    }

    pub fn add(&self, word: Word, amount: u64) {
        // SAFETY: the block and the scoreboard are live.
        unsafe {
            sys::qemu_plugin_register_vcpu_insn_exec_inline_per_vcpu(
                self.0,
                sys::INLINE_ADD_U64,
                word.entry(),
                amount,
            );
        }
    }

    pub fn call(&self, hook: Hook) {
        let data = hook as sys::Opaque;
        // SAFETY: the block is live, and `call_hook` gets what it expects.
        unsafe {
            sys::qemu_plugin_register_vcpu_insn_exec_cb(self.0, call_hook, sys::CB_RW_REGS, data);
        }
    }
}

extern "C" fn call_hook(vcpu: c_uint, data: sys::Opaque) {
    // SAFETY: this is only ever registered with a `Hook` as its data, and with `CB_RW_REGS`.
    let (hook, cpu) = unsafe {
        (
            std::mem::transmute::<sys::Opaque, Hook>(data),
            Cpu::current(vcpu),
        )
    };
    hook(&cpu);
}
