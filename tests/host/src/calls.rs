// SPDX-License-Identifier: GPL-2.0

use crate::{
    abi::columns::Columns,
    events, for_all,
    function::calls::{CallReport, Calls, Counts, Detour, Progress},
};
use proptest::collection::vec;

const TRAP: Detour = Detour {
    before: 1,
    after: 0,
    first: 0,
};

/// Slot 0 counts both privilege levels, and slot 1 only the kernel.
fn counts(user: u64, kernel: u64) -> Counts {
    [user + kernel, kernel, 0, 0, 0, 0, 0, 0]
}

fn calls() -> Calls {
    let columns = |text, slot| Columns {
        events: events(text),
        slots: [slot; 8],
        splits_interrupts: false,
    };
    Calls::new(
        &columns("instructions", 0),
        Some(&columns("instructions:k", 1)),
    )
}

fn report(calls: &Calls) -> String {
    CallReport(calls, &events("instructions")).to_string()
}

#[test]
fn the_probes_cost_leaves_out_system_calls_and_the_odd_interrupt() {
    let (mut calls, mut progress) = (calls(), Progress::default());
    let mut first = progress.enter(counts(0, 0));
    first.syscall(counts(100, 6_000));
    first.syscall(counts(100, 56_000));
    calls.add(&first, &mut progress, &counts(594, 60_007), TRAP);
    let second = progress.enter(counts(1_000, 100_000));
    calls.add(&second, &mut progress, &counts(1_594, 114_000), TRAP);
    assert_eq!(
        report(&calls),
        "calls 2\nabandoned 0\nskipped 0\ninstructions.total 75193\ninstructions.min 14593\n\
         instructions.max 60600\ninstructions.probes 10007\n"
    );
}

#[test]
fn a_call_inside_one_that_never_returns_is_still_in_the_total() {
    let (mut calls, mut progress) = (calls(), Progress::default());
    progress.enter(counts(0, 0));
    let inner = progress.enter(counts(50, 0));
    calls.add(&inner, &mut progress, &counts(61, 0), TRAP);
    assert!(report(&calls).contains("instructions.total 10\n"));
}

/// Adds one thread's calls to `totals`. Each is its user and kernel instructions, and how it ends.
fn add_thread(totals: &mut Calls, thread: &[(u64, u64, u8)]) {
    let mut progress = Progress::default();
    for &(user, kernel, ending) in thread {
        let call = progress.enter(counts(0, 0));
        match ending {
            0 => totals.abandoned += 1,
            1 => totals.skipped += 1,
            _ => totals.add(&call, &mut progress, &counts(user, kernel), TRAP),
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
