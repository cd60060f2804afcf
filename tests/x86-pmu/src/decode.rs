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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn padding_prefixes_do_not_hide_an_instruction() {
        assert_eq!(kind(&[0x3e, 0x0f, 0x30]), Kind::Wrmsr);
        assert_eq!(kind(&[0x48, 0x0f, 0x33]), Kind::Rdpmc);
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
