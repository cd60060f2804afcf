// SPDX-License-Identifier: GPL-2.0

#![no_main]

#[allow(dead_code, unused_imports)]
#[path = "../../../src/abi/mod.rs"]
mod abi;
#[path = "../../host/src/any_input.rs"]
mod any_input;

libfuzzer_sys::fuzz_target!(|input: &[u8]| any_input::check(input));
