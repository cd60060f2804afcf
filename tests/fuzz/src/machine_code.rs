// SPDX-License-Identifier: GPL-2.0

//! Fuzzes the decoders of all three architectures, and the choice of the instructions to probe.
//!
//! An input is the lengths of two functions, a byte each, and then their code.

#![no_main]

use pmccount_client::abi::site::Role;
use pmccount_probe_sites::{
    code::{Code, Segment},
    decode::{arm, arm64, x86, Flow},
    sites,
};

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
