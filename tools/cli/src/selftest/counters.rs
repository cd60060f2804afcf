// SPDX-License-Identifier: GPL-2.0

//! Checks every counter of each kind of core, by counting as many events at once as will fit.
//!
//! The module gives equal events one counter. So each event whose count is known is asked for in
//! several ways: by its name and by its raw code, and with and without the kernel.

use super::{
    bench::{request, Bench, Expected, Finding, Trial, ROUNDS},
    known::{self, Leg},
};
use crate::output::Verdict;
use anyhow::Result;
use pmccount_client::{
    abi::{
        core_name::CoreName,
        encoding::{Kind, Named, Privilege},
        event::{Event, Part},
        limits::SLOTS,
    },
    events::Pmus,
    process::read_lossily,
    Cause, Counting, Mode,
};

/// perf's code for Intel's fourth fixed counter, which counts issue slots.
const TOPDOWN_SLOTS: u64 = 0x400;

/// An event, before it is tied to a kind of core, and what it should count.
type Candidate = (Kind, Privilege, Expected);

/// Returns up to [`SLOTS`] events that a general counter can count. The raw codes come first, because
/// they may fit only the first four. On x86 the last two are branches, which fit no fixed counter.
fn general_events(cpuinfo: &str) -> Vec<Candidate> {
    let is_intel = cpuinfo.contains("GenuineIntel");
    let (instructions, branches) = (known::instructions(ROUNDS), known::branches(ROUNDS));
    // Each turn of the program's loop depends on the one before, and no CPU does four in a cycle.
    let cycles = Expected::AtLeast(branches / 4);
    let (user, both) = (Privilege::User, Privilege::Both);
    let x86 = |cycles_code, branches_code| {
        [
            (
                Named::Instructions,
                0xc0,
                user,
                Expected::About(instructions),
            ),
            (Named::Cycles, cycles_code, user, cycles),
            (
                Named::Branches,
                branches_code,
                user,
                Expected::About(branches),
            ),
            (
                Named::Branches,
                branches_code,
                both,
                Expected::AtLeast(branches),
            ),
        ]
    };
    let events = match cfg!(target_arch = "x86_64") {
        true if is_intel => x86(0x3c, 0xc4),
        true => x86(0x76, 0xc2),
        false => [
            (
                Named::Instructions,
                0x08,
                user,
                Expected::About(instructions),
            ),
            (Named::Cycles, 0x11, user, cycles),
            (
                Named::Instructions,
                0x08,
                both,
                Expected::AtLeast(instructions),
            ),
            (Named::Cycles, 0x11, both, cycles),
        ],
    };
    let by_code =
        events.map(|(_, code, privilege, expected)| (Kind::raw(code), privilege, expected));
    let by_name =
        events.map(|(named, _, privilege, expected)| (Kind::Named(named), privilege, expected));
    // Apple's cores have codes of their own.
    if cpuinfo.contains("CPU implementer\t: 0x61") {
        return by_name.into();
    }
    [by_code, by_name].concat()
}

/// Returns the events of the kind `cores` that only a fixed counter can count.
fn fixed_events(cores: CoreName) -> Vec<Candidate> {
    let pmus = Pmus::read();
    let mut aliases = pmus
        .called(cores.as_str())
        .into_iter()
        .flat_map(|pmu| &pmu.aliases);
    let has_slots = aliases.any(|alias| alias.name == "slots");
    let kinds = [Kind::Named(Named::RefCycles), Kind::raw(TOPDOWN_SLOTS)];
    let count = if cfg!(target_arch = "x86_64") {
        1 + usize::from(has_slots)
    } else {
        0
    };
    let candidate = |&kind| (kind, Privilege::User, Expected::AtLeast(1));
    kinds[..count].iter().map(candidate).collect()
}

/// The check of one kind of core.
struct Filling<'a> {
    bench: &'a Bench,
    mode: Mode,
    cores: CoreName,
    route: [Leg; 1],
    /// Each event that has a counter.
    held: Vec<(Trial, Counting)>,
    /// The first failure.
    failure: Option<Finding>,
}

impl Filling<'_> {
    fn event(&self, kind: Kind, privilege: Privilege) -> Event {
        let cores = self.cores;
        Event::on(Part { cores, kind }, privilege)
    }

    fn add(&self, event: Event) -> Result<Counting> {
        self.bench.start(request(&[event], self.mode))
    }

    /// Takes a counter for each of `candidates` that the machine has, and has room for.
    fn fill(&mut self, candidates: &[Candidate]) -> Result<()> {
        for &(kind, privilege, expected) in candidates {
            let (event, route) = (self.event(kind, privilege), self.route.into());
            let trial = Trial {
                event,
                route,
                expected,
            };
            match self.add(event) {
                Ok(counting) => self.held.push((trial, counting)),
                Err(error)
                    if matches!(Cause::of(&error), Some(Cause::NoRoom | Cause::Unsupported)) => {}
                Err(error) => _ = self.failure.get_or_insert(trial.blame(error)?),
            }
        }
        Ok(())
    }

    /// Runs the program, judges each count, and frees the counters. Returns how many there were.
    fn count(&mut self) -> Result<usize> {
        self.bench.run(&self.route)?;
        let counters = self.held.len();
        for (trial, mut counting) in self.held.drain(..) {
            let finding = trial.judge(counting.finish()?.totals()?[0]);
            if finding.verdict == Verdict::Failed {
                self.failure.get_or_insert(finding);
            }
        }
        Ok(counters)
    }

    /// Fills the counters and checks them. Returns a summary.
    fn check(&mut self) -> Result<String> {
        // If the mode or the privilege filter is missing, this refusal says so.
        drop(self.add(self.event(Kind::Named(Named::Cycles), Privilege::User))?);
        let general = general_events(&read_lossily("/proc/cpuinfo")?);
        self.fill(&fixed_events(self.cores))?;
        self.fill(&general)?;
        let counters = self.count()?;
        if counters < SLOTS {
            return Ok(format!("{counters} at once"));
        }
        // The module has no more slots, but the CPU may have more counters. For a second run, two
        // other events occupy the fixed counters while the first events are given theirs.
        let occupiers = [Named::Instructions, Named::Cycles]
            .map(|named| self.add(self.event(Kind::Named(named), Privilege::Kernel)));
        let (first, last) = general.split_at(SLOTS - occupiers.len());
        self.fill(first)?;
        drop(occupiers);
        self.fill(last)?;
        Ok(format!("{counters} at once and then {}", self.count()?))
    }
}

/// Checks the counters of one CPU of each kind.
pub fn check(bench: &Bench, mode: Mode) -> Result<Finding> {
    let mut summaries = Vec::new();
    for &(name, cpu) in &bench.kinds {
        let mut filling = Filling {
            bench,
            mode,
            cores: if bench.kinds.len() > 1 {
                name
            } else {
                CoreName::ANY
            },
            route: [Leg {
                cpu: Some(cpu),
                rounds: ROUNDS,
            }],
            held: Vec::new(),
            failure: None,
        };
        let summary = format!("{} on CPU {cpu}", filling.check()?);
        if let Some(failure) = filling.failure {
            return Ok(failure.and(false, format!("with {summary}")));
        }
        summaries.push(summary);
    }
    Ok(Finding::new(Verdict::Ok, summaries.join("; ")))
}

#[test]
fn apples_cores_are_given_no_raw_code() {
    let has_code = |cpuinfo| {
        general_events(cpuinfo)
            .iter()
            .any(|(kind, ..)| matches!(kind, Kind::Raw(_)))
    };
    assert!(has_code("CPU implementer\t: 0x41\n") && !has_code("CPU implementer\t: 0x61\n"));
}
