// SPDX-License-Identifier: GPL-2.0

//! The hook that passes a region's marker to each of its thread's targets.

use super::record::Record;
use crate::{
    abi::limits,
    os::marker::{Action, Answer, Inaccessible, Marker, OnMarker},
    span::Marked,
    switch::Accounting,
};
use kernel::{sync::Arc, task::Task};

pub(crate) struct MarkerHook(pub(crate) Arc<Accounting<Record>>);

impl OnMarker for MarkerHook {
    fn marked(&self, task: &Task, marker: &Marker) -> Option<Answer> {
        let thread = self.0.threads.get(task)?;
        let mut buffer = [0; limits::REGION_NAME_BYTES + 1];
        let marked = Marked {
            marker,
            counts: self.0.counts_now(),
            name: match marker.action {
                Action::Read => Err(Inaccessible::Unusable),
                _ => marker.name(&mut buffer),
            },
        };
        let memberships = &mut thread.extra.locked.lock().memberships;
        let answer = memberships
            .iter_mut()
            .filter_map(|membership| membership.at_marker(&marked))
            .max();
        for membership in memberships.iter_mut() {
            membership.after_marker(&marker.lengths, answer);
        }
        answer
    }
}
