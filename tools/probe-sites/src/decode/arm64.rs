// SPDX-License-Identifier: GPL-2.0

//! A64. The encodings are from the Arm Architecture Reference Manual, and what can be probed from
//! Linux's `arch/arm64/kernel/probes/decode-insn.c`.

use super::instruction::{signed_field, Address, Decoder, Exclusive, Flow, Instruction};

pub const DECODER: Decoder = Decoder {
    decode,
    fires_if_untaken: true,
};

/// Whether a BR is among the first few instructions. A switch takes the address of its first case just
/// before its jump.
fn leads_to_a_switch(bytes: &[u8]) -> bool {
    let is_br = |word: &[u8]| matches!(word, [_, 0..=3, 0x1f, 0xd6]);
    bytes.chunks(4).take(8).any(is_br)
}

fn decode(bytes: &[u8], address: u64) -> Option<Instruction> {
    let word = u32::from_le_bytes(*bytes.first_chunk()?);
    let is = |mask, value| word & mask == value;
    let target = |low, width| address.wrapping_add_signed(4 * signed_field(word, low, width));
    let is_authenticated = is(0xfe00_0800, 0xd600_0800);
    let (flow, is_conditional) = match () {
        // B
        () if is(0xfc00_0000, 0x1400_0000) => (Flow::Jump(target(0, 26)), false),
        // B.cond and BC.cond; CBZ and CBNZ
        () if is(0xff00_0000, 0x5400_0000) || is(0x7e00_0000, 0x3400_0000) => {
            (Flow::Jump(target(5, 19)), true)
        }
        // TBZ and TBNZ
        () if is(0x7e00_0000, 0x3600_0000) => (Flow::Jump(target(5, 14)), true),
        // RET, RETAA and RETAB
        () if is(0xffff_f000, 0xd65f_0000) => (Flow::Return(0), false),
        // BR, BRAA and their like
        () if is(0xfeff_f000, 0xd61f_0000) => (Flow::Indirect(Some(word >> 5 & 31)), false),
        // BRK and UDF
        () if is(0xffe0_001f, 0xd420_0000) || is(0xffff_0000, 0) => (Flow::Stop, false),
        () => (Flow::Next, false),
    };
    // LDXR, STXR, and their pairs and ordered forms. With the pair bit, the small sizes are CASP.
    let is_exclusive = is(0x3f80_0000, 0x0800_0000) && !is(0x8020_0000, 0x0020_0000);
    let literal_bytes = if is(0xc400_0000, 0x8400_0000) {
        16
    } else {
        4 << (word >> 30 & 1)
    };
    let pages = 4 * signed_field(word, 5, 19) + i64::from(word >> 29 & 3);
    let makes = match () {
        // ADRP
        () if is(0x9f00_0000, 0x9000_0000) => Some(Address::Page(
            word & 31,
            (address & !0xfff).wrapping_add_signed(pages << 12),
        )),
        // ADD, with an immediate that is not shifted
        () if is(0xffc0_0000, 0x9100_0000) => Some(Address::Offset(
            word >> 5 & 31,
            u64::from(word >> 10 & 0xfff),
        )),
        () => None,
    };
    Some(Instruction {
        makes,
        length: 4,
        flow,
        is_conditional,
        // The second is SVC and the other instructions that raise an exception.
        is_unprobeable: is_authenticated
            || is(0xff00_0000, 0xd400_0000)
            || is(0x3b00_0000, 0x1800_0000),
        // ADD, with a shifted or an extended register
        sum: is(0xff00_0000, 0x8b00_0000).then_some(word & 31),
        // LDR with a literal, but not PRFM
        literal: (is(0x3b00_0000, 0x1800_0000) && !is(0xff00_0000, 0xd800_0000))
            .then(|| target(5, 19)..target(5, 19).saturating_add(literal_bytes)),
        // ADR
        points_to: (is(0x9f00_0000, 0x1000_0000) && !leads_to_a_switch(bytes))
            .then(|| target(5, 19).wrapping_add(u64::from(word >> 29 & 3))),
        exclusive: is_exclusive.then_some(if is(1 << 22, 0) {
            Exclusive::Store
        } else {
            Exclusive::Load
        }),
    })
}
