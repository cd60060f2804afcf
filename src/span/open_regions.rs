// SPDX-License-Identifier: GPL-2.0

//! The regions that one thread is in.

use super::{
    regions::{RegionId, Regions},
    totals::{Moment, Span},
};
use crate::{
    abi::limits,
    os::{atomic_context::without_sleeping, quota::Reserved},
};
use kernel::prelude::*;

/// The oldest comes first. An end belongs to the latest begin with its name, so regions can overlap
/// as well as nest.
#[derive(Default)]
pub(super) struct OpenRegions(KVec<(RegionId, Span)>);

impl OpenRegions {
    #[inline(never)]
    pub(super) fn begin(
        &mut self,
        regions: &Regions,
        name: &[u8],
        now: &Moment,
        memory: &mut Reserved,
    ) {
        let Some(id) = regions.find_or_add(name) else {
            return regions.note_lost_marker();
        };
        // The oldest of its name makes room, so that a loop which lacks an end spoils no outer
        // region, and every later end still finds its own begin or none.
        if self.0.len() == limits::REGION_DEPTH {
            let oldest = self.0.iter().position(|open| open.0 == id);
            self.close(oldest.unwrap_or(0), regions, None);
        }
        let Ok(()) = memory.make_room(&mut self.0, 1, without_sleeping()) else {
            return regions.note_lost_marker();
        };
        _ = self.0.push_within_capacity((id, Span::new(now)));
        regions.update(id, |region| region.begun += 1);
    }

    #[inline(never)]
    pub(super) fn end(&mut self, regions: &Regions, name: &[u8], now: &Moment) {
        let Some(id) = regions.find_or_add(name) else {
            return regions.note_lost_marker();
        };
        match self.0.iter().rposition(|open| open.0 == id) {
            Some(index) => self.close(index, regions, Some(now)),
            None => regions.update(id, |region| region.unbegun += 1),
        }
    }

    /// Takes out the region at `index`, which is measured if it has an `end`.
    fn close(&mut self, index: usize, regions: &Regions, end: Option<&Moment>) {
        let (outer, [(id, span), ..]) = self.0.split_at_mut(index) else {
            return;
        };
        if let Some(end) = end {
            regions.update(*id, |region| region.totals.add(span, end));
        }
        if let Some((_, outer)) = outer.iter_mut().rfind(|outer| outer.0 == *id) {
            outer.absorb(span);
        }
        _ = self.0.remove(index);
    }

    /// Forgets them all. They stay among the regions that have begun and not ended.
    pub(super) fn clear(&mut self) {
        self.0.clear();
    }
}
