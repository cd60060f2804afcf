// SPDX-License-Identifier: MIT

//! A benchmark harness in a few lines: it counts how sorting grows with the size of its input.

use pmccount_region::Counters;
use std::hint::black_box;

fn main() -> std::io::Result<()> {
    let counters = Counters::open(&["instructions:u", "cycles:u"])?;
    let mut results = Vec::new();
    for size in [100, 1_000, 10_000] {
        let mut numbers: Vec<_> = (0..size)
            .map(|index: u32| index.wrapping_mul(2_654_435_761))
            .collect();
        let ((), counts) = counters.measure(|| black_box(&mut numbers).sort_unstable())?;
        results.push((size, counts));
    }
    counters.check()?;
    for (size, counts) in results {
        println!(
            "{size:6} numbers: {:9} instructions, {:9} cycles",
            counts[0], counts[1]
        );
    }
    Ok(())
}
