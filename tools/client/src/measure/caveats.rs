// SPDX-License-Identifier: GPL-2.0

//! Finds out what the counts of tasks, CPUs and cgroups lack.

use super::{cgroups::Cgroup, request::Subject};
use crate::{
    abi::encoding::Privilege,
    caveat::{About, Caveat, CaveatCode},
    events::{Selected, Software, Source},
    measurement::{Column, Measurement, Missing},
    module::{Module, Record, Target},
    process::children_of,
    text::{quoted, unescape},
};
use anyhow::Result;
use itertools::Itertools;
use std::{ffi::OsString, os::unix::ffi::OsStringExt};

/// Lists the first few of `items`.
fn listed(items: impl IntoIterator<Item = impl ToString>, separator: &str) -> String {
    let mut items = items.into_iter().map(|item| item.to_string());
    let first = items.by_ref().take(8).join(separator);
    match items.count() {
        0 => first,
        more => format!("{first} and {more} more"),
    }
}

/// Whether `selected` is page faults in user mode alone.
fn includes_kernel_faults(selected: &Selected) -> bool {
    use Software::{Faults, MajorFaults, MinorFaults};
    matches!(
        selected.source,
        Source::Software(Faults | MinorFaults | MajorFaults)
    ) && selected.privilege == Privilege::User
}

/// The caveats that are known before anything has been counted.
pub(super) fn at_start(
    module: &Module,
    subject: &Subject,
    columns: &[Column],
) -> Result<Vec<Caveat>> {
    let mut caveats = Vec::new();
    let (processes, _) = subject.running_tasks();
    let children = processes.iter().flat_map(|&pid| children_of(pid));
    let missed =
        children.filter(|child| !processes.contains(child) && *child != std::process::id());
    let missed = listed(missed, ",");
    if !missed.is_empty() {
        let sentence = format!("the children that were running already are left out: {missed}");
        caveats.push(Caveat::new(
            CaveatCode::ChildrenMissed,
            About::Everything,
            sentence,
        ));
    }
    for (
        index,
        Column {
            event: selected, ..
        },
    ) in columns.iter().enumerate()
    {
        if includes_kernel_faults(selected) {
            let sentence = format!(
                "{} includes the faults in the kernel, whose own count can't tell them apart",
                selected.label
            );
            caveats.push(Caveat::new(
                CaveatCode::KernelFaults,
                About::Columns(vec![index]),
                sentence,
            ));
        }
        let Some(event) = selected
            .hardware()
            .filter(|event| event.uniform().is_none())
        else {
            continue;
        };
        let kinds = module.kinds()?.into_iter().map(|kind| kind.name);
        let lacking = listed(
            kinds.filter(|&kind| event.parts().all(|part| part.cores != kind)),
            " or ",
        );
        if !lacking.is_empty() {
            let sentence = format!(
                "{} is not counted on {lacking}, so the work there is left out",
                selected.label
            );
            caveats.push(Caveat::new(
                CaveatCode::OneKindOfCore,
                About::Columns(vec![index]),
                sentence,
            ));
        }
    }
    Ok(caveats)
}

/// Says so if some processes of `target` are still running, after its command has ended.
pub(super) fn on_survivors(target: &Target) -> Result<Option<Caveat>> {
    let text = target.read(".threads")?;
    let running = Record::of_table(&text)
        .filter(|row| !matches!(row.get("state"), Some("exited" | "waiting")));
    let processes = running.unique_by(Record::first).collect_vec();
    if processes.is_empty() {
        return Ok(None);
    }
    let names = processes
        .iter()
        .map(|row| quoted(OsString::from_vec(unescape(row.last))));
    let sentence = format!(
        "the command ended with {} of its children still running ({}), whose later work is left out",
        processes.len(),
        listed(names.unique(), ", ")
    );
    Ok(Some(Caveat::new(
        CaveatCode::ChildrenRunning,
        About::Everything,
        sentence,
    )))
}

/// Says that an unprivileged user's counting has stopped at `count` execs.
pub(super) fn on_stops(count: u64) -> Caveat {
    let sentence = format!(
        "{count} of the programs gained privilege or may not be read, so they and their children are left \
         out; only root can count them"
    );
    Caveat::new(CaveatCode::StoppedAtExec, About::Everything, sentence)
}

/// Says that those of `cgroups` with the indices `removed` have been.
pub(super) fn on_removed(cgroups: &[Cgroup], removed: Vec<usize>) -> Caveat {
    let names = listed(
        removed.iter().map(|&index| quoted(&cgroups[index].name)),
        ", ",
    );
    let sentence = format!(
        "a cgroup has been removed, and nothing is counted until another has its name: {names}"
    );
    Caveat::new(CaveatCode::CgroupRemoved, About::Cgroups(removed), sentence)
}

/// Adds a caveat for each reason why some counts of `measurement` are missing, unless it is that the
/// machine has no such event.
pub(super) fn add_on_gaps(measurement: &mut Measurement) {
    let mut gaps = Vec::<(Missing, Vec<usize>)>::new();
    for index in 0..measurement.columns.len() {
        let values = measurement.rows.iter().map(|row| &row.counts[index].value);
        for why in values.filter_map(|value| value.as_ref().err()) {
            match gaps.iter_mut().find(|(known, _)| known == why) {
                Some((_, columns)) if columns.last() == Some(&index) => {}
                Some((_, columns)) => columns.push(index),
                None => gaps.push((why.clone(), vec![index])),
            }
        }
    }
    for (why, columns) in gaps {
        match why {
            Missing::NoCounter(why) => {
                let words = format!("{why}; so some events are not counted");
                measurement.note_columns(CaveatCode::NoCounter, columns, &words);
            }
            Missing::NotKnown | Missing::NoCgroup => {
                measurement.note_columns(CaveatCode::NotKnown, columns, &why.to_string());
            }
            _ => {}
        }
    }
}
