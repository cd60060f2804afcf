// SPDX-License-Identifier: GPL-2.0

//! What a reader must know in order not to misread the totals.

use super::{
    entry::Entry,
    plan::{Fate, Plan},
    wanted::{Need, Wanted},
};
use crate::events::distinct;

const UNPROVEN: &str = "an unproven event has never been seen to count here, so its zero may mean \
    that the CPU or a hypervisor does not count it";

/// Why a software event has no count in some line.
pub const NOT_KNOWN: &str = "the kernel does not give this count for each kind of core or program, for a task that has gone, for CPUs once one has gone offline, or for a cgroup";

/// Why a cgroup has no counts.
pub const NO_ROW: &str = "the cgroup has no row in the module: it was removed before the run, or it is past one of the limits";

/// Says `what` of the entries that `is_meant` accepts, if there are any, and names their events.
fn on_some(entries: &[Entry<'_>], what: &str, is_meant: fn(&Entry<'_>) -> bool) -> Option<String> {
    let labels = distinct(
        entries
            .iter()
            .filter(|entry| is_meant(entry))
            .map(|entry| &*entry.label),
    );
    (!labels.is_empty()).then(|| format!("{what} ({})", labels.join(", ")))
}

/// Says so if an event is counted on one kind of core alone, and its label doesn't name that kind.
fn on_kinds(wanted: &Wanted) -> Option<String> {
    let event = wanted.event().filter(|event| event.uniform().is_none())?;
    let [part] = event.parts().collect::<Vec<_>>()[..] else {
        return None;
    };
    let is_named = wanted
        .label
        .to_ascii_lowercase()
        .starts_with(part.cores.as_str());
    (!is_named).then(|| {
        format!(
            "only {} has {}, so the time on other kinds of core is left out",
            part.cores, wanted.label
        )
    })
}

/// Says so if some events have not fitted the counters.
fn on_room(plan: &Plan) -> Option<String> {
    let lacks_room = |(each, fate): &&(Wanted, Fate)| {
        each.need != Need::Hidden && matches!(fate, Fate::NoRoom(_))
    };
    let count = plan.events.iter().filter(lacks_room).count();
    (count != 0).then(|| {
        format!(
            "{count} of the events did not fit the counters, and pmccount never estimates; \
         --passes runs the command once for each set that fits"
        )
    })
}

/// Says how far the passes differed, given the entries that `Table::passes` makes.
fn on_passes(passes: &[Entry<'_>]) -> Option<String> {
    let [count, least, most] = passes else {
        return None;
    };
    let (count, most) = (
        count.count.ok().filter(|&count| count > 1)?,
        most.count.ok()?,
    );
    let percent = 100.0 * (most - least.count.ok()?) as f64 / most.max(1) as f64;
    let anchor = least
        .label
        .trim_start_matches("passes.")
        .trim_end_matches(".min");
    Some(format!("the counts come from {count} runs of the command, whose {anchor} differed by {percent:.4}%"))
}

/// Says so if the command has left this many processes running.
pub fn on_survivors(count: usize) -> Option<String> {
    (count != 0).then(|| format!("the command ended with {count} of its children still running, whose later work is left out"))
}

/// The notes on a report with these `entries`.
pub fn on_counts(plan: &Plan, entries: &[Entry<'_>], passes: &[Entry<'_>]) -> Vec<String> {
    let kinds = plan.events.iter().filter_map(|(each, _)| on_kinds(each));
    let unproven = on_some(entries, UNPROVEN, |entry| entry.is_unproven);
    let unknown = on_some(entries, NOT_KNOWN, |entry| entry.reason == Some(NOT_KNOWN));
    kinds
        .chain(on_some(entries, NO_ROW, |entry| {
            entry.reason == Some(NO_ROW)
        }))
        .chain(unproven)
        .chain(unknown)
        .chain(on_room(plan))
        .chain(on_passes(passes))
        .collect()
}

/// Says so if an unprivileged user's counting has stopped at an exec.
pub fn on_privilege(stopped: u64) -> Option<String> {
    (stopped != 0).then(|| format!("{stopped} of the programs gained privilege or may not be read, so they and their children are left out; use sudo to count them"))
}
