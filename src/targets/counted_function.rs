// SPDX-License-Identifier: GPL-2.0

//! The function of a process target: its probes, and the sum of its threads' calls.

use super::{engine::Engine, members::Members};
use crate::{
    abi::{columns::Columns, event::EventList, refusal::Refusal},
    function::{Caller, Callers, Calls, Counts, Function, FunctionProbes},
    os::{cpu, uprobe::Program},
    switch::Accounting,
    tracker::{Family, Record, ThreadRef},
};
use kernel::{alloc::AllocError, prelude::*, sync::Arc, task::Task};

/// How the probes find a thread's call stack: through the task table, with no lock but the
/// thread's.
struct FamilyCallers {
    accounting: Arc<Accounting<Record>>,
    family: Arc<Family>,
}

impl Callers for FamilyCallers {
    fn with<R>(&self, task: &Task, action: impl FnOnce(Caller<'_>) -> R) -> Option<R> {
        self.accounting
            .threads
            .get(task)?
            .extra
            .with_calls(&self.family, action)
    }

    fn counts_now(&self) -> Counts {
        cpu::run_here(|local| {
            self.accounting.charge_so_far(local);
            let thread = self.accounting.threads.current(local);
            core::array::from_fn(|slot| thread.map_or(0, |thread| thread.tally.column(slot)))
        })
    }
}

/// A target's function.
pub(super) struct CountedFunction {
    function: Arc<Function>,
    family: Arc<Family>,
    /// The calls of the threads that have exited.
    ended: Calls,
    probes: Option<FunctionProbes<FamilyCallers>>,
    /// The extra counters that measure the probes' own cost.
    kernel_parts: Option<Arc<Columns>>,
}

impl CountedFunction {
    /// Starts to count the calls that `family` makes to the function at `offset` in `program`.
    pub(super) fn start(
        engine: &Engine,
        family: &Arc<Family>,
        columns: &Columns,
        program: Program,
        offset: u64,
    ) -> Result<KBox<Self>, Refusal> {
        // With no counter to spare, the calls are still counted and the probes' cost is unknown.
        let mut wanted = KBox::new_uninit(GFP_KERNEL)?.write(EventList::EMPTY);
        Calls::kernel_parts(&columns.events, &mut wanted);
        let has_kernel_parts = !wanted.is_empty();
        let kernel_parts = has_kernel_parts
            .then(|| engine.pmu.acquire(&wanted).ok().map(Arc::from))
            .flatten();
        let started = Self::new(family, columns, &kernel_parts)
            .map_err(Refusal::from)
            .and_then(|mut this| {
                let callers = FamilyCallers {
                    accounting: engine.accounting.clone(),
                    family: family.clone(),
                };
                let function = this.function.clone();
                this.probes = Some(FunctionProbes::new(
                    program,
                    offset,
                    function,
                    callers,
                    has_kernel_parts,
                )?);
                Ok(this)
            });
        if let (Err(_), Some(columns)) = (&started, &kernel_parts) {
            engine.pmu.release(columns);
        }
        started
    }

    #[inline(never)]
    fn new(
        family: &Arc<Family>,
        columns: &Columns,
        kernel_parts: &Option<Arc<Columns>>,
    ) -> Result<KBox<Self>, AllocError> {
        let function = Arc::new(
            Function::new(Calls::new(columns, kernel_parts.as_deref())),
            GFP_KERNEL,
        )?;
        Ok(KBox::new_uninit(GFP_KERNEL)?.write(Self {
            ended: function.no_calls,
            function,
            family: family.clone(),
            probes: None,
            kernel_parts: kernel_parts.clone(),
        }))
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
        let stack = thread
            .extra
            .with_calls(&self.family, |caller| caller.stack.take());
        if let Some(mut stack) = stack.flatten() {
            stack.unwind(0);
            self.ended.merge(stack.totals());
        }
    }

    /// Forgets the calls of the threads that have exited. Each live thread holds its own.
    pub(super) fn reset(&mut self) {
        self.function.reset();
        self.ended.reset();
    }

    /// The calls that have ended, and the number that are in progress.
    pub(super) fn read(&self, members: &Members) -> (Calls, usize) {
        let (mut calls, mut open) = (self.ended, 0);
        calls.skipped += self.function.unmeasured();
        for member in members.iter() {
            member.thread.extra.with_calls(&self.family, |caller| {
                if let Some(stack) = caller.stack {
                    calls.merge(stack.totals());
                    open += stack.depth();
                }
            });
        }
        (calls, open)
    }
}
