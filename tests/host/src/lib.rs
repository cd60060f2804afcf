// SPDX-License-Identifier: GPL-2.0

//! Tests of the module's files that use no kernel API, which are compiled here unchanged.

#![cfg(test)]

#[allow(dead_code, unused_imports)]
#[path = "../../../src/abi/mod.rs"]
mod abi;
#[allow(dead_code)]
mod module;
use module::{pmu, span, sync, trace};

mod any_input;
mod arm_encodings;
mod carry;
mod integrity;
mod kinds;
mod log;
mod output;
mod pacing;
mod sharing;
mod spans;
mod syntax;
mod x86_encodings;

use abi::{encoding::Encoding, event::EventList, terms};
use proptest::{
    strategy::Strategy,
    test_runner::{Config, RngAlgorithm, TestRng, TestRunner},
};

/// Parses a list of events that is known to be right.
fn events(text: &str) -> EventList {
    any_input::parse_events(text.as_bytes(), terms::x86::TERMS).unwrap()
}

/// The same for one event that has one encoding.
fn encoding(text: &str) -> Encoding {
    events(text)[0].first_encoding()
}

/// Checks `property` on the same 512 values each time.
fn for_all<S: Strategy>(values: S, property: impl Fn(S::Value)) {
    let config = Config {
        cases: 512,
        failure_persistence: None,
        ..Config::default()
    };
    let mut runner =
        TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let outcome = runner.run(&values, |value| {
        property(value);
        Ok(())
    });
    outcome.unwrap();
}
