// SPDX-License-Identifier: GPL-2.0

//! The arithmetic of counting spans, such as the calls of one function.

use crate::abi::{columns::Columns, encoding::Named, event::EventList, limits::SLOTS};

/// A thread's counts in each of the pool's slots, at one moment or over a span.
pub(crate) type Readings = [u64; SLOTS];

fn minus(later: &Readings, earlier: &Readings) -> Readings {
    core::array::from_fn(|slot| later[slot].wrapping_sub(earlier[slot]))
}

fn add_to(sum: &mut [u64], more: &[u64]) {
    for (sum, more) in sum.iter_mut().zip(more) {
        *sum = sum.wrapping_add(*more);
    }
}

/// Time on a CPU up to some moment, from an arbitrary start. The unit is 1,024 ns, and the sums wrap.
#[derive(Clone, Copy, Default)]
pub(crate) struct Times {
    /// That of the thread itself.
    pub(crate) own: usize,
    /// That of its helpers: the threads of its process that have no spans of their own, and the children that
    /// its process has waited for. Their work during a span is in no span's count.
    pub(crate) helpers: usize,
}

impl Times {
    const SHIFT: u32 = 10;

    pub(crate) fn units(nanoseconds: u64) -> usize {
        (nanoseconds >> Self::SHIFT) as usize
    }

    /// The nanoseconds of each from `earlier` on. The helpers' falls when one of them begins a span.
    fn since(self, earlier: Self) -> [u64; 2] {
        let grown = |now: usize, then: usize| {
            ((now.wrapping_sub(then) as isize).max(0) as u64) << Self::SHIFT
        };
        [
            grown(self.own, earlier.own),
            grown(self.helpers, earlier.helpers),
        ]
    }
}

/// One end of a span.
#[derive(Clone, Copy)]
pub(crate) struct Moment {
    pub(crate) counts: Readings,
    /// The user-mode instructions that probes and markers have added to the thread so far.
    pub(crate) detours: u64,
    pub(crate) times: Times,
}

/// A span that has begun.
#[derive(Clone, Copy)]
pub(crate) struct Span {
    start: Moment,
    /// How much of each of the target's events is in the total already, from the inner spans of a
    /// recursion.
    covered: Readings,
    pub(crate) has_inner_spans: bool,
    /// The counts at the start of its first system call, and at the end of its last.
    syscalls: Option<(Readings, Readings)>,
}

/// A moment at which a span may turn out to have ended.
pub(crate) struct PossibleEnd {
    moment: Moment,
    covered: Readings,
}

impl Span {
    pub(crate) fn new(start: &Moment) -> Self {
        Self {
            start: *start,
            covered: [0; SLOTS],
            has_inner_spans: false,
            syscalls: None,
        }
    }

    /// Records that the thread is entering or leaving a system call.
    pub(crate) fn syscall(&mut self, now: Readings) {
        self.syscalls.get_or_insert((now, now)).1 = now;
    }

    /// Takes over what `inner`, which is over, has put in the total.
    pub(crate) fn absorb(&mut self, inner: &Self) {
        add_to(&mut self.covered, &inner.covered);
    }

    pub(crate) fn possible_end(&self, moment: &Moment) -> PossibleEnd {
        PossibleEnd {
            moment: *moment,
            covered: self.covered,
        }
    }
}

/// The statistics of one event over a number of spans.
#[derive(Clone, Copy, Default)]
struct Statistics {
    total: u64,
    min: Option<u64>,
    max: u64,
    /// The estimated cost of the probes in one call: the smallest seen.
    probes: Option<u64>,
}

fn smaller(one: Option<u64>, other: Option<u64>) -> Option<u64> {
    one.into_iter().chain(other).min()
}

/// Where one of the target's events is counted.
#[derive(Clone, Copy)]
struct Column {
    slot: u8,
    /// The slot that counts the event's kernel-mode part, if one does.
    kernel_slot: Option<u8>,
    /// Whether each instruction of a detour adds exactly one to the event.
    counts_detours: bool,
}

/// The totals of some spans of one function or region.
#[derive(Clone, Copy)]
pub(crate) struct Totals {
    /// In the order of the target's events.
    columns: [Option<Column>; SLOTS],
    statistics: [Statistics; SLOTS],
    /// The spans that have been measured.
    pub(crate) ended: u64,
    /// Those of them that were calls which left by a jump that could not be followed.
    pub(crate) cut_short: u64,
    /// Spans that will never end, as after an exception, an exec or an exit.
    pub(crate) abandoned: u64,
    /// Calls that were too deep in a recursion to be measured separately, or for which an
    /// allocation failed.
    pub(crate) skipped: u64,
    /// The nanoseconds for which the spans' own threads have run during them, and their helpers.
    pub(crate) times: [u64; 2],
}

impl Totals {
    /// Makes empty totals for a target with `columns`. `kernel_parts` count the `:k` forms of its
    /// events.
    #[inline(never)]
    pub(crate) fn new(columns: &Columns, kernel_parts: Option<&Columns>) -> Self {
        let mut places = [None; SLOTS];
        for (place, (event, slot)) in places.iter_mut().zip(columns.iter()) {
            let mut counted = kernel_parts
                .into_iter()
                .chain([columns])
                .flat_map(Columns::iter);
            let kernel_part = event.kernel_part();
            let kernel_slot = counted.find(|&(part, _)| Some(part) == kernel_part.as_ref());
            *place = Some(Column {
                slot: slot as u8,
                kernel_slot: kernel_slot.map(|(_, slot)| slot as u8),
                counts_detours: event.privilege.in_user() && event.is(Named::Instructions),
            });
        }
        Self {
            columns: places,
            statistics: Default::default(),
            ended: 0,
            cut_short: 0,
            abandoned: 0,
            skipped: 0,
            times: [0; 2],
        }
    }

    /// Fills the empty list `parts` with the kernel-mode forms of `events`, which are counted too in
    /// order to measure the probes' cost.
    #[inline(never)]
    pub(crate) fn kernel_parts(events: &EventList, parts: &mut EventList) {
        for part in events.iter().filter_map(|event| event.kernel_part()) {
            parts.insert(&part);
        }
    }

    /// Forgets every span.
    pub(crate) fn reset(&mut self) {
        self.statistics.fill(Statistics::default());
        (self.ended, self.cut_short, self.abandoned, self.skipped) = Default::default();
        self.times = [0; 2];
    }

    /// Adds the spans of another thread, which counts the same events.
    pub(crate) fn merge(&mut self, other: &Self) {
        for (mine, theirs) in self.statistics.iter_mut().zip(&other.statistics) {
            mine.total = mine.total.wrapping_add(theirs.total);
            mine.min = smaller(mine.min, theirs.min);
            mine.max = mine.max.max(theirs.max);
            mine.probes = smaller(mine.probes, theirs.probes);
        }
        self.ended += other.ended;
        self.cut_short += other.cut_short;
        self.abandoned += other.abandoned;
        self.skipped += other.skipped;
        add_to(&mut self.times, &other.times);
    }

    /// The count of each of the target's events at `moment`, without the detours, from an arbitrary
    /// start.
    pub(crate) fn counts_at<'a>(&'a self, moment: &'a Moment) -> impl Iterator<Item = u64> + 'a {
        self.columns.iter().flatten().map(|column| {
            let detours = moment.detours * u64::from(column.counts_detours);
            moment.counts[usize::from(column.slot)].wrapping_sub(detours)
        })
    }

    /// Adds `span`, which has ended at `end`.
    pub(crate) fn add(&mut self, span: &mut Span, end: &Moment) {
        let detours = end.detours.wrapping_sub(span.start.detours) as i64;
        for (index, column) in self.columns.iter().flatten().enumerate() {
            let counted = |slot: u8, from: &Readings, to: &Readings| {
                to[usize::from(slot)].wrapping_sub(from[usize::from(slot)])
            };
            let mut count = counted(column.slot, &span.start.counts, &end.counts);
            if column.counts_detours {
                count = count.saturating_add_signed(detours.wrapping_neg());
            }
            let statistics = &mut self.statistics[index];
            statistics.min = smaller(statistics.min, Some(count));
            statistics.max = statistics.max.max(count);
            let covered = core::mem::replace(&mut span.covered[index], count);
            statistics.total = statistics.total.wrapping_add(count.wrapping_sub(covered));
            // Outside its system calls, a function is in the kernel for the probes, and now and
            // then for a fault or an interrupt. So the smallest such count is the cost of the
            // probes alone.
            if let (Some(slot), false) = (column.kernel_slot, span.has_inner_spans) {
                let in_syscalls = span.syscalls.as_ref();
                let in_syscalls = in_syscalls.map_or(0, |(first, last)| counted(slot, first, last));
                let cost = counted(slot, &span.start.counts, &end.counts).wrapping_sub(in_syscalls);
                statistics.probes = smaller(statistics.probes, Some(cost));
            }
        }
        add_to(&mut self.times, &end.times.since(span.start.times));
        self.ended += 1;
    }

    /// Adds `span`, which has turned out to have ended at `end`.
    pub(crate) fn add_cut_short(&mut self, span: &mut Span, end: &PossibleEnd) {
        let covered_since = minus(&span.covered, &end.covered);
        span.covered = end.covered;
        self.add(span, &end.moment);
        add_to(&mut span.covered, &covered_since);
        self.cut_short += 1;
    }

    /// The name and the value of each figure of the event with this `index`.
    pub(crate) fn figures(&self, index: usize) -> [(&'static str, Option<u64>); 4] {
        let statistics = &self.statistics[index];
        [
            ("total", Some(statistics.total)),
            ("min", statistics.min),
            ("max", statistics.min.map(|_| statistics.max)),
            ("probes", statistics.probes),
        ]
    }
}

/// What has happened to one region.
#[derive(Clone, Copy)]
pub(crate) struct Figures {
    pub(crate) totals: Totals,
    pub(crate) begun: u64,
    /// The ends that had no begin.
    pub(crate) unbegun: u64,
}
