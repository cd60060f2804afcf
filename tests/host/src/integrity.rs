// SPDX-License-Identifier: GPL-2.0

use crate::{
    for_all,
    pmu::{
        carry::{Width, SHORTEST_WRAP_NS, USUAL_WRAP_NS},
        integrity::{
            stall::{Sample, StallBound, POLL_MS},
            thresholds::{is_plausible, patience_ms, Doubt, Overflow},
        },
    },
};
use proptest::collection::vec;

const MS: u64 = 1_000_000;
const POLL: u64 = POLL_MS as u64;
const HOUR: u64 = 3_600_000 * MS;

#[test]
fn half_a_wide_counter_in_a_tick_is_implausible_and_a_fast_core_is_not() {
    let tick = 100 * MS;
    assert!(!is_plausible(1 << 39, tick));
    assert!(is_plausible(6 * 64 * tick, tick));
}

#[test]
fn a_narrow_overflow_needs_a_prompt_interrupt_or_a_recent_carry() {
    let doubt = |nanoseconds, skid| {
        let overflow = Overflow {
            width: Width::of(32),
            shortest_wrap: SHORTEST_WRAP_NS,
            is_flagged: true,
            events: 1 << 31,
            nanoseconds,
            skid,
        };
        overflow.doubt()
    };
    assert_eq!(doubt(HOUR, Some(2_000)), None);
    assert_eq!(doubt(100 * MS, None), None);
    assert_eq!(doubt(100 * MS, Some(1 << 28)), None);
    // A Neoverse V1 at 2.6 GHz counts 2^32 stalled slots, at eight a cycle, in 206 ms.
    assert_eq!(doubt(206 * MS, None), Some(Doubt::WrappedTwice));
    assert_eq!(doubt(2_000 * MS, Some(1 << 28)), Some(Doubt::WrappedTwice));
}

#[test]
fn without_flags_a_long_gap_does_not_excuse_a_zeroed_counter() {
    let doubt = |is_flagged, events, skid| {
        let overflow = Overflow {
            width: Width::of(48),
            shortest_wrap: USUAL_WRAP_NS,
            is_flagged,
            events,
            nanoseconds: HOUR,
            skid,
        };
        overflow.doubt()
    };
    // A counter that was preloaded to 2^47 seems to have counted that much once it is zeroed.
    assert!(is_plausible(1 << 47, HOUR));
    assert_eq!(doubt(false, 1 << 47, None), Some(Doubt::Zeroed));
    assert_eq!(doubt(false, 1 << 47, Some(1 << 30)), Some(Doubt::Zeroed));
    assert_eq!(doubt(false, 1 << 47, Some(2_000)), None);
    assert_eq!(doubt(false, 1_200, None), None);
    assert_eq!(doubt(true, 1 << 47, None), None);
}

/// A `nohz_full` CPU, with the housekeeping CPU that polls it.
struct Polled {
    bound: StallBound,
    polled: Sample,
    cpu: Sample,
}

impl Polled {
    fn new(now: u64) -> Self {
        let cpu = Sample {
            now,
            outside_kernel: 0,
        };
        let bound = StallBound::default();
        bound.restart(cpu);
        Self {
            bound,
            polled: cpu,
            cpu,
        }
    }

    /// Lets the CPU run for some milliseconds at each level, and tells whether a poll sends an IPI.
    fn poll_after(&mut self, kernel: u64, user: u64) -> bool {
        self.cpu.now += (kernel + user) * MS;
        self.cpu.outside_kernel += user * MS;
        let earlier = std::mem::replace(&mut self.polled, self.cpu);
        self.bound.observe(earlier, self.cpu)
    }

    fn check(&self) -> u64 {
        self.bound.restart(self.cpu)
    }
}

#[test]
fn a_cpu_that_reaches_user_mode_in_each_interval_is_neither_interrupted_nor_suspected() {
    // The second start makes the 32-bit kernel time wrap during the run.
    for start in [0, (1 << 52) - 1_000 * MS] {
        for_all(vec(0..POLL, 1..200), |kernel_times| {
            let mut cpu = Polled::new(start);
            for kernel in kernel_times {
                assert!(!cpu.poll_after(kernel, POLL - kernel));
            }
            assert!(cpu.check() < (POLL + 10) * MS);
        });
    }
}

#[test]
fn a_late_poll_does_not_count_against_a_cpu_in_user_mode() {
    let mut cpu = Polled::new(0);
    assert!(!cpu.poll_after(1, 60_000));
    assert!(cpu.check() < 10 * MS);
}

#[test]
fn a_cpu_that_stays_in_the_kernel_is_interrupted_before_it_could_lose_a_wrap() {
    let mut cpu = Polled::new(0);
    let polls = (1..100).find(|_| cpu.poll_after(POLL, 0));
    assert!(polls.is_some_and(|polls| polls <= 3));
    assert!(cpu.check() < SHORTEST_WRAP_NS);
}

#[test]
fn a_stall_is_remembered_until_the_next_check_even_if_no_poll_saw_it() {
    let mut cpu = Polled::new(0);
    cpu.poll_after(600, 50);
    for _ in 0..10 {
        cpu.poll_after(0, 100);
    }
    assert!(cpu.check() > 500 * MS);
    assert_eq!(cpu.check(), 0);
}

#[test]
fn an_overflow_is_overdue_after_it_should_have_come_and_before_a_wrap_is_lost() {
    // In events a microsecond, up to the rate at which the least wait is itself a whole wrap.
    for rate in [100, 500, 1000, 3000, 8000] {
        let ten_seconds = 10_000_000;
        let wait_ms = u64::from(patience_ms(rate * ten_seconds, 1000 * ten_seconds));
        assert!(
            (1 << 31..1 << 32).contains(&(wait_ms * 1000 * rate)),
            "{rate}"
        );
    }
    // An event that never happens is looked at more and more rarely.
    assert_eq!(
        [0, 1 << 30, 1 << 34].map(|time| patience_ms(0, time)),
        [400, 4096, 65536]
    );
}
