// SPDX-License-Identifier: GPL-2.0

//! The file `status`, which shows the module's state, its limits, the live targets and their counters.

use crate::{
    abi::{limits, mode::Mode, refusal::Refusal, report::Validity, text::Decimal},
    ledger::Scope,
    os::{quota::Shortage, text::Text},
    pmu,
    targets::{Manager, Target},
};

#[inline(never)]
pub(super) fn write_status(manager: &Manager, text: &mut Text) -> Result<(), Refusal> {
    let summary = manager.summary()?;
    let (mode, live) = (summary.decision.mode(), &summary.live_targets);
    let log = summary.log.as_deref();
    let is_logging = log.is_some_and(|log| log.is_on());
    let state = if live.is_empty() { "idle" } else { "counting" };
    let trace = if is_logging { "on" } else { "off" };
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
        ("read_ns", manager.read_ns),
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
        let count = Decimal(teardown.counts(0)[columns.whole(index)]);
        write!(text, " {event}={count}")?;
    }
    Ok(writeln!(text)?)
}
