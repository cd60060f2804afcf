// SPDX-License-Identifier: GPL-2.0

//! How a region's markers and a function's probes reach the spans of the thread that has hit them.

use super::sets::{Record, TaskSet};
use crate::{
    abi::limits,
    ledger::ProcessKey,
    os::marker::{Action, Answer, Inaccessible, Marker, OnMarker},
    span::{Caller, Callers, Marked, Readings},
    switch::Accounting,
};
use kernel::{sync::Arc, task::Task};

/// The hook that passes a marker to each of its thread's targets that has regions.
pub(crate) struct MarkerHook(pub(crate) Arc<Accounting<Record>>);

impl OnMarker for MarkerHook {
    fn marked(&self, task: &Task, marker: &Marker) -> Option<Answer> {
        let thread = self.0.threads.get(task)?;
        let mut buffer = [0; limits::REGION_NAME_BYTES + 1];
        let marked = Marked {
            marker,
            counts: self.0.counts_now(),
            name: match marker.action {
                Action::Read => Err(Inaccessible::Unusable),
                _ => marker.name(&mut buffer),
            },
        };
        let links = &mut thread.extra.locked.lock().links;
        let mut answer = None;
        for link in links.iter_mut() {
            let (set, caller) = link.as_caller();
            if let Some(regions) = &set.rules.regions {
                answer = answer.max(caller.at_marker(regions, &marked));
            }
        }
        for link in links.iter_mut() {
            if let (Some(spans), Some(_)) = (&mut link.spans, &link.set.rules.regions) {
                spans.after_marker(&marker.lengths, answer);
            }
        }
        answer
    }
}

/// The threads of a set, as its functions' probes see them. A call takes no lock but its thread's.
pub(crate) struct SetCallers {
    pub(crate) accounting: Arc<Accounting<Record>>,
    pub(crate) set: Arc<TaskSet>,
}

impl Callers for SetCallers {
    fn with<R>(&self, task: &Task, action: impl FnOnce(Caller<'_>) -> R) -> Option<R> {
        self.accounting
            .threads
            .get(task)?
            .extra
            .with_caller(&self.set, action)
    }

    fn has_any_in_process_of(&self, task: &Task) -> bool {
        self.set
            .ledger
            .with(|books| books.has_process(ProcessKey::of(task)))
    }

    fn counts_now(&self) -> Readings {
        self.accounting.counts_now()
    }
}
