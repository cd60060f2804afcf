// SPDX-License-Identifier: GPL-2.0

//! Repeats a trial that has failed with perf counting too, to find out whose fault it was.

use super::{
    bench::{request, Bench, Expected, Trial},
    known::Leg,
};
use crate::{compare::Perf, digits::grouped};
use anyhow::Result;
use pmccount_client::{Mode, Request, Subject};

/// What a second run has shown.
pub struct Opinion {
    pub text: String,
    pub blames_pmu: bool,
}

/// Returns perf's count of one run of `trial`, and pmccount's of the same run if shared mode works.
fn count_together(bench: &Bench, trial: &Trial) -> Result<(u64, Option<u64>)> {
    let (perf, mut program) = (Perf::find()?, bench.program.start()?);
    // After this round the program waits, so both tools begin at the same instruction.
    program.follow(&[Leg {
        cpu: None,
        rounds: 1,
    }])?;
    let pid = program.pid();
    perf.attach(trial.event, pid, || {
        let subject = Subject::tasks(&[pid], &[])?;
        let counting = bench.start(Request {
            subject,
            ..request(&[trial.event], Mode::Shared)
        });
        program.follow(&trial.route)?;
        program.finish()?;
        let totals = counting.and_then(|mut counting| counting.finish()?.totals());
        Ok(totals.ok().map(|totals| totals[0]))
    })
}

fn conclude(expected: Expected, perf: u64, ours: Option<u64>) -> Opinion {
    let is_same = ours.is_none_or(|ours| Expected::About(perf).allows(ours));
    let blames_pmu = is_same && !expected.allows(perf);
    let conclusion = match ours {
        Some(_) if blames_pmu => "perf reads the same, so the PMU is at fault",
        None if blames_pmu => "perf is wrong too, so the PMU is at fault",
        _ if !is_same => "they differ, so pmccount may be at fault",
        _ => "that is right, so the failure is unexplained",
    };
    let ours = ours.map(|ours| format!(" and pmccount {}", grouped(ours)));
    let (perf, ours) = (grouped(perf), ours.unwrap_or_default());
    let text = format!("in a second run perf counted {perf}{ours}: {conclusion}");
    Opinion { text, blames_pmu }
}

/// Asks perf about `trial`.
pub fn ask(bench: &Bench, trial: &Trial) -> Opinion {
    match count_together(bench, trial) {
        Ok((perf, ours)) => conclude(trial.expected, perf, ours),
        Err(why) => Opinion {
            text: format!("perf could not check this: {why:#}"),
            blames_pmu: false,
        },
    }
}

#[test]
fn the_pmu_is_blamed_only_if_perf_is_wrong_in_the_same_way() {
    let blames = |perf, ours| conclude(Expected::About(1000), perf, ours).blames_pmu;
    assert!(blames(2000, Some(2000)) && blames(0, None));
    assert!(!blames(1000, Some(1000)) && !blames(1000, Some(2000)) && !blames(1000, None));
    assert!(!blames(2000, Some(3000)));
}
