// SPDX-License-Identifier: GPL-2.0

//! The functions of a process target: their probes, and the sums of its threads' calls.

use super::{engine::Engine, members::Members};
use crate::{
    abi::{columns::Columns, event::EventList, limits::FUNCTIONS, refusal::Refusal, site::Site},
    os::uprobe::Program,
    span::{Caller, Callers, Counts, FunctionProbes, Functions, SpanTotals},
    switch::Accounting,
    tracker::{Family, Record, ThreadRef},
};
use kernel::{alloc::AllocError, prelude::*, sync::Arc, task::Task};

/// Some probes that are wanted.
pub(crate) struct Probing<'a> {
    /// Which of the target's functions they are for.
    pub(crate) index: usize,
    pub(crate) program: Arc<Program>,
    pub(crate) sites: &'a [Site],
}

/// How the probes find a thread's calls: through the task table, with no lock but the thread's.
struct FamilyCallers {
    accounting: Arc<Accounting<Record>>,
    family: Arc<Family>,
}

impl Callers for FamilyCallers {
    fn with<R>(&self, task: &Task, action: impl FnOnce(Caller<'_>) -> R) -> Option<R> {
        let thread = self.accounting.threads.get(task)?;
        thread.extra.with_spans(&self.family, action)
    }

    fn counts_now(&self) -> Counts {
        self.accounting.counts_now()
    }
}

/// A target's functions.
pub(super) struct CountedFunctions {
    functions: Arc<Functions>,
    family: Arc<Family>,
    /// For each function, the calls of the threads that have exited.
    ended: KVec<SpanTotals>,
    probes: Option<FunctionProbes<FamilyCallers>>,
    /// Whether an event includes the kernel, and the extra counters that measure the probes' own cost.
    counts_kernel: bool,
    kernel_parts: Option<Arc<Columns>>,
}

impl CountedFunctions {
    /// Gets ready to count the calls that `family` makes. The caller ends with [`Self::stop`].
    pub(super) fn new(
        engine: &Engine,
        family: &Arc<Family>,
        columns: &Columns,
    ) -> Result<KBox<Self>, AllocError> {
        // With no counter to spare, the calls are still counted and the probes' cost is unknown.
        let mut wanted = KBox::new_uninit(GFP_KERNEL)?.write(EventList::EMPTY);
        SpanTotals::kernel_parts(&columns.events, &mut wanted);
        let counts_kernel = !wanted.is_empty();
        let kernel_parts = counts_kernel
            .then(|| engine.pmu.acquire(&wanted).ok().map(Arc::from))
            .flatten();
        Self::around(family, columns, counts_kernel, &kernel_parts).inspect_err(|_| {
            _ = kernel_parts
                .as_ref()
                .inspect(|parts| engine.pmu.release(parts))
        })
    }

    #[inline(never)]
    fn around(
        family: &Arc<Family>,
        columns: &Columns,
        counts_kernel: bool,
        kernel_parts: &Option<Arc<Columns>>,
    ) -> Result<KBox<Self>, AllocError> {
        let no_calls = SpanTotals::new(columns, kernel_parts.as_deref());
        let this = Self {
            ended: KVec::from_elem(no_calls, FUNCTIONS, GFP_KERNEL)?,
            functions: Arc::new(Functions::new(no_calls), GFP_KERNEL)?,
            family: family.clone(),
            probes: None,
            counts_kernel,
            kernel_parts: kernel_parts.clone(),
        };
        KBox::new(this, GFP_KERNEL)
    }

    /// Attaches the probes that all the functions share.
    pub(super) fn start(&mut self, engine: &Engine) -> Result<(), Refusal> {
        let callers = FamilyCallers {
            accounting: engine.accounting.clone(),
            family: self.family.clone(),
        };
        self.probes = Some(FunctionProbes::new(
            self.functions.clone(),
            callers,
            self.counts_kernel,
        )?);
        Ok(())
    }

    /// Adds probes, between [`Self::start`] and [`Self::stop`].
    pub(super) fn probe(&mut self, probing: &Probing<'_>) -> Result<(), Refusal> {
        let &Probing {
            index,
            ref program,
            sites,
        } = probing;
        let add = |probes: &mut FunctionProbes<_>| probes.add(index, program, sites);
        self.probes.as_mut().map_or(Ok(()), add)
    }

    /// Removes the probes and gives their counters back. The calls so far can still be read.
    pub(super) fn stop(&mut self, engine: &Engine) {
        self.probes = None;
        if let Some(columns) = self.kernel_parts.take() {
            engine.pmu.release(&columns);
        }
    }

    /// Keeps the calls of `thread`, which has exited. Those that were open are abandoned.
    pub(super) fn thread_exited(&mut self, thread: &ThreadRef) {
        let spans = thread
            .extra
            .with_spans(&self.family, |caller| caller.spans.take());
        if let Some(mut spans) = spans.flatten() {
            spans.abandon();
            for (index, ended) in self.ended.iter_mut().enumerate() {
                spans.add_calls_to(index, ended);
            }
        }
    }

    /// Forgets the calls of the threads that have exited. Each live thread holds its own.
    pub(super) fn reset(&mut self) {
        self.functions.reset();
        self.ended.iter_mut().for_each(SpanTotals::reset);
    }

    /// The calls that have ended of the function with this `index`, and the number that are in progress.
    pub(super) fn read(&self, index: usize, members: &Members) -> (SpanTotals, usize) {
        let (mut calls, mut open) = (self.ended[index], 0);
        calls.skipped += self.functions.unmeasured(index);
        for member in members.iter() {
            member.thread.extra.with_spans(&self.family, |caller| {
                open += caller
                    .spans
                    .as_ref()
                    .map_or(0, |spans| spans.add_calls_to(index, &mut calls));
            });
        }
        (calls, open)
    }
}
