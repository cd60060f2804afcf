// SPDX-License-Identifier: GPL-2.0

//! The ratios that `stat` prints beside counts.

use super::lists::{named, only};
use crate::abi::{
    encoding::{Kind, Named},
    event::Event,
};

/// The ratio of two events' counts, with the unit that perf prints for it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ratio {
    pub value: f64,
    pub unit: &'static str,
}

/// Returns the ratio to print beside `event`, if it has one and `count_of` has a count for the
/// denominator at the same privilege levels.
pub fn ratio(event: Event, count_of: impl Fn(Event) -> Option<u64>) -> Option<Ratio> {
    let (denominator, scale, unit) = match event.uniform()?.kind {
        Kind::Named(Named::Instructions) => (Named::Cycles, 1.0, "insn per cycle"),
        Kind::Named(Named::BranchMisses) => (Named::Branches, 100.0, "% of all branches"),
        Kind::Named(Named::CacheMisses) => (Named::CacheReferences, 100.0, "% of all cache refs"),
        _ => return None,
    };
    let denominator =
        count_of(only(event.privilege, named(denominator))).filter(|&count| count != 0)?;
    Some(Ratio {
        value: scale * count_of(event)? as f64 / denominator as f64,
        unit,
    })
}

#[test]
fn a_ratio_needs_both_events_at_the_same_privilege_levels() {
    let events = super::lists::parse("cycles,instructions,instructions:u,branches:k,branch-misses:k,cache-references,cache-misses");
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
