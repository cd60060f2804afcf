// SPDX-License-Identifier: GPL-2.0

//! The encodings here are GNU as's, and the meanings objdump's.

use super::of_function;
use crate::{
    code::{Code, Segment},
    decode::{arm, arm64, Decoder, Exclusive, Flow, Instruction},
};
use itertools::Itertools;

fn decode(decoder: &Decoder, word: u32, address: u64) -> Instruction {
    (decoder.decode)(&word.to_le_bytes(), address).unwrap()
}

/// The sites of the first of `functions`, which are given by their start and length in `bytes`.
fn sites(decoder: &Decoder, bytes: &[u8], functions: &[(u64, u64)]) -> String {
    let code = Code {
        segments: vec![Segment {
            address: 0,
            offset: 0,
            bytes,
        }],
        lengths: functions.iter().copied().collect(),
        ..Code::default()
    };
    match of_function(&code, decoder, functions[0].0) {
        Ok(sites) => sites.iter().join(" ").replace("+0", "").replace("0x", ""),
        Err(error) => error.to_string(),
    }
}

fn bytes_of(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

#[test]
fn arm64_is_decoded_as_objdump_does() {
    for (address, word, flow, is_conditional, is_unprobeable) in [
        (0x00, 0x1400_0019, Flow::Jump(0x64), false, false), // b
        (0x04, 0x54ff_ffe1, Flow::Jump(0), true, false),     // b.ne
        (0x08, 0xb400_02e0, Flow::Jump(0x64), true, false),  // cbz
        (0x0c, 0x371f_ffa1, Flow::Jump(0), true, false),     // tbnz
        (0x10, 0xd65f_03c0, Flow::Return(0), false, false),  // ret
        (0x14, 0xd65f_0bff, Flow::Return(0), false, true),   // retaa
        (0x18, 0xd61f_0200, Flow::Indirect(Some(16)), false, false), // br
        (0x1c, 0xd71f_0822, Flow::Indirect(Some(1)), false, true), // braa
        (0x20, 0xd63f_0060, Flow::Next, false, false),       // blr
        (0x24, 0x97ff_fff7, Flow::Next, false, false),       // bl
        (0x28, 0xd420_7d00, Flow::Stop, false, true),        // brk
    ] {
        let found = decode(&arm64::DECODER, word, address);
        assert_eq!(
            (found.flow, found.is_conditional, found.is_unprobeable),
            (flow, is_conditional, is_unprobeable),
            "{word:x}"
        );
    }
    // ldaxr, stlxr, ldxp, ldar, casal, casp
    let words = [
        0x885f_fc20,
        0x8802_fc20,
        0xc87f_0440,
        0xc8df_fc20,
        0xc8e0_fc41,
        0x4820_7c82,
    ];
    let (load, store) = (Some(Exclusive::Load), Some(Exclusive::Store));
    assert_eq!(
        words.map(|word| decode(&arm64::DECODER, word, 0).exclusive),
        [load, store, load, None, None, None]
    );
    // ldr of x0, w0, q0 and d0
    for (address, word, size) in [
        (0x44, 0x5800_0100, 8),
        (0x48, 0x1800_00e0, 4),
        (0x4c, 0x9c00_00c0, 16),
        (0x50, 0x5c00_00a0, 8),
    ] {
        assert_eq!(
            decode(&arm64::DECODER, word, address).literal,
            Some(0x64..0x64 + size)
        );
    }
}

#[test]
fn arm_is_decoded_as_objdump_does() {
    for (address, word, flow, is_conditional, is_unprobeable) in [
        (0x00, 0xea00_0017, Flow::Jump(0x64), false, false), // b
        (0x04, 0x1aff_fffd, Flow::Jump(0), true, false),     // bne
        (0x08, 0xebff_fffc, Flow::Next, false, false),       // bl
        (0x10, 0x012f_ff1e, Flow::Return(0), true, false),   // bxeq lr
        (0x14, 0xe1a0_f00e, Flow::Return(0), false, false),  // mov pc, lr
        (0x18, 0xe12f_ff13, Flow::Indirect(Some(3)), false, false), // bx r3
        (0x1c, 0xe49d_f004, Flow::Return(4), false, false),  // pop {pc}
        (0x20, 0xe8bd_8030, Flow::Return(12), false, false), // pop {r4, r5, pc}
        (0x24, 0xe91b_a800, Flow::Return(0), false, true),   // ldmdb fp, {fp, sp, pc}
        (0x28, 0x908f_f100, Flow::Table, true, false),       // addls pc, pc, r0, lsl #2
        (0x2c, 0x979f_f100, Flow::Table, true, false),       // ldrls pc, [pc, r0, lsl #2]
        (0x30, 0xe5bc_f008, Flow::Indirect(None), false, false), // ldr pc, [ip, #8]!
        (0x50, 0xed2d_8b02, Flow::Next, false, true),        // vpush
        (0x54, 0xf220_0840, Flow::Next, false, true),        // vadd.i32
        (0x5c, 0xe7f0_00f0, Flow::Stop, false, false),       // udf
    ] {
        let found = decode(&arm::DECODER, word, address);
        assert_eq!(
            (found.flow, found.is_conditional, found.is_unprobeable),
            (flow, is_conditional, is_unprobeable),
            "{word:x}"
        );
    }
    // ldr forwards and backwards, ldrd, vldr
    for (address, word, literal) in [
        (0x34, 0xe59f_0028, 0x64..0x68),
        (0x38, 0xe51f_0040, 0..4),
        (0x3c, 0xe1cf_02d0, 0x64..0x6c),
        (0x40, 0xed9f_0b07, 0x64..0x6c),
    ] {
        assert_eq!(decode(&arm::DECODER, word, address).literal, Some(literal));
    }
    let exclusives =
        [0xe191_0f9f, 0xe181_2f90].map(|word| decode(&arm::DECODER, word, 0).exclusive);
    assert_eq!(exclusives, [Some(Exclusive::Load), Some(Exclusive::Store)]);
}

#[test]
fn data_that_looks_like_a_return_is_never_probed() {
    // push {r4, lr}; ldr r0, [pc, #4]; popeq {r4, pc}; bl abort; .word, with the encoding of bx lr
    let bytes = bytes_of(&[
        0xe92d_4010,
        0xe59f_0004,
        0x08bd_8010,
        0xebff_fffb,
        0xe12f_ff1e,
    ]);
    for length in [20, 0] {
        assert_eq!(sites(&arm::DECODER, &bytes, &[(0, length)]), "r:8+8 e:0");
    }
    // adr r0, 8; bx lr; .word
    let bytes = bytes_of(&[0xe28f_0000, 0xe12f_ff1e, 0xe12f_ff1e]);
    assert!(sites(&arm::DECODER, &bytes, &[(0, 12)]).contains("may have data"));
    // adr x0, 8; ret; .word, which is the function's own only if its length says so
    let bytes = bytes_of(&[0x1000_0040, 0xd65f_03c0, 0xd65f_03c0]);
    assert!(sites(&arm64::DECODER, &bytes, &[(0, 12)]).contains("may have data"));
    assert_eq!(sites(&arm64::DECODER, &bytes, &[(0, 8)]), "r:4 e:0");
    // ret; .word, with the encoding of a branch to nowhere
    let bytes = bytes_of(&[0xd65f_03c0, 0x1401_0000]);
    assert!(sites(&arm64::DECODER, &bytes, &[(0, 8)]).contains("where there is no code"));
}

#[test]
fn a_switch_needs_no_probe_unless_its_cases_are_unknown() {
    // add x1, x2, w1, sxtb #2; br x1; ret; br x16
    let bytes = bytes_of(&[0x8b21_8841, 0xd61f_0020, 0xd65f_03c0, 0xd61f_0200]);
    assert_eq!(sites(&arm64::DECODER, &bytes, &[(0, 16)]), "r:8 x:c e:0");
    assert_eq!(sites(&arm64::DECODER, &bytes, &[(0, 0)]), "x:4 e:0");
    // The same after adr x2, c
    let bytes = bytes_of(&[0x1000_0062, 0x8b21_8841, 0xd61f_0020, 0xd65f_03c0]);
    assert_eq!(sites(&arm64::DECODER, &bytes, &[(0, 16)]), "r:c e:0");
}

#[cfg(target_arch = "x86_64")]
#[test]
fn a_tail_call_is_followed_only_into_code_that_is_safe_to_probe() {
    let sites = |bytes, functions| sites(&crate::decode::x86::DECODER, bytes, functions);
    // jne 3; ret; and then nop; ret, or else vzeroupper; ret, which Linux would take for a branch
    assert_eq!(
        sites(b"\x75\x01\xc3\x90\xc3", &[(0, 3), (3, 2)]),
        "r:2 r:4 j:0 o:2 l:3 e:0"
    );
    assert_eq!(
        sites(b"\x75\x01\xc3\xc5\xf8\x77\xc3", &[(0, 3), (3, 4)]),
        "r:2 x:0 o:2 e:0"
    );
    // jmp 3, which is in the middle of nop; ret
    assert_eq!(sites(b"\xeb\x01\x90\xc3", &[(0, 2), (2, 2)]), "r:3 l:2 e:0");
    // dec %edi; jnz 0; ret, which is followed into only as far as the jump
    assert!(sites(b"\xff\xcf\x75\xfc\xc3", &[(0, 5)]).contains("trap at every turn"));
    assert_eq!(
        sites(b"\xeb\x00\xff\xcf\x75\xfc\xc3", &[(0, 2), (2, 5)]),
        "x:0 e:0"
    );
    // jmp 3, which is the second byte of mov $0xc3, %al; ret
    assert!(sites(b"\xeb\x01\xb0\xc3\xc3", &[(0, 5)]).contains("middle of an instruction at 0x3"));
    assert!(sites(b"\xc3\x06\xc3", &[(0, 3)]).contains("no instruction at 0x1"));
}
