// SPDX-License-Identifier: GPL-2.0

//! The checks of a region, of a function and of locked instructions. Their program is `known/spans.c`.

use super::{
    bench::{request, Bench, Expected, Finding},
    checks::INSTRUCTIONS,
    known::KnownProgram,
};
use crate::{digits::grouped, doctor::System, output::Verdict};
use anyhow::{ensure, Context, Result};
use pmccount_client::{
    abi::{
        code::Code,
        encoding::{Encoding, Kind, Privilege},
        event::Event,
    },
    process::{Ending, Signals},
    CallCounts, Job, Measurement, Meter, Mode, Refused, Request, SpanOf,
};
use pmccount_probe_sites::{Finder, Scope};

const PROGRAM: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/spans"));
const CALLS: u64 = 100;
/// CPUs differ in whether each of a span's two traps counts as an instruction.
const TRAPS: u64 = 2;
/// AMD's event for a locked instruction that was executed speculatively, SpecLockMapCommit.
const SPECULATED_LOCKS: u64 = 0x825;

/// Counts `event` of one run of the program, with its regions, or else with its function.
fn run(bench: &Bench, signals: &mut Signals, event: Event, regions: bool) -> Result<Measurement> {
    let program = KnownProgram::of(PROGRAM)?;
    let mut job = Job::new([program.path()]);
    if !regions {
        job.functions = Finder::boxed(&["looping".into()], Scope::File(program.path().into()))?;
    }
    let request = Request {
        regions,
        ..request(&[event], Mode::Auto)
    };
    let run = Meter::new(&bench.module, request)?.run(&mut job, signals, &mut |_| Ok(()))?;
    ensure!(run.ending == Ending::SUCCESS, "the test program failed");
    run.result.ensure_trusted()?;
    Ok(run.result)
}

fn figures(result: &Measurement, of: &SpanOf) -> Result<(u64, CallCounts)> {
    let span = result
        .span(of)
        .and_then(|span| Some((span.calls, span.counts[0]?)));
    span.with_context(|| format!("{of} was not counted"))
}

/// Judges the least of the calls, which no interrupt has added to.
fn judge(calls: u64, counts: CallCounts, length: u64) -> Finding {
    let least = counts.min.unwrap_or(0);
    let summary = format!("{} {INSTRUCTIONS} for {}", grouped(least), grouped(length));
    let is_right = calls == CALLS && least.abs_diff(length) <= TRAPS;
    Finding::new(Verdict::Ok, summary).and(is_right, format!("in the least of {calls} calls"))
}

pub fn region(bench: &Bench, signals: &mut Signals) -> Result<Finding> {
    let result = run(bench, signals, INSTRUCTIONS, true)?;
    let (calls, counts) = figures(&result, &SpanOf::Region("looping".into()))?;
    Ok(judge(calls, counts, 2001))
}

pub fn function(bench: &Bench, signals: &mut Signals) -> Result<Finding> {
    let result = match run(bench, signals, INSTRUCTIONS, false) {
        Err(error) if Refused::code_of(&error) == Some(Code::CannotProbe) => {
            return Ok(Finding::new(
                Verdict::Skipped,
                error.root_cause().to_string(),
            ));
        }
        result => result?,
    };
    let (calls, counts) = figures(&result, &SpanOf::Function("looping".into()))?;
    Ok(judge(calls, counts, 2002))
}

/// Judges the instructions of a loop of locked ones, of which so many were `speculated`.
fn judge_locks(instructions: u64, speculated: u64) -> Finding {
    let expected = Expected::About(300_001);
    let finding = Finding::new(Verdict::Ok, expected.describe(&INSTRUCTIONS, instructions));
    if speculated == 0 {
        return finding.and(expected.allows(instructions), "a third of them locked");
    }
    let words = "but SpecLockMap is on, so programs with atomics can count high, in perf too; \
        to turn it off, set bit 54 of MSR 0xc0011020 on every CPU";
    Finding {
        verdict: Verdict::Note,
        ..finding.and(true, words)
    }
}

/// Every Zen executes locked instructions speculatively, and counts those that it then has to repeat.
pub fn locks(bench: &Bench, signals: &mut Signals) -> Result<Finding> {
    let mut count = |event| {
        let result = run(bench, signals, event, true)?;
        anyhow::Ok(figures(&result, &SpanOf::Region("locked".into()))?.1.total)
    };
    let speculated = Event::everywhere(Encoding {
        kind: Kind::raw(SPECULATED_LOCKS),
        privilege: Privilege::User,
    });
    let is_zen = System::at("/".into()).is_zen();
    Ok(judge_locks(
        count(INSTRUCTIONS)?,
        if is_zen { count(speculated)? } else { 0 },
    ))
}

#[test]
fn speculation_is_a_note_and_a_wrong_count_without_it_is_a_failure() {
    let verdicts = [(300_002, 0), (303_000, 0), (303_000, 99_000)]
        .map(|(count, speculated)| judge_locks(count, speculated).verdict);
    assert_eq!(verdicts, [Verdict::Ok, Verdict::Failed, Verdict::Note]);
}

#[test]
fn a_span_may_be_off_by_its_traps_and_no_more() {
    let verdict = |calls, least| {
        judge(
            calls,
            CallCounts {
                min: Some(least),
                ..CallCounts::default()
            },
            2001,
        )
        .verdict
    };
    assert_eq!(
        [verdict(100, 1999), verdict(100, 2004), verdict(99, 2001)],
        [Verdict::Ok, Verdict::Failed, Verdict::Failed]
    );
}
