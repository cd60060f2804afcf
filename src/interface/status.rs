// SPDX-License-Identifier: GPL-2.0

//! The file `status`, which shows the module's state, its limits, the live targets and their counters.

use crate::{
    abi::{limits, mode::Mode, refusal::Refusal, report::Validity, text::Decimal},
    ledger::Scope,
    os::{debugfs::Contents, quota::Shortage, text::Text},
    pmu,
    targets::{Manager, Target},
};
use kernel::{prelude::*, sync::Arc};

pub(super) struct Status(pub(super) Arc<Manager>);

impl Contents for Status {
    fn render(&self, text: &mut Text) -> Result {
        Ok(self.write(text)?)
    }
}

impl Status {
    #[inline(never)]
    pub(super) fn write(&self, text: &mut Text) -> Result<(), Refusal> {
        let summary = self.0.summary()?;
        let (mode, live, log) = (
            summary.decision.mode(),
            &summary.live_targets,
            summary.log.as_deref(),
        );
        let state = if live.is_empty() { "idle" } else { "counting" };
        let trace = if log.is_some_and(|log| log.is_on()) {
            "on"
        } else {
            "off"
        };
        writeln!(text, "state {state}\nmode {mode}\nwhy {}", summary.decision)?;
        writeln!(text, "{}\ntrace {trace}", Validity(summary.flaw))?;
        for (key, value) in [
            ("period", if mode == Mode::Raw { summary.period } else { 0 }),
            ("targets", summary.targets as u64),
            ("live_targets", live.len() as u64),
            ("max_targets", limits::TARGETS as u64),
            ("threads", summary.threads.into()),
            ("max_threads", summary.max_threads.into()),
            ("missed_threads", summary.missed_threads),
            ("max_events", limits::SLOTS as u64),
            ("trace_kib", log.map_or(0, |log| log.kib().into())),
            ("trace_drops", log.map_or(0, |log| log.drops())),
        ] {
            writeln!(text, "{key} {}", Decimal(value))?;
        }
        writeln!(text, "version {}", env!("PMCCOUNT_VERSION"))?;
        for (slot, event, users) in summary.pool.iter().flat_map(|pool| pool.iter()) {
            write!(text, "slot{slot} {event} targets={users}")?;
            if let Some(period) = summary.throttled[slot] {
                write!(text, " throttled={period}")?;
            }
            writeln!(text)?;
        }
        for target in live {
            write_target(text, target)?;
        }
        if let Some(target) = live.iter().find(|target| target.scope() == Scope::System) {
            write_teardown(text, target)?;
        }
        Ok(pmu::describe(text)?)
    }
}

/// Writes the line that says what a live target counts, and for whom.
fn write_target(text: &mut Text, target: &Target) -> Result<(), Shortage> {
    if target.scope() == Scope::KernelSet {
        write!(text, "target kernel@{} events=", target.serial)?;
    } else {
        write!(text, "target {} events=", target.name())?;
    }
    let events = &target.columns().events;
    for (index, event) in events.iter().enumerate() {
        write!(text, "{}{event}", if index == 0 { "" } else { "," })?;
    }
    if events.is_empty() {
        write!(text, "none")?;
    }
    match target.owner {
        Some(owner) => writeln!(text, " owner={} comm={}", owner.pid, owner.comm),
        None => writeln!(text, " owner=none"),
    }
}

/// Writes what the threads of a system-wide target have counted after their exit.
fn write_teardown(text: &mut Text, target: &Target) -> Result<(), Refusal> {
    let teardown = match target.teardown() {
        // It has been removed meanwhile.
        Err(Refusal::Evicted) => return Ok(()),
        outcome => outcome?,
    };
    write!(text, "teardown")?;
    let columns = target.columns();
    for (index, event) in columns.events.iter().enumerate() {
        write!(
            text,
            " {event}={}",
            Decimal(teardown.counts(0)[columns.whole(index)])
        )?;
    }
    Ok(writeln!(text)?)
}
