// SPDX-License-Identifier: GPL-2.0

//! The register model, driven with the numbers that the manuals print.

use super::*;

const PMC0: u32 = 0xc1;
const A_PMC0: u32 = 0x4c1;
const PERFEVTSEL0: u32 = 0x186;
const FIXED_CTR0: u32 = 0x309;
const FIXED_CTR_CTRL: u32 = 0x38d;
const GLOBAL_STATUS: u32 = 0x38e;
const GLOBAL_CTRL: u32 = 0x38f;
const GLOBAL_STATUS_RESET: u32 = 0x390;
const TSX_FORCE_ABORT: u32 = 0x10f;
const OFFCORE_RSP_0: u32 = 0x1a6;
const PERF_METRICS: u32 = 0x329;
const HOST_TAKES_ALL: u32 = 0x4b56_4dff;
const PERF_CTL0: u32 = 0xc001_0200;
const PERF_CTR0: u32 = 0xc001_0201;

fn pmu_of(name: &str, cpu: usize) -> Pmu {
    Pmu::new(MODELS.iter().find(|it| it.name == name).unwrap(), cpu)
}

fn pmu(name: &str, writes: &[(u32, u64)]) -> Pmu {
    let mut pmu = pmu_of(name, 0);
    for &(msr, value) in writes {
        assert!(pmu.owns(msr));
        pmu.wrmsr(msr, value).unwrap();
    }
    pmu
}

fn run(pmu: &mut Pmu, user: u64, kernel: u64) {
    pmu.retire(Retired {
        instructions: ByRing { user, kernel },
        branches: ByRing::default(),
    });
}

/// Counter 0 after 100 instructions in user mode and 7 in the kernel.
fn counted(name: &str, msr: u32, selector: u64) -> u64 {
    let mut pmu = pmu(name, &[(msr, selector)]);
    run(&mut pmu, 100, 7);
    pmu.rdpmc(0).unwrap()
}

#[test]
fn cpuid_describes_each_model() {
    let leaf = |name, leaf| pmu(name, &[]).cpuid(leaf, 0);
    assert_eq!(leaf("intel-v1", 0xa), Some([0x0728_0201, 0, 0, 0]));
    assert_eq!(leaf("intel-v2", 0xa), Some([0x0728_0202, 0, 0, 0x503]));
    assert_eq!(leaf("intel-v4", 0xa), Some([0x0730_0404, 0, 0, 0x603]));
    assert_eq!(leaf("intel-v6", 0xa), Some([0x0730_0806, 0, 7, 0x8603]));
    assert_eq!(leaf("intel-v4", 1), Some([0, 0, 0x8000, 0]));
    assert_eq!(leaf("intel-v2", 1), None);
    assert_eq!(leaf("amd-legacy", 0x8000_0001), None);
    assert_eq!(leaf("amd-core", 0x8000_0001), Some([0, 0, 0x80_0000, 0]));
    assert_eq!(leaf("amd-core", 0x8000_0022), None);
    assert_eq!(leaf("amd-v2", 0x8000_0022), Some([1, 6, 0, 0]));
}

#[test]
fn a_counter_counts_in_the_rings_selected() {
    for (name, msr) in [("intel-v4", PERFEVTSEL0), ("amd-core", PERF_CTL0)] {
        assert_eq!(counted(name, msr, 0x41_00c0), 100);
        assert_eq!(counted(name, msr, 0x42_00c0), 7);
        assert_eq!(counted(name, msr, 0x43_00c0), 107);
        assert_eq!(counted(name, msr, 0x40_00c0), 0);
        assert_eq!(counted(name, msr, 0x03_00c0), 0);
    }
}

#[test]
fn an_instruction_is_two_cycles() {
    assert_eq!(counted("intel-v4", PERFEVTSEL0, 0x43_003c), 214);
    assert_eq!(counted("amd-core", PERF_CTL0, 0x43_0076), 214);
}

#[test]
fn other_events_are_accepted_and_count_nothing() {
    for selector in [0x43_3f24, 0x43_0076, 0x43_01c0, 0x47_00c0, 0x01c3_00c0] {
        assert_eq!(counted("intel-v4", PERFEVTSEL0, selector), 0);
    }
    for selector in [0x43_003c, 0x1_0043_00c0, 0x100_0043_00c0] {
        assert_eq!(counted("amd-core", PERF_CTL0, selector), 0);
    }
    assert_eq!(counted("amd-core", PERF_CTL0, 0x200_0043_00c0), 107);
}

#[test]
fn fixed_counters_need_their_global_bits() {
    let mut pmu = pmu("intel-v4", &[(FIXED_CTR_CTRL, 0x312)]);
    run(&mut pmu, 5, 5);
    pmu.wrmsr(GLOBAL_CTRL, 0x7_0000_0000).unwrap();
    run(&mut pmu, 100, 7);
    let counts = [0, 1, 2].map(|index| pmu.rdpmc(0x4000_0000 + index));
    assert_eq!(counts, [Ok(100), Ok(14), Ok(321)]);
}

#[test]
fn the_global_control_stops_a_general_counter() {
    for (name, selector, control) in [
        ("intel-v2", PERFEVTSEL0, GLOBAL_CTRL),
        ("amd-v2", PERF_CTL0, 0xc000_0301),
    ] {
        let mut pmu = pmu(name, &[(selector, 0x43_00c0), (control, 2)]);
        run(&mut pmu, 100, 7);
        assert_eq!(pmu.rdpmc(0), Ok(0));
    }
}

#[test]
fn a_legacy_write_extends_bit_31() {
    let written = |name, value| pmu(name, &[(PMC0, value)]).rdmsr(PMC0);
    assert_eq!(written("intel-v2", 0x8000_0000), Ok(0xff_8000_0000));
    assert_eq!(written("intel-v4", 0xffff_fc19), Ok(0xffff_ffff_fc19));
    assert_eq!(written("intel-v4", 0x12_7fff_ffff), Ok(0x7fff_ffff));
}

#[test]
fn a_full_width_write_is_taken_as_it_is() {
    assert_eq!(
        pmu("intel-v4", &[(A_PMC0, 0x12_8000_0000)]).rdmsr(PMC0),
        Ok(0x12_8000_0000)
    );
    assert_eq!(
        pmu("amd-core", &[(PERF_CTR0, u64::MAX)]).rdpmc(0),
        Ok(0xffff_ffff_ffff)
    );
}

#[test]
fn a_counter_wraps_at_its_width_and_interrupts_once() {
    for name in ["intel-v2", "intel-v4", "intel-narrow"] {
        let mut pmu = pmu(name, &[(PMC0, -999i64 as u64), (PERFEVTSEL0, 0x53_003c)]);
        assert_eq!(pmu.quiet_instructions(), 500);
        run(&mut pmu, 499, 0);
        assert!(!pmu.take_interrupt());
        run(&mut pmu, 0, 1);
        assert!(pmu.take_interrupt() && !pmu.take_interrupt());
        assert_eq!((pmu.rdpmc(0), pmu.rdmsr(GLOBAL_STATUS)), (Ok(1), Ok(1)));
        pmu.wrmsr(GLOBAL_STATUS_RESET, 1).unwrap();
        assert_eq!(pmu.rdmsr(GLOBAL_STATUS), Ok(0));
    }
}

#[test]
fn an_overflow_without_the_interrupt_bit_only_sets_the_status() {
    let mut pmu = pmu(
        "amd-v2",
        &[(PERF_CTR0 + 2, u64::MAX), (PERF_CTL0 + 2, 0x43_00c0)],
    );
    run(&mut pmu, 1, 0);
    assert!(!pmu.take_interrupt());
    assert_eq!(pmu.rdmsr(0xc000_0300), Ok(2));
    pmu.wrmsr(0xc000_0302, u64::MAX).unwrap();
    assert_eq!(pmu.rdmsr(0xc000_0300), Ok(0));
}

#[test]
fn only_intel_masks_lvtpc() {
    assert!(pmu("intel-v1", &[]).masks_lvtpc() && !pmu("amd-v2", &[]).masks_lvtpc());
}

fn just_overflowed() -> Pmu {
    let mut pmu = pmu(
        "amd-late-nmi",
        &[(PERF_CTR0, u64::MAX), (PERF_CTL0, 0x53_00c0)],
    );
    run(&mut pmu, 1, 0);
    pmu
}

#[test]
fn a_late_interrupt_arrives_after_the_counter_was_stopped() {
    let mut pmu = just_overflowed();
    pmu.wrmsr(PERF_CTL0, 0).unwrap();
    run(&mut pmu, 0, 999);
    assert!(!pmu.take_interrupt());
    assert_eq!(pmu.quiet_instructions(), 1);
    run(&mut pmu, 1, 0);
    assert!(pmu.take_interrupt());
}

#[test]
fn a_late_interrupt_wakes_a_halted_cpu() {
    let mut pmu = just_overflowed();
    pmu.halt();
    assert!(pmu.take_interrupt());
    pmu.halt();
    assert!(!pmu.take_interrupt());
}

#[test]
fn reserved_bits_and_read_only_registers_fault_and_stay_as_they_were() {
    for (name, msr, bit) in [
        ("intel-v2", PERFEVTSEL0, 21),
        ("intel-v4", PERFEVTSEL0, 32),
        ("intel-v4", A_PMC0, 48),
        ("intel-narrow", A_PMC0, 32),
        ("intel-v2", FIXED_CTR0, 40),
        ("intel-v4", FIXED_CTR_CTRL, 12),
        ("intel-v4", GLOBAL_CTRL, 4),
        ("intel-v4", GLOBAL_STATUS, 0),
        ("intel-v4", GLOBAL_STATUS_RESET, 35),
        ("intel-skylake", OFFCORE_RSP_0, 12),
        ("intel-skylake", TSX_FORCE_ABORT, 1),
        ("intel-skylake", GLOBAL_CTRL, 48),
        ("intel-kvm", HOST_TAKES_ALL, 1),
        ("amd-core", PERF_CTL0, 19),
        ("amd-core", PERF_CTL0, 36),
        ("amd-v2", 0xc000_0301, 6),
    ] {
        let mut pmu = pmu(name, &[]);
        let before = pmu.rdmsr(msr).unwrap();
        assert_eq!(pmu.wrmsr(msr, 1 << bit), Err(Fault), "{name} {msr:#x}");
        assert_eq!(pmu.rdmsr(msr), Ok(before));
    }
}

#[test]
fn what_a_model_lacks_faults() {
    for (name, msr, index) in [
        ("intel-v1", GLOBAL_CTRL, 0x4000_0000),
        ("intel-v2", A_PMC0, 2),
        ("intel-v4", PERFEVTSEL0 + 4, 4),
        ("intel-v4", 0x1900, 0x4000_0003),
        ("intel-v4", PERF_CTL0, 0x2000_0000),
        ("intel-skylake", PERF_METRICS, 0x2000_0000),
        ("intel-sapphire-rapids", TSX_FORCE_ABORT, 8),
        ("amd-legacy", PERF_CTL0, 4),
        ("amd-core", 0xc000_0301, 6),
        ("amd-v2", PERF_CTL0 + 12, 0x4000_0000),
    ] {
        let mut pmu = pmu(name, &[]);
        assert!(pmu.owns(msr));
        assert_eq!(pmu.rdmsr(msr), Err(Fault), "{name} {msr:#x}");
        assert_eq!(pmu.wrmsr(msr, 0), Err(Fault), "{name} {msr:#x}");
        assert_eq!(pmu.rdpmc(index), Err(Fault), "{name} {index:#x}");
    }
}

#[test]
fn aliases_reach_the_same_registers() {
    let intel = pmu(
        "intel-v6",
        &[(0x1904, 1 << 40), (0x1905, 0xc0), (0x1988, 9)],
    );
    let read = [PMC0 + 1, PERFEVTSEL0 + 1, FIXED_CTR0 + 2].map(|msr| intel.rdmsr(msr));
    assert_eq!(read, [Ok(1 << 40), Ok(0xc0), Ok(9)]);
    let amd = pmu("amd-core", &[(0xc001_0003, 0x76), (0xc001_0007, 9)]);
    assert_eq!(
        [PERF_CTL0 + 6, PERF_CTR0 + 6].map(|msr| amd.rdmsr(msr)),
        [Ok(0x76), Ok(9)]
    );
}

#[test]
fn the_in_use_register_follows_the_selectors() {
    let pmu = pmu(
        "intel-v4",
        &[(PERFEVTSEL0 + 2, 0x3c), (FIXED_CTR_CTRL, 0xb0)],
    );
    assert_eq!(pmu.rdmsr(0x392), Ok(0x8000_0002_0000_0004));
}

#[test]
fn odd_hybrid_cpus_have_two_counters() {
    let (even, odd) = (pmu_of("intel-hybrid", 2), pmu_of("intel-hybrid", 3));
    assert_eq!(even.cpuid(0xa, 0).unwrap()[0], 0x0730_0404);
    assert_eq!(odd.cpuid(0xa, 0).unwrap()[0], 0x0730_0204);
    assert_eq!(
        (even.rdmsr(PMC0 + 2), odd.rdmsr(PMC0 + 2)),
        (Ok(0), Err(Fault))
    );
}

#[test]
fn defective_models_advertise_a_pmu_that_does_not_work() {
    let mut zeros = pmu("intel-zeros", &[(PERFEVTSEL0, 0x43_00c0), (PMC0, 5)]);
    run(&mut zeros, 100, 7);
    assert_eq!(
        [zeros.rdmsr(PERFEVTSEL0), zeros.rdmsr(PMC0), zeros.rdpmc(0)],
        [Ok(0); 3]
    );
    let faults = pmu("intel-faults", &[]);
    assert_eq!([faults.rdmsr(PMC0), faults.rdpmc(0)], [Err(Fault); 2]);
    assert!(zeros.cpuid(0xa, 0).is_some() && faults.cpuid(0xa, 0).is_some());
}

/// The first four general counters after 100 instructions, when each has the same selector.
fn first_four(pmu: &mut Pmu, selector: u64) -> [u64; 4] {
    for index in 0..4 {
        pmu.wrmsr(PMC0 + index, 0).unwrap();
        pmu.wrmsr(PERFEVTSEL0 + index, selector).unwrap();
    }
    run(pmu, 100, 0);
    [0, 1, 2, 3].map(|index| pmu.rdpmc(index).unwrap())
}

#[test]
fn a_tied_event_counts_on_its_own_counter_alone() {
    let mut skylake = pmu("intel-skylake", &[(TSX_FORCE_ABORT, 1)]);
    assert_eq!(first_four(&mut skylake, 0x43_01c0), [0, 500, 0, 0]);
    let [mut big, mut small] = [0, 1].map(|cpu| pmu_of("intel-alder-lake", cpu));
    assert_eq!(first_four(&mut big, 0x43_01ce), [500, 0, 0, 0]);
    assert_eq!(first_four(&mut small, 0x43_01ce), [0; 4]);
}

#[test]
fn skylakes_fourth_counter_is_wrong_until_transactions_are_forced_to_abort() {
    let mut pmu = pmu("intel-skylake", &[]);
    assert_eq!(first_four(&mut pmu, 0x43_00c0), [100, 100, 100, 1300]);
    pmu.wrmsr(TSX_FORCE_ABORT, 1).unwrap();
    assert_eq!(first_four(&mut pmu, 0x43_00c0), [100; 4]);
}

#[test]
fn an_off_core_event_counts_nothing_without_its_extra_register() {
    let mut pmu = pmu("intel-sapphire-rapids", &[]);
    assert_eq!(first_four(&mut pmu, 0x43_012a), [0; 4]);
    pmu.wrmsr(OFFCORE_RSP_0, 0x1_0003).unwrap();
    assert_eq!(first_four(&mut pmu, 0x43_012a), [300; 4]);
    assert_eq!(first_four(&mut pmu, 0x43_012b), [0; 4]);
}

#[test]
fn a_small_core_faults_on_the_counters_of_a_big_one() {
    let [mut big, mut small] = [0, 1].map(|cpu| pmu_of("intel-alder-lake", cpu));
    for (msr, value) in [(PMC0 + 6, 0), (FIXED_CTR0 + 3, 0), (GLOBAL_CTRL, 1 << 6)] {
        assert_eq!(big.wrmsr(msr, value), Ok(()));
        assert_eq!(small.wrmsr(msr, value), Err(Fault));
    }
}

#[test]
fn counters_stand_still_while_the_host_has_them() {
    let mut pmu = pmu(
        "intel-kvm",
        &[
            (PERFEVTSEL0, 0x43_003c),
            (FIXED_CTR_CTRL, 0x30),
            (GLOBAL_CTRL, 0x2_0000_0001),
        ],
    );
    for (taken, count) in [(0, 200), (1, 200), (0, 400)] {
        pmu.wrmsr(HOST_TAKES_ALL, taken).unwrap();
        run(&mut pmu, 100, 0);
        assert_eq!([pmu.rdpmc(0), pmu.rdpmc(0x4000_0001)], [Ok(count); 2]);
        assert_eq!(pmu.rdmsr(PERFEVTSEL0), Ok(0x43_003c));
    }
}

#[test]
fn a_hypervisor_adds_an_instruction_for_each_rdpmc() {
    // Instructions in the kernel, in user mode and on the dead counter, and then cycles.
    let selectors = [0x42_00c0, 0x41_00c0, 0x43_00c0, 0x43_003c];
    let writes: Vec<_> = (PERFEVTSEL0..).zip(selectors).collect();
    for (name, counts) in [("intel-kvm", [1, 0, 1, 0]), ("intel-v4", [0; 4])] {
        let mut pmu = pmu(name, &writes);
        assert_eq!(pmu.execute_rdpmc(0, Ring::Kernel), Ok(0));
        assert_eq!(
            [0, 1, 2, 3].map(|index| pmu.rdmsr(PMC0 + index)),
            counts.map(Ok)
        );
    }
}
