// SPDX-License-Identifier: GPL-2.0

//! How a region's markers and a function's probes reach the spans of the thread that has hit them.

use super::sets::{Link, Record, SpanKind, TaskSet};
use crate::{
    abi::limits,
    ledger::ProcessKey,
    os::{
        marker::{Action, Answer, Inaccessible, Marker, OnMarker},
        task, task_list,
        uprobe::Hit,
        usage,
    },
    span::{Caller, Callers, Marked, Readings, Times},
    switch::{Accounting, Thread},
};
use core::sync::atomic::Ordering::Relaxed;
use kernel::{sync::Arc, task::Task};

/// How many of a process's threads are looked at for helpers. A pool has some of its workers among them.
const MOST_HELPERS: usize = 16;

/// The times of the current `task`, without those of the helpers that have ended, which each set adds up.
fn live_times(accounting: &Accounting<Record>, task: &Task, kind: SpanKind) -> Times {
    let mut helpers = Times::units(usage::runtime_of_children());
    let most = if task::is_only_thread(task) {
        0
    } else {
        MOST_HELPERS
    };
    task_list::visit_first_threads(task, most, |other| {
        let is_helper =
            |thread: &Thread<Record>| !thread.extra.has_spans(kind) && !thread.extra.has_exited();
        if other.as_ptr() != task.as_ptr() && accounting.threads.has_such(other, is_helper) {
            helpers = helpers.wrapping_add(Times::units(usage::runtime(other)));
        }
    });
    let own = Times::units(usage::runtime(task));
    Times { own, helpers }
}

impl TaskSet {
    fn with_ended_helpers(&self, times: Times, kind: SpanKind) -> Times {
        let helpers = times
            .helpers
            .wrapping_add(self.ended_helpers[kind as usize].load(Relaxed));
        Times { helpers, ..times }
    }
}

impl Link {
    /// Notes what the exit of the current `task`, whose link and `record` these are, means for the set's spans.
    pub(super) fn note_exit_for_spans(&self, task: &Task, record: &Record) {
        let (pid, tid) = task::ids(task);
        if let Some(regions) = &self.set.rules.regions {
            regions.note_exit(
                pid,
                self.spans.as_ref().and_then(|spans| spans.seccomp_filters),
            );
        }
        // A process's time reaches its parent when that waits for it.
        for kind in [SpanKind::Region, SpanKind::Function] {
            if pid != tid && !record.has_spans(kind) {
                self.set.ended_helpers[kind as usize]
                    .fetch_add(Times::units(usage::runtime(task)), Relaxed);
            }
        }
    }
}

/// The hook that passes a marker to each of its thread's targets that has regions.
pub(crate) struct MarkerHook(pub(crate) Arc<Accounting<Record>>);

impl OnMarker for MarkerHook {
    fn marked(&self, task: &Task, marker: &Marker) -> Option<Answer> {
        let thread = self.0.threads.get(task)?;
        let mut buffer = [0; limits::REGION_NAME_BYTES + 1];
        let (counts, mut times) = (self.0.counts_now(), Times::default());
        if marker.action != Action::Read {
            thread.extra.note_span(SpanKind::Region);
            times = live_times(&self.0, task, SpanKind::Region);
        }
        let mut marked = Marked {
            marker,
            counts,
            times,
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
                marked.times = set.with_ended_helpers(times, SpanKind::Region);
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

    fn times_now(&self, task: &Task) -> Times {
        let times = live_times(&self.accounting, task, SpanKind::Function);
        self.set.with_ended_helpers(times, SpanKind::Function)
    }

    fn note_trap(&self, task: &Task, hit: &Hit) {
        let Some(thread) = self.accounting.threads.get(task) else {
            return;
        };
        for link in thread.extra.locked.lock().links.iter_mut() {
            if link.is_to(&self.set) {
                thread.extra.note_span(SpanKind::Function);
            } else if let Some(spans) = &mut link.spans {
                spans.note_trap(hit);
            }
        }
    }
}
