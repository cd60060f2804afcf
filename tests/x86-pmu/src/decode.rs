// SPDX-License-Identifier: GPL-2.0

//! Sorts instructions into the few kinds that matter here (Intel SDM vol. 2D, appendix A).

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Cpuid,
    Rdmsr,
    Wrmsr,
    Rdpmc,
    Hlt,
    Pause,
    /// INT3 or INT.
    Trap,
    /// Works on registers alone and cannot fault, so the next instruction is sure to start.
    Simple,
    Other,
}

pub fn kind(mut bytes: &[u8]) -> Kind {
    // Segment and size overrides and REX. With LOCK or REP, it is another instruction or a fault.
    while let [0x26 | 0x2e | 0x36 | 0x3e | 0x40..=0x4f | 0x64..=0x67, rest @ ..] = bytes {
        bytes = rest;
    }
    match *bytes {
        [0x0f, 0xa2] => Kind::Cpuid,
        [0x0f, 0x32] => Kind::Rdmsr,
        [0x0f, 0x30] => Kind::Wrmsr,
        [0x0f, 0x33] => Kind::Rdpmc,
        [0xf4] => Kind::Hlt,
        [0xf3, 0x90] => Kind::Pause,
        [0xcc] | [0xcd, _] => Kind::Trap,
        // NOP, long NOP, MOV of an immediate, and LEA, whose ModR/M byte must name memory.
        [0x90] | [0x0f, 0x1f, ..] | [0xb0..=0xbf, ..] | [0x8d, ..0xc0, ..] => Kind::Simple,
        // From here on, a ModR/M byte of 0xc0 or more names a register.
        // ADD, OR, ADC, SBB, AND, SUB, XOR and CMP.
        [opcode @ ..0x40, 0xc0..=0xff] if opcode & 7 < 4 => Kind::Simple,
        // The same with an immediate, TEST, MOV and the shifts.
        [0x80 | 0x81 | 0x83..=0x85 | 0x88..=0x8b | 0xc1 | 0xd1 | 0xd3, 0xc0..=0xff, ..] => {
            Kind::Simple
        }
        // INC and DEC; CMOV and MOVZX.
        [0xff, 0xc0..=0xcf] | [0x0f, 0x40..=0x4f | 0xb6 | 0xb7, 0xc0..=0xff] => Kind::Simple,
        _ => Kind::Other,
    }
}

/// Whether the instruction at the start of `bytes` transfers control, or would if its condition
/// held. Other instructions may follow it.
pub fn is_branch(mut bytes: &[u8]) -> bool {
    // The prefixes that `kind` skips, and the two REP prefixes, which a branch ignores.
    while let [0x26 | 0x2e | 0x36 | 0x3e | 0x40..=0x4f | 0x64..=0x67 | 0xf2 | 0xf3, rest @ ..] =
        bytes
    {
        bytes = rest;
    }
    match *bytes {
        // Jcc, LOOP and JRCXZ.
        [0x70..=0x7f | 0xe0..=0xe3, ..] | [0x0f, 0x80..=0x8f, ..] => true,
        // Direct CALL and JMP, and RET, both near and far.
        [0x9a | 0xe8..=0xeb | 0xc2 | 0xc3 | 0xca | 0xcb, ..] => true,
        // Indirect CALL and JMP, both near and far.
        [0xff, modrm, ..] => matches!((modrm >> 3) & 7, 2..=5),
        // INT3, INT, INTO and IRET; SYSCALL, SYSRET, SYSENTER and SYSEXIT.
        [0xcc..=0xcf, ..] | [0x0f, 0x05 | 0x07 | 0x34 | 0x35, ..] => true,
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn padding_prefixes_do_not_hide_an_instruction() {
        assert_eq!(kind(&[0x3e, 0x0f, 0x30]), Kind::Wrmsr);
        assert_eq!(kind(&[0x48, 0x0f, 0x33]), Kind::Rdpmc);
    }

    #[test]
    fn every_transfer_of_control_is_a_branch() {
        assert!(is_branch(&[0x75, 0xf3])); // jnz
        assert!(is_branch(&[0x0f, 0x84, 0, 1, 0, 0])); // jz
        assert!(is_branch(&[0xe2, 0xfe])); // loop
        assert!(is_branch(&[0x2e, 0xe8, 0, 0, 0, 0])); // cs call
        assert!(is_branch(&[0x41, 0xff, 0xd3])); // call *%r11
        assert!(is_branch(&[0xf2, 0xff, 0x25, 0, 0, 0, 0])); // bnd jmp *0(%rip)
        assert!(is_branch(&[0xf3, 0xc3, 0x90])); // rep ret, then nop
        assert!(is_branch(&[0x0f, 0x05])); // syscall
        assert!(is_branch(&[0x48, 0xcf])); // iretq
    }

    #[test]
    fn the_neighbours_of_branches_are_not_branches() {
        assert!(!is_branch(&[0xff, 0xc8])); // dec %eax
        assert!(!is_branch(&[0xff, 0x30])); // push (%rax)
        assert!(!is_branch(&[0xc9, 0xc3])); // leave, then ret
        assert!(!is_branch(&[0xf3, 0xa4])); // rep movsb
        assert!(!is_branch(&[0x0f, 0x94, 0xc0])); // setz %al
        assert!(!is_branch(&[]));
    }

    #[test]
    fn work_on_registers_is_simple() {
        assert_eq!(kind(&[0x48, 0xff, 0xc8]), Kind::Simple); // dec %rax
        assert_eq!(kind(&[0x31, 0xc0]), Kind::Simple); // xor %eax, %eax
        assert_eq!(kind(&[0x48, 0x8d, 0x04, 0x10]), Kind::Simple); // lea (%rax, %rdx), %rax
    }

    #[test]
    fn what_can_fault_is_not_simple() {
        assert_eq!(kind(&[0x8b, 0x06]), Kind::Other); // mov (%rsi), %eax
        assert_eq!(kind(&[0xf7, 0xf1]), Kind::Other); // div %ecx
        assert_eq!(kind(&[0xff, 0xf0]), Kind::Other); // push %rax
        assert_eq!(kind(&[0xf0, 0x01, 0xc0]), Kind::Other); // lock add %eax, %eax
        assert_eq!(kind(&[0x8d, 0xc0]), Kind::Other); // lea of a register
    }
}
