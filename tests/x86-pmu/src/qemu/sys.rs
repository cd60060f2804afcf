// SPDX-License-Identifier: GPL-2.0

//! The declarations that the plugin needs from `qemu-plugin.h` (API version 7) and from GLib.

use std::ffi::{c_char, c_int, c_uint, c_void};

pub const API_VERSION: c_int = 7;

pub const CB_RW_REGS: c_int = 2;
pub const COND_GE: c_int = 7;
pub const INLINE_ADD_U64: c_int = 0;
pub const DISCON_INTERRUPT: c_int = 1;
pub const DISCON_EXCEPTION: c_int = 2;
pub const HWADDR_OK: c_int = 0;

/// A pointer that only QEMU follows.
pub type Opaque = *mut c_void;

pub type VcpuCallback = extern "C" fn(vcpu: c_uint, data: Opaque);
pub type DisconCallback = extern "C" fn(vcpu: c_uint, kind: c_int, from: u64, to: u64, Opaque);
pub type TranslateCallback = extern "C" fn(block: Opaque, data: Opaque);

/// `qemu_info_t`
#[repr(C)]
pub struct Info {
    pub target_name: *const c_char,
    pub min_version: c_int,
    pub version: c_int,
    pub system_emulation: bool,
    pub smp_vcpus: c_int,
    pub max_vcpus: c_int,
}

/// `qemu_plugin_u64`
#[repr(C)]
pub struct Entry {
    pub scoreboard: Opaque,
    pub offset: usize,
}

/// `qemu_plugin_reg_descriptor`
#[repr(C)]
pub struct Register {
    pub handle: Opaque,
    pub name: *const c_char,
    pub feature: *const c_char,
    pub is_readonly: bool,
}

/// The public part of `GArray` and `GByteArray`.
#[repr(C)]
pub struct Array<T> {
    pub data: *mut T,
    pub len: c_uint,
}

pub type Bytes = *mut Array<u8>;

unsafe extern "C" {
    pub fn qemu_plugin_register_vcpu_init_cb(id: u64, callback: VcpuCallback, data: Opaque);
    pub fn qemu_plugin_register_vcpu_tb_trans_cb(
        id: u64,
        callback: TranslateCallback,
        data: Opaque,
    );
    pub fn qemu_plugin_register_vcpu_discon_cb(
        id: u64,
        kinds: c_int,
        callback: DisconCallback,
        data: Opaque,
    );

    pub fn qemu_plugin_tb_n_insns(block: Opaque) -> usize;
    pub fn qemu_plugin_tb_get_insn(block: Opaque, index: usize) -> Opaque;
    pub fn qemu_plugin_insn_data(instruction: Opaque, to: *mut u8, len: usize) -> usize;
    pub fn qemu_plugin_register_vcpu_tb_exec_cond_cb(
        block: Opaque,
        callback: VcpuCallback,
        flags: c_int,
        condition: c_int,
        entry: Entry,
        operand: u64,
        data: Opaque,
    );
    pub fn qemu_plugin_register_vcpu_insn_exec_cb(
        instruction: Opaque,
        callback: VcpuCallback,
        flags: c_int,
        data: Opaque,
    );
    pub fn qemu_plugin_register_vcpu_insn_exec_inline_per_vcpu(
        instruction: Opaque,
        operation: c_int,
        entry: Entry,
        operand: u64,
    );

    pub fn qemu_plugin_scoreboard_new(element_size: usize) -> Opaque;
    pub fn qemu_plugin_u64_get(entry: Entry, vcpu: c_uint) -> u64;
    pub fn qemu_plugin_u64_set(entry: Entry, vcpu: c_uint, value: u64);

    pub fn qemu_plugin_get_registers() -> *mut Array<Register>;
    pub fn qemu_plugin_read_register(handle: Opaque, to: Bytes) -> bool;
    pub fn qemu_plugin_write_register(handle: Opaque, from: Bytes) -> bool;
    pub fn qemu_plugin_read_memory_vaddr(address: u64, to: Bytes, len: usize) -> bool;
    pub fn qemu_plugin_write_memory_vaddr(address: u64, from: Bytes) -> bool;
    pub fn qemu_plugin_read_memory_hwaddr(address: u64, to: Bytes, len: usize) -> c_int;
    pub fn qemu_plugin_write_memory_hwaddr(address: u64, from: Bytes) -> c_int;

    pub fn g_array_unref(array: *mut Array<Register>);
    pub safe fn g_byte_array_new() -> Bytes;
    pub fn g_byte_array_set_size(array: Bytes, len: c_uint) -> Bytes;
    pub fn g_byte_array_append(array: Bytes, from: *const u8, len: c_uint) -> Bytes;
}
