// SPDX-License-Identifier: GPL-2.0

//! Intel's architectural performance monitoring: SDM volume 3B, the chapter of that name.

use super::{
    intel_rules,
    msr::intel as msr,
    perfmon::{fixed, selector, Global, Perfmon},
};
use crate::abi::{core_name::CoreName, encoding::Named, register::Field};

/// The CPUID leaf that describes the PMU.
pub(crate) const LEAF: u32 = 0xa;
const VERSION: Field = Field::bits("version", 7, 0);
const COUNTERS: Field = Field::bits("counters", 15, 8);
const WIDTH: Field = Field::bits("width", 23, 16);
const KNOWN_EVENTS: Field = Field::bits("events", 31, 24);
/// In its EDX: how many fixed counters there are, their width, and whether AnyThread is gone.
const FIXED_COUNTERS: Field = Field::bits("fixed", 4, 0);
const FIXED_WIDTH: Field = Field::bits("fixed_width", 12, 5);
const NO_ANY_THREAD: Field = Field::bit("anythread_deprecated", 15);

/// The CPUID leaf of the extended features, and three bits of its EDX.
pub(crate) const FEATURES_LEAF: u32 = 7;
const RTM_ALWAYS_ABORT: Field = Field::bit("rtm_always_abort", 11);
const TSX_FORCE_ABORT: Field = Field::bit("tsx_force_abort", 13);
const HYBRID: Field = Field::bit("hybrid", 15);

/// The CPUID leaf that describes a core of a hybrid CPU, and the fields of its EAX.
pub(crate) const HYBRID_LEAF: u32 = 0x1a;
const CORE_TYPE: Field = Field::bits("type", 31, 24);
const NATIVE_MODEL: Field = Field::bits("model", 23, 0);
const ATOM: u64 = 0x20;
/// The models of Alder Lake and Raptor Lake. perf calls their PMU `cpu_core` even in a part with no small cores,
/// which lacks the hybrid bit.
const HYBRID_MODELS: [u32; 5] = [0x97, 0x9a, 0xb7, 0xba, 0xbf];
/// Arrow Lake H has two models of small core. The older one, Crestmont, is perf's `cpu_lowpower`.
const LOW_POWER: (u32, u64) = (0xc5, 2);

/// The bits that later models have added to the selector: IN_TX, IN_TXCP, EQ and UMASK2.
const LATER_BITS: u64 = 1 << 32 | 1 << 33 | 1 << 36 | 0xff << 40;

/// In ECX of leaf 1: IA32_PERF_CAPABILITIES exists.
pub(crate) const PDCM: Field = Field::bit("pdcm", 15);
/// In IA32_PERF_CAPABILITIES: the counters accept full-width writes.
const FW_WRITE: Field = Field::bit("fw_write", 13);

const GLOBAL: Global = Global {
    status: msr::GLOBAL_STATUS,
    control: msr::GLOBAL_CONTROL,
    acknowledge: msr::GLOBAL_ACKNOWLEDGE,
};

/// For each of the first named events, its bit in the leaf's EBX and its code: the SDM's table "UMask and Event
/// Select Encodings for Pre-Defined Architectural Performance Events".
const EVENTS: [(u64, u16); 7] = [
    (0, 0x003c),
    (1, 0x00c0),
    (3, 0x4f2e),
    (4, 0x412e),
    (5, 0x00c4),
    (6, 0x00c5),
    (2, 0x013c),
];

/// The CPUID values that matter. Those of a leaf that the CPU lacks are zero.
#[derive(Default)]
pub(crate) struct Cpuid {
    /// EAX of leaf 1.
    pub(crate) signature: u32,
    /// EAX, EBX, ECX and EDX of [`LEAF`].
    pub(crate) pmu: [u32; 4],
    /// EDX of [`FEATURES_LEAF`].
    pub(crate) features: u32,
    /// EAX of [`HYBRID_LEAF`].
    pub(crate) core: u32,
}

impl Cpuid {
    /// The model's number in family 6, or `None` for the families that follow it.
    fn model(&self) -> Option<u32> {
        let nibble = |number: u32| self.signature >> (4 * number) & 0xf;
        (nibble(2) == 6).then(|| nibble(4) << 4 | nibble(1))
    }

    /// On a hybrid CPU, perf's name for this core's PMU.
    pub(crate) fn hybrid_name(&self) -> Option<CoreName> {
        let core = self.core.into();
        let name = match CORE_TYPE.get(core) {
            ATOM if self.model().zip(Some(NATIVE_MODEL.get(core))) == Some(LOW_POWER) => {
                "cpu_lowpower"
            }
            ATOM => "cpu_atom",
            _ => "cpu_core",
        };
        let is_hybrid = HYBRID.is_set(self.features.into()) && core != 0;
        let is_of_hybrid_model = self
            .model()
            .is_some_and(|model| HYBRID_MODELS.contains(&model));
        (is_hybrid || is_of_hybrid_model).then(|| CoreName::of(name))
    }

    /// A bit for each fixed counter that raw mode can use. It takes all counters to have one width.
    fn fixed_counters(&self, version: u32, bits: u32) -> u64 {
        let [_, _, listed, edx] = self.pmu.map(u64::from);
        let present = ((1 << FIXED_COUNTERS.get(edx)) - 1) | if version >= 5 { listed } else { 0 };
        match version >= 2 && FIXED_WIDTH.get(edx) == u64::from(bits) {
            true => present & ((1 << msr::FIXED_COUNTERS) - 1),
            false => 0,
        }
    }

    /// Whether the microcode uses general counter 3 to work around an erratum of TSX. perf takes the
    /// counter back by making every transaction abort, which is not for pmccount to decide.
    fn lends_counter_3(&self) -> bool {
        let features = self.features.into();
        TSX_FORCE_ABORT.is_set(features) && !RTM_ALWAYS_ABORT.is_set(features)
    }
}

/// Describes a CPU from CPUID, and from IA32_PERF_CAPABILITIES or zero.
pub(crate) fn perfmon(cpuid: &Cpuid, capabilities: u64) -> Option<Perfmon> {
    let [eax, ebx, _, edx] = cpuid.pmu.map(u64::from);
    let [version, counters, bits] = [VERSION, COUNTERS, WIDTH].map(|field| field.get(eax) as u32);
    if version == 0 || counters == 0 || !(32..=64).contains(&bits) {
        return None;
    }
    let fixed = cpuid.fixed_counters(version, bits);
    let mut named = core::array::from_fn(|number| {
        let &(bit, code) = EVENTS.get(number)?;
        (bit < KNOWN_EVENTS.get(eax) && ebx >> bit & 1 == 0).then_some(code)
    });
    named[Named::RefCycles as usize] = (fixed >> 2 & 1 != 0).then_some(fixed::CODES[2] as u16);
    let full_width_writes = FW_WRITE.is_set(capabilities);
    Some(Perfmon {
        title: "Intel perfmon",
        version,
        counters: counters.min(msr::COUNTERS),
        reserved: u64::from(cpuid.lends_counter_3()) << 3,
        fixed,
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
        named,
        code_bits: selector::CODE,
        model_bits: selector::ANY.when(!NO_ANY_THREAD.is_set(edx)) | LATER_BITS,
        special: intel_rules::special_codes(version, cpuid.model()),
        selector_fields: &selector::FIELDS[..selector::FIELDS.len() - 1],
    })
}
