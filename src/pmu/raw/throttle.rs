// SPDX-License-Identifier: GPL-2.0

//! Lengthening an overflow period that the CPU cannot keep up with.

/// With a period under this, every interrupt counts as crowded.
const SHORTEST_PERIOD: u64 = 128;

/// The number of crowded interrupts in a row that doubles the period.
const CROWDED_LIMIT: u32 = 32;

/// The rate limit, as the least average time between interrupts. It allows 100,000 a second.
const NANOSECONDS_EACH: u64 = 10_000;

/// The size of the rate limit's token bucket, which lets a short run interrupt at any rate.
const BURST: u64 = NANOSECONDS_EACH << 18;

/// The overflow period of one counter.
///
/// An interrupt is *crowded* if getting to the handler used up a quarter of the next period. That
/// measure needs no clock, and catches the case where the handler's own events cause the next
/// overflow and nothing else ever runs. A rate limit catches the other cases.
#[derive(Clone, Copy, Default)]
pub(crate) struct Throttle {
    period: u64,
    longest: u64,
    crowded: u32,
    credit: u64,
    last: u64,
}

impl Throttle {
    /// Starts at `period`, or at `longest` if that is 0 or less than it.
    pub(crate) fn new(period: u64, longest: u64, now: u64) -> Self {
        Self {
            period: if period == 0 {
                longest
            } else {
                period.min(longest)
            },
            longest,
            crowded: 0,
            credit: BURST,
            last: now,
        }
    }

    /// The period to load next.
    pub(crate) fn period(&self) -> u64 {
        self.period
    }

    /// Records an interrupt that came `skid` events after the overflow. Tells whether the period
    /// grew.
    pub(crate) fn interrupted(&mut self, skid: u64, now: u64) -> bool {
        let earned = now.saturating_sub(self.last);
        self.last = now;
        self.credit = self.credit.saturating_add(earned).min(BURST);
        self.credit = self.credit.saturating_sub(NANOSECONDS_EACH);
        let crowded = skid >= self.period / 4 || self.period < SHORTEST_PERIOD;
        self.crowded = if crowded { self.crowded + 1 } else { 0 };
        if self.crowded < CROWDED_LIMIT && self.credit != 0 {
            return false;
        }
        self.crowded = 0;
        self.credit = self.credit.max(NANOSECONDS_EACH * u64::from(CROWDED_LIMIT));
        let before = self.period;
        self.period = self.period.saturating_mul(2).min(self.longest);
        self.period != before
    }
}
