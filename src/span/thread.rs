// SPDX-License-Identifier: GPL-2.0

//! All the spans that one thread of a target is in, and its detours.

use super::{
    function_calls::{FunctionCalls, Functions},
    open_regions::OpenRegions,
    regions::Regions,
    totals::{Moment, Readings, Times, Totals},
};
use crate::{
    abi::limits::{Resource, FUNCTIONS},
    os::{
        atomic_context::without_sleeping,
        marker::{Action, Answer, Inaccessible, Lengths, Marker},
        quota::{allocated, Quota, Reserved},
        uprobe::Hit,
    },
};
use kernel::{prelude::*, sync::Arc};

/// How often in a row a marker is asked to touch its memory and try again.
const MOST_RETRIES: u32 = 16;

/// A marker, with what has been found out before the thread's lock was taken.
pub(crate) struct Marked<'a> {
    pub(crate) marker: &'a Marker,
    pub(crate) counts: Readings,
    pub(crate) times: Times,
    pub(crate) name: Result<&'a [u8], Inaccessible>,
}

/// A thread of a target, while its lock is held.
pub(crate) struct Caller<'a> {
    /// This is false while the target is waiting for the thread's exec.
    pub(crate) is_counted: bool,
    /// The thread has these from its first span on.
    pub(crate) spans: &'a mut Option<KBox<Spans>>,
    pub(crate) quota: &'a Quota,
}

impl<'a> Caller<'a> {
    /// The spans of a thread that is counted, unless there is no memory for them.
    pub(super) fn into_spans(self) -> Option<&'a mut Spans> {
        if self.spans.is_none() {
            *self.spans = Spans::new(self.quota);
        }
        self.spans.as_deref_mut()
    }

    /// Carries out one of the thread's markers, for a target with `regions`.
    pub(crate) fn at_marker(self, regions: &Regions, marked: &Marked<'_>) -> Option<Answer> {
        if !self.is_counted {
            return None;
        }
        let Some(spans) = self.into_spans() else {
            regions.note_lost_marker();
            return Some(Answer::Done);
        };
        spans.at_marker(regions, marked)
    }
}

/// The functions and the regions that one thread is in, for one target.
pub(crate) struct Spans {
    detours: u64,
    /// The address of the last breakpoint, until it is known how its instruction was executed, and the first
    /// probe that told of it.
    last_site: Option<(usize, usize)>,
    /// How many seccomp filters have let its last marker through, if it has had one.
    pub(crate) seccomp_filters: Option<u32>,
    retries: u32,
    /// The thread's first read. Its tally also has what other targets counted before this one, which
    /// an unprivileged user may not see.
    origin: Option<Moment>,
    functions: [Option<KBox<FunctionCalls>>; FUNCTIONS],
    regions: OpenRegions,
    memory: Reserved,
}

impl Spans {
    fn new(quota: &Quota) -> Option<KBox<Self>> {
        let spans = Self {
            detours: 0,
            last_site: None,
            seccomp_filters: None,
            retries: 0,
            origin: None,
            functions: Default::default(),
            regions: OpenRegions::default(),
            memory: quota
                .reserve(Resource::Regions, allocated(size_of::<Self>()))
                .ok()?,
        };
        KBox::new(spans, without_sleeping()).ok()
    }

    /// Adds the detour of the last breakpoint, given the address that the thread has last stepped.
    ///
    /// The trap is an instruction. If the kernel emulates the probed one, the CPU never counts that,
    /// and the two cancel out. ARMv7 cannot single-step, so there a second trap ends a step.
    fn settle(&mut self, last_stepped: usize) {
        if self
            .last_site
            .take()
            .is_some_and(|(address, _)| address == last_stepped)
        {
            self.detours = self.detours.wrapping_add(1 + u64::from(cfg!(CONFIG_ARM)));
        }
    }

    fn moment(&self, counts: Readings, times: Times) -> Moment {
        let detours = self.detours;
        Moment {
            counts,
            detours,
            times,
        }
    }

    /// Notes a breakpoint, which may be another target's. Each probe on the instruction tells of the same trap,
    /// so only the first is heeded.
    pub(crate) fn note_trap(&mut self, hit: &Hit) {
        if self
            .last_site
            .is_some_and(|(address, probe)| address == hit.address && probe != hit.probe)
        {
            return;
        }
        self.settle(hit.last_stepped);
        self.last_site = Some((hit.address, hit.probe));
    }

    /// The moment of a breakpoint, for a call that begins there and for one that ends there. The second
    /// has one more instruction, because the return instruction has not run yet.
    pub(super) fn at_breakpoint(
        &mut self,
        counts: Readings,
        times: Times,
        hit: &Hit,
    ) -> (Moment, Moment) {
        self.note_trap(hit);
        let now = self.moment(counts, times);
        let detours = now.detours.wrapping_sub(1);
        (now, Moment { detours, ..now })
    }

    /// The thread's calls of the function with this `index`. The first of them begins at an entry.
    pub(super) fn calls_of(
        &mut self,
        functions: &Arc<Functions>,
        index: usize,
        is_entry: bool,
    ) -> Option<&mut FunctionCalls> {
        let calls = &mut self.functions[index];
        if calls.is_none() && is_entry {
            *calls = FunctionCalls::new(functions, index);
        }
        calls.as_deref_mut()
    }

    /// Hands in the ended calls of the function with this `index`, and adds to `sum` those that may have
    /// been cut short. Returns the number that are in progress.
    pub(crate) fn read_calls(&mut self, index: usize, sum: &mut Totals) -> usize {
        self.functions[index]
            .as_mut()
            .map_or(0, |calls| calls.read(sum))
    }

    /// Notes that the thread is entering or leaving a system call.
    pub(super) fn at_syscall(&mut self, now: impl Fn() -> Readings) {
        for calls in self.functions.iter_mut().flatten() {
            calls.at_syscall(&now);
        }
    }

    /// Ends every open span, at an exec.
    pub(crate) fn abandon(&mut self) {
        self.last_site = None;
        for calls in self.functions.iter_mut().flatten() {
            calls.unwind(0);
        }
        self.regions.clear();
    }

    /// Carries out a marker, for a target with `regions`. A read for another target gets no answer.
    /// [`Self::after_marker`] has to follow.
    fn at_marker(&mut self, regions: &Regions, marked: &Marked<'_>) -> Option<Answer> {
        let marker = marked.marker;
        self.settle(marker.last_stepped);
        self.detours = self.detours.wrapping_add(marker.lengths.before);
        if self.seccomp_filters != Some(marker.seccomp_filters) {
            self.seccomp_filters = Some(marker.seccomp_filters);
            regions.note_filters(marker.seccomp_filters);
        }
        let now = self.moment(marked.counts, marked.times);
        let is_meant = marker.action != Action::Read || marker.argument == regions.serial as usize;
        let outcome = match marker.action {
            Action::Begin => marked
                .name
                .map(|name| self.regions.begin(regions, name, &now, &mut self.memory)),
            Action::End => marked
                .name
                .map(|name| self.regions.end(regions, name, &now)),
            Action::Read if is_meant => {
                regions.write_counts(marker, self.origin.get_or_insert(now), &now)
            }
            Action::Read => Ok(()),
        };
        match outcome {
            Err(Inaccessible::Unmapped(address)) if self.retries < MOST_RETRIES => {
                self.retries += 1;
                return Some(Answer::Touch(address));
            }
            Err(_) => regions.note_lost_marker(),
            Ok(()) => {}
        }
        self.retries = 0;
        is_meant.then_some(Answer::Done)
    }

    /// Adds the rest of a marker's detour, given the `answer` that it gets from any of its targets.
    pub(crate) fn after_marker(&mut self, lengths: &Lengths, answer: Option<Answer>) {
        self.detours = self.detours.wrapping_add(match answer {
            // The next attempt adds `before` again, although it does not start from the top.
            Some(Answer::Touch(_)) => lengths.retry.wrapping_sub(lengths.before),
            _ => lengths.after,
        });
    }
}
