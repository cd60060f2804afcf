// SPDX-License-Identifier: GPL-2.0

//! Events, in the module's own syntax, and the ratios between them.

use crate::abi::event::{Event, EventList, Kind, Named, Privilege};

pub(crate) use crate::abi::terms::TERMS;

/// Reads a list.
pub fn parse(text: &str) -> Result<Vec<Event>, String> {
    let list = EventList::parse(text.as_bytes(), TERMS);
    list.map(|list| list.to_vec())
        .map_err(|refusal| refusal.to_string())
}

/// The first of each kind of item, in order.
pub fn distinct<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    items.into_iter().fold(Vec::new(), |mut kept, item| {
        if !kept.contains(&item) {
            kept.push(item);
        }
        kept
    })
}

/// A list, as both the module and perf take it.
pub fn spell(events: &[Event]) -> String {
    events
        .iter()
        .map(Event::to_string)
        .collect::<Vec<_>>()
        .join(",")
}

/// A named event in both user and kernel mode.
pub const fn named(name: Named) -> Event {
    Event {
        kind: Kind::Named(name),
        privilege: Privilege::Both,
    }
}

/// The same event in other modes.
pub const fn only(privilege: Privilege, event: Event) -> Event {
    Event { privilege, ..event }
}

/// A figure that comes from two events, with perf's words for it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ratio {
    pub value: f64,
    pub unit: &'static str,
}

/// The ratio that goes with `event`, if `count_of` has the other event in the same modes.
pub fn ratio(event: Event, count_of: impl Fn(Event) -> Option<u64>) -> Option<Ratio> {
    let (whole, scale, unit) = match event.kind {
        Kind::Named(Named::Instructions) => (Named::Cycles, 1.0, "insn per cycle"),
        Kind::Named(Named::BranchMisses) => (Named::Branches, 100.0, "% of all branches"),
        Kind::Named(Named::CacheMisses) => (Named::CacheReferences, 100.0, "% of all cache refs"),
        _ => return None,
    };
    let whole = count_of(only(event.privilege, named(whole))).filter(|&count| count != 0)?;
    Some(Ratio {
        value: scale * count_of(event)? as f64 / whole as f64,
        unit,
    })
}

#[test]
fn a_ratio_needs_both_events_in_the_same_modes() {
    let events = parse("cycles,instructions,instructions:u,branches:k,branch-misses:k,cache-references,cache-misses").unwrap();
    let counts = [200, 300, 50, 40, 1, 0, 0];
    let count_of = |event| {
        events
            .iter()
            .position(|&known| known == event)
            .map(|at| counts[at])
    };
    let values: Vec<_> = events
        .iter()
        .map(|&event| ratio(event, count_of).map(|ratio| ratio.value))
        .collect();
    assert_eq!(values, [None, Some(1.5), None, None, Some(2.5), None, None]);
}
