// SPDX-License-Identifier: GPL-2.0

//! The files of a target, and their text. They can be read through the device and in debugfs.

use crate::{
    abi::{
        limits::FUNCTIONS,
        refusal::Refusal,
        report::{SystemWideValidity, Totals, Validity},
        tables::{write_table, Table},
        text::Comm,
    },
    ledger::{add_counts, Scope},
    os::text::Text,
    span::{write_regions, CallReport},
    targets::{Manager, Target},
};
use core::{cmp::Reverse, fmt};

/// One of a target's files.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Totals,
    Threads,
    Processes,
    Validity,
    Cpus,
    Cores,
    Programs,
    Cgroups,
    RemovedCgroups,
    Regions,
    /// The function with this index.
    Function(usize),
}

const FUNCTION_SUFFIXES: [&str; FUNCTIONS] = [
    ".function1",
    ".function2",
    ".function3",
    ".function4",
    ".function5",
    ".function6",
    ".function7",
    ".function8",
];

impl Kind {
    /// The files that `target` has from the start.
    pub(super) fn all_of(target: &Target) -> impl Iterator<Item = Self> {
        let is_all = target.scope() == Scope::System;
        let has_cgroups = is_all && cfg!(CONFIG_CGROUPS);
        let kinds = [
            (Self::Totals, !is_all),
            (Self::Threads, !is_all),
            (Self::Processes, is_all),
            (Self::Validity, is_all),
            (Self::Cpus, is_all),
            (Self::Cores, true),
            (Self::Programs, true),
            (Self::Cgroups, has_cgroups),
            (
                Self::RemovedCgroups,
                has_cgroups && target.columns().has_details,
            ),
            (Self::Regions, target.regions().is_some()),
        ];
        kinds
            .into_iter()
            .filter(|&(_, is_there)| is_there)
            .map(|(kind, _)| kind)
    }

    /// The file of `target` that has this `suffix`. A function's may turn out not to exist.
    pub(super) fn find(target: &Target, suffix: &[u8]) -> Result<Self, Refusal> {
        let mut kinds = Iterator::chain(Self::all_of(target), (0..FUNCTIONS).map(Self::Function));
        kinds
            .find(|kind| kind.suffix().as_bytes() == suffix)
            .ok_or(Refusal::NoFile(target.name()))
    }

    /// What follows the target's name in the file's name.
    pub(super) fn suffix(self) -> &'static str {
        match self {
            Self::Totals | Self::Processes => "",
            Self::Threads => ".threads",
            Self::Validity => ".validity",
            Self::Cpus => ".cpus",
            Self::Cores => ".cores",
            Self::Programs => ".programs",
            Self::Cgroups => ".cgroups",
            Self::RemovedCgroups => ".cgroups.removed",
            Self::Regions => ".regions",
            Self::Function(index) => FUNCTION_SUFFIXES[index],
        }
    }

    /// Writes this file of `target` to `text`. No lock is held while the text is made.
    pub(super) fn render(
        self,
        manager: &Manager,
        target: &Target,
        text: &mut Text,
    ) -> Result<(), Refusal> {
        manager.settle(target);
        match self {
            Self::Totals => totals(target, text),
            Self::Threads => threads(target, text),
            Self::Processes => processes(target, text),
            Self::Validity => validity(target, text),
            Self::Cpus => cpus(target, text),
            Self::Cores => cores(target, text),
            Self::Programs => programs(target, text),
            Self::Cgroups => cgroups(target, text, false),
            Self::RemovedCgroups => cgroups(target, text, true),
            Self::Regions => regions(target, text),
            Self::Function(index) => function(target, text, index),
        }?;
        target.check_not_withdrawn()
    }
}

fn is_valid(target: &Target) -> bool {
    target.health().flaw.is_none()
}

/// Writes a table of `target` to `text`. Its buffer is on the stack only from here on.
#[inline(never)]
fn table(
    target: &Target,
    text: &mut Text,
    is_valid: bool,
    write: impl FnOnce(&mut Table<'_, '_>) -> fmt::Result,
) -> Result<(), Refusal> {
    Ok(text.print(|out| write_table(out, target.columns(), is_valid, write))?)
}

#[inline(never)]
fn totals(target: &Target, text: &mut Text) -> Result<(), Refusal> {
    let (summary, total) = &target.totals()?;
    Ok(write!(
        text,
        "{}",
        Totals {
            summary,
            columns: target.columns(),
            counts: total.counts(0)
        }
    )?)
}

#[inline(never)]
fn threads(target: &Target, text: &mut Text) -> Result<(), Refusal> {
    let (rows, pid) = (target.threads()?, target.name().pid);
    // The target's own process comes first, and the rows of unlisted threads, with PID 0, last.
    let sorted = rows.sorted_by(|line, _| {
        (
            line.pid != pid,
            line.pid.wrapping_sub(1),
            line.tid,
            line.serial,
        )
    })?;
    table(target, text, is_valid(target), |table| {
        table.threads(sorted)
    })
}

#[inline(never)]
fn processes(target: &Target, text: &mut Text) -> Result<(), Refusal> {
    let all = target.processes()?;
    let sums = [&all.ended[..], &all.footer.idle, &all.footer.total];
    table(target, text, is_valid(target), |table| {
        table.processes(all.rows.iter(), sums)
    })
}

#[inline(never)]
fn validity(target: &Target, text: &mut Text) -> Result<(), Refusal> {
    let health = target.health();
    let validity = SystemWideValidity {
        flaw: health.flaw,
        columns: target.columns(),
        unproven: health.unproven,
        unlisted_cgroups: target.unlisted_cgroups(),
    };
    Ok(write!(text, "{validity}")?)
}

#[inline(never)]
fn cpus(target: &Target, text: &mut Text) -> Result<(), Refusal> {
    let ((rows, knows_faults), kinds) = (target.cpus()?, target.kinds());
    let lines = rows
        .iter()
        .filter_map(|(&(cpu, kind), counts)| Some((cpu, kinds[kind].as_ref()?, counts)));
    table(target, text, is_valid(target), |table| {
        table.cpus(lines, knows_faults)
    })
}

#[inline(never)]
fn cores(target: &Target, text: &mut Text) -> Result<(), Refusal> {
    let (rows, is_valid) = target.by_kind()?;
    table(target, text, is_valid, |table| table.kinds(rows.iter()))
}

#[inline(never)]
fn programs(target: &Target, text: &mut Text) -> Result<(), Refusal> {
    let programs = target.programs()?;
    let (mut total, idle) = (
        programs.rows.sum()?,
        programs.idle.iter().next().map(|((), counts)| counts),
    );
    add_counts(&mut total, idle.unwrap_or_default());
    let others = programs
        .rows
        .iter()
        .find(|(line, _)| line.name == Comm::OTHERS);
    let sorted = programs
        .rows
        .sorted_by(|line, counts| (Reverse(counts[0]), line.name))?;
    let ranked = sorted.filter(|(line, _)| line.name != Comm::OTHERS);
    table(target, text, target.has_valid_labels(), |table| {
        table.programs(ranked, others, idle, &total)
    })
}

#[inline(never)]
fn cgroups(target: &Target, text: &mut Text, of_removed: bool) -> Result<(), Refusal> {
    let cgroups = target.cgroups()?;
    let footer = if of_removed {
        None
    } else {
        Some([&cgroups.footer.idle[..], &cgroups.footer.total])
    };
    table(target, text, target.has_valid_labels(), |table| {
        table.cgroups(cgroups.lines(of_removed), footer)
    })
}

#[inline(never)]
fn regions(target: &Target, text: &mut Text) -> Result<(), Refusal> {
    let regions = target.regions().ok_or(Refusal::NoFile(target.name()))?;
    target.charge_running_threads();
    let (events, is_valid) = (&target.columns().events, is_valid(target));
    Ok(text.print(|out| {
        write_regions(
            out,
            events,
            is_valid,
            regions.figures(),
            regions.lost_markers(),
        )
    })?)
}

#[inline(never)]
fn function(target: &Target, text: &mut Text, index: usize) -> Result<(), Refusal> {
    let calls = target.calls(index)?;
    writeln!(
        text,
        "{}\nopen {}",
        Validity(target.health().flaw),
        calls.open
    )?;
    Ok(write!(
        text,
        "{}",
        CallReport(&calls.ended, &target.columns().events)
    )?)
}
