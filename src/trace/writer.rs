// SPDX-License-Identifier: GPL-2.0

//! One CPU's part of the switch log. Only that CPU writes it, with interrupts off.

use super::stored::{self, MOST_WORDS};
use crate::{
    abi::{
        limits::SLOTS,
        record::{Slice, SwitchReason},
    },
    os::{clock, cpu::Local, task},
    pmu::SlotCodes,
    sync::{live_tally::LiveTally, ring::Ring, wide::Wide},
};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use kernel::{alloc::AllocError, prelude::*, task::Task};

/// One event of this CPU's records.
#[derive(Default)]
pub(super) struct Column {
    slot: AtomicUsize,
    code: Wide,
    /// The running thread's total for the event when its slice began.
    at_start: Wide,
}

impl Column {
    #[inline(always)]
    fn total_in(&self, tally: &LiveTally) -> u64 {
        tally.column(self.slot.load(Relaxed) % SLOTS)
    }
}

/// A CPU's ring, and what it remembers of the slice in progress.
pub(super) struct Writer {
    /// How many of `columns` are in use.
    width: AtomicUsize,
    /// When the slice in progress began.
    began: Wide,
    pub(super) ring: Ring<KVVec<Wide>, MOST_WORDS>,
    columns: [Column; SLOTS],
}

impl Writer {
    /// Makes a writer with a ring of `kib` KiB, which is a power of two.
    pub(super) fn new(kib: u32) -> Result<Self, AllocError> {
        let length = kib as usize * 1024 / size_of::<Wide>() + MOST_WORDS;
        let mut words = KVVec::with_capacity(length, GFP_KERNEL | __GFP_NOWARN)?;
        for _ in 0..length {
            words.push(Wide::default(), GFP_KERNEL)?;
        }
        Ok(Self {
            width: AtomicUsize::new(0),
            began: Wide::default(),
            ring: Ring::new(words),
            columns: Default::default(),
        })
    }

    /// The columns in use. Nothing is logged while there are none.
    #[inline(always)]
    pub(super) fn columns(&self) -> &[Column] {
        self.columns.get(..self.width.load(Relaxed)).unwrap_or(&[])
    }

    /// Writes the record of the slice that `task` has just ended, and that is already in its
    /// `tally`.
    #[inline(always)]
    pub(super) fn end_slice(
        &self,
        columns: &[Column],
        now: u64,
        tally: &LiveTally,
        task: &Task,
        why: SwitchReason,
    ) {
        self.ring
            .push(stored::words_for(columns.len()), |words, dropped| {
                let (pid, tid) = task::ids(task);
                let slice = Slice {
                    began: self.began.get(),
                    ended: now,
                    pid,
                    tid,
                    comm: task::comm(task),
                    why,
                };
                let counts = columns.iter().map(|column| {
                    let delta = column.total_in(tally).wrapping_sub(column.at_start.get());
                    (column.code.get(), delta)
                });
                slice.store(words, dropped, counts);
            });
    }

    /// Remembers the time and the totals at which the slice of the thread with `tally` begins.
    #[inline(always)]
    pub(super) fn begin_slice(&self, columns: &[Column], now: u64, tally: &LiveTally) {
        self.began.set(now);
        for column in columns {
            column.at_start.set(column.total_in(tally));
        }
    }

    /// Gives the records a column for each event in `codes`. `running` is the tally of the tracked
    /// thread on the CPU, if there is one.
    pub(super) fn set_columns(&self, codes: &SlotCodes, running: Option<(&Local, &LiveTally)>) {
        let events = (0..SLOTS).filter_map(|slot| Some((slot, codes[slot]?)));
        if let Some((local, _)) = running.filter(|_| self.columns().is_empty()) {
            self.began.set(clock::now(local));
        }
        // An event that was a column before keeps what it has counted of the slice in progress.
        let mut at_start = [0; SLOTS];
        for (slot, code) in events.clone() {
            let is_same = |old: &&Column| old.slot.load(Relaxed) == slot && old.code.get() == code;
            at_start[slot] = match self.columns().iter().find(is_same) {
                Some(old) => old.at_start.get(),
                None => running.map_or(0, |(_, tally)| tally.column(slot)),
            };
        }
        for (column, (slot, code)) in self.columns.iter().zip(events.clone()) {
            column.slot.store(slot, Relaxed);
            column.code.set(code);
            column.at_start.set(at_start[slot]);
        }
        self.width.store(events.count(), Relaxed);
    }

    /// Forgets the columns, and with them the slice that was in progress when logging stopped.
    pub(super) fn clear_columns(&self) {
        self.width.store(0, Relaxed);
    }
}
