// SPDX-License-Identifier: GPL-2.0

use crate::{
    abi::columns::Columns,
    events, for_all,
    span::{
        report::CallReport,
        totals::{Moment, Readings, Span, Totals},
    },
};
use proptest::collection::vec;

/// Slot 0 counts both privilege levels, and slot 1 only the kernel.
fn counts(user: u64, kernel: u64) -> Readings {
    [user + kernel, kernel, 0, 0, 0, 0, 0, 0]
}

fn at(user: u64, kernel: u64, detours: u64) -> Moment {
    let counts = counts(user, kernel);
    Moment {
        counts,
        detours,
        times: Default::default(),
    }
}

fn calls() -> Totals {
    let columns = |text, slot| Columns {
        events: events(text),
        slots: [slot; 8],
        ..Columns::EMPTY
    };
    Totals::new(
        &columns("instructions", 0),
        Some(&columns("instructions:k", 1)),
    )
}

fn report(calls: &Totals) -> String {
    let columns = Columns {
        events: events("instructions"),
        ..Columns::EMPTY
    };
    CallReport(calls, &columns).to_string()
}

#[test]
fn the_probes_cost_leaves_out_system_calls_and_the_odd_interrupt() {
    let (mut calls, mut first) = (calls(), Span::new(&at(0, 0, 0)));
    first.syscall(counts(100, 6_000));
    first.syscall(counts(100, 56_000));
    calls.add(&mut first, &at(594, 60_007, 1));
    let mut second = Span::new(&at(1_000, 100_000, 1));
    calls.add(&mut second, &at(1_594, 114_000, 2));
    assert_eq!(
        report(&calls),
        "calls 2\nabandoned 0\nskipped 0\ninstructions.total 75193\ninstructions.min 14593\n\
         instructions.max 60600\ninstructions.probes 10007\n"
    );
}

#[test]
fn a_recursion_is_in_the_total_once_even_through_a_call_that_was_cut_short() {
    let mut calls = calls();
    let [mut outer, mut middle, mut inner] = [0, 10, 50].map(|user| Span::new(&at(user, 0, 0)));
    // The middle call jumps away at 30, and what it jumps to makes the inner call.
    let jump = middle.possible_end(&at(30, 0, 0));
    calls.add(&mut inner, &at(57, 0, 0));
    middle.absorb(&inner);
    calls.add_cut_short(&mut middle, &jump);
    assert!(report(&calls).contains("total 27\ninstructions.min 7\ninstructions.max 20\n"));
    outer.absorb(&middle);
    calls.add(&mut outer, &at(100, 0, 0));
    assert!(report(&calls).contains("total 100\n") && report(&calls).ends_with("cut-short 1\n"));
}

/// Adds one thread's calls to `totals`. Each is its user and kernel instructions, and how it ends.
fn add_thread(totals: &mut Totals, thread: &[(u64, u64, u8)]) {
    for &(user, kernel, ending) in thread {
        match ending {
            0 => totals.abandoned += 1,
            1 => totals.skipped += 1,
            _ => totals.add(&mut Span::new(&at(0, 0, 0)), &at(user, kernel, 1)),
        }
    }
}

#[test]
fn merging_two_threads_totals_equals_adding_all_their_calls_to_one() {
    let thread = || vec((1..1_000u64, 0..1_000u64, 0..6u8), 0..5);
    for_all((thread(), thread()), |(first, second)| {
        let (mut merged, mut other, mut together) = (calls(), calls(), calls());
        add_thread(&mut merged, &first);
        add_thread(&mut other, &second);
        merged.merge(&other);
        add_thread(&mut together, &first);
        add_thread(&mut together, &second);
        assert_eq!(report(&merged), report(&together));
    });
}
