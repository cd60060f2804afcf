// SPDX-License-Identifier: GPL-2.0

//! The files of a target, and their text. They can be read through the device and in debugfs.

use crate::{
    abi::{
        limits::{CGROUP_PATH_BYTES, FUNCTIONS},
        refusal::Refusal,
        report::{SystemWideValidity, Totals, Validity},
        tables::{write_table, CgroupState, Table},
        text::Comm,
    },
    ledger::{add_counts, Scope},
    os::text::Text,
    span::{write_regions, CallReport},
    targets::{Manager, Programs, Target},
};
use core::{cmp::Reverse, fmt};
use kernel::prelude::*;

/// One of a target's files.
pub(super) struct Kind {
    /// What follows the target's name in the file's name.
    pub(super) suffix: &'static str,
    exists: fn(&Target) -> bool,
    write: fn(&Target, &mut Text) -> Result<(), Refusal>,
}

/// Every file that a target can have.
static KINDS: [Kind; 9 + FUNCTIONS] = [
    Kind::new("", is_process, totals),
    Kind::new(".threads", is_process, threads),
    Kind::new("", is_system_wide, processes),
    Kind::new(".validity", is_system_wide, validity),
    Kind::new(".cpus", is_system_wide, cpus),
    Kind::new(".cores", |_| true, cores),
    Kind::new(".programs", |_| true, programs),
    Kind::new(".cgroups", has_cgroups, cgroups),
    Kind::new(".regions", |target| target.regions().is_some(), regions),
    Kind::function::<0>(".function1"),
    Kind::function::<1>(".function2"),
    Kind::function::<2>(".function3"),
    Kind::function::<3>(".function4"),
    Kind::function::<4>(".function5"),
    Kind::function::<5>(".function6"),
    Kind::function::<6>(".function7"),
    Kind::function::<7>(".function8"),
];

impl Kind {
    const fn new(
        suffix: &'static str,
        exists: fn(&Target) -> bool,
        write: fn(&Target, &mut Text) -> Result<(), Refusal>,
    ) -> Self {
        Self {
            suffix,
            exists,
            write,
        }
    }

    const fn function<const INDEX: usize>(suffix: &'static str) -> Self {
        Self::new(
            suffix,
            |target| target.is_probed(INDEX),
            |target, text| function(target, text, INDEX),
        )
    }

    /// The files that `target` has now.
    pub(super) fn all_of(target: &Target) -> impl Iterator<Item = &'static Self> + '_ {
        KINDS.iter().filter(|kind| (kind.exists)(target))
    }

    /// Writes this file of `target` to `text`. No lock is held while the text is made.
    pub(super) fn render(
        &self,
        manager: &Manager,
        target: &Target,
        text: &mut Text,
    ) -> Result<(), Refusal> {
        manager.settle(target, text.quota());
        (self.write)(target, text)?;
        target.check_not_withdrawn()
    }
}

fn is_process(target: &Target) -> bool {
    target.scope().pid().is_some()
}

fn is_system_wide(target: &Target) -> bool {
    target.scope() == Scope::System
}

fn has_cgroups(target: &Target) -> bool {
    is_system_wide(target) && cfg!(CONFIG_CGROUPS)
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

fn totals(target: &Target, text: &mut Text) -> Result<(), Refusal> {
    let (summary, total) = &target.totals()?;
    let (columns, counts) = (target.columns(), total.counts(0));
    let totals = Totals {
        summary,
        columns,
        counts,
    };
    Ok(write!(text, "{totals}")?)
}

fn threads(target: &Target, text: &mut Text) -> Result<(), Refusal> {
    let (rows, pid) = (target.threads()?, target.name().pid);
    // The target's own process comes first, and the rows of unlisted threads, with PID 0, last.
    let sorted = rows.sorted_by(|line, _| {
        let process = (line.pid != pid, line.pid.wrapping_sub(1));
        (process, line.tid, line.serial)
    })?;
    table(target, text, is_valid(target), |table| {
        table.threads(sorted)
    })
}

fn processes(target: &Target, text: &mut Text) -> Result<(), Refusal> {
    let all = target.processes()?;
    let sums = [&all.ended[..], &all.footer.idle, &all.footer.total];
    table(target, text, is_valid(target), |table| {
        table.processes(all.rows.iter(), sums)
    })
}

fn validity(target: &Target, text: &mut Text) -> Result<(), Refusal> {
    let health = target.health();
    let validity = SystemWideValidity {
        flaw: health.flaw,
        columns: target.columns(),
        unproven: health.unproven,
        unlisted_cgroups: target.unlisted_cgroups(),
        mode: target.mode,
        is_meddled: health.is_meddled,
        cgroup_serials: target.cgroup_serials(),
    };
    Ok(write!(text, "{validity}")?)
}

fn cpus(target: &Target, text: &mut Text) -> Result<(), Refusal> {
    let ((rows, knows_faults), kinds) = (target.cpus()?, target.kinds());
    let lines = rows
        .iter()
        .filter_map(|(&(cpu, kind), counts)| Some((cpu, kinds[kind].as_ref()?, counts)));
    table(target, text, is_valid(target), |table| {
        table.cpus(lines, knows_faults)
    })
}

fn cores(target: &Target, text: &mut Text) -> Result<(), Refusal> {
    let (rows, is_valid) = target.by_kind()?;
    table(target, text, is_valid, |table| table.kinds(rows.iter()))
}

fn programs(target: &Target, text: &mut Text) -> Result<(), Refusal> {
    let Programs { rows, idle } = &target.programs()?;
    let (mut total, idle) = (rows.sum()?, idle.iter().next().map(|((), counts)| counts));
    add_counts(&mut total, idle.unwrap_or_default());
    let others = rows.iter().find(|(line, _)| line.name == Comm::OTHERS);
    let sorted = rows.sorted_by(|line, counts| (Reverse(counts[0]), line.name))?;
    let ranked = sorted.filter(|(line, _)| line.name != Comm::OTHERS);
    table(target, text, target.has_valid_labels(), |table| {
        table.programs(ranked, others, idle, &total)
    })
}

fn cgroups(target: &Target, text: &mut Text) -> Result<(), Refusal> {
    let cgroups = target.cgroups(u64::MAX)?;
    let mut path = KVec::from_elem(0, CGROUP_PATH_BYTES, GFP_KERNEL)?;
    table(target, text, target.has_valid_labels(), |table| {
        table.cgroup_heading()?;
        cgroups.try_for_each(&mut path, |line| match line.state {
            CgroupState::Live => table.cgroup(line),
            CgroupState::Removed | CgroupState::Freed => Ok(()),
        })?;
        table.cgroup_sum("idle", &cgroups.footer.idle)?;
        table.cgroup_sum("total", &cgroups.footer.total)
    })
}

/// Writes the reply to `show all.cgroups after=N`, which has the removed cgroups too.
#[inline(never)]
pub(super) fn cgroup_history(target: &Target, after: u64, text: &mut Text) -> Result<(), Refusal> {
    if !has_cgroups(target) || !target.columns().has_details {
        return Err(Refusal::NoFile(target.name()));
    }
    let cgroups = target.cgroups(after)?;
    let mut path = KVec::from_elem(0, CGROUP_PATH_BYTES, GFP_KERNEL)?;
    table(target, text, target.has_valid_labels(), |table| {
        table.history_heading()?;
        cgroups.try_for_each(&mut path, |line| table.history(line))?;
        table.history_sum("idle", cgroups.serial, &cgroups.footer.idle)?;
        table.history_sum("total", cgroups.serial, &cgroups.footer.total)
    })?;
    target.check_not_withdrawn()
}

fn regions(target: &Target, text: &mut Text) -> Result<(), Refusal> {
    let regions = target.regions().ok_or(Refusal::NoFile(target.name()))?;
    target.charge_running_threads();
    let (columns, is_valid) = (target.columns(), is_valid(target));
    let lost = regions.lost_markers();
    Ok(text.print(|out| write_regions(out, columns, is_valid, regions.figures(), lost))?)
}

fn function(target: &Target, text: &mut Text, index: usize) -> Result<(), Refusal> {
    let (calls, validity) = (target.calls(index)?, Validity(target.health().flaw));
    let report = CallReport(&calls.ended, target.columns());
    write!(text, "{validity}\nopen {}\n{report}", calls.open)?;
    if calls.has_file_changed {
        writeln!(text, "file-changed 1")?;
    }
    Ok(())
}
