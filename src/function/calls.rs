// SPDX-License-Identifier: GPL-2.0

//! The arithmetic of counting one function from entry to return.

use crate::abi::{
    columns::Columns, encoding::Named, event::EventList, limits::SLOTS, text::Decimal,
};
use core::fmt::{self, Display, Formatter};

/// A thread's counts in each of the pool's slots, at one moment or over a span.
pub(crate) type Counts = [u64; SLOTS];

fn minus(later: &Counts, earlier: &Counts) -> Counts {
    core::array::from_fn(|slot| later[slot].wrapping_sub(earlier[slot]))
}

/// The user-mode instructions that a probed return executes on top of the program's own.
#[derive(Clone, Copy)]
pub(crate) struct Detour {
    /// Those before the return handler runs.
    pub(crate) before: u64,
    /// Those after the return handler.
    pub(crate) after: u64,
    /// The instructions added by executing the function's first instruction out of line.
    pub(crate) first: i64,
}

/// One thread's running totals since its first call, from which nested calls are worked out.
#[derive(Clone, Copy, Default)]
pub(crate) struct Progress {
    /// How often the thread has hit the breakpoint at the function's entry.
    entries: u64,
    /// The instructions that the return probe has added to the thread.
    detours: u64,
    /// How much this thread has added to the total of each of the target's events.
    covered: Counts,
}

/// A call that has not returned.
#[derive(Clone, Copy)]
pub(crate) struct Call {
    at_entry: Counts,
    before: Progress,
    /// The counts at the start of its first system call, and at the end of its last.
    syscalls: Option<(Counts, Counts)>,
}

impl Progress {
    /// Records that the thread has hit the breakpoint, and begins a call there.
    pub(crate) fn enter(&mut self, now: Counts) -> Call {
        self.entries += 1;
        Call {
            at_entry: now,
            before: *self,
            syscalls: None,
        }
    }
}

impl Call {
    /// Records that the thread is entering or leaving a system call.
    pub(crate) fn syscall(&mut self, now: Counts) {
        self.syscalls.get_or_insert((now, now)).1 = now;
    }
}

/// The statistics of one event over a number of calls.
#[derive(Clone, Copy, Default)]
struct Statistics {
    total: u64,
    min: Option<u64>,
    max: u64,
    /// The estimated cost of the probes in one call: the smallest seen.
    probes: Option<u64>,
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

/// The totals of some calls of a function: those of one thread, or of all a target's threads.
#[derive(Clone, Copy)]
pub(crate) struct Calls {
    /// In the order of the target's events.
    columns: [Option<Column>; SLOTS],
    statistics: [Statistics; SLOTS],
    returned: u64,
    /// Calls that were left by `longjmp`, exec or exit.
    pub(crate) abandoned: u64,
    /// Calls that were too deep in a recursion to be measured separately, or for which an
    /// allocation failed.
    pub(crate) skipped: u64,
}

impl Calls {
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
            returned: 0,
            abandoned: 0,
            skipped: 0,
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

    /// Forgets every call.
    pub(crate) fn reset(&mut self) {
        (self.statistics, self.returned, self.abandoned, self.skipped) = Default::default();
    }

    /// Adds the calls of another thread, which counts the same events.
    pub(crate) fn merge(&mut self, other: &Self) {
        let smaller = |one: Option<u64>, other: Option<u64>| one.into_iter().chain(other).min();
        for (mine, theirs) in self.statistics.iter_mut().zip(&other.statistics) {
            mine.total = mine.total.wrapping_add(theirs.total);
            mine.min = smaller(mine.min, theirs.min);
            mine.max = mine.max.max(theirs.max);
            mine.probes = smaller(mine.probes, theirs.probes);
        }
        self.returned += other.returned;
        self.abandoned += other.abandoned;
        self.skipped += other.skipped;
    }

    /// Adds a call that has just returned. `now` holds the thread's counts at the return.
    pub(crate) fn add(
        &mut self,
        call: &Call,
        progress: &mut Progress,
        now: &Counts,
        detour: Detour,
    ) {
        progress.detours += detour.before;
        // Each breakpoint after this call's own is an instruction too.
        let inner_entries = progress.entries - call.before.entries;
        let extra = (progress.detours - call.before.detours + inner_entries)
            .saturating_add_signed(detour.first.wrapping_mul(inner_entries as i64 + 1));
        progress.detours += detour.after;

        let span = minus(now, &call.at_entry);
        let in_syscalls = call
            .syscalls
            .map_or([0; SLOTS], |(first, last)| minus(&last, &first));
        let outside_syscalls = minus(&span, &in_syscalls);
        for (column, place) in self.columns.iter().flatten().enumerate() {
            let slot = usize::from(place.slot);
            let count = match place.counts_detours {
                true => span[slot].saturating_sub(extra),
                false => span[slot],
            };
            let statistics = &mut self.statistics[column];
            statistics.min = Some(statistics.min.map_or(count, |min| min.min(count)));
            statistics.max = statistics.max.max(count);
            // The inner calls of a recursion are in the total already.
            let covered = call.before.covered[column].wrapping_add(count);
            statistics.total = statistics
                .total
                .wrapping_add(covered.wrapping_sub(progress.covered[column]));
            progress.covered[column] = covered;
            // Outside its system calls, a function is in the kernel for the probes, and now and
            // then for a fault or an interrupt. So the smallest such count is the cost of the
            // probes alone.
            if let (Some(slot), 0) = (place.kernel_slot, inner_entries) {
                let cost = outside_syscalls[usize::from(slot)];
                statistics.probes = Some(statistics.probes.map_or(cost, |min| min.min(cost)));
            }
        }
        self.returned += 1;
    }
}

/// Prints the totals of some calls, with the names of the events that they were made for.
pub(crate) struct CallReport<'a>(pub(crate) &'a Calls, pub(crate) &'a EventList);

impl Display for CallReport<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let &Self(calls, events) = self;
        writeln!(f, "calls {}", Decimal(calls.returned))?;
        writeln!(f, "abandoned {}", Decimal(calls.abandoned))?;
        writeln!(f, "skipped {}", Decimal(calls.skipped))?;
        for (event, statistics) in events.iter().zip(&calls.statistics) {
            let max = statistics.min.map(|_| statistics.max);
            let lines = [
                ("total", Some(statistics.total)),
                ("min", statistics.min),
                ("max", max),
                ("probes", statistics.probes),
            ];
            for (name, value) in &lines[..if event.privilege.in_kernel() { 4 } else { 3 }] {
                match value {
                    Some(value) => writeln!(f, "{event}.{name} {}", Decimal(*value))?,
                    None => writeln!(f, "{event}.{name} unknown")?,
                }
            }
        }
        Ok(())
    }
}
