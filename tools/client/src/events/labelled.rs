// SPDX-License-Identifier: GPL-2.0

//! An event together with the name that reports give it.

use crate::abi::event::Event;
use std::fmt::{self, Display, Formatter};

/// An event that the user asked for. Two labels can stand for one event, which is counted once.
#[derive(Clone, Debug, PartialEq)]
pub struct Labelled {
    pub label: String,
    pub event: Event,
}

impl From<Event> for Labelled {
    /// Labels an event with its canonical name.
    fn from(event: Event) -> Self {
        let label = event.to_string();
        Self { label, event }
    }
}

impl Display for Labelled {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.pad(&self.label)
    }
}

/// Returns the event of each of `labelled`, in the same order.
pub fn unlabelled(labelled: &[Labelled]) -> Vec<Event> {
    labelled.iter().map(|each| each.event).collect()
}
