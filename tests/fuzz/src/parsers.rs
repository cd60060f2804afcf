// SPDX-License-Identifier: GPL-2.0

#![no_main]

use pmccount_client::abi;

#[path = "../../host/src/any_input.rs"]
mod any_input;

libfuzzer_sys::fuzz_target!(|input: &[u8]| any_input::check(input));
