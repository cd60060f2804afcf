// SPDX-License-Identifier: GPL-2.0

//! `pmccount selftest`, which checks the counts against a program of known length and against perf.

mod known;

use crate::{
    abi::{
        code::Code,
        encoding::{Named, Privilege},
        event::Event,
    },
    cli::Mode,
    compare::{Comparer, Workload},
    doctor::{is_guest, System},
    events::{named, only},
    module::{files::KeyValues, Module, Refused, Scope, Settings},
    output::Verdict,
    process::{Ending, Signals},
    scratch,
    text::grouped,
};
use anyhow::{ensure, Result};
use known::{KnownProgram, RunningProgram};
use rustix::{io::Errno, thread::CpuSet};
use std::{
    io::{self, Write},
    time::{Duration, Instant},
};

const INSTRUCTIONS: Event = only(Privilege::User, named(Named::Instructions));
/// The relative error that is allowed. Physical CPUs count about one instruction too many at each
/// interrupt.
const TOLERANCE: f64 = 0.001;
const ROUNDS: u64 = 10;
const PERIOD: u64 = 100_000;
/// The longest time to spend on taking a counter past 2^31.
const OVERFLOW_TIME_LIMIT: Duration = Duration::from_secs(20);

type Outcome = Result<(Verdict, String)>;

fn verdict(passed: bool) -> Verdict {
    if passed {
        Verdict::Ok
    } else {
        Verdict::Failed
    }
}

struct Test {
    module: Module,
    program: KnownProgram,
    signals: Signals,
}

impl Test {
    /// Counts the test program. `drive` makes it run, and returns the number of rounds. Returns the
    /// totals, whether the instruction count is within the tolerance, and a summary for the report.
    fn count(
        &self,
        events: &[Event],
        settings: Settings,
        drive: impl FnOnce(&mut RunningProgram) -> Result<u64>,
    ) -> Result<(KeyValues, bool, String)> {
        let target = self.module.add(
            Scope::commands(),
            &[&[INSTRUCTIONS], events].concat(),
            settings,
        )?;
        let mut program = self.program.start()?;
        let expected = known::instructions(drive(&mut program)?);
        program.finish()?;
        let totals = target.checked_totals()?.trusted()?;
        let counted = totals.number(&INSTRUCTIONS.to_string())?;
        let error = (counted as f64 - expected as f64) / expected as f64;
        let summary = format!(
            "{} instructions for {} ({:+.4}%)",
            grouped(counted),
            grouped(expected),
            100.0 * error
        );
        Ok((totals, error.abs() <= TOLERANCE, summary))
    }

    fn known_count(&self, mode: Mode) -> Outcome {
        let (_, is_accurate, summary) = self.count(&[], Some(mode).into(), |program| {
            program.run(ROUNDS).map(|()| ROUNDS)
        })?;
        Ok((verdict(is_accurate), summary))
    }

    fn migration(&self, mode: Mode) -> Outcome {
        let allowed = rustix::thread::sched_getaffinity(None)?;
        let cpus: Vec<_> = (0..CpuSet::MAX_CPU)
            .filter(|&cpu| allowed.is_set(cpu))
            .collect();
        let (totals, is_accurate, summary) = self.count(&[], Some(mode).into(), |program| {
            cpus.iter()
                .chain(&cpus)
                .try_for_each(|&cpu| program.move_to(cpu).and_then(|()| program.run(1)))?;
            Ok(2 * cpus.len() as u64)
        })?;
        let migrations = totals.number("migrations")?;
        let has_moved = migrations >= 2 * (cpus.len() as u64 - 1);
        Ok((
            verdict(is_accurate && has_moved),
            format!(
                "{summary}, over {} CPUs with {migrations} migrations",
                cpus.len()
            ),
        ))
    }

    fn forced_overflows(&self) -> Outcome {
        let cycles = only(Privilege::User, Event::CYCLES);
        let settings = Settings {
            mode: Some(Mode::Raw),
            period: Some(PERIOD),
        };
        let (totals, is_accurate, summary) = self.count(&[cycles], settings, |program| {
            program.run(ROUNDS).map(|()| ROUNDS)
        })?;
        let (overflows, period) = (
            totals.number("overflows")?,
            totals.number("throttled").unwrap_or(PERIOD),
        );
        // Events between an overflow and its handler don't count towards the next period, so there
        // are fewer overflows than the count divided by the period.
        let has_overflowed = overflows >= (totals.number(&cycles.to_string())? / period / 2).max(1);
        Ok((
            verdict(is_accurate && has_overflowed),
            format!(
                "{summary}, with {overflows} overflows at period {}",
                grouped(period)
            ),
        ))
    }

    /// Checks a count across an overflow in shared mode. perf makes a 32-bit counter overflow after
    /// 2^31 events, and pmccount can't shorten that period.
    fn natural_overflow(&self) -> Outcome {
        let (began, mut rounds) = (Instant::now(), 0);
        let is_past = |rounds| known::instructions(rounds) > 1 << 31;
        let (_, is_accurate, summary) = self.count(&[], Some(Mode::Shared).into(), |program| {
            program.move_to(rustix::thread::sched_getcpu())?;
            while !is_past(rounds) && began.elapsed() < OVERFLOW_TIME_LIMIT {
                program.run(ROUNDS)?;
                rounds += ROUNDS;
            }
            Ok(rounds)
        })?;
        Ok(match is_accurate && !is_past(rounds) {
            true => (
                Verdict::Skipped,
                format!("{summary}, and no time to pass 2^31"),
            ),
            false => (verdict(is_accurate), format!("{summary}, on one CPU")),
        })
    }

    fn agreement(&mut self) -> Outcome {
        let input = scratch::file()?;
        input.set_len(ROUNDS)?;
        let workload = Workload {
            words: &[self.program.path()],
            input: Some(&input),
        };
        let mut comparer = Comparer {
            module: &self.module,
            signals: &mut self.signals,
        };
        let splits = comparer.split(&[Event::CYCLES])?;
        let comparison = comparer.compare(&splits, 1, workload)?;
        let account = &comparison.accounts[0];
        let (Some(perf), Some(share), true) = (
            account.perf(),
            account.unexplained(),
            comparison.is_together,
        ) else {
            return Ok((Verdict::Skipped, comparison.notes.join("; ")));
        };
        let ours = grouped(account.sum(|part| part.ours) as u64);
        Ok((
            verdict(account.agrees()),
            format!(
                "{ours} cycles for perf's {}, with {:.4}% unexplained",
                grouped(perf as u64),
                100.0 * share
            ),
        ))
    }
}

fn describe_machine() -> io::Result<()> {
    let (system, names) = (System::at("/".into()), rustix::system::uname());
    let mut output = io::stdout();
    writeln!(output, "pmccount {} selftest", env!("CARGO_PKG_VERSION"))?;
    writeln!(
        output,
        "kernel: {} {} {}",
        system.release,
        names.version().to_string_lossy(),
        names.machine().to_string_lossy()
    )?;
    let keys = [
        "vendor_id",
        "cpu family",
        "model",
        "stepping",
        "microcode",
        "CPU implementer",
        "CPU part",
        "CPU revision",
    ];
    let cpuinfo = system.read("proc/cpuinfo");
    let lines = cpuinfo
        .lines()
        .filter(|line| keys.iter().any(|key| line.starts_with(key)));
    for line in crate::events::distinct(lines) {
        writeln!(
            output,
            "cpu: {}",
            line.split_whitespace().collect::<Vec<_>>().join(" ")
        )?;
    }
    writeln!(
        output,
        "online: {}\nvirtual machine: {}",
        system.read("sys/devices/system/cpu/online"),
        if is_guest(&system) { "yes" } else { "no" }
    )
}

pub fn run() -> Result<Ending> {
    // The machine is described first, because the description matters most when the module won't
    // load.
    describe_machine()?;
    let mut test = Test {
        module: Module::open()?,
        program: KnownProgram::new()?,
        signals: Signals::catch(false)?,
    };
    let status = test.module.status()?;
    for pmu in crate::events::distinct(
        status
            .0
            .lines()
            .filter_map(|line| Some(line.split_once(" pmu ")?.1)),
    ) {
        writeln!(io::stdout(), "pmu: {pmu}")?;
    }
    writeln!(io::stdout())?;

    type Check = fn(&mut Test) -> Outcome;
    let checks: [(&str, Check); 7] = [
        ("raw count", |test| test.known_count(Mode::Raw)),
        ("raw migration", |test| test.migration(Mode::Raw)),
        ("raw overflow", |test| test.forced_overflows()),
        ("shared count", |test| test.known_count(Mode::Shared)),
        ("shared migration", |test| test.migration(Mode::Shared)),
        ("shared overflow", |test| test.natural_overflow()),
        ("perf stat", Test::agreement),
    ];
    let mut verdicts = Vec::new();
    for (topic, check) in checks {
        ensure!(
            !test.signals.forward_pending(None),
            "interrupted; run it again to the end"
        );
        let (verdict, summary) = check(&mut test)
            .unwrap_or_else(|error| (verdict_for_error(&error), format!("{error:#}")));
        verdict.print(topic, summary)?;
        verdicts.push(verdict);
    }
    let [passed, failed, skipped] = [Verdict::Ok, Verdict::Failed, Verdict::Skipped]
        .map(|kind| verdicts.iter().filter(|&&verdict| verdict == kind).count());
    writeln!(
        io::stdout(),
        "\n{passed} passed, {failed} failed, {skipped} skipped"
    )?;
    if failed == 0 && passed != 0 {
        return Ok(Ending::SUCCESS);
    }
    writeln!(
        io::stdout(),
        "\nPlease send all of this with a bug report. The module's status:\n{}",
        test.module.status()?.0
    )?;
    Ok(Ending::FAILURE)
}

/// Returns the verdict on a check that ended with `error`. A mode or event that this machine
/// doesn't support is skipped. A PMU that is present but doesn't count is a failure.
fn verdict_for_error(error: &anyhow::Error) -> Verdict {
    let is_absent = matches!(Refused::code(error), Some(Code::NoPerfDriver | Code::NoPmu));
    match is_absent || Refused::is(error, Errno::BUSY) || Refused::is(error, Errno::INVAL) {
        true => Verdict::Skipped,
        false => Verdict::Failed,
    }
}

#[test]
fn a_counter_that_stands_still_is_a_failure_and_a_missing_driver_is_not() {
    use crate::abi::{
        encoding::Encoding,
        refusal::{Coded, Refusal},
    };
    let verdict = |refusal: Refusal| {
        verdict_for_error(&Refused::new(Some(Errno::NODEV), &Coded(&refusal).to_string()).into())
    };
    assert_eq!(verdict(Refusal::NoPerfDriver(12)), Verdict::Skipped);
    assert_eq!(
        verdict(Refusal::NeverCounts(Encoding::CYCLES, 3)),
        Verdict::Failed
    );
    assert_eq!(verdict(Refusal::PmuAbsent(1)), Verdict::Skipped);
    assert_eq!(verdict(Refusal::PmuKeepsNoValue(0)), Verdict::Failed);
}
