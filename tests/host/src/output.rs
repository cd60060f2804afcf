// SPDX-License-Identifier: GPL-2.0

use crate::{
    abi::{
        columns::{Columns, SlotSet},
        core_name::CoreName,
        core_report::{CoreRow, CoreTable},
        flaw::Flaw,
        mode::Mode,
        report::{RunState, Totals},
        sheet::Sheet,
        tally::{ByKind, Tally},
        text::{Comm, Decimal, Escaped, Percent},
    },
    events, for_all,
};
use proptest::{collection::vec, prelude::*};

#[test]
fn numbers_print_as_the_standard_library_prints_them() {
    struct Cell(u64);
    impl std::fmt::Display for Cell {
        fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            Sheet::fill(f, |sheet| (0..60).try_for_each(|_| sheet.cell(self.0, 9)))
        }
    }
    let same = |number: u64| {
        assert_eq!(format!("{:>9}", Decimal(number)), format!("{number:>9}"));
        assert_eq!(Cell(number).to_string(), format!(" {number:>9}").repeat(60));
    };
    (0..20)
        .flat_map(|exponent| [0, 1].map(|less| 10u64.pow(exponent) - less))
        .for_each(same);
    same(u64::MAX);
    for_all((any::<u64>(), 0..64), |(number, shift)| {
        same(number >> shift)
    });
}

#[test]
fn a_percentage_is_the_quotient_rounded_down() {
    assert_eq!(
        [Percent(0, 0), Percent(7, 7)].map(|it| it.to_string()),
        ["   0.00", " 100.00"]
    );
    for_all(
        (any::<u64>(), 1..u64::MAX, 0..64),
        |(part, whole, shift)| {
            let part = (part >> shift) % whole;
            let share = u128::from(part) * 10_000 / u128::from(whole);
            assert_eq!(
                Percent(part, whole).to_string(),
                format!("{:7.2}", share as f64 / 100.0)
            );
        },
    );
}

fn unescape(mut text: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    while !text.is_empty() {
        let (byte, length) = match text.as_bytes() {
            [b'\\', b'x', ..] => (u8::from_str_radix(&text[2..4], 16).unwrap(), 4),
            [b'\\', ..] => (b'\\', 2),
            other => (other[0], 1),
        };
        bytes.push(byte);
        text = &text[length..];
    }
    bytes
}

#[test]
fn any_name_is_printable_and_can_be_recovered() {
    let byte = prop_oneof![any::<u8>(), Just(b' '), Just(b'\\'), Just(b'x')];
    for_all(vec(byte, 0..16), |name| {
        let text = Escaped(&name).to_string();
        assert!(text.bytes().all(|byte| (b' '..=b'~').contains(&byte)));
        assert_eq!(unescape(text.trim()), name);
    });
}

fn totals() -> Totals<Box<Columns>> {
    Totals {
        pid: 1234,
        comm: Comm(*b"gzip\0old\0\0\0\0\0\0\0\0"),
        state: RunState::Exited,
        mode: Mode::Raw,
        flaw: None,
        columns: Box::new(Columns {
            events: events("cycles,instructions:u"),
            slots: [3, 1, 0, 0, 0, 0, 0, 0],
            splits_interrupts: false,
        }),
        tally: Tally::of(&[9, 412_007, 9, 700_123, 9, 9, 9, 9, 0, 12, 1]),
        threads: 1,
        children: 0,
        throttled: None,
        unproven: SlotSet::default(),
        stopped: 0,
        usage: None,
    }
}

#[test]
fn totals_are_one_key_and_value_a_line() {
    assert_eq!(
        totals().to_string(),
        "pid 1234\ncomm gzip\nstate exited\nmode raw\nvalid yes\ncycles 700123\n\
         instructions:u 412007\nthreads 1\nchildren 0\nswitches 12\nmigrations 1\noverflows 0\n"
    );
}

#[test]
fn valid_no_is_followed_by_its_reason() {
    let flawed = Totals {
        flaw: Some(Flaw::Evicted(2)),
        ..totals()
    };
    assert!(flawed
        .to_string()
        .contains("\nvalid no\nreason perf took a pinned counter off CPU 2\n"));
    assert!(!format!("{flawed:#}").contains('\n'));
}

#[test]
fn only_a_total_of_zero_is_shown_as_unproven() {
    let mut totals = totals();
    totals.unproven = SlotSet(0b1010);
    assert!(!totals.to_string().contains("unproven"));
    totals.tally.0[1] = 0;
    assert!(totals.to_string().ends_with("\nunproven instructions:u\n"));
}

#[test]
fn a_kind_of_core_that_lacks_an_event_shows_a_dash_and_not_zero() {
    let row = |name, counted| {
        let (name, counted) = (CoreName::of(name), SlotSet(counted));
        Some(CoreRow { name, counted })
    };
    let mut table = CoreTable {
        columns: totals().columns,
        flaw: None,
        rows: Default::default(),
        counts: ByKind::default(),
    };
    (table.rows[0], table.rows[1]) = (row("cpu_core", 0b1010), row("cpu_atom", 0b1000));
    (table.counts.0[0][3], table.counts.0[1][3]) = (70, 30);
    let text = table.to_string();
    assert_eq!(
        text.split_whitespace().collect::<Vec<_>>().join(" "),
        "valid cycles instructions:u kind yes 70 0 cpu_core yes 30 - cpu_atom"
    );
}
