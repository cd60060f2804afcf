// SPDX-License-Identifier: GPL-2.0

//! The kinds of core that a machine has, and which part of an event each of them counts.

use crate::abi::{
    core_name::CoreName,
    encoding::{Encoding, Kind},
    event::{Event, Part},
    limits::KINDS,
    refusal::Refusal,
};

/// Cores that have the same design and the same perf PMU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct CoreKind {
    /// perf's name for the PMU, or else the model's name.
    pmu: CoreName,
    /// The design: MIDR on Arm, and a word of CPUID on x86.
    pub(crate) model: u32,
}

/// A name such as `midr_410fd030`, for cores that perf has no name of their own for.
fn name_of_model(model: u32) -> CoreName {
    let mut name = *b"midr_00000000";
    for (place, digit) in name.iter_mut().rev().zip(0..8) {
        *place = b"0123456789abcdef"[(model >> (4 * digit) & 0xf) as usize];
    }
    CoreName::new(&name).unwrap_or(CoreName::ANY)
}

impl CoreKind {
    /// `pmu` is `None` if perf has no driver for the cores.
    pub(crate) fn new(pmu: Option<CoreName>, model: u32) -> Self {
        let pmu = pmu.unwrap_or_else(|| name_of_model(model));
        Self { pmu, model }
    }

    fn counts(&self, part: &Part) -> bool {
        [CoreName::ANY, self.pmu, name_of_model(self.model)].contains(&part.cores)
    }

    /// How these cores count `event`, or `None` if the event doesn't exist on them.
    pub(crate) fn encoding_of(&self, event: &Event) -> Option<Encoding> {
        let part = event.parts().find(|part| self.counts(part))?;
        Some(event.encoding_of(part))
    }
}

/// The kinds that have been seen so far. A kind's number is its place here, and never changes.
#[derive(Clone, Copy, Default)]
pub(crate) struct Kinds([Option<CoreKind>; KINDS]);

impl Kinds {
    /// The kinds, in the order of their numbers.
    pub(crate) fn iter(&self) -> impl Iterator<Item = &CoreKind> + Clone {
        self.0.iter().flatten()
    }

    pub(crate) fn count(&self) -> usize {
        self.iter().count()
    }

    pub(crate) fn get(&self, number: usize) -> Option<&CoreKind> {
        self.0.get(number)?.as_ref()
    }

    /// The number of `kind`, which is added if it is new. `None` means that there is no room.
    pub(crate) fn number_of(&mut self, kind: CoreKind) -> Option<usize> {
        let mut places = self.0.iter_mut();
        places.position(|place| *place.get_or_insert(kind) == kind)
    }

    /// The name under which `kind` is shown. Firmware can describe two designs as one PMU, and then
    /// perf's name would not tell them apart.
    pub(crate) fn name_of(&self, kind: &CoreKind) -> CoreName {
        match self.iter().filter(|other| other.pmu == kind.pmu).count() {
            1 => kind.pmu,
            _ => name_of_model(kind.model),
        }
    }

    /// Refuses an event that names a kind which doesn't exist, or that could add two different
    /// events together. `is_architectural` tells whether a raw code means the same on every design.
    pub(crate) fn vet(
        &self,
        event: &Event,
        is_architectural: fn(u64) -> bool,
    ) -> Result<(), Refusal> {
        for part in event.parts() {
            let mut kinds = self.iter().filter(|kind| kind.counts(part));
            let first = kinds.clone().next();
            let model = first.ok_or(Refusal::UnknownKind(part.cores))?.model;
            let has_two_parts =
                |kind: &CoreKind| event.parts().filter(|any| kind.counts(any)).count() > 1;
            if kinds.clone().any(has_two_parts) {
                return Err(Refusal::BadPart(part.cores));
            }
            let is_own_code =
                matches!(part.kind, Kind::Raw(code) if !is_architectural(code.config()));
            if is_own_code && kinds.any(|kind| kind.model != model) {
                return Err(Refusal::Ambiguous(event.encoding_of(part)));
            }
        }
        Ok(())
    }
}
