// SPDX-License-Identifier: GPL-2.0

//! The outcome of all the checks so far.

use crate::{
    abi::flaw::Flaw,
    os::{log, release::SetOnce},
    pmu::reading::counters::Counters,
};
use kernel::sync::Arc;

/// The first flaw that any check has found. A flaw is never cleared.
pub(crate) struct Verdict {
    counters: Arc<Counters>,
    flaw: SetOnce<Flaw>,
}

impl Verdict {
    pub(crate) fn new(counters: Arc<Counters>) -> Self {
        Self {
            counters,
            flaw: SetOnce::new(),
        }
    }

    pub(crate) fn flaw(&self) -> Option<Flaw> {
        self.flaw.copy()
    }

    /// Marks every count from now on as invalid, and logs the first reason.
    pub(crate) fn spoil(&self, flaw: Flaw) {
        self.counters.spoil();
        if self.flaw.populate(flaw) {
            log::error(format_args!("the counts are no longer valid: {flaw}"));
        }
    }
}
