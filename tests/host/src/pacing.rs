// SPDX-License-Identifier: GPL-2.0

use crate::pmu::raw::{late_nmi::LateNmiWindow, throttle::Throttle};

/// The period after `count` interrupts, on a CPU that counts an event a nanosecond.
fn settled(period: u64, skid: u64, count: u32) -> u64 {
    let mut throttle = Throttle::new(period, 1 << 31, 0);
    let mut now = 0;
    for _ in 0..count {
        now += throttle.period() + skid;
        throttle.interrupted(skid, now);
    }
    throttle.period()
}

#[test]
fn a_period_that_the_handler_keeps_up_with_is_left_alone() {
    assert_eq!(settled(999, 0, 100_000), 999);
    assert_eq!(settled(100_000, 2_000, 1_000_000), 100_000);
    assert_eq!(settled(0, 2_000, 10), 1 << 31);
}

#[test]
fn a_crowded_period_grows_until_the_program_gets_most_of_it() {
    assert_eq!(settled(1, 700, 1_000), 4096);
    assert_eq!(settled(1, 0, 1_000), 128);
    assert_eq!(settled(1, u64::MAX >> 32, 10_000), 1 << 31);
}

#[test]
fn a_long_run_is_held_to_100000_interrupts_a_second() {
    assert!((10_000..40_000).contains(&settled(999, 0, 1_000_000)));
}

#[test]
fn only_as_many_stray_interrupts_are_claimed_as_are_due_and_only_for_a_while() {
    let mut window = LateNmiWindow::default();
    assert!(!window.claim(0));
    window.expect(2, 1_000);
    assert_eq!([2_000; 3].map(|now| window.claim(now)), [true, true, false]);
    window.expect(1, 3_000);
    assert!(!window.claim(1_000_000_000));
    window.expect(1, 2_000_000_000);
    assert_eq!(
        [2_000_000_001; 2].map(|now| window.claim(now)),
        [true, false]
    );
}
