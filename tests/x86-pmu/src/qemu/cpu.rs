// SPDX-License-Identifier: GPL-2.0

//! The registers and memory of the vCPU that a callback runs on.

use std::ffi::{c_uint, CStr};
use std::marker::PhantomData;
use std::sync::OnceLock;
use std::{ptr, slice};

use super::sys;

#[derive(Clone, Copy, Debug)]
pub enum Reg {
    Rax,
    Rbx,
    Rcx,
    Rdx,
    Rsp,
    Rip,
    /// Without the arithmetic flags and DF, which TCG keeps elsewhere.
    Eflags,
    Cs,
    Ss,
    Cr2,
    Cr3,
    Cr4,
    Efer,
}

/// QEMU's names, in the order of [`Reg`].
const NAMES: [&CStr; 13] = [
    c"rax", c"rbx", c"rcx", c"rdx", c"rsp", c"rip", c"eflags", c"cs", c"ss", c"cr2", c"cr3",
    c"cr4", c"efer",
];

/// The bit of a register handle with which QEMU marks RIP read-only, since a write inside a block
/// would not redirect it. Between blocks a write does work, and `qemu_plugin_set_pc` is no
/// substitute there: called after an exception's delivery, it delivers the exception again.
const READ_ONLY: usize = 1;

/// The vCPU whose callback is running.
///
/// # Invariants
///
/// A value exists only on that vCPU's thread, during a callback that may use its registers.
pub struct Cpu {
    index: c_uint,
    stays_on_thread: PhantomData<*const ()>,
}

impl Cpu {
    /// # Safety
    ///
    /// The caller is such a callback of vCPU `index`, and drops the value before it returns.
    pub(super) unsafe fn current(index: c_uint) -> Self {
        Self {
            index,
            stays_on_thread: PhantomData,
        }
    }

    pub fn index(&self) -> usize {
        self.index as usize
    }

    pub fn get(&self, reg: Reg) -> u64 {
        // SAFETY: by the invariant, this is a callback that may use registers.
        unsafe { read_register(reg) }
    }

    /// Writes a register. [`Reg::Rip`] may be written only between blocks.
    pub fn set(&self, reg: Reg, value: u64) {
        let buffer = Buffer::holding(&value.to_le_bytes());
        // SAFETY: by the invariant, this is a callback that may use registers. The buffer is as
        // long as the longest of them.
        let written = unsafe { sys::qemu_plugin_write_register(handle(reg), buffer.0) };
        assert!(written, "QEMU refused a write of {reg:?}");
    }

    /// Reads from a virtual address, if it is mapped. Each call walks the page tables.
    pub fn load<const N: usize>(&self, address: u64) -> Option<[u8; N]> {
        let buffer = Buffer::holding(&[]);
        // SAFETY: by the invariant, this is a vCPU's thread. QEMU sizes the buffer.
        let read = unsafe { sys::qemu_plugin_read_memory_vaddr(address, buffer.0, N) };
        read.then(|| buffer.contents())
    }

    /// Writes 64 bits at a virtual address that is mapped.
    pub fn store(&self, address: u64, value: u64) {
        let buffer = Buffer::holding(&value.to_le_bytes());
        // SAFETY: by the invariant, this is a vCPU's thread.
        let written = unsafe { sys::qemu_plugin_write_memory_vaddr(address, buffer.0) };
        assert!(written, "nothing is mapped at {address:#x}");
    }

    pub fn read_device(&self, address: u64) -> u32 {
        let buffer = Buffer::holding(&[]);
        // SAFETY: by the invariant, this is a vCPU's thread. QEMU sizes the buffer.
        let result = unsafe { sys::qemu_plugin_read_memory_hwaddr(address, buffer.0, 4) };
        assert_eq!(result, sys::HWADDR_OK, "no device at {address:#x}");
        u32::from_le_bytes(buffer.contents())
    }

    pub fn write_device(&self, address: u64, value: u32) {
        let buffer = Buffer::holding(&value.to_le_bytes());
        // SAFETY: by the invariant, this is a vCPU's thread.
        let result = unsafe { sys::qemu_plugin_write_memory_hwaddr(address, buffer.0) };
        assert_eq!(result, sys::HWADDR_OK, "no device at {address:#x}");
    }
}

/// # Safety
///
/// The caller is a callback that may use registers.
pub(super) unsafe fn read_register(reg: Reg) -> u64 {
    let buffer = Buffer::holding(&[]);
    // SAFETY: the caller is such a callback. QEMU sizes the buffer.
    let read = unsafe { sys::qemu_plugin_read_register(handle(reg), buffer.0) };
    assert!(read, "QEMU refused a read of {reg:?}");
    u64::from_le_bytes(buffer.contents())
}

/// # Safety
///
/// The caller is on a vCPU's thread.
unsafe fn handle(reg: Reg) -> sys::Opaque {
    // Handles are register numbers, the same for every vCPU.
    static HANDLES: OnceLock<[usize; NAMES.len()]> = OnceLock::new();
    let handles = HANDLES.get_or_init(|| {
        // SAFETY: the caller is on a vCPU's thread.
        let list = unsafe { sys::qemu_plugin_get_registers() };
        // SAFETY: the list holds `len` descriptors until it is released below.
        let registers = unsafe { slice::from_raw_parts((*list).data, (*list).len as usize) };
        let handles = NAMES.map(|name| {
            // SAFETY: a descriptor's name is an interned C string.
            let is_named = |it: &&sys::Register| unsafe { CStr::from_ptr(it.name) } == name;
            let found = registers.iter().find(is_named);
            let register = found.unwrap_or_else(|| panic!("QEMU has no register {name:?}"));
            let handle = register.handle.addr();
            assert_eq!(
                handle & READ_ONLY != 0,
                register.is_readonly,
                "this QEMU encodes register handles in a new way"
            );
            handle & !READ_ONLY
        });
        // SAFETY: the list is ours, and is not used again.
        unsafe { sys::g_array_unref(list) };
        handles
    });
    ptr::without_provenance_mut(handles[reg as usize])
}

/// The thread's one `GByteArray`, which is never freed. Each use replaces its contents.
struct Buffer(sys::Bytes);

impl Buffer {
    fn holding(bytes: &[u8]) -> Self {
        thread_local!(static ARRAY: sys::Bytes = sys::g_byte_array_new());
        let array = ARRAY.with(|array| *array);
        // SAFETY: the array is live and only this thread has it. The length is that of `bytes`.
        unsafe {
            sys::g_byte_array_set_size(array, 0);
            sys::g_byte_array_append(array, bytes.as_ptr(), bytes.len() as c_uint);
        }
        Self(array)
    }

    /// What QEMU wrote, padded with zeros.
    fn contents<const N: usize>(&self) -> [u8; N] {
        // SAFETY: the array is live and holds `len` bytes. QEMU wrote some, so `data` is not null.
        let bytes = unsafe { slice::from_raw_parts((*self.0).data, (*self.0).len as usize) };
        let mut contents = [0; N];
        contents[..bytes.len()].copy_from_slice(bytes);
        contents
    }
}
