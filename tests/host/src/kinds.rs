// SPDX-License-Identifier: GPL-2.0

//! Kinds of core. No guest has cores with different MIDRs, so those are tested here.

use crate::{
    abi::{
        core_name::CoreName,
        limits::KINDS,
        refusal::Refusal,
        tally::ByKind,
        terms::{arm, x86},
    },
    encoding, events, for_all,
    pmu::kinds::{CoreKind, Kinds},
    sync::{live_tally::LiveTally, split::Split},
};
use proptest::collection::vec;

const A53: u32 = 0x410f_d030;
const A73: u32 = 0x410f_d090;

fn kinds(cores: &[(Option<&str>, u32)]) -> Kinds {
    let mut kinds = Kinds::default();
    for &(pmu, model) in cores {
        kinds.number_of(CoreKind::new(pmu.map(CoreName::of), model));
    }
    kinds
}

fn names(kinds: &Kinds) -> Vec<String> {
    kinds
        .iter()
        .map(|kind| kinds.name_of(kind).to_string())
        .collect()
}

#[test]
fn a_code_that_each_design_defines_for_itself_needs_a_kind() {
    let board = kinds(&[
        (Some("armv8_cortex_a53"), A53),
        (Some("armv8_cortex_a73"), A73),
    ]);
    let vet = |text| board.vet(&events(text)[0], arm::is_architectural);
    // 0xC2 is a prefetch's linefill on the Cortex-A53, and a read of a tag RAM on the Cortex-A73.
    assert_eq!(vet("rc2"), Err(Refusal::Ambiguous(encoding("rc2"))));
    for text in [
        "r11",
        "r4005",
        "branch-misses",
        "armv8_cortex_a53/rc2/",
        "midr_410fd090/rc2/",
    ] {
        assert_eq!(vet(text), Ok(()), "{text}");
    }
    let [absent, twice] = ["cpu_atom", "armv8_cortex_a53"].map(CoreName::of);
    assert_eq!(vet("cpu_atom/rc2/"), Err(Refusal::UnknownKind(absent)));
    assert_eq!(
        vet("armv8_cortex_a53/rc2/+midr_410fd030/rc3/"),
        Err(Refusal::BadPart(twice))
    );
}

#[test]
fn two_designs_behind_one_pmu_or_none_are_still_two_kinds() {
    for pmu in [Some("armv8_pmuv3"), None] {
        let board = kinds(&[(pmu, A53), (pmu, A73), (pmu, A53)]);
        assert_eq!(names(&board), ["midr_410fd030", "midr_410fd090"]);
        assert!(board
            .vet(&events("armv8_pmuv3/rc2/")[0], arm::is_architectural)
            .is_err());
    }
}

#[test]
fn each_kind_counts_its_own_part_or_nothing() {
    let laptop = kinds(&[
        (Some("cpu_core"), 0x4000_0001),
        (Some("cpu_atom"), 0x2000_0001),
    ]);
    let on_each = |text| {
        laptop.vet(&events(text)[0], x86::is_architectural)?;
        let kinds = laptop.iter();
        Ok(kinds
            .map(|kind| kind.encoding_of(&events(text)[0]))
            .collect::<Vec<_>>())
    };
    let [big, small] = ["r1ae:u", "re:u"].map(|text| Some(encoding(text)));
    assert_eq!(
        on_each("cpu_atom/re/+cpu_core/r1ae/u"),
        Ok(vec![big, small])
    );
    assert_eq!(on_each("cpu_atom/re/u"), Ok(vec![None, small]));
    assert_eq!(on_each("r20d1"), Err(Refusal::Ambiguous(encoding("r20d1"))));
}

#[test]
fn a_kind_past_the_limit_has_no_number() {
    let mut kinds = Kinds::default();
    let numbers: Vec<_> = (0..=KINDS as u32)
        .map(|model| kinds.number_of(CoreKind::new(None, model)))
        .collect();
    assert_eq!(numbers[KINDS - 1..], [Some(KINDS - 1), None]);
}

#[test]
fn a_split_equals_a_tally_for_each_kind() {
    for_all(vec((0..KINDS, 0..8usize, 0..u64::MAX), 0..40), |slices| {
        let (tally, split) = (LiveTally::default(), Split::default());
        let mut expected = ByKind::default().0;
        for (kind, slot, count) in slices {
            split.move_to(kind, &tally);
            tally.charge().add(slot, count);
            expected[kind][slot] = expected[kind][slot].wrapping_add(count);
            let mut counts = ByKind::default();
            split.read(&tally, None, &mut Default::default(), &mut counts);
            assert_eq!(counts.0, expected);
        }
    });
}
