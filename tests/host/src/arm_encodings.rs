// SPDX-License-Identifier: GPL-2.0

//! The expected values here are written out from Arm's manuals and from Linux's drivers.

use crate::{
    abi::refusal::Refusal,
    encoding,
    pmu::arch::arm::monitors::{self, Monitors, Version},
};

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
    assert_eq!(a72.encode(encoding("cycles"), 0), Ok(0x0800_0011));
    assert_eq!(a72.encode(encoding("instructions:u"), 0), Ok(0x8000_0008));
    assert_eq!(a72.encode(encoding("cache-misses:k"), 0), Ok(0x4800_0003));
    for text in ["branches", "r6", "r1e"] {
        assert_eq!(
            a72.encode(encoding(text), 2),
            Err(Refusal::Unsupported(encoding(text), 2))
        );
    }
    assert_eq!(
        a72.encode(encoding("r4004"), 0),
        Err(Refusal::ReservedBits(encoding("r4004"), 0))
    );
    let n1 = core(
        Version::of_aarch64(0x400),
        0x413f_d0c1,
        Some([1 << 36, 1 << 1]),
    );
    assert_eq!(n1.encode(encoding("branches:u"), 0), Ok(0x8000_0021));
    assert!(n1.encode(encoding("r4004"), 0).is_ok() && n1.encode(encoding("r4005"), 0).is_err());
    assert_eq!([0, 0xf00].map(Version::of_aarch64), [None, None]);
    // The Neoverse V1 has PMUv3p4, and the V2 has PMUv3p5.
    let is_long = |dfr0| core(Version::of_aarch64(dfr0), 0, None).has_long_counters();
    assert_eq!([0x500, 0x600, 0x900].map(is_long), [false, true, true]);
}

#[test]
fn the_cycle_counter_takes_only_cycles_and_not_on_a_shared_core() {
    let mut a72 = core(Some(Version::V3), 0x410f_d083, None);
    assert_eq!(a72.able_counters(encoding("cycles:u")), 0x8000_003f);
    assert_eq!(a72.able_counters(encoding("instructions")), 0x3f);
    a72.shares_cycles = true;
    assert_eq!(a72.able_counters(encoding("cycles")), 0x3f);
    // perf's driver avoids PMCCNTR on NVIDIA's Olympus.
    let olympus = core(Some(Version::V3p1), 0x4e0f_0100, None);
    assert_eq!(olympus.able_counters(encoding("cycles")), 0x3f);
}

#[test]
fn armv7_cores_have_their_own_codes() {
    let a9 = core(
        Version::of_aarch32(0x0001_0444, 0x413f_c090),
        0x413f_c090,
        None,
    );
    assert_eq!(a9.encode(encoding("instructions"), 0), Ok(0x68));
    assert_eq!(
        a9.encode(encoding("cycles:k"), 0),
        Err(Refusal::NoFilter(encoding("cycles:k"), 0))
    );
    let a15 = core(
        Version::of_aarch32(0x0201_0555, 0x412f_c0f1),
        0x412f_c0f1,
        None,
    );
    assert_eq!(a15.encode(encoding("branches:u"), 0), Ok(0x8000_0076));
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
fn generic_events_have_perfs_codes_or_are_left_to_perf() {
    let a53 = core(Some(Version::V3), 0x410f_d034, Some([0x7fff_ffff, 0]));
    for (text, code) in [
        ("L1-dcache-load-misses", 0x03),
        ("L1-icache-loads", 0x14),
        ("iTLB-load-misses", 0x02),
        ("bus-cycles", 0x1d),
    ] {
        assert_eq!(
            a53.encode(encoding(text), 0),
            Ok(0x0800_0000 | code),
            "{text}"
        );
    }
    // The Cortex-A53 has a code of its own for prefetches, and no core has reference cycles.
    let [prefetches, reference] = ["L1-dcache-prefetch-misses", "ref-cycles"].map(encoding);
    assert_eq!(
        a53.encode(prefetches, 0),
        Err(Refusal::NeedsPerf(prefetches))
    );
    assert_eq!(
        a53.vet(reference, 0),
        Err(Refusal::Unsupported(reference, 0))
    );
}

#[test]
fn a_32_bit_kernel_on_armv8_is_told_the_initcall_of_the_pmuv3_driver() {
    let initcall = |dfr0, midr| core(Version::of_aarch32(dfr0, midr), midr, None).driver_initcall();
    assert_eq!(initcall(0x0301_0066, 0x410f_d034), "armv8_pmu_driver_init");
    assert_eq!(initcall(0x0201_0555, 0x412f_c0f1), "armv7_pmu_driver_init");
}

#[test]
fn only_the_cortex_a9_is_excused_a_missing_overflow_flag() {
    let is_excused = |midr| core(Some(Version::V1), midr, None).can_miss_overflow_flags();
    // The i.MX6 has r2p10.
    assert!(is_excused(0x412f_c09a) && !is_excused(0x413f_c082));
}
