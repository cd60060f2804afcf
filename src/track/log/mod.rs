// SPDX-License-Identifier: GPL-2.0

//! The log of context switches: a ring for each CPU, and one reader at a time.

mod commands;

use super::thread::{Share, Thread};
use crate::{
    abi::{
        limits::SLOTS,
        record::{Body, Record, Slice, Why},
        refusal::Refusal,
    },
    os::{
        clock,
        cpu::{Local, PerCpu},
        task,
    },
    pmu::slots::Pool,
    sync::{ring::Ring, wide::Wide},
    trace::stored::{self, Stored, MOST_WORDS},
};
use core::sync::atomic::{
    AtomicU32, AtomicUsize,
    Ordering::{Acquire, Relaxed},
};
use kernel::{
    alloc::AllocError,
    cpu::CpuId,
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
    task::Task,
};

/// One event of a CPU's records.
#[derive(Default)]
struct Column {
    slot: AtomicUsize,
    code: Wide,
    /// The running thread's tally when its slice began.
    began: Wide,
}

impl Column {
    #[inline(always)]
    fn total_of(&self, thread: &Thread) -> u64 {
        thread.tally.column(self.slot.load(Relaxed) % SLOTS)
    }
}

/// What one CPU writes.
struct Writer {
    /// How many of the columns are in use. Nothing is logged while there are none.
    length: AtomicUsize,
    began: Wide,
    ring: Ring<KVVec<Wide>, MOST_WORDS>,
    columns: [Column; SLOTS],
}

impl Writer {
    fn new(kib: u32) -> Result<Self, AllocError> {
        let length = kib as usize * 1024 / size_of::<Wide>() + MOST_WORDS;
        let mut words =
            KVVec::with_capacity(length, GFP_KERNEL | kernel::alloc::flags::__GFP_NOWARN)?;
        for _ in 0..length {
            words.push(Wide::default(), GFP_KERNEL)?;
        }
        Ok(Self {
            length: AtomicUsize::new(0),
            began: Wide::default(),
            ring: Ring::new(words),
            columns: Default::default(),
        })
    }

    #[inline(always)]
    fn columns(&self) -> &[Column] {
        self.columns.get(..self.length.load(Relaxed)).unwrap_or(&[])
    }
}

/// How far the reader has got with one CPU's ring.
#[derive(Clone, Copy, Default)]
struct Progress {
    reported_drops: u32,
    time: u64,
}

/// The switch log.
#[pin_data]
pub(crate) struct Log {
    writers: PerCpu<Writer>,
    /// What a target must hold of a thread for its slices to be logged.
    least: Share,
    /// The only process that may read it, if it is owned.
    reader_pid: Option<u32>,
    kib: u32,
    on: AtomicU32,
    #[pin]
    reader: Mutex<PerCpu<Progress>>,
}

impl Log {
    fn new(kib: u32, owned: bool) -> Result<Arc<Self>, Refusal> {
        let writers = PerCpu::try_new(|_| Writer::new(kib))?;
        let progress = PerCpu::new(Progress::default)?;
        let log = pin_init!(Self {
            writers,
            least: if owned { Share::CHOSEN } else { Share::COUNTED },
            reader_pid: owned.then(|| task::pid(current!())),
            kib,
            on: AtomicU32::new(0),
            reader <- new_mutex!(progress),
        });
        Arc::pin_init(log, GFP_KERNEL).map_err(|_| Refusal::NoMemory)
    }

    /// Whether the slices of `thread` are logged.
    #[inline(always)]
    pub(super) fn includes(&self, thread: &Thread) -> bool {
        thread.has(self.least)
    }

    /// Logs the slice of the thread that is `leaving`, already charged, and begins one of `coming`.
    #[inline(always)]
    pub(super) fn switched(
        &self,
        local: &Local,
        leaving: Option<(&Thread, &Task, Why)>,
        coming: Option<&Thread>,
    ) {
        if leaving.is_none() && coming.is_none() {
            return;
        }
        let (now, writer) = (clock::now(local), self.writers.local(local));
        let columns = writer.columns();
        if let Some((thread, task, why)) =
            leaving.filter(|(thread, ..)| self.includes(thread) && !columns.is_empty())
        {
            writer
                .ring
                .push(stored::words_for(columns.len()), |words, dropped| {
                    let (pid, tid) = task::ids(task);
                    let (began, comm) = (writer.began.get(), task::comm(task));
                    let counts = columns.iter().map(|column| {
                        let total = column.total_of(thread);
                        (column.code.get(), total.wrapping_sub(column.began.get()))
                    });
                    Slice {
                        began,
                        ended: now,
                        pid,
                        tid,
                        comm,
                        why,
                    }
                    .store(words, dropped, counts);
                });
        }
        if let Some(thread) = coming {
            writer.began.set(now);
            for column in columns {
                column.began.set(column.total_of(thread));
            }
        }
    }

    /// Has the records of `cpu` hold the events of `pool`. The caller is that CPU, with the thread
    /// that it is `running` if it is followed, or the CPU is offline.
    pub(super) fn adopt(&self, cpu: CpuId, pool: &Pool, running: Option<(&Local, &Thread)>) {
        let writer = self.writers.of(cpu);
        if let Some((local, _)) = running.filter(|_| writer.columns().is_empty()) {
            writer.began.set(clock::now(local));
        }
        // An event that stays keeps what it has counted of the slice so far.
        let mut began = [0; SLOTS];
        for (slot, event, _) in pool.iter() {
            let same =
                |old: &&Column| old.slot.load(Relaxed) == slot && old.code.get() == event.code();
            let now = running.map_or(0, |(_, thread)| thread.tally.column(slot));
            began[slot] = writer
                .columns()
                .iter()
                .find(same)
                .map_or(now, |old| old.began.get());
        }
        for (column, (slot, event, _)) in writer.columns.iter().zip(pool.iter()) {
            column.slot.store(slot, Relaxed);
            column.code.set(event.code());
            column.began.set(began[slot]);
        }
        writer.length.store(pool.iter().count(), Relaxed);
    }

    /// Has each CPU begin afresh when it next adopts a pool. None is writing.
    pub(super) fn forget_columns(&self) {
        self.writers
            .iter()
            .for_each(|(_, writer)| writer.length.store(0, Relaxed));
    }

    /// Whether the current task may take records.
    pub(crate) fn may_read(&self) -> bool {
        self.reader_pid
            .is_none_or(|pid| pid == task::pid(current!()))
    }

    /// Whether records may still be added.
    pub(crate) fn is_on(&self) -> bool {
        self.on.load(Acquire) != 0
    }

    /// The size of each ring.
    pub(crate) fn kib(&self) -> u32 {
        self.kib
    }

    /// The records dropped so far, counted modulo 2^32 on each CPU.
    pub(crate) fn drops(&self) -> u64 {
        self.writers
            .iter()
            .map(|(_, writer)| u64::from(writer.ring.dropped()))
            .sum()
    }

    /// What comes next from the ring of `cpu`, with its time and the drops up to it.
    fn next_of(&self, cpu: CpuId, progress: &Progress) -> Option<(u64, u32, Body)> {
        let oldest = self.writers.of(cpu).ring.peek().map(Stored);
        let drops = oldest.map_or_else(|drops| drops, Stored::dropped);
        let time = progress.time;
        match drops.wrapping_sub(progress.reported_drops) {
            0 => oldest
                .ok()
                .map(|slice| (slice.time(), drops, slice.to_body())),
            count => Some((time, drops, Body::Dropped { time, count })),
        }
    }

    /// Offers `take` the records, oldest first, until it declines one, which stays in the log.
    pub(crate) fn drain(&self, mut take: impl FnMut(&Record) -> bool) {
        let progress = &mut *self.reader.lock();
        loop {
            let next = progress
                .iter()
                .filter_map(|(cpu, so_far)| Some((cpu, self.next_of(cpu, so_far)?)));
            let Some((cpu, (time, reported_drops, body))) = next.min_by_key(|(_, next)| next.0)
            else {
                return;
            };
            let record = Record {
                cpu: cpu.as_u32(),
                body,
            };
            if !take(&record) {
                return;
            }
            if let Body::Slice(_, counts) = record.body {
                self.writers
                    .of(cpu)
                    .ring
                    .pop(stored::words_for(counts.len()));
            }
            *progress.of_mut(cpu) = Progress {
                reported_drops,
                time,
            };
        }
    }

    /// Whether there is anything to read.
    pub(crate) fn has_records(&self) -> bool {
        let mut any = false;
        self.drain(|_| {
            any = true;
            false
        });
        any
    }
}
