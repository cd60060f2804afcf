// SPDX-License-Identifier: GPL-2.0

//! The ratios that `stat` prints beside counts.

use super::{
    lists::{named, only},
    selection::Source,
    software::Software,
};
use crate::abi::{
    encoding::{Encoding, Kind, Named},
    event::Event,
};

/// How a ratio is worked out from two counts, and shown.
#[derive(Clone, Copy)]
pub struct Formula {
    pub numerator: Source,
    pub denominator: Source,
    pub scale: f64,
    pub unit: &'static str,
    /// The digits after the decimal mark.
    pub places: usize,
    /// Whether perf calls a value of the ratio bad, if it judges this one.
    pub is_bad: Option<fn(f64) -> bool>,
}

/// The value of a [`Formula`], which is not a number if a count is missing.
#[derive(Clone, Copy)]
pub struct Ratio {
    pub value: f64,
    pub formula: Formula,
}

impl Formula {
    /// The usual ratio for `source`, whose denominator is at the same privilege levels.
    pub fn usual_for(source: Source) -> Option<Self> {
        let clock = Source::Software(Software::Clock);
        let (denominator, scale, unit) = match source {
            Source::Software(Software::Clock) => {
                (Source::Software(Software::Duration), 1.0, "CPUs utilized")
            }
            Source::Software(event) if !event.is_of_the_run() => (clock, 1e9, "/sec"),
            Source::Hardware(event) => {
                let of = |name| Source::Hardware(only(event.privilege, named(name)));
                match event.uniform().map(|encoding| encoding.kind) {
                    Some(Kind::Named(Named::Cycles)) => (clock, 1.0, "GHz"),
                    Some(Kind::Named(Named::Instructions)) => {
                        (of(Named::Cycles), 1.0, "insn per cycle")
                    }
                    Some(Kind::Named(Named::BranchMisses)) => {
                        (of(Named::Branches), 100.0, "% of all branches")
                    }
                    Some(Kind::Named(Named::CacheMisses)) => {
                        (of(Named::CacheReferences), 100.0, "% of all cache refs")
                    }
                    Some(Kind::Named(Named::StalledFrontend)) => {
                        (of(Named::Cycles), 100.0, "% frontend cycles idle")
                    }
                    Some(Kind::Named(Named::StalledBackend)) => {
                        (of(Named::Cycles), 100.0, "% backend cycles idle")
                    }
                    Some(Kind::Cache(misses)) if misses != misses.accesses() => {
                        let (kind, privilege) = (Kind::Cache(misses.accesses()), event.privilege);
                        let accesses = Event::everywhere(Encoding { kind, privilege });
                        (Source::Hardware(accesses), 100.0, "% of all accesses")
                    }
                    _ => (clock, 1e3, "M/sec"),
                }
            }
            _ => return None,
        };
        Some(Self {
            numerator: source,
            denominator,
            scale,
            unit,
            places: 2,
            is_bad: None,
        })
    }

    /// The percentage that `part` is of `whole`, unless that is zero.
    pub fn share(part: u64, whole: u64, unit: &'static str) -> Option<Ratio> {
        let nothing = Source::Software(Software::Nothing);
        let formula = Self {
            numerator: nothing,
            denominator: nothing,
            scale: 100.0,
            unit,
            places: 2,
            is_bad: None,
        };
        let value = formula.scale * part as f64 / whole as f64;
        (whole != 0).then_some(Ratio { value, formula })
    }

    /// Works out the ratio from the counts that `count_of` has.
    pub fn evaluate(self, count_of: impl Fn(Source) -> Option<u64>) -> Ratio {
        let denominator = count_of(self.denominator).filter(|&count| count != 0);
        let counts = count_of(self.numerator).zip(denominator);
        let value = counts.map_or(f64::NAN, |(above, below)| {
            self.scale * above as f64 / below as f64
        });
        Ratio {
            value,
            formula: self,
        }
    }
}

#[test]
fn a_ratio_needs_both_events_at_the_same_privilege_levels() {
    let events = super::lists::parse(
        "cycles,instructions,instructions:u,branches:k,branch-misses:k,dTLB-loads,dTLB-load-misses",
    );
    let sources: Vec<_> = events.into_iter().map(Source::Hardware).collect();
    let counts = [200, 300, 50, 40, 1, 50, 2];
    let count_of = |source| Some(counts[sources.iter().position(|&known| known == source)?]);
    let value_of = |&source| {
        Some(Formula::usual_for(source)?.evaluate(count_of).value).filter(|value| !value.is_nan())
    };
    let values: Vec<_> = sources.iter().map(value_of).collect();
    assert_eq!(
        values,
        [None, Some(1.5), None, None, Some(2.5), None, Some(4.0)]
    );
}
