// SPDX-License-Identifier: GPL-2.0

//! How far a counter can move, and how long it can go without being carried.

use crate::pmu::carry::{Width, USUAL_WRAP_NS};

/// The events after an overflow beyond which its interrupt counts as very late. This is over a
/// millisecond of cycles.
const LONGEST_SKID: u64 = 1 << 22;

/// Whether a counter can really have counted `events` in `nanoseconds`.
///
/// No CPU reaches 1,024 events a nanosecond. The extra 10 ms is for a clock that moves in jiffies.
pub(crate) fn is_plausible(events: u64, nanoseconds: u64) -> bool {
    events >> 10 <= nanoseconds.saturating_add(10_000_000)
}

/// A counter that has passed through zero, as its handler or a check finds it.
pub(crate) struct Overflow {
    pub(crate) width: Width,
    /// The nanoseconds in which it could count 2^32 events.
    pub(crate) shortest_wrap: u64,
    /// Whether the PMU has overflow flags. If not, a counter that someone has zeroed looks the
    /// same.
    pub(crate) is_flagged: bool,
    /// The events from the counter's last carry until now.
    pub(crate) events: u64,
    /// The time from the counter's last carry until now.
    pub(crate) nanoseconds: u64,
    /// The events from the overflow to its interrupt, or `None` if no interrupt has come.
    pub(crate) skid: Option<u64>,
}

/// Why an [`Overflow`] can't be trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Doubt {
    /// The counter may have wrapped more than once.
    WrappedTwice,
    /// The counter has probably been zeroed.
    Zeroed,
}

impl Overflow {
    /// Judges an overflow on a CPU that may have gone unchecked for any length of time.
    ///
    /// An interrupt that comes promptly shows that the overflow is real and is the only one.
    /// Without that, the counter must have been carried too recently for anything else to be
    /// possible.
    pub(crate) fn doubt(&self) -> Option<Doubt> {
        if self.skid.is_some_and(|skid| skid <= LONGEST_SKID) {
            None
        } else if self.width.is_narrow() && self.nanoseconds > self.shortest_wrap {
            Some(Doubt::WrappedTwice)
        } else if !self.is_flagged && !is_plausible(self.events, USUAL_WRAP_NS) {
            Some(Doubt::Zeroed)
        } else {
            None
        }
    }
}

/// How many milliseconds a 32-bit counter on a CPU with no tick may go uncarried before that CPU is
/// interrupted, given that its fastest counter has just counted `events` in `nanoseconds`.
///
/// The firmware may describe an overflow interrupt that never comes. At this rate one is due within
/// 2^31 events, so the wait is a quarter more than that: a working interrupt always comes first,
/// and a missing one is found long before a wrap is lost. A rate that was measured briefly says
/// little, so the wait is also at most four times as long as the measurement.
pub(crate) fn patience_ms(events: u64, nanoseconds: u64) -> u32 {
    // Both are scaled by 2^20, since a 32-bit kernel can't divide 64-bit numbers.
    let scaled = |value: u64| u32::try_from(value >> 20).unwrap_or(u32::MAX);
    let (events, time) = (scaled(events), scaled(nanoseconds));
    let until_overdue = time.saturating_mul(5 << 9) / events.max(1);
    until_overdue.min(time.saturating_mul(4)).max(400)
}
