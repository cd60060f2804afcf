// SPDX-License-Identifier: GPL-2.0

//! Extending a hardware counter to 64 bits.

use crate::sync::wide::Wide;
use core::sync::atomic::{
    compiler_fence, AtomicU32,
    Ordering::{Relaxed, SeqCst},
};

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

    /// Whether this is 32 bits, so that a counter can wrap within seconds.
    pub(crate) fn is_narrow(self) -> bool {
        self == Self::of(32)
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
    /// With `nmi`, a handler on this CPU may carry an overflow between any two loads. A count never
    /// returns to an old value, so if it and the anchor are unchanged, the three values agree.
    #[inline(always)]
    fn total(&self, width: Width, nmi: bool, mut read: impl FnMut() -> Reading) -> u64 {
        if !nmi {
            // With one value held at a time, x86 has no register to save.
            let reading = read();
            return width
                .between(self.anchor(), reading)
                .wrapping_add(self.count());
        }
        loop {
            let count = self.count();
            compiler_fence(SeqCst);
            let anchor = self.anchor();
            compiler_fence(SeqCst);
            let reading = read();
            compiler_fence(SeqCst);
            let is_same_anchor = self.anchor() == anchor;
            compiler_fence(SeqCst);
            if is_same_anchor && self.count() == count {
                return count.wrapping_add(width.between(anchor, reading));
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

/// A counter's total at the last *lap*. A lap gives the events since then.
#[derive(Default)]
pub(crate) struct Mark(Wide);

impl Mark {
    /// The total.
    #[inline(always)]
    pub(crate) fn get(&self) -> u64 {
        self.0.get()
    }

    /// Moves to `total`.
    #[inline(always)]
    pub(crate) fn set(&self, total: u64) {
        self.0.set(total);
    }

    /// Moves to `total`, and gives the events between, modulo 2^64.
    #[inline(always)]
    pub(crate) fn advance(&self, total: u64) -> u64 {
        let events = total.wrapping_sub(self.get());
        self.set(total);
        events
    }
}

/// Whether a CPU has had an NMI, for laps that look once instead of at each counter.
///
/// A total that an NMI has torn is wrong, but it is both charged and made the [`Mark`], so a second
/// lap takes the error back. Only the sum of the two may be shown to anyone.
#[derive(Default)]
pub(crate) struct NmiFlag(AtomicU32);

impl NmiFlag {
    /// For the handler.
    pub(crate) fn raise(&self) {
        self.0.store(1, Relaxed);
    }

    /// Whether what has been read up to here may be torn.
    #[inline(always)]
    pub(crate) fn is_raised(&self) -> bool {
        compiler_fence(SeqCst);
        self.0.load(Relaxed) != 0
    }

    /// For code that has not interrupted a lap.
    pub(crate) fn lower(&self) {
        self.0.store(0, Relaxed);
        compiler_fence(SeqCst);
    }
}
