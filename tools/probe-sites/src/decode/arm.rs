// SPDX-License-Identifier: GPL-2.0

//! A32. The encodings are from the Arm Architecture Reference Manual, and what can be probed from
//! Linux's `arch/arm/probes/decode-arm.c`. Linux cannot probe Thumb code at all.

use super::instruction::{signed_field, Decoder, Exclusive, Flow, Instruction};

pub const DECODER: Decoder = Decoder {
    decode,
    fires_if_untaken: false,
};

const ALWAYS: u32 = 0xe;
const LINK_REGISTER: u32 = 14;

/// The flow of `word`, which has a condition, and whether it is one that can be probed.
fn flow_of(word: u32, counter: u64) -> (Flow, bool) {
    let is = |mask, value| word & mask == value;
    let flow = match () {
        // B
        () if is(0x0f00_0000, 0x0a00_0000) => {
            Flow::Jump(counter.wrapping_add_signed(4 * signed_field(word, 0, 24)))
        }
        // BX, and MOV to the program counter
        () if is(0x0fff_fff0, 0x012f_ff10) || is(0x0fff_fff0, 0x01a0_f000) => match word & 15 {
            LINK_REGISTER => Flow::Return(0),
            register => Flow::Indirect(Some(register)),
        },
        // POP of the program counter, alone or with other registers
        () if is(0x0fff_ffff, 0x049d_f004) => Flow::Return(4),
        () if is(0x0fff_8000, 0x08bd_8000) => Flow::Return(4 * (word as u16).count_ones() as u8),
        // Any other LDM of it leaves the stack pointer somewhere unknown.
        () if is(0x0e10_8000, 0x0810_8000) => return (Flow::Return(0), false),
        // LDR and ADD to it, with an index register
        () if is(0x0e50_f010, 0x0610_f000) || is(0x0fe0_f010, 0x0080_f000) => Flow::Table,
        // LDR to it, with a fixed offset
        () if is(0x0e50_f000, 0x0410_f000) => Flow::Indirect(None),
        // UDF
        () if is(0xfff0_00f0, 0xe7f0_00f0) => Flow::Stop,
        () => Flow::Next,
    };
    // These are coprocessor and floating-point instructions, and SVC.
    (flow, !is(0x0c00_0000, 0x0c00_0000))
}

fn decode(bytes: &[u8], address: u64) -> Option<Instruction> {
    let word = u32::from_le_bytes(*bytes.first_chunk()?);
    let (is, condition, counter) = (|mask, value| word & mask == value, word >> 28, address + 8);
    if condition > ALWAYS {
        // Of these, Linux probes only BLX and the preloads.
        let is_unprobeable = !(is(0xfe00_0000, 0xfa00_0000) || is(0xfc30_f000, 0xf410_f000));
        return Some(Instruction {
            length: 4,
            is_unprobeable,
            ..Instruction::default()
        });
    }
    let (flow, is_probeable) = flow_of(word, counter);
    // The offset and the size of LDR, LDRD and VLDR, if their base is the program counter.
    let literal = match () {
        () if is(0x0f3f_0000, 0x051f_0000) => Some((word & 0xfff, 4)),
        () if is(0x0f7f_00f0, 0x014f_00d0) => Some((word >> 4 & 0xf0 | word & 15, 8)),
        () if is(0x0f3f_0e00, 0x0d1f_0a00) => Some((4 * (word & 0xff), 4 << (word >> 8 & 1))),
        () => None,
    };
    let literal = literal.map(|(offset, size): (u32, u64)| {
        let start =
            counter.wrapping_add_signed(i64::from(offset) * if is(1 << 23, 0) { -1 } else { 1 });
        start..start.saturating_add(size)
    });
    Some(Instruction {
        length: 4,
        flow,
        is_conditional: condition != ALWAYS,
        is_unprobeable: !is_probeable,
        sum: None,
        makes: None,
        literal,
        // ADR, forwards or backwards
        points_to: (is(0x0fff_0000, 0x028f_0000) || is(0x0fff_0000, 0x024f_0000)).then(|| {
            let distance = i64::from((word & 0xff).rotate_right(2 * (word >> 8 & 15)));
            address.wrapping_add_signed(8 + if is(1 << 23, 0) { -distance } else { distance })
        }),
        // LDREX and STREX, of any size
        exclusive: is(0x0f80_0ef0, 0x0180_0e90).then_some(if is(1 << 20, 0) {
            Exclusive::Store
        } else {
            Exclusive::Load
        }),
    })
}
