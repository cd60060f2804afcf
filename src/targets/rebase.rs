// SPDX-License-Identifier: GPL-2.0

//! Resetting, pausing and resuming a target, which all come down to giving it new baselines.
//!
//! No counter stops, and the switch path knows nothing of it. A count is a reading minus a baseline,
//! and while a target is paused every reading is taken to be zero:
//!
//! ```text
//!              tally   reading   baseline   count
//!   running      130       130        100      30
//!   pause        130         0        -30      30
//!   resume       500       500        470      30
//! ```

use crate::switch::Baseline;

/// A change to a target's counts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Change {
    Reset,
    Pause,
    Resume,
}

/// A [`Change`], and whether the target is paused before it.
#[derive(Clone, Copy)]
pub(super) struct Rebase {
    pub(super) change: Change,
    pub(super) is_paused: bool,
}

impl Rebase {
    /// Whether the target is paused afterwards.
    pub(super) fn ends_paused(self) -> bool {
        match self.change {
            Change::Reset => self.is_paused,
            change => change == Change::Pause,
        }
    }

    /// Turns `now`, which holds what has been charged so far, into the baseline that follows `old`.
    pub(super) fn apply(self, now: &mut [u64], old: &[u64]) {
        for (column, now) in now.iter_mut().enumerate() {
            let old = old.get(column).copied().unwrap_or(0);
            let [before, after] =
                [self.is_paused, self.ends_paused()]
                    .map(|is_paused| if is_paused { 0 } else { *now });
            let count = match self.change {
                Change::Reset => 0,
                _ => before.wrapping_sub(old),
            };
            *now = after.wrapping_sub(count);
        }
    }

    /// The same for a thread, which may have had no baseline.
    pub(super) fn apply_to_thread(self, now: &mut Baseline, old: Option<&Baseline>) {
        self.apply(&mut now.tally.0, old.map_or(&[], |old| &old.tally.0));
        self.apply(&mut now.usage.0, old.map_or(&[], |old| &old.usage.0));
        if let Some(now) = &mut now.by_kind {
            let old = old.and_then(|old| old.by_kind.as_ref());
            self.apply(
                now.0.as_flattened_mut(),
                old.map_or(&[], |old| old.0.as_flattened()),
            );
        }
    }
}
