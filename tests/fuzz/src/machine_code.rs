// SPDX-License-Identifier: GPL-2.0

//! Fuzzes the decoders of all three architectures, and the choice of the instructions to probe.
//!
//! An input is the lengths of two functions, a byte each, and then their code.

#![no_main]
#![allow(dead_code, unused_imports)] // Only a part of each borrowed file is used.

#[path = "../../../src/abi/mod.rs"]
mod abi;
#[path = "../../../tools/cli/src/function/code.rs"]
mod code;
#[path = "../../../tools/cli/src/function/decode"]
mod decode {
    pub mod arm;
    pub mod arm64;
    mod instruction;
    pub mod x86;

    pub use instruction::*;
}
#[path = "../../../tools/cli/src/function/sites/mod.rs"]
mod sites;

use abi::site::Role;
use code::{Code, Segment};
use decode::{arm, arm64, x86, Flow};

const START: u64 = 0x1000;

fn check(input: &[u8]) {
    let [first, second, bytes @ ..] = input else {
        return;
    };
    for (decoder, alignment) in [(x86::DECODER, 1), (arm64::DECODER, 4), (arm::DECODER, 4)] {
        let [first, second] = [first, second].map(|&length| u64::from(length) * alignment);
        let code = Code {
            segments: vec![Segment {
                address: START,
                offset: 0,
                bytes,
            }],
            lengths: [(START + first, second), (START, first)].into(),
            ..Code::default()
        };
        let Ok(sites) = sites::of_function(&code, &decoder, START) else {
            continue;
        };
        let last = sites.last().map(|site| (site.role, site.offset));
        assert_eq!(last, Some((Role::Entry, 0)));
        for site in sites {
            let rest = &bytes[site.offset as usize..];
            let found = (decoder.decode)(rest, START + site.offset).unwrap();
            assert!(site.offset % alignment == 0);
            assert!(!found.is_unprobeable && found.exclusive.is_none());
            assert!(site.role != Role::Return || found.flow == Flow::Return(site.popped));
        }
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| check(input));
