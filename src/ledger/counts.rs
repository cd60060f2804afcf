// SPDX-License-Identifier: GPL-2.0

//! Everything that is counted for a thread, and the baseline that a ledger subtracts from that.

use crate::{
    abi::{
        columns::{Columns, STATISTICS},
        limits::{KINDS, SLOTS},
        tally::{ByKind, Tally, COLUMNS},
        usage::{Usage, FAULTS, USAGE_KEYS},
    },
    os::usage::{self, Clock},
    switch::Thread,
};
use kernel::{
    alloc::{AllocError, Flags},
    prelude::*,
    task::Task,
};

/// The columns of a [`Counts`] are those of its tally, then of its usage, then of its split by kind.
const FIRST_USAGE: usize = COLUMNS;
const FIRST_BY_KIND: usize = FIRST_USAGE + USAGE_KEYS.len();

/// All that a thread has counted up to one moment: its events, the interrupts' parts of them, their
/// split by kind of core, its time on a CPU and waiting for one, and its page faults.
#[derive(Default)]
pub(crate) struct Counts {
    pub(super) tally: Tally,
    pub(super) usage: Usage,
    by_kind: ByKind,
    /// The tally's version from just before it was read.
    pub(super) version: u32,
}

impl Counts {
    /// Reads the counts of `thread`, whose task is `task`. The usage is read only if there is a `clock`.
    pub(crate) fn read<X>(&mut self, thread: &Thread<X>, task: &Task, clock: Option<Clock>) {
        self.version = thread.tally.version();
        thread.read(&mut self.tally, &mut self.by_kind);
        if let Some(clock) = clock {
            self.usage = usage::of_task(task, clock);
        }
    }

    #[inline(always)]
    pub(super) fn column(&self, column: usize) -> u64 {
        if column < FIRST_USAGE {
            self.tally.0[column]
        } else if column < FIRST_BY_KIND {
            self.usage.0[column - FIRST_USAGE]
        } else {
            self.by_kind.0.as_flattened()[column - FIRST_BY_KIND]
        }
    }
}

/// Takes the counts that a target keeps out of a [`Counts`], and works out how much each has grown.
pub(super) struct Growth {
    /// For each place in a row, its column in a [`Counts`].
    columns: KVec<u8>,
    /// The result of the last [`Self::measure`], laid out as a row.
    pub(super) amounts: KVec<u64>,
}

impl Growth {
    pub(super) fn new(target: &Columns, splits_by_kind: bool) -> Result<Self, AllocError> {
        let mut columns = KVec::new();
        let mut keep = |column: usize| columns.push(column as u8, GFP_KERNEL);
        for (_, slot) in target.iter() {
            keep(slot)?;
            for interrupt in target.parts() {
                keep(interrupt.column(slot))?;
            }
        }
        for (_, column) in STATISTICS {
            keep(column)?;
        }
        for column in FIRST_USAGE..FIRST_BY_KIND {
            keep(column)?;
        }
        if splits_by_kind {
            for kind in 0..KINDS {
                for (_, slot) in target.iter() {
                    keep(FIRST_BY_KIND + kind * SLOTS + slot)?;
                }
            }
        }
        let amounts = KVec::from_elem(0, columns.len(), GFP_KERNEL)?;
        Ok(Self { columns, amounts })
    }

    /// The length of a row that has all the counts.
    pub(super) fn width(&self) -> usize {
        self.columns.len()
    }

    /// A baseline of zero.
    pub(super) fn new_baseline(&self, flags: Flags) -> Result<Baseline, AllocError> {
        Ok(Baseline(KVec::from_elem(0, self.width(), flags)?))
    }

    /// Moves `baseline` up to what `now` gives for each column, and returns whether any has grown.
    ///
    /// A count that is below its baseline has not grown. That is so of a reading that another CPU has
    /// overtaken, and of a running thread's clock, which is an estimate and can step back a little.
    #[inline(always)]
    pub(super) fn measure(&mut self, baseline: &mut Baseline, now: impl Fn(usize) -> u64) -> bool {
        let mut any = 0;
        let places = self.amounts.iter_mut().zip(baseline.0.iter_mut());
        for ((amount, base), &column) in places.zip(&self.columns) {
            let column = usize::from(column);
            let mut difference = now(column).wrapping_sub(*base) as i64;
            // A 32-bit kernel's counts of page faults wrap at 2^32.
            let is_faults = FAULTS.contains(&column.wrapping_sub(FIRST_USAGE));
            if cfg!(target_pointer_width = "32") && is_faults {
                difference = (difference as i32).into();
            }
            *amount = difference.max(0) as u64;
            *base = base.wrapping_add(*amount);
            any |= *amount;
        }
        any != 0
    }

    /// Makes `baseline` equal to `now`, even where that lowers it.
    pub(super) fn restart(&self, baseline: &mut Baseline, now: &Counts) {
        for (base, &column) in baseline.0.iter_mut().zip(&self.columns) {
            *base = now.column(column.into());
        }
    }
}

/// A thread's counts when they were last posted, laid out as a row.
pub(crate) struct Baseline(KVec<u64>);
