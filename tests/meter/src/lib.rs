// SPDX-License-Identifier: GPL-2.0

//! A QEMU plugin that counts a guest's instructions and its reads and writes of PMU registers, and
//! tells a program in the guest that asks. It uses no PMU, so it can measure the tools that do.

// Unit tests have no QEMU to link with, so there the entry point is left for the linker to drop.
#![cfg_attr(test, allow(dead_code))]

mod decode;
#[allow(dead_code)]
#[path = "../../x86-pmu/src/qemu/sys.rs"]
mod sys;

use decode::Kind;
use std::ffi::{c_char, c_int, c_uint, CStr};
use std::sync::OnceLock;
use std::{ptr, slice};

const INSTRUCTIONS: usize = 0;
const READS: usize = 1;
const WRITES: usize = 2;

struct Meter {
    /// The address of a scoreboard with the three counts.
    scoreboard: usize,
    decode: fn(&[u8]) -> Kind,
    /// The registers in which the guest gets them.
    answers: [&'static CStr; 3],
}

static METER: OnceLock<Meter> = OnceLock::new();

fn meter() -> &'static Meter {
    METER.get().expect("the callbacks are registered last")
}

fn entry(count: usize) -> sys::Entry {
    sys::Entry {
        scoreboard: ptr::with_exposed_provenance_mut(meter().scoreboard),
        offset: count * size_of::<u64>(),
    }
}

#[cfg_attr(not(test), unsafe(export_name = "qemu_plugin_version"))]
static VERSION: c_int = sys::API_VERSION;

/// # Safety
///
/// `info` is valid.
#[cfg_attr(not(test), unsafe(export_name = "qemu_plugin_install"))]
unsafe extern "C" fn install(
    id: u64,
    info: *const sys::Info,
    _: c_int,
    _: *const *const c_char,
) -> c_int {
    // SAFETY: the target's name is a C string.
    let target = unsafe { CStr::from_ptr((*info).target_name) };
    let (decode, answers): (fn(&[u8]) -> Kind, _) = match target.to_bytes() {
        b"x86_64" => (decode::x86, [c"rax", c"rcx", c"rdx"]),
        b"aarch64" => (decode::arm64, [c"x0", c"x1", c"x2"]),
        _ => {
            eprintln!("meter: this plugin is for x86-64 and arm64 guests");
            return 1;
        }
    };
    // SAFETY: any size will do.
    let scoreboard = unsafe { sys::qemu_plugin_scoreboard_new(128) }.expose_provenance();
    METER.get_or_init(|| Meter {
        scoreboard,
        decode,
        answers,
    });
    // SAFETY: `id` is this plugin's, and the callback uses no data.
    unsafe { sys::qemu_plugin_register_vcpu_tb_trans_cb(id, on_translate, ptr::null_mut()) };
    0
}

extern "C" fn on_translate(block: sys::Opaque, _: sys::Opaque) {
    // SAFETY: the block and its instructions are live during this callback, as the scoreboard
    // always is, and the length is that of the buffer.
    unsafe {
        for index in 0..sys::qemu_plugin_tb_n_insns(block) {
            let instruction = sys::qemu_plugin_tb_get_insn(block, index);
            let add = |count| {
                sys::qemu_plugin_register_vcpu_insn_exec_inline_per_vcpu(
                    instruction,
                    sys::INLINE_ADD_U64,
                    entry(count),
                    1,
                )
            };
            let call = |callback| {
                sys::qemu_plugin_register_vcpu_insn_exec_cb(
                    instruction,
                    callback,
                    sys::CB_RW_REGS,
                    ptr::null_mut(),
                )
            };
            let mut bytes = [0; 15];
            let length = sys::qemu_plugin_insn_data(instruction, bytes.as_mut_ptr(), bytes.len());
            add(INSTRUCTIONS);
            match (meter().decode)(&bytes[..length]) {
                Kind::Plain => {}
                Kind::PmuRead => add(READS),
                Kind::PmuWrite => add(WRITES),
                Kind::MsrRead => call(on_msr::<READS>),
                Kind::MsrWrite => call(on_msr::<WRITES>),
                Kind::Question => call(on_question),
            }
        }
    }
}

/// Runs `access` with the handle of a register and a buffer that holds `value`, and gives what the
/// buffer holds then.
///
/// # Safety
///
/// The caller is a callback that may use registers.
unsafe fn with_register(
    name: &CStr,
    value: u64,
    access: unsafe extern "C" fn(sys::Opaque, sys::Bytes) -> bool,
    length: c_uint,
) -> u64 {
    thread_local!(static BUFFER: sys::Bytes = sys::g_byte_array_new());
    // SAFETY: the list holds `len` descriptors with C strings for names until it is released. The
    // buffer is this thread's, and holds eight bytes after either access.
    unsafe {
        let (list, buffer) = (
            sys::qemu_plugin_get_registers(),
            BUFFER.with(|buffer| *buffer),
        );
        let registers = slice::from_raw_parts((*list).data, (*list).len as usize);
        let register = registers
            .iter()
            .find(|register| CStr::from_ptr(register.name) == name);
        sys::g_byte_array_set_size(buffer, 0);
        sys::g_byte_array_append(buffer, value.to_le_bytes().as_ptr(), length);
        assert!(access(
            register.expect("QEMU names its registers").handle,
            buffer
        ));
        sys::g_array_unref(list);
        (*buffer).data.cast::<u64>().read_unaligned()
    }
}

extern "C" fn on_msr<const COUNT: usize>(vcpu: c_uint, _: sys::Opaque) {
    // SAFETY: this is registered with `CB_RW_REGS`, and the counts are this vCPU's.
    unsafe {
        if decode::is_pmu_msr(with_register(c"rcx", 0, sys::qemu_plugin_read_register, 0) as u32) {
            sys::qemu_plugin_u64_set(
                entry(COUNT),
                vcpu,
                sys::qemu_plugin_u64_get(entry(COUNT), vcpu) + 1,
            );
        }
    }
}

extern "C" fn on_question(vcpu: c_uint, _: sys::Opaque) {
    for (count, name) in meter().answers.into_iter().enumerate() {
        // SAFETY: this is registered with `CB_RW_REGS`, and the counts are this vCPU's.
        unsafe {
            with_register(
                name,
                sys::qemu_plugin_u64_get(entry(count), vcpu),
                sys::qemu_plugin_write_register,
                8,
            )
        };
    }
}
