// SPDX-License-Identifier: GPL-2.0

//! The checks of a known count: undisturbed, across CPUs and kinds of core, across overflows, and
//! against perf.

use super::{
    bench::{request, Bench, Expected, Finding, Trial, ROUNDS},
    known::{self, Leg},
};
use crate::{
    compare::{Comparer, Workload},
    digits::grouped,
    output::Verdict,
    scratch,
};
use anyhow::{Context, Result};
use pmccount_client::{
    abi::{
        encoding::{Kind, Named, Privilege},
        event::{Event, Part},
    },
    events::{named, only},
    process::Signals,
    CaveatCode, Mode, Owner, Request, Split,
};
use std::time::{Duration, Instant};

pub const INSTRUCTIONS: Event = only(Privilege::User, named(Named::Instructions));
const PERIOD: u64 = 100_000;
/// The longest time to spend on taking a counter past 2^31.
const OVERFLOW_TIME_LIMIT: Duration = Duration::from_secs(20);

/// The route that leaves the program wherever the scheduler puts it.
const ANYWHERE: [Leg; 1] = [Leg {
    cpu: None,
    rounds: ROUNDS,
}];

fn instructions_along(route: &[Leg]) -> Trial {
    let rounds = route.iter().map(|leg| leg.rounds).sum();
    Trial {
        event: INSTRUCTIONS,
        route: route.into(),
        expected: Expected::About(known::instructions(rounds)),
    }
}

/// Counts the instructions of an undisturbed run.
pub fn instructions(bench: &Bench, mode: Mode) -> Result<Finding> {
    let trial = instructions_along(&ANYWHERE);
    bench.judge(&trial, request(&[trial.event], mode), |finding, _, _| {
        Ok(finding)
    })
}

/// Counts branches, for which no CPU has a fixed counter.
pub fn branches(bench: &Bench, mode: Mode) -> Result<Finding> {
    let trial = Trial {
        event: only(Privilege::User, named(Named::Branches)),
        route: ANYWHERE.into(),
        expected: Expected::About(known::branches(ROUNDS)),
    };
    bench.judge(
        &trial,
        request(&[trial.event], mode),
        |finding, result, _| {
            const NEVER: &str =
                "this PMU does not count branches, and results mark them as unproven";
            if result.column_has(0, CaveatCode::Unproven) {
                return Ok(Finding::new(Verdict::Skipped, NEVER.into()));
            }
            Ok(finding)
        },
    )
}

/// Moves the program across every CPU, twice.
pub fn migration(bench: &Bench, mode: Mode) -> Result<Finding> {
    let leg = |&cpu| Leg {
        cpu: Some(cpu),
        rounds: 1,
    };
    let route: Vec<_> = bench.cpus.repeat(2).iter().map(leg).collect();
    let (trial, cpus) = (instructions_along(&route), bench.cpus.len() as u64);
    bench.judge(
        &trial,
        request(&[trial.event], mode),
        |finding, result, _| {
            let migrations = result.migrations;
            let words = format!("over {cpus} CPUs with {migrations} migrations");
            Ok(finding.and(migrations >= 2 * (cpus - 1), words))
        },
    )
}

/// Moves the program across the kinds of core twice, with a different number of rounds on each, and
/// checks each kind's share. An event that exists on the first kind alone must count only its share.
pub fn kinds(bench: &Bench, mode: Mode) -> Result<Finding> {
    let leg = |(&(_, cpu), rounds)| Leg {
        cpu: Some(cpu),
        rounds,
    };
    let lap: Vec<_> = bench.kinds.iter().zip(1..).map(leg).collect();
    let trial = instructions_along(&lap.repeat(2));
    let share = |leg: &Leg| Expected::About(known::instructions(2 * leg.rounds));
    let (cores, kind) = (bench.kinds[0].0, Kind::Named(Named::Instructions));
    let partial = Event::on(Part { cores, kind }, Privilege::User);
    bench.judge(
        &trial,
        request(&[trial.event, partial], mode),
        |mut finding, result, counting| {
            let (by_kind, counts) = (counting.read_by(Split::ByKind)?, result.totals()?);
            let sum: u64 = by_kind
                .rows
                .iter()
                .filter_map(|row| row.counts[0].get())
                .sum();
            if sum != counts[0] {
                finding = finding.and(false, format!("but the kinds add up to {}", grouped(sum)));
            }
            for ((name, _), leg) in bench.kinds.iter().zip(&lap) {
                let row = by_kind.row(&Owner::Kind(name.to_string()));
                let count = row.and_then(|row| row.counts[0].get());
                let count = count.with_context(|| format!("the module has no count for {name}"))?;
                finding = finding.and(
                    share(leg).allows(count),
                    format!("{} on {name}", grouped(count)),
                );
            }
            Ok(match share(&lap[0]).allows(counts[1]) {
                true => finding,
                false => finding.and(false, share(&lap[0]).describe(&partial, counts[1])),
            })
        },
    )
}

/// Counts across overflows of the counters.
pub fn overflow(bench: &Bench, mode: Mode) -> Result<Finding> {
    match mode {
        Mode::Shared => natural_overflow(bench),
        _ => forced_overflows(bench),
    }
}

fn forced_overflows(bench: &Bench) -> Result<Finding> {
    let cycles = only(Privilege::User, Event::CYCLES);
    let trial = instructions_along(&ANYWHERE);
    let request = Request {
        period: Some(PERIOD),
        ..request(&[trial.event, cycles], Mode::Raw)
    };
    bench.judge(&trial, request, |finding, result, _| {
        let (overflows, period) = (result.overflows, result.throttled.unwrap_or(PERIOD));
        // Events between an overflow and its handler don't count towards the next period, so there
        // are fewer overflows than the count divided by the period.
        let has_overflowed = overflows >= (result.totals()?[1] / period / 2).max(1);
        let words = format!("with {overflows} overflows at period {}", grouped(period));
        Ok(finding.and(has_overflowed, words))
    })
}

/// Checks a count across an overflow in shared mode. perf makes a 32-bit counter overflow after
/// 2^31 events, and pmccount can't shorten that period.
fn natural_overflow(bench: &Bench) -> Result<Finding> {
    let status = bench.module.status()?;
    if !status.contains(" of 32 bits") && !status.contains("32-bit writes") {
        const WIDE: &str = "perf lets these counters run for hours before they overflow";
        return Ok(Finding::new(Verdict::Skipped, WIDE.into()));
    }
    let mut counting = bench.start(request(&[INSTRUCTIONS], Mode::Shared))?;
    let (began, mut route, mut program) = (Instant::now(), Vec::new(), bench.program.start()?);
    let leg = Leg {
        cpu: Some(rustix::thread::sched_getcpu()),
        rounds: ROUNDS,
    };
    let is_past = |route: &[Leg]| known::instructions(route.len() as u64 * ROUNDS) > 1 << 31;
    while !is_past(&route) && began.elapsed() < OVERFLOW_TIME_LIMIT {
        program.follow(&[leg])?;
        route.push(leg);
    }
    program.finish()?;
    let count = counting.finish()?.totals()?[0];
    let finding = instructions_along(&route).judge(count);
    Ok(match finding.verdict == Verdict::Ok && !is_past(&route) {
        true => Finding {
            verdict: Verdict::Skipped,
            ..finding.and(true, "and no time to pass 2^31")
        },
        false => finding.and(true, "on one CPU"),
    })
}

/// Compares pmccount's cycles with perf's, on one execution.
pub fn agreement(bench: &Bench, signals: &mut Signals) -> Result<Finding> {
    let input = scratch::file()?;
    input.set_len(ROUNDS)?;
    let workload = Workload {
        words: &[bench.program.path()],
        input: Some(&input),
    };
    let mut comparer = Comparer {
        module: &bench.module,
        signals,
    };
    let splits = crate::compare::split(&bench.module, &[Event::CYCLES.into()])?;
    let comparison = comparer.compare(&splits, 1, workload)?;
    let account = &comparison.accounts[0];
    let (Some(perf), Some(share), true) = (
        account.perf(),
        account.unexplained(),
        comparison.is_together,
    ) else {
        return Ok(Finding::new(Verdict::Skipped, comparison.notes.join("; ")));
    };
    let [ours, perf] = [account.sum(|part| part.ours), perf].map(|count| grouped(count as u64));
    let finding = Finding::new(Verdict::Ok, format!("{ours} cycles for perf's {perf}"));
    Ok(finding.and(
        account.agrees(),
        format!("with {:.4}% unexplained", 100.0 * share),
    ))
}
