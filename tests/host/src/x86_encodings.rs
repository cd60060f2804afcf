// SPDX-License-Identifier: GPL-2.0

//! The expected values here are written out from the vendors' manuals and from Linux's drivers.

use crate::{
    abi::{
        core_name::CoreName,
        refusal::Refusal,
        register::{Decoded, RegisterName},
    },
    encoding,
    pmu::arch::x86::{amd, intel, perfmon::Perfmon},
};

/// EAX of CPUID's leaf 1.
const SKYLAKE: u32 = 0x5_06e3;
/// Leaf 0xA for version 4, with four general and three fixed counters of 48 bits.
const FOUR_AND_THREE: [u32; 4] = [0x0730_0404, 0, 0, 0x603];

fn intel(signature: u32, pmu: [u32; 4], features: u32) -> Option<Perfmon> {
    let has_full_width_writes = signature == SKYLAKE;
    let cpuid = intel::Cpuid {
        signature,
        pmu,
        features,
        core: 0,
    };
    intel::perfmon(&cpuid, u64::from(has_full_width_writes) << 13)
}

fn skylake() -> Perfmon {
    intel(SKYLAKE, FOUR_AND_THREE, 0).unwrap()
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
        assert_eq!(skylake().encode(encoding(text), 0), Ok(selector), "{text}");
    }
    let extended = encoding("cpu/event=0x48f/");
    assert_eq!(
        skylake().encode(extended, 3),
        Err(Refusal::ReservedBits(extended, 3))
    );
}

#[test]
fn intel_is_described_by_its_feature_bits() {
    let core_duo = intel(0x6e8, [0x0728_0201, 0, 0, 0], 0).unwrap();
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
    let future = intel(0x40_0f00, [0x0d38_0c63, 0, 0, 0], 0).unwrap();
    assert_eq!((future.version, future.counters, future.bits), (99, 8, 56));
    assert_eq!(future.able_counters(encoding("cycles")), 0xff);
    assert!(intel(SKYLAKE, [0; 4], 0).is_none());
}

#[test]
fn an_event_that_cpuid_rules_out_is_refused() {
    let misses = encoding("branch-misses");
    for (eax, ebx) in [(0x0730_0403, 1 << 6), (0x0630_0403, 0)] {
        let perfmon = intel(SKYLAKE, [eax, ebx, 0, 0], 0).unwrap();
        assert_eq!(
            perfmon.encode(misses, 1),
            Err(Refusal::Unsupported(misses, 1))
        );
        assert!(perfmon.encode(encoding("branches"), 1).is_ok());
    }
}

fn is_left_to_perf(perfmon: Perfmon, text: &str) -> bool {
    perfmon.encode(encoding(text), 0) == Err(Refusal::NeedsPerf(encoding(text)))
}

/// The codes are from the constraint and extra-register tables of Linux's Intel driver.
#[test]
fn events_with_rules_of_their_own_are_left_to_perf() {
    for (signature, special, plain) in [
        (
            SKYLAKE,
            "r1b7 r1bb r1c0:u r1cd r1c6 r100 r400",
            "rc0 r3f24 r20d1 r10e",
        ),
        // Sandy Bridge, whose memory events corrupt the sibling thread's counter.
        (0x2_06a7, "r81d0 r1d1 r2d2 r1d3 r148", "r10e"),
        // Sapphire Rapids.
        (
            0x8_06f8,
            "r1ce r40ad r4c2 r5d0 r12a r12b r8000",
            "r1ae r20d1",
        ),
        // Lunar Lake and a later family, for which no list is kept.
        (0xb_06d1, "r1ae r20d1", "rc0 branch-misses"),
        (0x30_0f00, "r1ae", "r3c"),
        // Events whose encoding only perf has.
        (
            SKYLAKE,
            "LLC-loads stalled-cycles-frontend cpu/event=0xe,config1=1/",
            "bus-cycles",
        ),
        // AnyThread, EQ and UMASK2, which only some models have.
        (SKYLAKE, "r20003c r100000010e r1000000010e", "r180010e"),
    ] {
        let perfmon = intel(signature, FOUR_AND_THREE, 0).unwrap();
        for text in special.split(' ') {
            assert!(is_left_to_perf(perfmon, text), "{signature:#x} {text}");
            assert_eq!(perfmon.vet(encoding(text), 0), Ok(()));
        }
        for text in plain.split(' ') {
            assert!(
                perfmon.encode(encoding(text), 0).is_ok(),
                "{signature:#x} {text}"
            );
        }
    }
    // From Ice Lake on, CPUID says that AnyThread is gone.
    let ice_lake = intel(0x7_06e5, [0x0830_0805, 0, 0xf, 0x8604], 0).unwrap();
    let any = encoding("r20003c");
    assert_eq!(ice_lake.vet(any, 0), Err(Refusal::ReservedBits(any, 0)));
    let zen2 = amd(0x83_0f10, 1 << 23, (0, 0));
    assert!(is_left_to_perf(zen2, "rff03") && !is_left_to_perf(zen2, "cpu/event=0x103/"));
}

/// The masks are as in IA32_PERF_GLOBAL_CTRL, where the fixed counters start at bit 32.
#[test]
fn each_fixed_counter_takes_its_own_event_and_reference_cycles_take_no_other() {
    for (text, counters) in [
        ("instructions:u", 0x1_0000_000f),
        ("r3c", 0x2_0000_000f),
        ("ref-cycles", 0x4_0000_0000),
        ("r300", 0x4_0000_0000),
        ("branches", 0xf),
    ] {
        assert_eq!(skylake().able_counters(encoding(text)), counters, "{text}");
    }
}

#[test]
fn the_fourth_counter_is_the_microcodes_until_transactions_always_abort() {
    for (features, counters) in [(1 << 13, 0x7), (1 << 13 | 1 << 11, 0xf), (0, 0xf)] {
        let perfmon = intel(SKYLAKE, FOUR_AND_THREE, features).unwrap();
        assert_eq!(perfmon.able_counters(encoding("branches")), counters);
    }
}

#[test]
fn a_hybrid_cpus_cores_have_the_names_of_perfs_pmus() {
    for (signature, features, core, name) in [
        (0x9_0672, 1 << 15, 0x4000_0001, Some("cpu_core")),
        // An i5-12400 has no small cores, and so no hybrid bit.
        (0x9_0675, 0, 0, Some("cpu_core")),
        (0x9_0672, 1 << 15, 0x2000_0001, Some("cpu_atom")),
        // Meteor Lake and Arrow Lake H both have Crestmont cores.
        (0xa_06a4, 1 << 15, 0x2000_0002, Some("cpu_atom")),
        (0xc_0652, 1 << 15, 0x2000_0002, Some("cpu_lowpower")),
        (0xc_0652, 1 << 15, 0x2000_0003, Some("cpu_atom")),
        // Alder Lake N has small cores only, and a hypervisor may hide the cores' types.
        (0xb_06e0, 0, 0x2000_0001, None),
        (0xa_06a4, 1 << 15, 0, None),
    ] {
        let cpuid = intel::Cpuid {
            signature,
            features,
            core,
            ..Default::default()
        };
        assert_eq!(
            cpuid.hybrid_name(),
            name.map(CoreName::of),
            "{signature:#x} {core:#x}"
        );
    }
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
    assert_eq!(zen4.encode(encoding("cycles:u"), 0), Ok(0x11_0076));
    assert_eq!(
        zen4.encode(encoding("cpu/event=0x28f,umask=3/"), 0),
        Ok(0x2_0013_038f)
    );
    assert_eq!(zen2.encode(encoding("cache-misses"), 0), Ok(0x13_0964));
    assert_eq!(k10.encode(encoding("cache-misses"), 0), Ok(0x13_077e));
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
