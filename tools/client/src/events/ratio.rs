// SPDX-License-Identifier: GPL-2.0

//! The ratio that gives each event's count its meaning.

use super::{
    lists::{named, only},
    selection::Source,
    software::Software,
};
use crate::abi::{
    encoding::{Encoding, Kind, Named},
    event::Event,
};

/// What a count is usually divided by. A request that has both events counts them together if it can.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ratio {
    /// The other event, at the same privilege levels.
    pub denominator: Source,
    /// What the quotient is multiplied by.
    pub scale: f64,
    /// The unit of the result, such as `insn per cycle`.
    pub unit: &'static str,
}

impl Ratio {
    /// The usual ratio for a count of `source`.
    pub fn of(source: Source) -> Option<Self> {
        let clock = Source::Software(Software::Clock);
        let (denominator, scale, unit) = match source {
            Source::Software(Software::Clock) => {
                (Source::Software(Software::Duration), 1.0, "CPUs utilized")
            }
            Source::Software(event) if event.is_of_the_run() => return None,
            Source::Software(_) => (clock, 1e9, "/sec"),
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
        };
        Some(Self {
            denominator,
            scale,
            unit,
        })
    }
}
