// SPDX-License-Identifier: GPL-2.0

//! The functions of a process target: their probes, and the sums of its threads' calls.

use super::target::Target;
use crate::{
    abi::{columns::Columns, refusal::Refusal, site::Site},
    os::uprobe::Program,
    span::{FunctionProbes, Functions, SpanTotals},
    tracker::{SetCallers, Tracker},
};
use core::sync::atomic::Ordering::Relaxed;
use kernel::{prelude::*, sync::Arc};

/// Some probes that are wanted.
pub(crate) struct Probing<'a> {
    /// Which of the target's functions they are for.
    pub(crate) index: usize,
    pub(crate) program: Arc<Program>,
    pub(crate) sites: &'a [Site],
}

/// What is known of one of a target's functions.
pub(crate) struct Calls {
    /// The calls that have ended, and the number that are in progress.
    pub(crate) ended: SpanTotals,
    pub(crate) open: usize,
    /// Whether some process has had no breakpoints, because the function's file has changed.
    pub(crate) has_file_changed: bool,
}

impl Target {
    /// Puts probes on one of the target's functions. If its very first fail, nothing is left of them.
    ///
    /// Before the first, `count_kernel_parts` is told `true`, and returns the extra counters that measure
    /// the probes' own cost if it can get them. It is told `false` to give them back.
    #[inline(never)]
    pub(super) fn probe(
        &self,
        probing: &Probing<'_>,
        count_kernel_parts: impl Fn(bool) -> Option<Arc<Columns>>,
    ) -> Result<(), Refusal> {
        let probes = &mut *self.probes.lock();
        let tracker = self.tracker().ok_or(Refusal::Exited(self.name().pid))?;
        if let Some(probes) = probes {
            return probes.add(probing.index, &probing.program, probing.sites);
        }
        match self.start_probing(&tracker, probing, count_kernel_parts(true).as_deref()) {
            Ok(started) => *probes = Some(started),
            Err(refusal) => {
                count_kernel_parts(false);
                // A probe that could not be set in every process may have been hit in some.
                self.forget_spans();
                return Err(refusal);
            }
        }
        Ok(())
    }

    fn start_probing(
        &self,
        tracker: &Tracker,
        probing: &Probing<'_>,
        kernel_parts: Option<&Columns>,
    ) -> Result<FunctionProbes<SetCallers>, Refusal> {
        let callers = SetCallers {
            accounting: tracker.accounting().clone(),
            set: self.tasks.clone(),
        };
        let totals = Functions::new(self.columns(), kernel_parts)?;
        let events = &self.columns().events;
        let counts_kernel = events.iter().any(|event| event.kernel_part().is_some());
        let mut probes = FunctionProbes::new(totals.clone(), callers, counts_kernel)?;
        probes.add(probing.index, &probing.program, probing.sites)?;
        self.functions.populate(totals);
        Ok(probes)
    }

    /// Removes the probes of a target that has ended. The calls so far can still be read.
    pub(super) fn remove_probes(&self) {
        *self.probes.lock() = None;
    }

    /// Whether the function with this `index` has been given a probe.
    pub(crate) fn is_probed(&self, index: usize) -> bool {
        self.functions
            .as_ref()
            .is_some_and(|all| all.probed.load(Relaxed) & 1 << index != 0)
    }

    /// The calls of the function with this `index`, up to this moment.
    #[inline(never)]
    pub(crate) fn calls(&self, index: usize) -> Result<KBox<Calls>, Refusal> {
        let totals = self
            .functions
            .as_ref()
            .ok_or(Refusal::NoFile(self.name()))?;
        self.charge_running_threads();
        let mut calls = KBox::new_uninit(GFP_KERNEL)?.write(Calls {
            ended: totals.no_calls,
            open: 0,
            has_file_changed: totals.changed.load(Relaxed) & 1 << index != 0,
        });
        self.tasks.for_each_caller(|caller| {
            if let Some(spans) = caller.spans {
                calls.open += spans.read_calls(index, &mut calls.ended);
            }
        });
        totals.add_to(index, &mut calls.ended);
        Ok(calls)
    }
}
