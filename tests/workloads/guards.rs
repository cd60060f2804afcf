// SPDX-License-Identifier: GPL-2.0

//! Uses the region crate.
//!
//!   guards regions    marks `empty`, `hundred`, and `risky` around ten calls, half of which panic
//!   guards counters   prints what it reads for 0, 100 and 1,000 instructions

use pmccount_region::{Counters, Region};
use std::{arch::asm, hint::black_box, panic};

#[inline(always)]
fn execute<const INSTRUCTIONS: u32>() {
    // SAFETY: The instructions do nothing.
    unsafe {
        asm!(".rept {}; nop; .endr", const INSTRUCTIONS, options(nomem, nostack, preserves_flags))
    };
}

/// In a function of its own, the region has no other code that the compiler could move into it.
#[inline(never)]
fn marked<const INSTRUCTIONS: u32>(name: &str) {
    let _region = Region::begin(name);
    execute::<INSTRUCTIONS>();
}

#[inline(never)]
fn risky(number: u32) -> u32 {
    let _region = Region::begin("risky");
    if number % 2 == 1 {
        panic::resume_unwind(Box::new(()));
    }
    black_box(number)
}

#[inline(never)]
fn measure<const INSTRUCTIONS: u32>(counters: &Counters) {
    println!(
        "{}",
        counters.measure(execute::<INSTRUCTIONS>).unwrap().1[0]
    );
}

fn main() {
    if std::env::args().any(|argument| argument == "counters") {
        let counters = Counters::open(&["instructions:u"]).unwrap();
        // Each reads its own target, although both count this thread.
        let other = Counters::open(&["cycles:u", "instructions:u"]).unwrap();
        assert_eq!(other.measure(|| ()).unwrap().1.len(), 2);
        assert!(Counters::open(&["cycles:u", "cpu-cycles:u"]).is_err());
        let first = counters.read().unwrap();
        measure::<0>(&counters);
        measure::<100>(&counters);
        measure::<1000>(&counters);
        let last = counters.read().unwrap();
        assert!(last.since(&first)[0] > 1100 && first.since(&last)[0] == 0);
        return counters.check().unwrap();
    }
    marked::<0>("empty");
    marked::<100>("hundred");
    let panics =
        (0..10).filter(|&number| panic::catch_unwind(|| risky(black_box(number))).is_err());
    println!("{} panics", panics.count());
}
