// SPDX-License-Identifier: GPL-2.0

//! Tests of the module's `model` layer, which is compiled here unchanged.

#![cfg(test)]

#[allow(dead_code)]
#[path = "../../../src/model/mod.rs"]
mod model;

mod any_input;
mod calls;
mod carry;
mod encodings;
mod log;
mod output;
mod pacing;
mod sharing;
mod syntax;

use proptest::{
    strategy::Strategy,
    test_runner::{Config, RngAlgorithm, TestRng, TestRunner},
};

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
