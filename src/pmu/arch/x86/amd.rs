// SPDX-License-Identifier: GPL-2.0

//! AMD's core counters: APM volume 2, "Performance Monitoring Counters".

use super::{
    msr::amd as msr,
    perfmon::{selector, Codes, Global, Perfmon, Special},
};
use crate::abi::register::Field;

/// The CPUID leaf whose ECX has the bit for the core extension.
pub(crate) const FEATURES_LEAF: u32 = 0x8000_0001;
const CORE_EXTENSION: Field = Field::bit("PerfCtrExtCore", 23);

/// The CPUID leaf that describes PerfMonV2.
pub(crate) const V2_LEAF: u32 = 0x8000_0022;
const V2: Field = Field::bit("PerfMonV2", 0);
const V2_COUNTERS: Field = Field::bits("NumPerfCtrCore", 3, 0);

const BASE_FAMILY: Field = Field::bits("BaseFamily", 11, 8);
const EXTENDED_FAMILY: Field = Field::bits("ExtFamily", 27, 20);
const K7: u64 = 0x6;
const BULLDOZER: u64 = 0x15;
const ZEN: u64 = 0x17;

const GLOBAL: Global = Global {
    status: msr::GLOBAL_STATUS,
    control: msr::GLOBAL_CONTROL,
    acknowledge: msr::GLOBAL_ACKNOWLEDGE,
};

/// From Zen on, floating-point operations need a merged pair of counters.
const PAIRED: &[Codes] = &[(0x003, selector::EVENT.mask() | selector::EVENT_HIGH.mask())];

/// The CPUID values that matter. Those of a leaf that the CPU lacks are zero.
pub(crate) struct Cpuid {
    /// EAX of leaf 1.
    pub(crate) signature: u32,
    /// ECX of [`FEATURES_LEAF`].
    pub(crate) features: u32,
    /// EAX and EBX of [`V2_LEAF`].
    pub(crate) v2: (u32, u32),
}

/// Describes a CPU. CPUID has no bit for the four legacy counters, so they may turn out to be
/// absent.
pub(crate) fn perfmon(cpuid: &Cpuid) -> Option<Perfmon> {
    let signature = cpuid.signature.into();
    let family = BASE_FAMILY.get(signature) + EXTENDED_FAMILY.get(signature);
    let extended = CORE_EXTENSION.is_set(cpuid.features.into());
    let v2 = extended && V2.is_set(cpuid.v2.0.into());
    let (title, counters) = match (extended, v2) {
        (false, _) => ("AMD legacy", 4),
        (true, false) => ("AMD core extension", 6),
        (true, true) => ("AMD PerfMonV2", V2_COUNTERS.get(cpuid.v2.1.into()) as u32),
    };
    let (selectors, values) = match extended {
        false => (msr::LEGACY_SELECTORS, msr::LEGACY_VALUES),
        true => (msr::SELECTORS, msr::VALUES),
    };
    // The cache events are the ones that perf gives these names to.
    let (references, misses) = if family >= ZEN {
        (0xff60, 0x0964)
    } else {
        (0x077d, 0x077e)
    };
    let codes = [0x76, 0xc0, references, misses, 0xc2, 0xc3];
    (family >= K7 && counters != 0).then_some(Perfmon {
        title,
        version: 0,
        counters,
        reserved: 0,
        fixed: 0,
        // This family ties each group of events to some of the counters, and only perf has the
        // table. The named events all count on the first three.
        counters_for_named: if family == BULLDOZER { 3 } else { counters },
        counters_for_raw: counters,
        bits: 48,
        full_width_writes: true,
        selectors,
        values,
        global: v2.then_some(GLOBAL),
        fixed_control: None,
        late_nmi: true,
        named: core::array::from_fn(|number| codes.get(number).copied()),
        code_bits: selector::CODE | selector::EVENT_HIGH.mask(),
        model_bits: 0,
        special: match family {
            BULLDOZER => Special::AllButNamed,
            ZEN.. => Special::Listed([PAIRED, &[]]),
            _ => Special::Listed([&[], &[]]),
        },
        selector_fields: selector::FIELDS,
    })
}
