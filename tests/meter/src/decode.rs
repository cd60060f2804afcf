// SPDX-License-Identifier: GPL-2.0

//! Recognising the instructions that the meter cares about.

/// What an instruction is to the meter.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Plain,
    PmuRead,
    PmuWrite,
    /// A read or write of the model-specific register that ECX names.
    MsrRead,
    MsrWrite,
    /// The no-op with which `tests/workloads/cost.c` asks for the counts.
    Question,
}

pub fn x86(bytes: &[u8]) -> Kind {
    match bytes {
        [0x0f, 0x33] => Kind::PmuRead,
        [0x0f, 0x32] => Kind::MsrRead,
        [.., 0x0f, 0x30] if bytes.len() <= 3 && matches!(bytes[0], 0x0f | 0x3e) => Kind::MsrWrite,
        [0x0f, 0x1f, 0x80, b'P', b'M', b'C', b'?'] => Kind::Question,
        _ => Kind::Plain,
    }
}

/// Whether an MSR is one of Intel's counters, selectors or global PMU registers.
pub fn is_pmu_msr(address: u32) -> bool {
    matches!(address, 0xc1..=0xc8 | 0x186..=0x18d | 0x309..=0x30c | 0x38d..=0x392 | 0x4c1..=0x4c8)
}

pub fn arm64(bytes: &[u8]) -> Kind {
    let word = u32::from_le_bytes(bytes.try_into().unwrap_or_default());
    let (op1, crn, crm) = ((word >> 16) & 7, (word >> 12) & 15, (word >> 8) & 15);
    let is_pmu = matches!((op1, crn, crm), (0 | 3, 9, 12..=14) | (3, 14, 8..));
    match word >> 19 << 19 {
        0xd538_0000 if is_pmu => Kind::PmuRead,
        0xd518_0000 if is_pmu => Kind::PmuWrite,
        // movz xzr, #0x504d
        _ if word == 0xd28a_09bf => Kind::Question,
        _ => Kind::Plain,
    }
}

#[test]
fn pmu_registers_are_told_from_their_neighbours() {
    // As GNU as encodes them.
    for (word, kind) in [
        (0xd53b_9d00_u32, Kind::PmuRead), // mrs x0, pmccntr_el0
        (0xd53b_e8a1, Kind::PmuRead),     // mrs x1, pmevcntr5_el0
        (0xd51b_9c00, Kind::PmuWrite),    // msr pmcr_el0, x0
        (0xd518_9e22, Kind::PmuWrite),    // msr pmintenset_el1, x2
        (0xd53b_e040, Kind::Plain),       // mrs x0, cntvct_el0
        (0xd538_d080, Kind::Plain),       // mrs x0, tpidr_el1
    ] {
        assert_eq!(arm64(&word.to_le_bytes()), kind, "{word:x}");
    }
    assert_eq!(x86(&[0x3e, 0x0f, 0x30]), Kind::MsrWrite);
    assert_eq!(x86(&[0x04, 0x0f, 0x30]), Kind::Plain);
    assert!(is_pmu_msr(0x38f) && !is_pmu_msr(0xc000_0100));
}
