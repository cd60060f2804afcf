// SPDX-License-Identifier: GPL-2.0

//! What Intel's and AMD's counters have in common.

use super::msr::Msr;
use crate::{
    abi::{
        encoding::{Encoding, Kind, Named, NAMED},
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
    /// Both hardware threads of the core are counted, on Intel only.
    pub(crate) const ANY: Field = Field::bit("any", 21);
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

/// One fixed counter's four bits in IA32_FIXED_CTR_CTRL. The rest of the module sees them as a
/// selector, so these functions convert.
pub(crate) mod fixed {
    use crate::{abi::register::Field, pmu::arch::x86::perfmon::selector};

    /// perf numbers the fixed counters from here, as the global registers do.
    pub(crate) const FIRST: u32 = 32;
    /// The code of each fixed counter's event. The last is perf's invention, and means nothing to a
    /// general counter.
    pub(crate) const CODES: [u64; 3] = [0x00c0, 0x003c, 0x0300];

    /// The selector's field for each of the four bits.
    const BITS: [Field; 4] = [selector::OS, selector::USR, selector::ANY, selector::INT];

    pub(crate) fn bits_of(selector: u64) -> u64 {
        (0..4).map(|bit| BITS[bit].get(selector) << bit).sum()
    }

    pub(crate) fn selector_of(bits: u64) -> u64 {
        (0..4).map(|bit| BITS[bit].when(bits >> bit & 1 != 0)).sum()
    }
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

/// Some raw codes: those that equal the first number in the bits of the second.
pub(crate) type Codes = (u64, u64);

/// The raw codes that need more than a selector and any of the first four counters. They need one
/// particular counter, a pair, another register, or a workaround, so raw mode leaves them to perf.
#[derive(Clone, Copy)]
pub(crate) enum Special {
    /// The codes in either list.
    Listed([&'static [Codes]; 2]),
    /// Every code but those of the named events.
    AllButNamed,
}

/// One CPU's counters. `intel.rs` and `amd.rs` fill this in from CPUID.
#[derive(Clone, Copy)]
pub(crate) struct Perfmon {
    pub(crate) title: &'static str,
    pub(crate) version: u32,
    /// The number of general counters.
    pub(crate) counters: u32,
    /// A bit for each general counter that the microcode uses for itself.
    pub(crate) reserved: u64,
    /// A bit for each of the first three fixed counters that the CPU has.
    pub(crate) fixed: u64,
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
    /// The register that enables the fixed counters.
    pub(crate) fixed_control: Option<Msr>,
    /// Whether an overflow's NMI can come after another NMI has dealt with it.
    pub(crate) late_nmi: bool,
    /// The code of each named event, by its number. perf may know one that is `None`.
    pub(crate) named: [Option<u16>; NAMED],
    /// The bits of a selector that a raw event may set.
    pub(crate) code_bits: u64,
    /// Further such bits, which only some models have. perf knows which.
    pub(crate) model_bits: u64,
    pub(crate) special: Special,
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

    /// The code of `event`, if pmccount knows it.
    pub(crate) fn code_of(&self, event: Encoding) -> Option<u64> {
        match event.kind {
            Kind::Named(named) => self.named[named as usize].map(u64::from),
            Kind::Cache(_) => None,
            // Tables of events often give whole selectors. perf ignores their control bits too.
            Kind::Raw(code) => Some(code.config() & !selector::CONTROL),
        }
    }

    fn is_named(&self, code: u64) -> bool {
        u16::try_from(code).is_ok_and(|code| self.named.contains(&Some(code)))
    }

    /// Whether only perf knows how to count `code`.
    fn is_special(&self, code: u64) -> bool {
        let is_among = |&(special, bits): &Codes| code & bits == special;
        match self.special {
            _ if self.is_named(code) => false,
            _ if code & self.model_bits != 0 => true,
            Special::Listed(lists) => lists.into_iter().flatten().any(is_among),
            Special::AllButNamed => true,
        }
    }

    /// Whether `selector` counts cycles, instructions or branches.
    pub(crate) fn selects_loop_event(&self, selector: u64) -> bool {
        let code = u16::try_from(selector & (self.code_bits | self.model_bits)).ok();
        let events = [Named::Cycles, Named::Instructions, Named::Branches];
        code.is_some()
            && events
                .map(|event| self.named[event as usize])
                .contains(&code)
    }

    /// The counters that can count `event`, with a bit for each.
    pub(crate) fn able_counters(&self, event: Encoding) -> u64 {
        let code = self.code_of(event).unwrap_or_default();
        let limit = match self.is_named(code) {
            _ if self.fixed_control.is_some() && code == fixed::CODES[2] => 0,
            true => self.counters_for_named,
            false => self.counters_for_raw,
        };
        let general = (1 << limit.min(self.counters)) - 1;
        let dedicated = fixed::CODES.iter().position(|&own| own == code);
        let dedicated = dedicated.map_or(0, |number| 1 << number);
        general & !self.reserved | (dedicated & self.fixed) << fixed::FIRST
    }

    /// Refuses an event that neither mode could count.
    pub(crate) fn vet(&self, event: Encoding, cpu: u32) -> Result<(), Refusal> {
        match (event.kind, self.code_of(event)) {
            // CPUID says whether these exist, and perf goes by it too.
            (Kind::Named(named), None) if named as u32 <= Named::BranchMisses as u32 => {
                Err(Refusal::Unsupported(event, cpu))
            }
            (_, Some(code)) if code & !(self.code_bits | self.model_bits) != 0 => {
                Err(Refusal::ReservedBits(event, cpu))
            }
            _ => Ok(()),
        }
    }

    /// The selector that counts `event` and interrupts on overflow, not yet enabled.
    pub(crate) fn encode(&self, event: Encoding, cpu: u32) -> Result<u64, Refusal> {
        self.vet(event, cpu)?;
        let code = self
            .code_of(event)
            .filter(|&code| event.kind.config1() == 0 && !self.is_special(code))
            .ok_or(Refusal::NeedsPerf(event))?;
        Ok(code
            | selector::USR.when(event.privilege.in_user())
            | selector::OS.when(event.privilege.in_kernel())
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
