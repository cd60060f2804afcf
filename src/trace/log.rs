// SPDX-License-Identifier: GPL-2.0

//! The switch log: a ring for each CPU, and one reader at a time.

use super::{
    stored::{self, Stored},
    writer::Writer,
};
use crate::{
    abi::record::{Body, Record, SwitchReason},
    os::{
        clock,
        cpu::{self, Local, PerCpu},
        task,
    },
    pmu::SlotCodes,
    sync::live_tally::LiveTally,
};
use core::sync::atomic::{
    AtomicI32, AtomicU32,
    Ordering::{Acquire, Relaxed, Release},
};
use kernel::{
    alloc::AllocError,
    cpu::CpuId,
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
    task::Task,
};

/// The ring of a CPU that is not plugged in when the log is made.
const SPARE_KIB: u32 = 4;

/// How much reason there is to log a thread's slices. Each level includes the one before.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Interest {
    /// The thread has exited. The log always leaves out its teardown.
    Never = -1,
    /// No target counts the thread, although one may be waiting for its exec.
    None,
    /// A target counts it.
    Counted,
    /// A target of the log's owner counts it.
    CountedForOwner,
}

/// What the log needs to know about a thread.
pub(crate) trait Traced {
    /// What has been charged to the thread.
    fn tally(&self) -> &LiveTally;

    /// The [`Interest`] in the thread, as a number.
    fn interest(&self) -> i32;
}

/// How far the reader has got in one CPU's ring.
#[derive(Clone, Copy, Default)]
struct ReadPosition {
    /// The ring's count of drops when the last record was read.
    reported_drops: u32,
    /// The time of that record.
    time: u64,
}

/// The switch log.
#[pin_data]
pub(crate) struct Log {
    writers: PerCpu<Writer>,
    /// The least [`Traced::interest`] of a thread that is logged.
    threshold: AtomicI32,
    /// If the log is owned, the only process that may read it.
    owner_pid: Option<u32>,
    kib: u32,
    on: AtomicU32,
    #[pin]
    reader: Mutex<PerCpu<ReadPosition>>,
}

impl Log {
    /// Makes a log that is off. If it is `owned`, the current process is its owner.
    pub(super) fn new(kib: u32, owned: bool) -> Result<Arc<Self>, AllocError> {
        let writers =
            PerCpu::try_new(|cpu| Writer::new(if cpu::is_present(cpu) { kib } else { SPARE_KIB }))?;
        let positions = PerCpu::new(ReadPosition::default)?;
        let log = pin_init!(Self {
            writers,
            threshold: AtomicI32::new(i32::MAX),
            owner_pid: owned.then(|| task::pid(current!())),
            kib,
            on: AtomicU32::new(0),
            reader <- new_mutex!(positions),
        });
        Arc::pin_init(log, GFP_KERNEL).map_err(|_| AllocError)
    }

    /// Tells the log of the interest that system-wide targets have in every thread.
    pub(crate) fn set_interest_in_all(&self, interest: Interest) {
        let needed = match self.owner_pid {
            Some(_) => Interest::CountedForOwner,
            None => Interest::Counted,
        };
        let threshold = if interest >= needed {
            Interest::None
        } else {
            needed
        };
        self.threshold.store(threshold as i32, Relaxed);
    }

    /// Whether the slices of `thread` are logged.
    #[inline(always)]
    pub(crate) fn includes(&self, thread: &impl Traced) -> bool {
        thread.interest() >= self.threshold.load(Relaxed)
    }

    /// Logs the slice of the `outgoing` thread, which has been charged, and begins the `incoming`
    /// one's.
    #[inline(always)]
    pub(crate) fn switched<T: Traced>(
        &self,
        local: &Local,
        outgoing: Option<(&T, &Task, SwitchReason)>,
        incoming: Option<&T>,
    ) {
        if outgoing.is_none() && incoming.is_none() {
            return;
        }
        let (now, writer) = (clock::now(local), self.writers.local(local));
        let columns = writer.columns();
        let logged = outgoing.filter(|&(thread, ..)| self.includes(thread) && !columns.is_empty());
        if let Some((thread, task, why)) = logged {
            writer.end_slice(columns, now, thread.tally(), task, why);
        }
        if let Some(thread) = incoming {
            writer.begin_slice(columns, now, thread.tally());
        }
    }

    /// Gives the records of `cpu` a column for each event in `codes`. The caller is that CPU, or it
    /// is offline. `running` is the tally of the tracked thread there, if there is one.
    pub(crate) fn set_columns(
        &self,
        cpu: CpuId,
        codes: &SlotCodes,
        running: Option<(&Local, &LiveTally)>,
    ) {
        self.writers.of(cpu).set_columns(codes, running);
    }

    /// Makes each CPU start afresh at its next [`Self::set_columns`]. No CPU is writing to the log.
    pub(crate) fn clear_columns(&self) {
        self.writers
            .iter()
            .for_each(|(_, writer)| writer.clear_columns());
    }

    pub(super) fn set_on(&self, on: bool) {
        self.on.store(on.into(), Release);
    }

    /// Whether more records may come.
    pub(crate) fn is_on(&self) -> bool {
        self.on.load(Acquire) != 0
    }

    /// Whether the current task may read the records.
    pub(crate) fn may_read(&self) -> bool {
        self.owner_pid
            .is_none_or(|pid| pid == task::pid(current!()))
    }

    /// The size of each CPU's ring, in KiB.
    pub(crate) fn kib(&self) -> u32 {
        self.kib
    }

    /// The records that have been dropped so far, counted modulo 2^32 on each CPU.
    pub(crate) fn drops(&self) -> u64 {
        let drops = self.writers.iter().map(|(_, writer)| writer.ring.dropped());
        drops.map(u64::from).sum()
    }

    /// The reader's position after the next record of `cpu`, and that record's slice. With no
    /// slice, the record is one of drops.
    fn next_of(
        &self,
        cpu: CpuId,
        position: ReadPosition,
    ) -> Option<(ReadPosition, Option<Stored<'_>>)> {
        let oldest = self.writers.of(cpu).ring.peek().map(Stored);
        let reported_drops = oldest.map_or_else(|drops| drops, Stored::dropped);
        if reported_drops != position.reported_drops {
            return Some((
                ReadPosition {
                    reported_drops,
                    ..position
                },
                None,
            ));
        }
        let slice = oldest.ok()?;
        Some((
            ReadPosition {
                time: slice.time(),
                ..position
            },
            Some(slice),
        ))
    }

    /// Offers `take` the records, oldest first, until it declines one. That one stays in the log.
    pub(crate) fn drain(&self, mut take: impl FnMut(&Record) -> bool) {
        let positions = &mut *self.reader.lock();
        loop {
            let candidates = positions
                .iter()
                .filter_map(|(cpu, &position)| Some((cpu, self.next_of(cpu, position)?)));
            let Some((cpu, (after, slice))) = candidates.min_by_key(|(_, (after, _))| after.time)
            else {
                return;
            };
            let position = positions.of_mut(cpu);
            let drops = Body::Dropped {
                time: after.time,
                count: after.reported_drops.wrapping_sub(position.reported_drops),
            };
            let record = Record {
                cpu: cpu.as_u32(),
                body: slice.map_or(drops, Stored::to_body),
            };
            if !take(&record) {
                return;
            }
            if let Body::Slice(_, counts) = &record.body {
                self.writers
                    .of(cpu)
                    .ring
                    .pop(stored::words_for(counts.len()));
            }
            *position = after;
        }
    }

    /// Whether there is anything to read.
    pub(crate) fn has_records(&self) -> bool {
        let positions = self.reader.lock();
        let mut positions = positions.iter();
        positions.any(|(cpu, &position)| self.next_of(cpu, position).is_some())
    }
}
