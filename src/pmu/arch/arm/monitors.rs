// SPDX-License-Identifier: GPL-2.0

//! Arm's Performance Monitors Extension, versions 1 to 3.
//!
//! The sources are the Arm ARM for A-profile, "The Performance Monitors Extension", and the one
//! for ARMv7-A, the chapter of the same name.

use crate::abi::{
    encoding::{Encoding, Kind, Named, Privilege},
    refusal::Refusal,
    register::Field,
};
use core::fmt::{self, Display, Formatter};

/// PMCR, the control register.
pub(crate) mod pmcr {
    use crate::abi::register::Field;

    /// Counting is enabled.
    pub(crate) const E: Field = Field::bit("e", 0);
    /// PMCCNTR counts every 64th cycle.
    pub(crate) const D: Field = Field::bit("d", 3);
    /// PMCCNTR overflows at 64 bits. A core without AArch32 has no other choice.
    pub(crate) const LC: Field = Field::bit("lc", 6);
    /// The event counters overflow at 64 bits.
    pub(crate) const LP: Field = Field::bit("lp", 7);
    /// The number of event counters.
    pub(crate) const N: Field = Field::bits("n", 15, 11);
    pub(crate) const FIELDS: &[Field] = &[E, D, LC, LP, N];
}

/// PMEVTYPER<n>, the event selector, and PMCCFILTR, which has its filter bits only.
pub(crate) mod selector {
    use crate::abi::register::Field;

    /// EL1 is left out.
    pub(crate) const P: Field = Field::bit("p", 31);
    /// EL0 is left out.
    pub(crate) const U: Field = Field::bit("u", 30);
    /// EL2 is counted. The kernel itself may run there.
    pub(crate) const NSH: Field = Field::bit("nsh", 27);
    /// Reserved in the register.
    pub(crate) const UNUSED: Field = Field::bits("res0", 23, 16);
    pub(crate) const EVENT: Field = Field::bits("event", 15, 0);
    pub(crate) const FILTER_FIELDS: &[Field] = &[P, U, NSH];
    pub(crate) const FIELDS: &[Field] = &[EVENT, P, U, NSH];
}

/// The fields of the registers that have one bit for each counter.
pub(crate) const COUNTER_BITS: &[Field] = &[Field::bit("c", 31), Field::bits("p", 30, 0)];

/// PMCCNTR's number, in those registers and in perf's driver.
pub(crate) const CYCLE_COUNTER: u32 = 31;

/// ID_AA64DFR0_EL1's field for the PMU.
const AARCH64_VERSION: Field = Field::bits("PMUVer", 11, 8);
/// ID_DFR0's field for the PMU.
const AARCH32_VERSION: Field = Field::bits("PerfMon", 27, 24);
/// In either field: the PMU is the vendor's own. In both, 4 and up are PMUv3p1 or later.
const NOT_ARCHITECTURAL: u64 = 0xf;

const IMPLEMENTER: Field = Field::bits("Implementer", 31, 24);
const PART: Field = Field::bits("PartNum", 15, 4);
/// The bits of MIDR that name a design of core. The rest are its variant and revision.
pub(crate) const MODEL_BITS: u64 = 0xff0f_fff0;
/// NVIDIA's Olympus, whose PMCCNTR goes on counting in WFI and WFE while CPU_CYCLES does not.
const OLYMPUS: u64 = 0x4e0f_0100;
/// The Cortex-A9, whose event counters can overflow without setting their flags (erratum 751469).
const CORTEX_A9: u64 = 0x410f_c090;

/// The event by which an event counter counts cycles.
pub(crate) const CPU_CYCLES: u16 = 0x11;
/// The common event numbers of the named events, in their order. No event counts reference cycles.
const COMMON: [u16; 9] = [CPU_CYCLES, 0x08, 0x04, 0x03, 0x0c, 0x10, 0x1d, 0x23, 0x24];
/// The common events that perf's PMUv3 driver uses for the loads and the load misses of each cache,
/// in the order of `perf_hw_cache_id`.
const CACHE_LOADS: [[u16; 2]; 6] = [
    [0x04, 0x03],
    [0x14, 0x01],
    [0x36, 0x37],
    [0x25, 0x05],
    [0x26, 0x02],
    [0x12, 0x10],
];
/// BR_RETIRED, which perf prefers to PC_WRITE_RETIRED for `branches`.
const BRANCHES_RETIRED: u16 = 0x21;
/// CHAIN counts the overflows of the counter before it, and no event.
const CHAIN: u64 = 0x1e;

/// A named event, and the code that one kind of core uses for it in place of the common one.
type OwnCode = (Named, u16);

/// What ARMv7 cores do not say about themselves, by part number: whether the core has PMUv1
/// though ID_DFR0 shows none, and an event for which it has a code of its own.
const V7_PARTS: [(u64, bool, Option<OwnCode>); 5] = [
    (0xc08, true, None),                              // Cortex-A8
    (0xc09, true, Some((Named::Instructions, 0x68))), // Cortex-A9
    (0xc0d, false, Some((Named::Branches, 0x76))),    // Cortex-A12
    (0xc0e, false, Some((Named::Branches, 0x76))),    // Cortex-A17
    (0xc0f, false, Some((Named::Branches, 0x76))),    // Cortex-A15
];

/// The version of a core's PMU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Version {
    V1,
    V2,
    V3,
    V3p1,
    /// From here on, the event counters have 64 bits. A 32-bit kernel cannot use that.
    V3p5,
}

impl Version {
    /// From ID_AA64DFR0_EL1.
    #[cfg_attr(target_arch = "arm", allow(dead_code))]
    pub(crate) fn of_aarch64(dfr0: u64) -> Option<Self> {
        match AARCH64_VERSION.get(dfr0) {
            0 | NOT_ARCHITECTURAL => None,
            1..4 => Some(Self::V3),
            4..6 => Some(Self::V3p1),
            _ => Some(Self::V3p5),
        }
    }

    /// From ID_DFR0 and MIDR.
    #[cfg_attr(target_arch = "aarch64", allow(dead_code))]
    pub(crate) fn of_aarch32(dfr0: u64, midr: u64) -> Option<Self> {
        match AARCH32_VERSION.get(dfr0) {
            _ if v7_part(midr).0 => Some(Self::V1),
            0 | NOT_ARCHITECTURAL => None,
            1 => Some(Self::V1),
            2 => Some(Self::V2),
            3 => Some(Self::V3),
            _ => Some(Self::V3p1),
        }
    }
}

fn v7_part(midr: u64) -> (bool, Option<OwnCode>) {
    let by_arm = IMPLEMENTER.get(midr) == u64::from(b'A');
    let part = V7_PARTS
        .iter()
        .find(|part| by_arm && part.0 == PART.get(midr));
    part.map_or((false, None), |&(_, v1, own_code)| (v1, own_code))
}

/// One core's counters.
#[derive(Clone, Copy)]
pub(crate) struct Monitors {
    pub(crate) version: Version,
    pub(crate) midr: u64,
    /// The number of event counters, beside PMCCNTR.
    pub(crate) counters: u32,
    /// PMCEID0 and PMCEID1, from version 3.
    pub(crate) common_events: Option<[u64; 2]>,
    /// Whether PMCCNTR also counts while a sibling hardware thread runs.
    pub(crate) shares_cycles: bool,
}

impl Monitors {
    /// Whether the core can count one privilege level alone.
    pub(crate) fn has_filter(&self) -> bool {
        self.version >= Version::V2
    }

    /// Whether the event counters have 64 bits.
    pub(crate) fn has_long_counters(&self) -> bool {
        self.version >= Version::V3p5
    }

    /// Whether the core has event `code`. An event that PMCEID can't list is assumed to exist.
    fn implements(&self, code: u16) -> bool {
        let half = match code {
            0..0x40 => 0,
            0x4000..0x4040 => 32,
            _ => return true,
        };
        self.common_events
            .is_none_or(|ids| ids[usize::from(code >> 5 & 1)] >> (half + (code & 31)) & 1 != 0)
    }

    /// Whether an event counter can overflow without setting its flag.
    pub(crate) fn can_miss_overflow_flags(&self) -> bool {
        self.midr & MODEL_BITS == CORTEX_A9
    }

    /// The function by which perf's driver takes this PMU at boot. It goes by the PMU's version, so
    /// a 32-bit kernel on an ARMv8 core has the same one as a 64-bit kernel.
    pub(crate) fn driver_initcall(&self) -> &'static str {
        match self.version {
            Version::V1 | Version::V2 => "armv7_pmu_driver_init",
            Version::V3 | Version::V3p1 | Version::V3p5 => "armv8_pmu_driver_init",
        }
    }

    /// The code of a named event, if pmccount knows it. Before PMUv3, the events after
    /// `branch-misses` have a different code on each core.
    pub(crate) fn code_of(&self, named: Named) -> Option<u16> {
        let is_v3 = self.version >= Version::V3;
        match v7_part(self.midr).1 {
            Some((event, code)) if event == named => Some(code),
            _ if named == Named::Branches
                && self.common_events.is_some()
                && self.implements(BRANCHES_RETIRED) =>
            {
                Some(BRANCHES_RETIRED)
            }
            _ if !is_v3 && named as u32 > Named::BranchMisses as u32 => None,
            _ => COMMON.get(named as usize).copied(),
        }
    }

    /// The code of `event`, unless only perf knows how to count it on this core.
    fn own_code(&self, event: Encoding) -> Option<u16> {
        match event.kind {
            Kind::Named(named) => self.code_of(named),
            Kind::Cache(cache) => {
                let [cache, operation, result, _] = cache.config().to_le_bytes().map(usize::from);
                let code = CACHE_LOADS.get(cache)?[result];
                let is_common = self.version >= Version::V3 && self.implements(code);
                (operation == 0 && is_common).then_some(code)
            }
            Kind::Raw(code) => (code.config1() == 0).then_some(code.config() as u16),
        }
    }

    /// Whether `selector` counts cycles, instructions or branches.
    pub(crate) fn selects_loop_event(&self, selector: u64) -> bool {
        let events = [Named::Cycles, Named::Instructions, Named::Branches];
        let code = selector::EVENT.get(selector) as u16;
        events
            .map(|event| self.code_of(event))
            .contains(&Some(code))
    }

    /// The counters that can count `event`, with a bit for each.
    pub(crate) fn able_counters(&self, event: Encoding) -> u64 {
        let takes_pmccntr = event.kind == Kind::Named(Named::Cycles)
            && !self.shares_cycles
            && self.midr & MODEL_BITS != OLYMPUS;
        ((1 << self.counters) - 1) | u64::from(takes_pmccntr) << CYCLE_COUNTER
    }

    /// Refuses an event that neither mode could count.
    pub(crate) fn vet(&self, event: Encoding, cpu: u32) -> Result<(), Refusal> {
        let largest = match self.version {
            Version::V1 | Version::V2 => 0xff,
            Version::V3 => 0x3ff,
            Version::V3p1 | Version::V3p5 => 0xffff,
        };
        let exists = match event.kind {
            Kind::Raw(code) if code.config() > largest => {
                return Err(Refusal::ReservedBits(event, cpu))
            }
            Kind::Raw(code) => code.config() != CHAIN && self.implements(code.config() as u16),
            // Every PMU has a cycle counter, whatever PMCEID0 says.
            Kind::Named(Named::Cycles) | Kind::Cache(_) => true,
            Kind::Named(Named::RefCycles) => false,
            Kind::Named(named) => self.code_of(named).is_none_or(|code| self.implements(code)),
        };
        match (
            exists,
            self.has_filter() || event.privilege == Privilege::Both,
        ) {
            (false, _) => Err(Refusal::Unsupported(event, cpu)),
            (true, false) => Err(Refusal::NoFilter(event, cpu)),
            (true, true) => Ok(()),
        }
    }

    /// The selector that counts `event`.
    pub(crate) fn encode(&self, event: Encoding, cpu: u32) -> Result<u64, Refusal> {
        self.vet(event, cpu)?;
        let code = self.own_code(event).ok_or(Refusal::NeedsPerf(event))?;
        let levels = event.privilege;
        Ok(u64::from(code)
            | selector::U.when(!levels.in_user())
            | selector::P.when(!levels.in_kernel())
            | selector::NSH.when(levels.in_kernel() && self.has_filter()))
    }
}

impl Display for Monitors {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let version = match self.version {
            Version::V1 => "1 with no privilege filter",
            Version::V2 => "2",
            Version::V3 | Version::V3p1 | Version::V3p5 => "3",
        };
        write!(
            f,
            "Arm PMUv{version}, part {:#x}, a cycle counter and {} event counters of {} bits",
            PART.get(self.midr),
            self.counters,
            if self.has_long_counters() { 64 } else { 32 }
        )
    }
}

/// Whether a device-tree `compatible` string names a CPU's PMU, and not a bus's or a cache's.
pub(crate) fn is_cpu_pmu(compatible: &[u8]) -> bool {
    const CORES: [&str; 11] = [
        "arm,cortex-",
        "arm,neoverse-",
        "arm,c1-",
        "arm,rainier-",
        "brcm,vulcan-",
        "cavium,thunder-",
        "nvidia,carmel-",
        "nvidia,denver-",
        "qcom,krait-",
        "qcom,scorpion-",
        "samsung,mongoose-",
    ];
    let is_core = CORES
        .iter()
        .any(|core| compatible.starts_with(core.as_bytes()));
    compatible == b"arm,armv8-pmuv3" || is_core && compatible.ends_with(b"-pmu")
}
