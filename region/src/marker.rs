// SPDX-License-Identifier: MIT

//! The markers, which are in assembly so that their length is known. pmccount's docs/internals/spans.md has
//! the protocol.

pub const BEGIN: u32 = 1;
pub const END: u32 = 2;
const READ: u32 = 3;

/// The address and the length of a name.
pub type Name = (*const u8, usize);

/// The number of a target's events, and the count of each.
pub type Words = [u64; 9];

/// Set once a marker has had no answer. Only the markers' assembly uses it, one byte at a time.
#[allow(dead_code)]
static IS_ABSENT: std::sync::atomic::AtomicU8 = std::sync::atomic::AtomicU8::new(0);

/// Runs the system call of a marker, between the instructions `before` and `unanswered`. `touch` uses
/// the address that the module has answered with. `length` is that of `before`.
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
macro_rules! call {
    (@mark $action:expr, $address:ident, $argument:ident) => {
        call!($action, 2, "cmp byte ptr [rip + {flag}], 0; jne 9f", "movzx eax, byte ptr [r8]",
            "mov byte ptr [rip + {flag}], 1", $address, $argument, flag = sym IS_ABSENT,)
    };
    (@read $address:ident, $argument:ident) => {
        call!(READ, 0, "", "mov byte ptr [r8], 0", "", $address, $argument,)
    };
    ($action:expr, $length:literal, $before:literal, $touch:literal, $unanswered:literal,
        $address:ident, $argument:ident, $($operand:tt)*) => {
        std::arch::asm!(
            $before,
            "7: mov edi, 0x706d6363; mov esi, {request}; xor r8d, r8d; mov eax, 157; syscall",
            "cmp r8, 1; je 9f; jb 8f", $touch, "jmp 7b; 8:", $unanswered, "9:",
            request = const $action | (($length + 5) << 8) | (2 << 16) | (10 << 24), $($operand)*
            inout("rdx") $address, inout("r10") $argument,
            out("rax") _, out("rcx") _, out("rsi") _, out("rdi") _, out("r8") _, out("r11") _,
            options(nostack),
        )
    };
}

/// A system call clears SVE's predicates, and all but the low 128 bits of its vectors.
#[cfg(all(target_os = "linux", target_arch = "aarch64"))]
macro_rules! asm_with_system_call {
    ($($argument:tt)*) => {
        match cfg!(any(target_feature = "sve", feature = "sve")) {
            true => std::arch::asm!($($argument)* clobber_abi("C")),
            false => std::arch::asm!($($argument)*),
        }
    };
}

#[cfg(all(target_os = "linux", target_arch = "aarch64"))]
macro_rules! call {
    (@mark $action:expr, $address:ident, $argument:ident) => {
        call!($action, 3, "adrp x5, {flag}; ldrb w0, [x5, :lo12:{flag}]; cbnz w0, 9f", "ldrb w0, [x4]",
            "strb w8, [x5, :lo12:{flag}]", $address, $argument, flag = sym IS_ABSENT,)
    };
    (@read $address:ident, $argument:ident) => {
        call!(READ, 0, "", "strb wzr, [x4]", "", $address, $argument,)
    };
    ($action:expr, $length:literal, $before:literal, $touch:literal, $unanswered:literal,
        $address:ident, $argument:ident, $($operand:tt)*) => {
        asm_with_system_call!(
            $before,
            "7: movz w0, #0x6363; movk w0, #0x706d, lsl #16; movz w1, #{low}; movk w1, #{high}, lsl #16",
            "mov x4, #0; mov w8, #167; svc #0",
            "cmp x4, #1; b.eq 9f; b.lo 8f", $touch, "b 7b; 8:", $unanswered, "9:",
            low = const $action | (($length + 7) << 8), high = const 2 | (12 << 8), $($operand)*
            inout("x2") $address, inout("x3") $argument,
            out("x0") _, out("x1") _, out("x4") _, out("x5") _, out("x8") _,
            options(nostack),
        )
    };
}

/// The number of a system call goes in r7, which may be the frame pointer. The flag is found in a way
/// that works for both Arm and Thumb code.
#[cfg(all(target_os = "linux", target_arch = "arm"))]
macro_rules! call {
    (@mark $action:expr, $address:ident, $argument:ident) => {
        call!($action, 7,
            "b 5f; .p2align 2; 6: .word {flag} - .
            5: adr r5, 6b; ldr r0, [r5]; add r5, r0; ldrb r0, [r5]; cmp r0, #0; bne 9f",
            "ldrb r0, [r4]", "strb r1, [r5]", $address, $argument,
            flag = sym IS_ABSENT,)
    };
    (@read $address:ident, $argument:ident) => {
        call!(READ, 0, "", "strb r0, [r4]", "", $address, $argument,)
    };
    ($action:expr, $length:literal, $before:literal, $touch:literal, $unanswered:literal,
        $address:ident, $argument:ident, $($operand:tt)*) => {
        std::arch::asm!(
            $before,
            "7: movw r0, #0x6363; movt r0, #0x706d; movw r1, #{low}; movt r1, #{high}",
            "mov r4, #0; mov r12, r7; mov r7, #172; svc #0; mov r7, r12",
            "cmp r4, #1; beq 9f; blo 8f", $touch, "b 7b; 8:", $unanswered, "9:",
            low = const $action | (($length + 8) << 8), high = const 3 | (14 << 8), $($operand)*
            inout("r2") $address, inout("r3") $argument,
            out("r0") _, out("r1") _, out("r4") _, out("r5") _, out("r12") _,
            options(nostack),
        )
    };
}

#[cfg(not(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64", target_arch = "arm")
)))]
macro_rules! call {
    (@mark $action:expr, $address:ident, $argument:ident) => { call!(@read $address, $argument) };
    (@read $address:ident, $argument:ident) => { _ = (READ, &mut $address, &mut $argument) };
}

/// Begins or ends a region, and returns `name` again.
///
/// The compiler cannot tell that the result is `name`. So it keeps that in its registers for the end,
/// and an empty region has no instructions that load it afresh.
///
/// # Safety
///
/// `name` must be readable.
#[inline(always)]
pub unsafe fn mark<const ACTION: u32>((mut address, mut length): Name) -> Name {
    // SAFETY: The call changes nothing in the process but the registers that are declared. The
    // address that is touched is one of the name's, which the caller guarantees to be readable.
    unsafe { call!(@mark ACTION, address, length) };
    (address, length)
}

/// Has the target with this `serial` number write the current thread's counts to `words`. If no such
/// target counts the thread, they are left as they were.
#[inline(always)]
#[allow(unused_assignments)]
pub fn read(words: &mut Words, mut serial: usize) {
    let mut address = words.as_mut_ptr();
    // SAFETY: The call and the touch write only to `words`, for which any bytes are valid.
    unsafe { call!(@read address, serial) };
}
