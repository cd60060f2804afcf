// SPDX-License-Identifier: GPL-2.0

//! `pmccount selftest`, which checks the counts against a program of known length and against perf.
//!
//! `known` is that program, and `bench` counts it. `checks`, `counters` and `spans` decide what to count and
//! what to expect. When a count is wrong, `second_opinion` finds out whether perf's is wrong too.

mod bench;
mod checks;
mod counters;
mod known;
mod machine;
mod second_opinion;
mod spans;

use crate::{host::Host, output::Verdict};
use anyhow::{ensure, Result};
use bench::{Bench, Finding};
use pmccount_client::{
    process::{Ending, Role, Signals},
    Cause, Mode,
};
use std::io::{self, Write};

type Check = fn(&Bench, Mode) -> Result<Finding>;

/// The checks that are made in each mode.
const CHECKS: [(&str, Check); 6] = [
    ("count", checks::instructions),
    ("branches", checks::branches),
    ("counters", counters::check),
    ("migration", checks::migration),
    ("kinds", checks::kinds),
    ("overflow", checks::overflow),
];

/// The verdicts so far.
#[derive(Default)]
struct Score {
    verdicts: Vec<Verdict>,
    /// The number of failures that perf shares.
    faults_of_pmu: usize,
}

impl Score {
    /// Prints the outcome of a check, with perf's opinion if a count was wrong.
    fn record(&mut self, bench: &Bench, topic: &str, outcome: Result<Finding>) -> io::Result<()> {
        let finding = outcome
            .unwrap_or_else(|error| Finding::new(verdict_for_error(&error), format!("{error:#}")));
        finding.verdict.print(topic, &finding.summary)?;
        self.verdicts.push(finding.verdict);
        let Some(suspect) = &finding.suspect else {
            return Ok(());
        };
        let opinion = second_opinion::ask(bench, suspect);
        self.faults_of_pmu += usize::from(opinion.blames_pmu);
        writeln!(io::stdout(), "{:23}{}", "", opinion.text)
    }

    fn count(&self, kind: Verdict) -> usize {
        self.verdicts
            .iter()
            .filter(|&&verdict| verdict == kind)
            .count()
    }
}

/// Runs the subcommand.
pub fn run(host: Host) -> Result<Ending> {
    // The machine is described first, because the description matters most when the module won't
    // load.
    machine::describe_machine()?;
    let (bench, mut signals) = (
        Bench::new(host.connect_as_root()?)?,
        Signals::catch(Role::None)?,
    );
    machine::describe_pmus(&bench.module)?;

    let mut score = Score::default();
    for (mode, mode_name) in [(Mode::Raw, "raw"), (Mode::Shared, "shared")] {
        for (topic, check) in CHECKS {
            ensure!(
                !signals.forward_pending(None),
                "interrupted; run it again to the end"
            );
            if topic != "kinds" || bench.kinds.len() > 1 {
                score.record(&bench, &format!("{mode_name} {topic}"), check(&bench, mode))?;
            }
        }
    }
    score.record(&bench, "region", spans::region(&bench, &mut signals))?;
    score.record(&bench, "function", spans::function(&bench, &mut signals))?;
    if cfg!(target_arch = "x86_64") {
        score.record(&bench, "atomics", spans::locks(&bench, &mut signals))?;
    }
    score.record(&bench, "perf stat", checks::agreement(&bench, &mut signals))?;

    let [passed, failed, skipped] =
        [Verdict::Ok, Verdict::Failed, Verdict::Skipped].map(|kind| score.count(kind));
    let mut output = io::stdout();
    writeln!(
        output,
        "\n{passed} passed, {failed} failed, {skipped} skipped"
    )?;
    if failed == 0 && passed != 0 {
        return Ok(Ending::SUCCESS);
    }
    if failed != 0 && failed == score.faults_of_pmu {
        writeln!(
            output,
            "\nperf shares every failure, so this machine's PMU is at fault, and not pmccount."
        )?;
    } else {
        let status = bench.module.status()?;
        writeln!(
            output,
            "\nPlease send all of this with a bug report. The module's status:\n{status}"
        )?;
    }
    Ok(Ending::FAILURE)
}

/// Returns the verdict on a check that ended with `error`. A mode or event that this machine
/// doesn't support is skipped. A PMU that is present but doesn't count is a failure.
fn verdict_for_error(error: &anyhow::Error) -> Verdict {
    match Cause::of(error) {
        Some(Cause::Unsupported | Cause::NoRoom | Cause::Busy) => Verdict::Skipped,
        _ => Verdict::Failed,
    }
}

#[test]
fn a_counter_that_stands_still_is_a_failure_and_a_missing_driver_is_not() {
    use pmccount_client::{
        abi::{encoding::Encoding, refusal::Refusal},
        Refused,
    };
    let verdict = |refusal: Refusal| verdict_for_error(&Refused::from(refusal).into());
    assert_eq!(verdict(Refusal::NoPerfDriver(12)), Verdict::Skipped);
    assert_eq!(
        verdict(Refusal::NeverCounts(Encoding::CYCLES, 3)),
        Verdict::Failed
    );
    assert_eq!(verdict(Refusal::PmuAbsent(1)), Verdict::Skipped);
    assert_eq!(verdict(Refusal::PmuKeepsNoValue(0)), Verdict::Failed);
}
