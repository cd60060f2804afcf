// SPDX-License-Identifier: GPL-2.0

#![no_main]

#[path = "../../host/src/any_input.rs"]
mod any_input;
#[allow(dead_code)]
#[path = "../../../src/model/mod.rs"]
mod model;

libfuzzer_sys::fuzz_target!(|input: &[u8]| any_input::check(input));
