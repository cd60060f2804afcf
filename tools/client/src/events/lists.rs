// SPDX-License-Identifier: GPL-2.0

//! Helpers that build events and lists of them.

use crate::abi::{
    encoding::{Encoding, Kind, Named, Privilege},
    event::Event,
};

/// Removes duplicates, keeping the first of each in its original order.
pub fn distinct<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    items.into_iter().fold(Vec::new(), |mut kept, item| {
        if !kept.contains(&item) {
            kept.push(item);
        }
        kept
    })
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
