// SPDX-License-Identifier: GPL-2.0

//! Extending a hardware counter to 64 bits.

use super::wide::Wide;
use core::sync::atomic::{compiler_fence, Ordering::SeqCst};

/// What a counter's register holds. It is no count until it has been carried.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Reading(pub(crate) u64);

/// The width of a counter, held as a mask of its bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Width(pub(crate) u64);

impl Width {
    /// A width of 1 to 64 `bits`.
    pub(crate) const fn of(bits: u32) -> Self {
        Self(u64::MAX >> (u64::BITS - bits))
    }

    /// The events from one reading to a later one, less than a whole wrap away.
    #[inline(always)]
    pub(crate) fn between(self, earlier: Reading, later: Reading) -> u64 {
        later.0.wrapping_sub(earlier.0) & self.0
    }

    /// Half the range: the longest period after which a wrap still shows in the top bit.
    pub(crate) fn half(self) -> u64 {
        (self.0 >> 1) + 1
    }

    /// The value from which a counter overflows after `period` events.
    pub(crate) fn preload(self, period: u64) -> Reading {
        Reading(period.wrapping_neg() & self.0)
    }

    /// Whether a counter that was preloaded has passed through zero.
    pub(crate) fn has_wrapped(self, reading: Reading) -> bool {
        reading.0 & self.half() == 0
    }
}

/// A count, and the reading of the counter that it includes events up to.
///
/// The count never depends on how many overflows there were, or when they were handled: it only
/// needs to be brought up to date once in each whole wrap.
pub(crate) trait Carried {
    /// The events so far.
    fn count(&self) -> u64;

    /// The counter's value when [`Self::count`] was true.
    fn anchor(&self) -> Reading;

    /// The events up to now. `read` reads the counter.
    ///
    /// With `nmi`, a handler on this CPU may carry an overflow between any two loads. It always
    /// moves the count when it does, so an unchanged count shows that the three values agree.
    ///
    /// Each value is fetched only as it is needed, which leaves x86 no register to save.
    #[inline(always)]
    fn total(
        &self,
        width: impl Fn() -> Width,
        nmi: bool,
        mut read: impl FnMut() -> Reading,
    ) -> u64 {
        loop {
            let count = self.count();
            compiler_fence(SeqCst);
            let moved = read().0.wrapping_sub(self.anchor().0);
            compiler_fence(SeqCst);
            if !nmi || self.count() == count {
                return count.wrapping_add(moved & width().0);
            }
        }
    }
}

/// The carry of a counter that pmccount programs itself.
#[derive(Default)]
pub(crate) struct Carry {
    count: Wide,
    anchor: Wide,
}

impl Carried for Carry {
    #[inline(always)]
    fn count(&self) -> u64 {
        self.count.get()
    }

    #[inline(always)]
    fn anchor(&self) -> Reading {
        Reading(self.anchor.get())
    }
}

impl Carry {
    /// Takes the events up to `reading` into the count.
    pub(crate) fn absorb(&self, width: Width, reading: Reading) {
        self.count.add(width.between(self.anchor(), reading));
        self.anchor.set(reading.0);
    }

    /// Notes that the counter, stopped and absorbed, has been set to `value`.
    pub(crate) fn reloaded(&self, value: Reading) {
        self.anchor.set(value.0);
    }
}

/// Whether a counter can really have counted `events` in `nanoseconds`.
///
/// No CPU reaches 1,024 events a nanosecond; the slack is for a clock that moves in jiffies.
pub(crate) fn is_plausible(events: u64, nanoseconds: u64) -> bool {
    events >> 10 <= nanoseconds.saturating_add(10_000_000)
}
