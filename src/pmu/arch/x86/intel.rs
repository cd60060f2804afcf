// SPDX-License-Identifier: GPL-2.0

//! Intel's architectural performance monitoring: SDM volume 3B, the chapter of that name.

use super::{
    msr::intel as msr,
    perfmon::{selector, Global, Perfmon},
};
use crate::abi::register::Field;

/// The CPUID leaf that describes the PMU.
pub(crate) const LEAF: u32 = 0xa;
const VERSION: Field = Field::bits("version", 7, 0);
const COUNTERS: Field = Field::bits("counters", 15, 8);
const WIDTH: Field = Field::bits("width", 23, 16);
const KNOWN_EVENTS: Field = Field::bits("events", 31, 24);

/// In ECX of leaf 1: IA32_PERF_CAPABILITIES exists.
pub(crate) const PDCM: Field = Field::bit("pdcm", 15);
/// In IA32_PERF_CAPABILITIES: the counters accept full-width writes.
const FW_WRITE: Field = Field::bit("fw_write", 13);

const GLOBAL: Global = Global {
    status: msr::GLOBAL_STATUS,
    control: msr::GLOBAL_CONTROL,
    acknowledge: msr::GLOBAL_ACKNOWLEDGE,
};

/// For each named event, its bit in the leaf's EBX and its code: the SDM's table "UMask and Event
/// Select Encodings for Pre-Defined Architectural Performance Events".
const EVENTS: [(u64, u16); 6] = [
    (0, 0x003c),
    (1, 0x00c0),
    (3, 0x4f2e),
    (4, 0x412e),
    (5, 0x00c4),
    (6, 0x00c5),
];

/// From the constraints and extra registers in Linux's Intel driver: off-core responses, load
/// latency, front-end events, and events that some models tie to one counter.
const SPECIAL: &[(u64, u64)] = &[
    (0x2a, 0xff),
    (0x2b, 0xff),
    (0xb7, 0xff),
    (0xbb, 0xff),
    (0xcd, 0xff),
    (0xc6, 0xff),
    (0x48, 0xff),
    (0xa3, 0xff),
    (0xa4, 0xff),
    (0x01c0, 0xffff),
];

/// Describes a CPU from EAX and EBX of [`LEAF`], and from IA32_PERF_CAPABILITIES or zero.
pub(crate) fn perfmon(eax: u32, ebx: u32, capabilities: u64) -> Option<Perfmon> {
    let [version, counters, bits] =
        [VERSION, COUNTERS, WIDTH].map(|field| field.get(eax.into()) as u32);
    if version == 0 || counters == 0 || !(32..=64).contains(&bits) {
        return None;
    }
    let available = |bit| bit < KNOWN_EVENTS.get(eax.into()) && ebx >> bit & 1 == 0;
    let full_width_writes = FW_WRITE.is_set(capabilities);
    Some(Perfmon {
        title: "Intel perfmon",
        version,
        counters: counters.min(msr::COUNTERS),
        counters_for_named: msr::COUNTERS,
        // Many model-specific events count on the first four only.
        counters_for_raw: 4,
        bits,
        full_width_writes,
        selectors: msr::SELECTORS,
        values: if full_width_writes {
            msr::FULL_WIDTH_VALUES
        } else {
            msr::VALUES
        },
        global: (version >= 2).then_some(GLOBAL),
        fixed_control: (version >= 2).then_some(msr::FIXED_CONTROL),
        late_nmi: false,
        named: EVENTS.map(|(bit, code)| available(bit).then_some(code)),
        code_bits: selector::CODE,
        special: SPECIAL,
        selector_fields: &selector::FIELDS[..selector::FIELDS.len() - 1],
    })
}
