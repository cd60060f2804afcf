// SPDX-License-Identifier: GPL-2.0

//! A safe layer over QEMU's plugin API, and the entry points that QEMU calls.

mod block;
mod cpu;
mod sys;

use std::ffi::{c_char, c_int, c_uint, CStr};
use std::{ptr, slice};

pub use block::{Block, Hook, Word};
pub use cpu::{Cpu, Reg};

use crate::plugin;

// Unit tests have no QEMU to link with, so there the entry point is left for the linker to drop.
#[cfg_attr(not(test), unsafe(export_name = "qemu_plugin_version"))]
#[cfg_attr(test, allow(dead_code))]
static VERSION: c_int = sys::API_VERSION;

/// # Safety
///
/// `info` is valid, and `argv` holds `argc` C strings.
#[cfg_attr(not(test), unsafe(export_name = "qemu_plugin_install"))]
#[cfg_attr(test, allow(dead_code))]
unsafe extern "C" fn install(
    id: u64,
    info: *const sys::Info,
    argc: c_int,
    argv: *const *const c_char,
) -> c_int {
    // SAFETY: the caller passes a valid `info`, whose target name is a C string.
    let (info, target) = unsafe { (&*info, CStr::from_ptr((*info).target_name)) };
    if !info.system_emulation || target != c"x86_64" {
        eprintln!("x86-pmu: this plugin is for qemu-system-x86_64");
        return 1;
    }
    let arguments = match argc {
        0 => &[],
        // SAFETY: the caller passes `argc` pointers.
        _ => unsafe { slice::from_raw_parts(argv, argc as usize) },
    };
    // SAFETY: each of them is a C string.
    let text = |&argument| unsafe { CStr::from_ptr(argument) }.to_string_lossy().into();
    let arguments: Vec<String> = arguments.iter().map(text).collect();
    if let Err(message) = plugin::install(&arguments, info.max_vcpus as usize, Word::new()) {
        eprintln!("x86-pmu: {message}");
        return 1;
    }
    let kinds = sys::DISCON_EXCEPTION | sys::DISCON_INTERRUPT;
    // SAFETY: `id` is this plugin's, and the callbacks use no data.
    unsafe {
        sys::qemu_plugin_register_vcpu_init_cb(id, on_start, ptr::null_mut());
        sys::qemu_plugin_register_vcpu_tb_trans_cb(id, on_translate, ptr::null_mut());
        sys::qemu_plugin_register_vcpu_discon_cb(id, kinds, on_discontinuity, ptr::null_mut());
    }
    0
}

extern "C" fn on_start(vcpu: c_uint, _: sys::Opaque) {
    // SAFETY: QEMU calls this on the vCPU's thread, and allows it the registers.
    plugin::start(&unsafe { Cpu::current(vcpu) });
}

extern "C" fn on_translate(block: sys::Opaque, _: sys::Opaque) {
    // SAFETY: this is the translation callback.
    plugin::instrument(&unsafe { Block::new(block) });
}

/// On x86, QEMU reports an "exception" when one is raised, and an "interrupt" once anything, an
/// exception included, has been delivered through the IDT.
extern "C" fn on_discontinuity(vcpu: c_uint, kind: c_int, _from: u64, _to: u64, _: sys::Opaque) {
    // SAFETY: QEMU calls this on the vCPU's thread, and allows it the registers.
    let cpu = unsafe { Cpu::current(vcpu) };
    match kind {
        sys::DISCON_EXCEPTION => plugin::exception_raised(&cpu),
        _ => plugin::handler_entered(&cpu),
    }
}
