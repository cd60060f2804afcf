// SPDX-License-Identifier: GPL-2.0

//! x86-64. What can be probed is from Linux's `arch/x86/kernel/uprobes.c`.

use super::instruction::{Address, Decoder, Flow, Instruction};
use iced_x86::{DecoderOptions, FlowControl, Mnemonic, OpKind, Register};

pub const DECODER: Decoder = Decoder {
    decode,
    fires_if_untaken: true,
};

/// Whether this is a VEX or EVEX instruction whose opcode is also that of a branch or a no-op. Linux
/// would emulate it as that.
fn looks_like_a_branch(bytes: &[u8]) -> bool {
    let opcode = match bytes {
        [0xc5, _, opcode, ..] | [0xc4, _, _, opcode, ..] | [0x62, _, _, _, opcode, ..] => opcode,
        _ => return false,
    };
    matches!(opcode, 0x70..=0x7f | 0x90 | 0xe8 | 0xe9 | 0xeb)
}

fn decode(bytes: &[u8], address: u64) -> Option<Instruction> {
    let decoded = iced_x86::Decoder::with_ip(64, bytes, address, DecoderOptions::NONE).decode();
    let register = |operand| {
        (decoded.op_kind(operand) == OpKind::Register).then(|| decoded.op_register(operand) as u32)
    };
    let flow = match decoded.flow_control() {
        _ if decoded.is_invalid() => return None,
        FlowControl::Return => Flow::Return(0),
        FlowControl::UnconditionalBranch | FlowControl::ConditionalBranch => {
            Flow::Jump(decoded.near_branch_target())
        }
        // This prefix is `notrack`, which compilers put on a switch's jump.
        FlowControl::IndirectBranch if decoded.segment_prefix() == Register::DS => Flow::Table,
        FlowControl::IndirectBranch => Flow::Indirect(register(0)),
        FlowControl::Exception => Flow::Stop,
        _ => Flow::Next,
    };
    let has_bad_prefix = decoded.has_lock_prefix()
        || !matches!(
            decoded.segment_prefix(),
            Register::None | Register::FS | Register::GS
        );
    let enters_kernel =
        decoded.mnemonic() == Mnemonic::Syscall || decoded.flow_control() == FlowControl::Interrupt;
    Some(Instruction {
        length: decoded.len() as u64,
        flow,
        is_conditional: decoded.flow_control() == FlowControl::ConditionalBranch,
        is_unprobeable: has_bad_prefix || enters_kernel || looks_like_a_branch(bytes),
        sum: register(0).filter(|_| decoded.mnemonic() == Mnemonic::Add && register(1).is_some()),
        makes: match (decoded.mnemonic(), decoded.op1_kind()) {
            (Mnemonic::Lea, _) if decoded.is_ip_rel_memory_operand() => {
                Some(Address::Whole(decoded.ip_rel_memory_address()))
            }
            (Mnemonic::Mov, OpKind::Immediate32 | OpKind::Immediate32to64) => {
                Some(Address::Whole(decoded.immediate(1)))
            }
            _ => None,
        },
        ..Instruction::default()
    })
}
