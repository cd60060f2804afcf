// SPDX-License-Identifier: MIT

//! A Criterion benchmark that counts instructions. In your own crate, it goes in the folder `benches`.

use criterion::{criterion_group, criterion_main, Criterion};
use pmccount_region::Event;
use std::hint::black_box;

fn sums(criterion: &mut Criterion<Event>) {
    for size in [0, 1000, 2000] {
        criterion.bench_function(&format!("sum of {size}"), |bencher| {
            bencher.iter(|| (0..black_box(size)).map(black_box).sum::<u32>())
        });
    }
}

criterion_group! {
    name = benches;
    config = Criterion::default().with_measurement(Event::open("instructions:u").unwrap()).without_plots();
    targets = sums
}
criterion_main!(benches);
