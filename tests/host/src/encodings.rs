// SPDX-License-Identifier: GPL-2.0

//! The expected values here are written out from the vendors' manuals.

use crate::{
    abi::{
        event::{Event, EventList},
        refusal::Refusal,
        register::{Decoded, RegisterName},
        terms,
    },
    pmu::arch::{
        arm::monitors::{self, Monitors, Version},
        x86::{amd, intel, perfmon::Perfmon},
    },
};

fn event(text: &str) -> Event {
    EventList::parse(text.as_bytes(), terms::X86).unwrap()[0]
}

fn skylake() -> Perfmon {
    intel::perfmon(0x0730_0404, 0, 1 << 13).unwrap()
}

fn amd(signature: u32, features: u32, v2: (u32, u32)) -> Perfmon {
    amd::perfmon(&amd::Cpuid {
        signature,
        features,
        v2,
    })
    .unwrap()
}

#[test]
fn intel_selectors_are_as_in_the_sdm() {
    for (text, selector) in [
        ("cycles", 0x13_003c),
        ("instructions:u", 0x11_00c0),
        ("cache-references:k", 0x12_4f2e),
        ("cache-misses", 0x13_412e),
        ("branches", 0x13_00c4),
        ("branch-misses", 0x13_00c5),
        ("r3f24", 0x13_3f24),
        ("r5300c0:u", 0x11_00c0),
        ("cpu/event=0x0e,umask=1,edge,inv,cmask=2/", 0x0297_010e),
    ] {
        assert_eq!(skylake().encode(event(text), 0), Ok(selector), "{text}");
    }
    let extended = event("cpu/event=0x28f/");
    assert_eq!(
        skylake().encode(extended, 3),
        Err(Refusal::ReservedBits(extended, 3))
    );
}

#[test]
fn intel_is_described_by_its_feature_bits() {
    let core_duo = intel::perfmon(0x0728_0201, 0, 0).unwrap();
    assert_eq!(
        (
            core_duo.counters,
            core_duo.bits,
            core_duo.values.address().unwrap()
        ),
        (2, 40, 0xc1)
    );
    assert_eq!(core_duo.longest_preload(), 1 << 31);
    assert!(core_duo.global.is_none());
    assert_eq!(
        (
            skylake().values.address().unwrap(),
            skylake().longest_preload()
        ),
        (0x4c1, 1 << 47)
    );
    let future = intel::perfmon(0x0d38_0c63, 0, 0).unwrap();
    assert_eq!((future.version, future.counters, future.bits), (99, 8, 56));
    assert!(future.accepts(7, event("cycles")) && !future.accepts(4, event("r1d1")));
    assert!(intel::perfmon(0, 0, 0).is_none());
}

#[test]
fn an_event_that_cpuid_rules_out_is_refused() {
    let misses = event("branch-misses");
    for (eax, ebx) in [(0x0730_0403, 1 << 6), (0x0630_0403, 0)] {
        let perfmon = intel::perfmon(eax, ebx, 0).unwrap();
        assert_eq!(
            perfmon.encode(misses, 1),
            Err(Refusal::Unsupported(misses, 1))
        );
        assert!(perfmon.encode(event("branches"), 1).is_ok());
    }
}

#[test]
fn events_with_rules_of_their_own_are_recognised() {
    let special = |perfmon: Perfmon, text| perfmon.is_special(event(text));
    assert!(special(skylake(), "r1b7") && special(skylake(), "r1c0:u"));
    assert!(!special(skylake(), "rc0") && !special(skylake(), "r3f24"));
    let zen2 = amd(0x83_0f10, 1 << 23, (0, 0));
    assert!(special(zen2, "rff03") && !special(zen2, "cpu/event=0x103/"));
}

#[test]
fn amd_has_three_generations_of_registers() {
    let third = |perfmon: Perfmon| {
        [perfmon.selectors, perfmon.values].map(|row| row.of(2).address().unwrap())
    };
    let (k10, zen2) = (amd(0x10_0f42, 0, (0, 0)), amd(0x83_0f10, 1 << 23, (0, 0)));
    let zen4 = amd(0xa1_0f11, 1 << 23, (1, 6));
    assert_eq!((k10.counters, third(k10)), (4, [0xc001_0002, 0xc001_0006]));
    assert_eq!(
        (zen2.counters, third(zen2)),
        (6, [0xc001_0204, 0xc001_0205])
    );
    assert!(zen2.global.is_none());
    assert_eq!(zen4.global.unwrap().control.address().unwrap(), 0xc000_0301);
    assert_eq!(zen4.encode(event("cycles:u"), 0), Ok(0x11_0076));
    assert_eq!(
        zen4.encode(event("cpu/event=0x28f,umask=3/"), 0),
        Ok(0x2_0013_038f)
    );
    assert_eq!(zen2.encode(event("cache-misses"), 0), Ok(0x13_0964));
    assert_eq!(k10.encode(event("cache-misses"), 0), Ok(0x13_077e));
}

fn core(version: Option<Version>, midr: u64, common_events: Option<[u64; 2]>) -> Monitors {
    Monitors {
        version: version.unwrap(),
        midr,
        counters: 6,
        common_events,
        shares_cycles: false,
    }
}

#[test]
fn arm64_counts_el2_as_kernel_and_goes_by_pmceid() {
    let a72 = core(
        Version::of_aarch64(0x1030_5106),
        0x410f_d083,
        Some([0x7fff_0f3f, 0]),
    );
    assert_eq!(a72.encode(event("cycles"), 0), Ok(0x0800_0011));
    assert_eq!(a72.encode(event("instructions:u"), 0), Ok(0x8000_0008));
    assert_eq!(a72.encode(event("cache-misses:k"), 0), Ok(0x4800_0003));
    for text in ["branches", "r6", "r1e"] {
        assert_eq!(
            a72.encode(event(text), 2),
            Err(Refusal::Unsupported(event(text), 2))
        );
    }
    assert_eq!(
        a72.encode(event("r4004"), 0),
        Err(Refusal::ReservedBits(event("r4004"), 0))
    );
    let n1 = core(
        Version::of_aarch64(0x400),
        0x413f_d0c1,
        Some([1 << 36, 1 << 1]),
    );
    assert_eq!(n1.encode(event("branches:u"), 0), Ok(0x8000_0021));
    assert!(n1.encode(event("r4004"), 0).is_ok() && n1.encode(event("r4005"), 0).is_err());
    assert_eq!([0, 0xf00].map(Version::of_aarch64), [None, None]);
}

#[test]
fn the_cycle_counter_takes_only_cycles_and_not_on_a_shared_core() {
    let mut a72 = core(Some(Version::V3), 0x410f_d083, None);
    assert!(a72.can_count(31, event("cycles:u")) && !a72.can_count(31, event("instructions")));
    assert!(a72.can_count(5, event("cycles")) && !a72.can_count(6, event("cycles")));
    a72.shares_cycles = true;
    assert!(!a72.can_count(31, event("cycles")));
}

#[test]
fn armv7_cores_have_their_own_codes() {
    let a9 = core(
        Version::of_aarch32(0x0001_0444, 0x413f_c090),
        0x413f_c090,
        None,
    );
    assert_eq!(a9.encode(event("instructions"), 0), Ok(0x68));
    assert_eq!(
        a9.encode(event("cycles:k"), 0),
        Err(Refusal::NoFilter(event("cycles:k"), 0))
    );
    let a15 = core(
        Version::of_aarch32(0x0201_0555, 0x412f_c0f1),
        0x412f_c0f1,
        None,
    );
    assert_eq!(a15.encode(event("branches:u"), 0), Ok(0x8000_0076));
    assert_eq!(Version::of_aarch32(0x33, 0x410f_b767), None);
}

#[test]
fn only_a_cpus_pmu_is_taken_from_the_device_tree() {
    for name in [
        "arm,armv8-pmuv3",
        "arm,cortex-a9-pmu",
        "arm,neoverse-n1-pmu",
    ] {
        assert!(monitors::is_cpu_pmu(name.as_bytes()), "{name}");
    }
    for name in [
        "arm,dsu-pmu",
        "arm,cci-400-pmu",
        "samsung,exynos5420-pmu",
        "arm,cortex-a9-gic",
    ] {
        assert!(!monitors::is_cpu_pmu(name.as_bytes()), "{name}");
    }
}

#[test]
fn a_register_is_shown_field_by_field() {
    let register = Decoded {
        name: RegisterName("IA32_PERFEVTSEL", Some(0)),
        value: 0x0251_3f24,
        fields: skylake().selector_fields,
    };
    assert_eq!(
        register.to_string(),
        "IA32_PERFEVTSEL0 0x2513f24 event=0x24 umask=0x3f usr=1 os=0 edge=0 int=1 en=1 inv=0 cmask=0x2"
    );
}

#[test]
fn no_counter_number_reaches_a_register_outside_its_row() {
    // The SDM gives IA32_PERFEVTSEL0 to 7 the addresses 0x186 to 0x18d.
    let selectors = skylake().selectors;
    assert_eq!(selectors.of(7).address(), Some(0x18d));
    // The second would be IA32_DS_AREA, which makes the CPU write to memory.
    for counter in [8, 0x600 - 0x186, u32::MAX] {
        assert_eq!(selectors.of(counter).address(), None);
        assert_eq!(selectors.of(counter).of(0).address(), None);
    }
    assert_eq!(selectors.of(7).of(1).address(), None);
}
