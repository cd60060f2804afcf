// SPDX-License-Identifier: GPL-2.0

use crate::{
    abi::{
        columns::{Columns, SlotSet},
        core_name::CoreName,
        flaw::Flaw,
        mode::Mode,
        report::{RunState, Summary, Totals},
        table_writer::TableWriter,
        tables::{write_table, KindLine, ProgramLine, Table},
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
            TableWriter::buffer(f, |out| (0..60).try_for_each(|_| out.cell(self.0, 9)))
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

const SUMMARY: Summary = Summary {
    pid: 1234,
    comm: Comm(*b"gzip\0old\0\0\0\0\0\0\0\0"),
    state: RunState::Exited,
    mode: Mode::Raw,
    flaw: None,
    threads: 1,
    children: 0,
    throttled: None,
    unproven: SlotSet(0),
    stopped: 0,
    peak_memory: 0,
    is_meddled: false,
};
/// Two events, the switches, migrations and overflows, and the usage.
const COUNTS: [u64; 9] = [700_123, 412_007, 12, 1, 0, 5_000, 30, 2, 800];

fn columns() -> Columns {
    Columns {
        events: events("cycles,instructions:u"),
        slots: [3, 1, 0, 0, 0, 0, 0, 0],
        ..Columns::EMPTY
    }
}

fn totals(summary: &Summary, counts: &[u64]) -> String {
    Totals {
        summary,
        columns: &columns(),
        counts,
    }
    .to_string()
}

/// The words of a table, with a bar at the end of each line.
fn table(columns: &Columns, write: impl FnOnce(&mut Table<'_, '_>) -> std::fmt::Result) -> String {
    let mut text = String::new();
    write_table(&mut text, columns, true, write).unwrap();
    text.replace('\n', " | ")
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn totals_are_one_key_and_value_a_line() {
    assert_eq!(
        totals(&SUMMARY, &COUNTS),
        "pid 1234\ncomm gzip\nstate exited\nmode raw\nvalid yes\ncycles 700123\n\
         instructions:u 412007\nthreads 1\nchildren 0\nswitches 12\nmigrations 1\noverflows 0\n"
    );
}

#[test]
fn valid_no_is_followed_by_its_reason() {
    let summary = &Summary {
        flaw: Some(Flaw::Evicted(2)),
        ..SUMMARY
    };
    assert!(totals(summary, &COUNTS)
        .contains("\nvalid no\nreason perf took a pinned counter off CPU 2\n"));
    let for_the_log = Totals {
        summary,
        columns: &columns(),
        counts: &COUNTS,
    };
    assert!(!format!("{for_the_log:#}").contains('\n'));
}

#[test]
fn only_a_total_of_zero_is_shown_as_unproven() {
    let (summary, mut counts) = (
        Summary {
            unproven: SlotSet(0b1010),
            ..SUMMARY
        },
        COUNTS,
    );
    assert!(!totals(&summary, &counts).contains("unproven"));
    counts[1] = 0;
    assert!(totals(&summary, &counts).ends_with("\nunproven instructions:u\n"));
}

#[test]
fn a_kind_of_core_that_lacks_an_event_shows_a_dash_and_not_zero() {
    let kind = |name, counted| KindLine {
        name: CoreName::of(name),
        counted: SlotSet(counted),
    };
    let (big, small) = (kind("cpu_core", 0b1010), kind("cpu_atom", 0b1000));
    let rows = [(&big, &[70, 0][..]), (&small, &[30, 0][..])];
    assert_eq!(
        table(&columns(), |table| table.kinds(rows.into_iter())),
        "valid cycles instructions:u kind | yes 70 0 cpu_core | yes 30 - cpu_atom |"
    );
}

#[test]
fn a_wait_that_the_kernel_does_not_keep_is_not_shown_as_zero() {
    for (knows_wait, cell, key) in [(true, "800", "wait 800\n"), (false, "-", "")] {
        let columns = &Columns {
            has_details: true,
            knows_wait,
            ..columns()
        };
        let text = Totals {
            summary: &SUMMARY,
            columns,
            counts: &COUNTS,
        }
        .to_string();
        assert!(text.ends_with(&format!(
            "clock 5000\npage-faults 30\nmajor-faults 2\n{key}peak-memory 0\n"
        )));
        let none = std::iter::empty::<(&ProgramLine, &[u64])>();
        let text = table(columns, |table| table.programs(none, None, None, &COUNTS));
        assert!(text.contains("clock page-faults major-faults wait program |"));
        assert!(text.ends_with(&format!(" 5000 30 2 {cell} - |")));
    }
}

#[test]
fn a_name_ends_at_its_first_nul_and_sorts_as_its_bytes_do() {
    use crate::abi::text::Comm;
    let name = || {
        proptest::array::uniform16(proptest::sample::select(
            &[0, 1, b'a', b'b', 0x80, 0x81, 0xff][..],
        ))
    };
    crate::for_all((name(), name()), |(one, other)| {
        let text = one.split(|&byte| byte == 0).next().unwrap();
        let padded = Comm(one).zero_padded().0;
        assert!(padded.starts_with(text) && padded[text.len()..].iter().all(|&byte| byte == 0));
        assert_eq!(Comm(one).cmp(&Comm(other)), one.cmp(&other));
    });
}
