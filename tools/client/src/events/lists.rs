// SPDX-License-Identifier: GPL-2.0

//! Helpers that build events and lists of them.

use crate::abi::{
    encoding::{Encoding, Kind, Named, Privilege},
    event::Event,
};

/// Parses a list of events that the module accepts as they are.
pub fn parse(text: &str) -> Vec<Event> {
    let mut list = crate::abi::event::EventList::EMPTY;
    list.parse_into(text.as_bytes(), crate::abi::terms::TERMS)
        .unwrap();
    list.to_vec()
}

/// Removes duplicates, keeping the first of each in its original order.
pub fn distinct<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    items.into_iter().fold(Vec::new(), |mut kept, item| {
        if !kept.contains(&item) {
            kept.push(item);
        }
        kept
    })
}

/// Formats `events` as a list that the module accepts.
pub fn format_list(events: &[Event]) -> String {
    match events {
        [] => "none".into(),
        _ => distinct(events.iter().map(Event::to_string)).join(","),
    }
}

/// Returns the generic event `name`, counted at both privilege levels.
pub const fn named(name: Named) -> Event {
    Event::everywhere(Encoding {
        kind: Kind::Named(name),
        privilege: Privilege::Both,
    })
}

/// Returns `event` counted at the privilege levels `privilege`.
pub const fn only(privilege: Privilege, mut event: Event) -> Event {
    event.privilege = privilege;
    event
}
