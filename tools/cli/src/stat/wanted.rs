// SPDX-License-Identifier: GPL-2.0

//! The events that `stat` is to count: those of `-e`, or the defaults of its manner.

use super::manner::Manner;
use crate::{
    abi::{encoding::Privilege, limits::SLOTS, refusal::Refusal},
    cli::Stat,
    events::{distinct, BadEvent, Catalogue, Formula, Resolver, Selected, Selector, Source},
};
use anyhow::Result;

/// Why an event is wanted, which decides what happens if it can't be counted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Need {
    /// The whole command is refused.
    Required,
    /// Its line says so.
    Shown,
    /// Its line is left out if the CPU lacks the event.
    IfSupported,
    /// It has no line, and only serves a ratio.
    Hidden,
}

/// One event to count.
#[derive(Clone)]
pub struct Wanted {
    pub label: String,
    pub source: Source,
    pub group: usize,
    pub need: Need,
    /// Where its line comes in the report. The events themselves are in order of importance.
    pub place: usize,
    pub formula: Option<Formula>,
}

const NATIVE_DEFAULTS: &str = "cycles,instructions,branches,branch-misses";

/// What each further `-d` adds in the native manner.
const NATIVE_DETAILS: [&str; 3] = [
    "L1-dcache-loads,L1-dcache-load-misses,LLC-loads,LLC-load-misses",
    "L1-icache-loads,L1-icache-load-misses,dTLB-loads,dTLB-load-misses,iTLB-loads,iTLB-load-misses",
    "L1-dcache-prefetches,L1-dcache-prefetch-misses",
];

/// One of perf's default lines: the number of `-d`s that it takes, its place, its event, and the
/// numerator, denominator, scale and unit of its ratio.
type PerfDefault = (
    u8,
    usize,
    &'static str,
    &'static str,
    &'static str,
    f64,
    &'static str,
);

/// The default lines of perf 7.3, most important first. `CLOCK` stands for `task-clock` or `cpu-clock`.
#[rustfmt::skip]
const PERF_DEFAULTS: [PerfDefault; 16] = [
    (0, 10, "cpu-cycles", "cpu-cycles", "CLOCK", 1.0, "GHz  cycles_frequency"),
    (0, 11, "instructions", "instructions", "cpu-cycles", 1.0, "instructions  insn_per_cycle"),
    (0, 9, "branches", "branches", "CLOCK", 1e3, "M/sec  branch_frequency"),
    (0, 8, "branch-misses", "branch-misses", "branches", 100.0, "%  branch_miss_rate"),
    (0, 0, "context-switches", "context-switches", "CLOCK", 1e9, "cs/sec  cs_per_second"),
    (0, 2, "cpu-migrations", "cpu-migrations", "CLOCK", 1e9, "migrations/sec  migrations_per_second"),
    (0, 3, "page-faults", "page-faults", "CLOCK", 1e9, "faults/sec  page_faults_per_second"),
    (0, 4, "CLOCK", "CLOCK", "duration_time", 1.0, "CPUs  CPUs_utilized"),
    (1, 5, "L1-dcache-load-misses", "L1-dcache-load-misses", "L1-dcache-loads", 100.0, "%  l1d_miss_rate"),
    (1, 7, "LLC-loads", "LLC-load-misses", "LLC-loads", 100.0, "%  llc_miss_rate"),
    (0, 13, "stalled-cycles-frontend", "stalled-cycles-frontend", "cpu-cycles", 1.0, "frontend_cycles_idle"),
    (0, 12, "stalled-cycles-backend", "stalled-cycles-backend", "cpu-cycles", 1.0, "backend_cycles_idle"),
    (2, 6, "L1-icache-load-misses", "L1-icache-load-misses", "L1-icache-loads", 100.0, "%  l1i_miss_rate"),
    (2, 14, "dTLB-loads", "dTLB-load-misses", "dTLB-loads", 100.0, "%  dtlb_miss_rate"),
    (2, 15, "iTLB-loads", "iTLB-load-misses", "iTLB-loads", 100.0, "%  itlb_miss_rate"),
    (3, 16, "L1-dcache-prefetches", "L1-dcache-prefetch-misses", "L1-dcache-prefetches", 100.0, "%  l1_prefetch_miss_rate"),
];

/// The values that perf calls bad, for the ratio with `unit`.
fn threshold_of(unit: &str) -> Option<fn(f64) -> bool> {
    match unit.rsplit(' ').next()? {
        "insn_per_cycle" => Some(|value| value < 1.0),
        "frontend_cycles_idle" => Some(|value| value > 0.1),
        "backend_cycles_idle" => Some(|value| value > 0.2),
        name => name
            .ends_with("_miss_rate")
            .then_some(|percent| percent > 5.0),
    }
}

fn perf_defaults(selector: &Selector<'_>, detail: u8) -> Result<Vec<Wanted>> {
    let clock = if selector.counts_cpus {
        "cpu-clock"
    } else {
        "task-clock"
    };
    let select =
        |name: &str| anyhow::Ok(selector.select(&[name.replace("CLOCK", clock)])?.remove(0));
    let (mut shown, mut hidden) = (Vec::new(), Vec::new());
    for (_, place, name, above, below, scale, unit) in
        PERF_DEFAULTS.into_iter().filter(|line| line.0 <= detail)
    {
        let (event, numerator, denominator) =
            (select(name)?, select(above)?.source, select(below)?.source);
        let places = if unit.contains(' ') { 1 } else { 2 };
        let wanted = Wanted {
            // perf sorts its software events by name.
            place: if event.typed == "cpu-clock" { 1 } else { place },
            label: event.typed,
            source: event.source,
            group: 0,
            need: if shown.is_empty() {
                Need::Shown
            } else {
                Need::IfSupported
            },
            formula: Some(Formula {
                numerator,
                denominator,
                scale,
                unit,
                places,
                is_bad: threshold_of(unit),
            }),
        };
        hidden.extend([numerator, denominator].map(|source| Wanted {
            source,
            need: Need::Hidden,
            ..wanted.clone()
        }));
        shown.push(wanted);
    }
    hidden.retain(|partner| shown.iter().all(|line| line.source != partner.source));
    let numbered = shown.into_iter().chain(hidden).enumerate();
    Ok(numbered
        .map(|(group, wanted)| Wanted { group, ..wanted })
        .collect())
}

fn in_perfs_manner(selector: &Selector<'_>, options: &Stat) -> Result<Vec<Wanted>> {
    if options.events.lists.is_empty() {
        return perf_defaults(selector, options.detailed);
    }
    let wanted = |(
        place,
        Selected {
            typed,
            source,
            group,
            ..
        },
    )| Wanted {
        label: typed,
        source,
        group,
        need: Need::Shown,
        place,
        formula: None,
    };
    Ok(selector
        .select(&options.events.lists)?
        .into_iter()
        .enumerate()
        .map(wanted)
        .collect())
}

fn in_native_manner(selector: &Selector<'_>, options: &Stat) -> Result<Vec<Wanted>> {
    let mut lists = options.events.lists.clone();
    let required = match lists.is_empty() {
        true => 1,
        false => selector.select(&lists)?.len(),
    };
    lists.extend(lists.is_empty().then(|| NATIVE_DEFAULTS.into()));
    lists.extend(
        NATIVE_DETAILS
            .into_iter()
            .take(options.detailed.into())
            .map(String::from),
    );
    let mut wanted: Vec<Wanted> = Vec::new();
    for (
        place,
        Selected {
            label,
            source,
            group,
            ..
        },
    ) in selector.select(&lists)?.into_iter().enumerate()
    {
        if let Source::Unavailable(why) = source {
            return Err(BadEvent(format!("cannot count {label}: {why}")).into());
        }
        // With `-G`, an event can be given once for each cgroup.
        if options.what.cgroup.len() > 1
            || wanted
                .iter()
                .all(|earlier| earlier.label != label || earlier.source != source)
        {
            let need = if place < required {
                Need::Required
            } else {
                Need::Shown
            };
            wanted.push(Wanted {
                label,
                source,
                group,
                need,
                place,
                formula: Formula::usual_for(source),
            });
        }
    }
    let counters = wanted
        .iter()
        .filter(|each| each.need == Need::Required)
        .filter_map(Wanted::event);
    if distinct(counters).len() > SLOTS && !options.passes {
        return Err(BadEvent(format!("{}, as --passes does", Refusal::TooManyEvents)).into());
    }
    Ok(wanted)
}

impl Wanted {
    /// The events that `options` ask for.
    pub fn all(options: &Stat, manner: Manner, counts_cpus: bool) -> Result<Vec<Self>> {
        if options.null {
            return Ok(Vec::new());
        }
        let catalogue = Catalogue::read();
        let selector = Selector {
            resolver: Resolver(&catalogue),
            forced: options
                .all_user
                .then_some(Privilege::User)
                .or(options.all_kernel.then_some(Privilege::Kernel)),
            counts_cpus,
        };
        match manner {
            Manner::Native => in_native_manner(&selector, options),
            Manner::Perf => in_perfs_manner(&selector, options),
        }
    }

    /// Makes the events of `all` that name no privilege level count user mode alone, and labels them so,
    /// as perf does for an unprivileged user.
    pub fn confine_to_user_mode(all: &mut Vec<Self>) {
        let confine = |source: &mut Source| match source {
            Source::Hardware(event) if event.privilege == Privilege::Both => {
                event.privilege = Privilege::User;
                true
            }
            _ => false,
        };
        // These are past such a user's limit on events, so they would never have a count.
        all.retain(|each| each.need != Need::IfSupported || !each.label.starts_with("stalled"));
        for each in all {
            if confine(&mut each.source) {
                each.label += if each.label.ends_with('/') { "u" } else { ":u" };
            }
            if let Some(formula) = &mut each.formula {
                confine(&mut formula.numerator);
                confine(&mut formula.denominator);
            }
        }
    }

    /// The hardware event, if this is one.
    pub fn event(&self) -> Option<crate::abi::event::Event> {
        match self.source {
            Source::Hardware(event) => Some(event),
            _ => None,
        }
    }
}
