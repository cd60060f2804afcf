// SPDX-License-Identifier: GPL-2.0

//! The carry: extending a hardware counter to 64 bits.
//!
//! A total is `count + (register - anchor)`, with the subtraction modulo the counter's width.
//! Suppose that a 32-bit counter is preloaded with `0xffff_fc19` (-999), which becomes the anchor.
//! It overflows, and reads 87 by the time that the handler runs. The handler adds 87 - (-999) =
//! 1,086 to the count, preloads the counter again, and makes the preload the new anchor. A read
//! just before the handler would have given the same total, so a pending overflow never matters.

use crate::sync::wide::Wide;
use core::sync::atomic::{
    compiler_fence, AtomicU32,
    Ordering::{Relaxed, SeqCst},
};

/// The time in which a 32-bit counter could wrap at 8 events a nanosecond, which no clock reaches.
pub(crate) const USUAL_WRAP_NS: u64 = 500_000_000;

/// The same at 26 events. The widest cores that have such counters, such as the Neoverse V1 and the Cortex-X1,
/// count eight stalled slots a cycle at up to 3.1 GHz.
pub(crate) const SHORTEST_WRAP_NS: u64 = 160_000_000;

/// The value in a counter's register, as opposed to a 64-bit count of events.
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

    /// The events from one reading to a later one that is less than a whole wrap away.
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

/// A 64-bit count with its *anchor*, the counter's reading at the moment when the count was true.
///
/// The count never depends on how many overflows there were, or when they were handled. It only
/// needs to be brought up to date once in each whole wrap.
pub(crate) trait Carried {
    /// The events up to the anchor.
    fn count(&self) -> u64;

    /// The counter's value when [`Self::count`] was true.
    fn anchor(&self) -> Reading;

    /// The events up to now. `read` reads the counter.
    ///
    /// If `nmi` is true, an NMI handler may carry the counter between any two loads, so this
    /// retries until the count and the anchor are unchanged. A count never returns to an old value,
    /// so the count, the anchor and the reading then belong together.
    #[inline(always)]
    fn total(&self, width: Width, nmi: bool, mut read: impl FnMut() -> Reading) -> u64 {
        if !nmi {
            // In this order only one value is live at a time, so on x86 no register has to be
            // saved.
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
    /// Adds the events up to `reading` to the count, and makes `reading` the anchor.
    pub(crate) fn absorb(&self, width: Width, reading: Reading) {
        self.count.add(width.between(self.anchor(), reading));
        self.anchor.set(reading.0);
    }

    /// Records that the counter has been set to `value`, after it was stopped and absorbed.
    pub(crate) fn reloaded(&self, value: Reading) {
        self.anchor.set(value.0);
    }
}

/// A counter's total when its last delta was taken. The next delta is the events since then.
#[derive(Default)]
pub(crate) struct Mark(Wide);

impl Mark {
    /// The total at the last delta.
    #[inline(always)]
    pub(crate) fn get(&self) -> u64 {
        self.0.get()
    }

    /// Moves the mark to `total`, and discards the delta.
    #[inline(always)]
    pub(crate) fn set(&self, total: u64) {
        self.0.set(total);
    }

    /// Moves the mark to `total`, and returns the delta, modulo 2^64.
    #[inline(always)]
    pub(crate) fn advance(&self, total: u64) -> u64 {
        let events = total.wrapping_sub(self.get());
        self.set(total);
        events
    }
}

/// Whether a CPU has had an NMI. A switch tests this once, in place of retrying each counter's
/// read.
///
/// A total that an NMI has torn is wrong. But it both ends one delta and becomes the [`Mark`] for
/// the next, so a re-read cancels the error. Only the sum of the two deltas may be shown to a
/// reader.
#[derive(Default)]
pub(crate) struct NmiFlag(AtomicU32);

impl NmiFlag {
    /// Records an NMI. The handler calls this.
    pub(crate) fn raise(&self) {
        self.0.store(1, Relaxed);
    }

    /// Whether what has been read up to here may be torn.
    #[inline(always)]
    pub(crate) fn is_raised(&self) -> bool {
        compiler_fence(SeqCst);
        self.0.load(Relaxed) != 0
    }

    /// Forgets the NMIs so far. The caller must not have interrupted a read that relies on the
    /// flag.
    pub(crate) fn lower(&self) {
        self.0.store(0, Relaxed);
        compiler_fence(SeqCst);
    }
}
