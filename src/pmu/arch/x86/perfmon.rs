// SPDX-License-Identifier: GPL-2.0

//! What Intel's and AMD's counters have in common.

use super::msr::Msr;
use crate::{
    abi::{
        event::{Event, Kind},
        refusal::Refusal,
        register::Field,
    },
    pmu::carry::Width,
};
use core::fmt::{self, Display, Formatter};

/// The event selector: Intel SDM volume 3B, "Layout of IA32_PERFEVTSELx MSRs", and AMD APM
/// volume 2, "Core Performance Event-Select Registers".
pub(crate) mod selector {
    use crate::abi::register::Field;

    pub(crate) const EVENT: Field = Field::bits("event", 7, 0);
    pub(crate) const UMASK: Field = Field::bits("umask", 15, 8);
    pub(crate) const USR: Field = Field::bit("usr", 16);
    pub(crate) const OS: Field = Field::bit("os", 17);
    pub(crate) const EDGE: Field = Field::bit("edge", 18);
    pub(crate) const INT: Field = Field::bit("int", 20);
    pub(crate) const EN: Field = Field::bit("en", 22);
    pub(crate) const INV: Field = Field::bit("inv", 23);
    pub(crate) const CMASK: Field = Field::bits("cmask", 31, 24);
    /// Bits 11:8 of the event, on AMD only.
    pub(crate) const EVENT_HIGH: Field = Field::bits("event_high", 35, 32);

    /// The bits that choose an event on both vendors' CPUs.
    pub(crate) const CODE: u64 =
        EVENT.mask() | UMASK.mask() | EDGE.mask() | INV.mask() | CMASK.mask();
    /// The bits that a driver sets for itself.
    pub(crate) const CONTROL: u64 = USR.mask() | OS.mask() | INT.mask() | EN.mask();
    /// Intel's fields, then the one that AMD adds.
    pub(crate) const FIELDS: &[Field] =
        &[EVENT, UMASK, USR, OS, EDGE, INT, EN, INV, CMASK, EVENT_HIGH];
}

/// The local APIC's entry for counter overflows: Intel SDM volume 3A, "Local Vector Table".
pub(crate) mod lvtpc {
    use crate::abi::register::Field;

    pub(crate) const MASKED: Field = Field::bit("masked", 16);
    pub(crate) const FIELDS: &[Field] = &[Field::bits("delivery", 10, 8), MASKED];
    /// Delivery mode 100b, not masked.
    pub(crate) const DELIVER_NMI: u32 = 0x400;
}

/// The registers with one bit for each counter.
#[derive(Clone, Copy)]
pub(crate) struct Global {
    pub(crate) control: Msr,
    pub(crate) status: Msr,
    pub(crate) acknowledge: Msr,
}

/// One CPU's counters. `intel.rs` and `amd.rs` fill this in from CPUID.
#[derive(Clone, Copy)]
pub(crate) struct Perfmon {
    pub(crate) title: &'static str,
    pub(crate) version: u32,
    pub(crate) counters: u32,
    /// How many of the first counters are sure to take any named event.
    pub(crate) counters_for_named: u32,
    /// How many of the first counters raw events may be given to.
    pub(crate) counters_for_raw: u32,
    pub(crate) bits: u32,
    /// Whether a write sets all of a counter's bits. Otherwise it sign-extends the low 32.
    pub(crate) full_width_writes: bool,
    pub(crate) selectors: Msr,
    pub(crate) values: Msr,
    pub(crate) global: Option<Global>,
    /// The register that enables the fixed counters, which only perf uses.
    pub(crate) fixed_control: Option<Msr>,
    /// Whether an overflow's NMI can come after another NMI has dealt with it.
    pub(crate) late_nmi: bool,
    /// The code of each named event, by its number.
    pub(crate) named: [Option<u16>; 6],
    /// The bits of a selector that a raw event may set.
    pub(crate) code_bits: u64,
    /// Codes that on some models need one particular counter, a pair, or another register, each
    /// with the bits that identify it.
    pub(crate) special: &'static [(u64, u64)],
    pub(crate) selector_fields: &'static [Field],
}

impl Perfmon {
    /// The longest period that a write can set.
    pub(crate) fn longest_preload(&self) -> u64 {
        Width::of(if self.full_width_writes {
            self.bits
        } else {
            32
        })
        .half()
    }

    /// Whether `event` may need more than a selector and any free counter.
    pub(crate) fn is_special(&self, event: Event) -> bool {
        let matches = |code| {
            self.special
                .iter()
                .any(|&(special, bits)| code & bits == special)
        };
        matches!(event.kind, Kind::Raw(code) if matches(code.get()))
    }

    /// Whether `counter` can count `event`.
    pub(crate) fn accepts(&self, counter: u32, event: Event) -> bool {
        let limit = match event.kind {
            Kind::Named(_) => self.counters_for_named,
            Kind::Raw(_) => self.counters_for_raw,
        };
        counter < limit.min(self.counters)
    }

    /// The selector that counts `event` and interrupts on overflow, not yet enabled.
    pub(crate) fn encode(&self, event: Event, cpu: u32) -> Result<u64, Refusal> {
        let code = match event.kind {
            Kind::Named(named) => self.named[named as usize]
                .ok_or(Refusal::Unsupported(event, cpu))?
                .into(),
            // Tables of events often give whole selectors. perf ignores their control bits too.
            Kind::Raw(code) => code.get() & !selector::CONTROL,
        };
        if code & !self.code_bits != 0 {
            return Err(Refusal::ReservedBits(event, cpu));
        }
        Ok(code
            | selector::USR.when(event.in_user())
            | selector::OS.when(event.in_kernel())
            | selector::INT.mask())
    }
}

impl Display for Perfmon {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(self.title)?;
        if self.version != 0 {
            write!(f, " version {}", self.version)?;
        }
        let writes = if self.full_width_writes {
            "full-width"
        } else {
            "32-bit"
        };
        write!(
            f,
            ", {} counters of {} bits, {writes} writes",
            self.counters, self.bits
        )
    }
}
