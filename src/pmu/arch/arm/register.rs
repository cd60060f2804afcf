// SPDX-License-Identifier: GPL-2.0

//! The PMU's registers, by names that arm64 and ARMv7 share.

use super::monitors::{pmcr, selector, COUNTER_BITS, CYCLE_COUNTER};
use crate::abi::register::{Field, RegisterName};
use Register::*;

/// A PMU register. Writing ones to a `Set` or a `Clear` sets or clears those bits, and both read
/// as the bits that are set.
#[derive(Clone, Copy)]
pub(super) enum Register {
    Control,
    EnableSet,
    EnableClear,
    InterruptSet,
    InterruptClear,
    OverflowClear,
    Selector(u32),
    Value(u32),
}

impl Register {
    /// The register's name in the Arm ARM.
    pub(super) fn name(self) -> RegisterName {
        match self {
            Control => RegisterName("PMCR", None),
            EnableSet | EnableClear => RegisterName("PMCNTENSET", None),
            InterruptSet | InterruptClear => RegisterName("PMINTENSET", None),
            OverflowClear => RegisterName("PMOVSR", None),
            Selector(CYCLE_COUNTER) => RegisterName("PMCCFILTR", None),
            Selector(counter) => RegisterName("PMEVTYPER", Some(counter)),
            Value(CYCLE_COUNTER) => RegisterName("PMCCNTR", None),
            Value(counter) => RegisterName("PMEVCNTR", Some(counter)),
        }
    }

    /// The fields that `status` shows.
    pub(super) fn fields(self) -> &'static [Field] {
        match self {
            Control => pmcr::FIELDS,
            Selector(CYCLE_COUNTER) => selector::FILTER_FIELDS,
            Selector(_) => selector::FIELDS,
            Value(_) => &[],
            _ => COUNTER_BITS,
        }
    }
}
