// SPDX-License-Identifier: GPL-2.0

//! Parsers for the module's text files.

use crate::{
    abi::{core_name::CoreName, event::Event, tally::Interrupt},
    text,
};
use anyhow::{Context, Result};

/// The message for a file that lacks an expected key or column.
fn missing_key(key: &str) -> String {
    format!("the module gave no number for {key}; install a module and a command of one release")
}

/// The context switches, migrations, nanoseconds on a CPU, page faults and major faults of a row. Each
/// is `None` if the row lacks it.
pub type Usage = [Option<u64>; 5];

/// Makes a [`Usage`] from the value that `get` gives for each of its keys.
fn usage_from<'a>(get: impl Fn(&str) -> Option<&'a str>) -> Usage {
    let [clock, faults, major, _wait] = crate::abi::usage::USAGE_KEYS;
    ["switches", "migrations", clock, faults, major].map(|key| get(key)?.parse().ok())
}

/// The text of a file that has a key and a value on each line.
pub struct KeyValues(pub String);

impl KeyValues {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0
            .lines()
            .find_map(|line| line.strip_prefix(key)?.strip_prefix(' '))
    }

    pub fn number(&self, key: &str) -> Result<u64> {
        self.get(key)
            .and_then(|value| value.parse().ok())
            .with_context(|| missing_key(key))
    }

    /// Returns the count of each of `events`, in the same order.
    pub fn counts(&self, events: &[Event]) -> Result<Vec<u64>> {
        self.numbers(&keys_of(events, false))
    }

    pub fn numbers(&self, keys: &[String]) -> Result<Vec<u64>> {
        keys.iter().map(|key| self.number(key)).collect()
    }

    pub fn usage(&self) -> Usage {
        usage_from(|key| self.get(key))
    }

    /// Whether the total of `event` is a zero from a counter that has never been seen to count it.
    pub fn is_unproven(&self, event: &Event) -> bool {
        let mut names = self.get("unproven").unwrap_or_default().split(' ');
        names.any(|name| name == event.to_string())
    }

    /// Returns the `reason` if the file does not say `valid yes`.
    pub fn flaw(&self) -> Option<String> {
        (self.get("valid") != Some("yes"))
            .then(|| self.get("reason").unwrap_or("no reason is given").into())
    }

    /// Returns `self` if the file says `valid yes`, and an error with the reason otherwise.
    pub fn trusted(self) -> Result<Self> {
        match self.flaw() {
            Some(reason) => Err(untrusted(&reason)),
            None => Ok(self),
        }
    }
}

/// The error for counts that are `valid no`.
pub fn untrusted(reason: &str) -> anyhow::Error {
    anyhow::anyhow!("the counts cannot be trusted: {reason}; remove the cause, and count again")
}

/// The keys of the counts of `events`: the whole of each, and then with `has_parts` the hard and the
/// soft interrupts' parts of each.
pub fn keys_of(events: &[Event], has_parts: bool) -> Vec<String> {
    let parts = events
        .iter()
        .filter(|_| has_parts)
        .flat_map(|event| Interrupt::ALL.map(|kind| format!("{event}{}", kind.suffix())));
    events.iter().map(Event::to_string).chain(parts).collect()
}

/// A row of a table of threads, processes, programs or cgroups.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Row {
    /// The first column: a PID, a program's rank or a cgroup's ID, or else a word such as `idle`.
    pub id: String,
    /// With `details=1`, what tells a process from another with the same PID.
    pub started: u64,
    /// How many threads have exited while they ran a program.
    pub exits: u64,
    /// The thread's ID. It is 0 in `all`.
    pub tid: u64,
    /// With `details=1`, the thread's ID in this process's namespace, and its serial in the target.
    pub local_tid: u64,
    pub serial: u64,
    pub usage: Usage,
    pub is_waiting: bool,
    pub has_exited: bool,
    /// The process's number of threads. It is 0 in `<pid>.threads`.
    pub threads: u64,
    pub is_valid: bool,
    pub counts: Vec<u64>,
    pub switches: u64,
    pub name: Vec<u8>,
}

impl Row {
    /// Whether this is a row such as `idle` or `total`, which is of no one thing.
    pub fn is_sum(&self) -> bool {
        self.id.parse::<u64>().is_err()
    }
}

/// One line of a table, whose cells are found by their headings.
struct Cells<'a> {
    by_heading: Vec<(&'a str, &'a str)>,
    /// The last column, which is the rest of the line.
    last: &'a str,
}

impl<'a> Cells<'a> {
    /// Splits each line of a table, other than the header.
    fn of_table(text: &'a str) -> impl Iterator<Item = Self> {
        let mut lines = text.lines();
        let mut headings: Vec<_> = lines
            .next()
            .unwrap_or_default()
            .split_whitespace()
            .collect();
        headings.pop();
        lines.map(move |mut last| {
            let take_cell = |&heading| {
                let cell;
                (cell, last) = last.trim_start().split_once(' ').unwrap_or_default();
                (heading, cell)
            };
            let by_heading = headings.iter().map(take_cell).collect();
            Self { by_heading, last }
        })
    }

    fn get(&self, key: &str) -> Option<&'a str> {
        let found = self.by_heading.iter().find(|(heading, _)| *heading == key);
        found.map(|&(_, cell)| cell)
    }

    fn number(&self, key: &str) -> Result<u64> {
        let number = self.get(key).and_then(|cell| cell.parse().ok());
        number.with_context(|| missing_key(key))
    }

    /// The count of each event, or `None` for one that the row's kind of core lacks.
    fn counts_of_kind(&self, keys: &[String]) -> Result<Vec<Option<u64>>> {
        let count = |key: &String| {
            (self.get(key) != Some("-"))
                .then(|| self.number(key))
                .transpose()
        };
        keys.iter().map(count).collect()
    }

    fn is_valid(&self) -> bool {
        self.get("valid") == Some("yes")
    }
}

/// Parses a table of threads, processes, programs or cgroups. Each row gets the count of each of `keys`.
pub fn table(text: &str, keys: &[String]) -> Result<Vec<Row>> {
    let row = |cells: Cells<'_>| {
        let optional = |key| cells.get(key).map_or(Ok(0), |_| cells.number(key));
        Ok(Row {
            id: cells
                .by_heading
                .first()
                .with_context(|| missing_key("a row"))?
                .1
                .into(),
            started: optional("started")?,
            exits: optional("exits")?,
            tid: optional("tid")?,
            local_tid: optional("local-tid")?,
            serial: optional("serial")?,
            usage: usage_from(|key| cells.get(key)),
            has_exited: cells.get("state") == Some("exited"),
            is_waiting: cells.get("state") == Some("waiting"),
            threads: optional("threads")?,
            is_valid: cells.is_valid(),
            counts: keys
                .iter()
                .map(|key| cells.number(key))
                .collect::<Result<_>>()?,
            switches: cells.number("switches")?,
            name: text::unescape(cells.last),
        })
    };
    Cells::of_table(text).map(row).collect()
}

/// A row of `<pid>.cores`.
pub struct KindRow {
    pub kind: String,
    pub is_valid: bool,
    /// The count of each event, or `None` if the event does not exist on this kind of core.
    pub counts: Vec<Option<u64>>,
}

/// Parses `<pid>.cores`.
pub fn kind_table(text: &str, keys: &[String]) -> Result<Vec<KindRow>> {
    let row = |cells: Cells<'_>| {
        Ok(KindRow {
            kind: cells.last.trim().into(),
            is_valid: cells.is_valid(),
            counts: cells.counts_of_kind(keys)?,
        })
    };
    Cells::of_table(text).map(row).collect()
}

/// A row of `<pid>.regions`.
pub struct RegionRow {
    /// `None` for the row of the markers that were lost.
    pub name: Option<Vec<u8>>,
    /// The value of each column that has one.
    pub figures: Vec<(String, u64)>,
}

/// Parses `<pid>.regions`.
pub fn region_table(text: &str) -> Vec<RegionRow> {
    let row = |cells: Cells<'_>| {
        let figure = |&(key, cell): &(&str, &str)| Some((key.into(), cell.parse().ok()?));
        RegionRow {
            name: cells
                .number("region")
                .is_ok()
                .then(|| text::unescape(cells.last)),
            figures: cells.by_heading.iter().skip(1).filter_map(figure).collect(),
        }
    };
    Cells::of_table(text).map(row).collect()
}

/// A row of `all.cpus`.
pub struct CpuRow {
    pub cpu: u32,
    pub kind: String,
    pub counts: Vec<Option<u64>>,
    pub usage: Usage,
}

/// Parses `all.cpus`.
pub fn cpu_table(text: &str, keys: &[String]) -> Result<Vec<CpuRow>> {
    let row = |cells: Cells<'_>| {
        Ok(CpuRow {
            cpu: cells.number("cpu")? as u32,
            kind: cells.last.trim().into(),
            counts: cells.counts_of_kind(keys)?,
            usage: usage_from(|key| cells.get(key)),
        })
    };
    Cells::of_table(text).map(row).collect()
}

/// A row of `cores`: one kind of core.
pub struct CoreKind {
    pub name: CoreName,
    pub model: String,
    /// The kind's CPUs, as in `0,2-3`.
    pub cpu_list: String,
}

impl CoreKind {
    /// Whether `cpu` is of this kind.
    pub fn has(&self, cpu: usize) -> bool {
        self.cpu_list.split(',').any(|range| {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            matches!((first.parse(), last.parse()), (Ok(first), Ok(last)) if (first..=last).contains(&cpu))
        })
    }
}

/// Parses `cores`.
pub fn kinds(text: &str) -> Result<Vec<CoreKind>> {
    let row = |cells: Cells<'_>| {
        Some(CoreKind {
            name: CoreName::new(cells.last.trim().as_bytes())?,
            model: cells.get("model")?.into(),
            cpu_list: cells.get("cpus")?.into(),
        })
    };
    let kinds: Option<_> = Cells::of_table(text).map(row).collect();
    kinds.with_context(|| missing_key("a kind of core"))
}

#[test]
fn a_kinds_cpus_are_a_list_of_ranges() {
    let kinds = kinds("cpus model kind\n0,2-3,10 40000001 cpu_core\n").unwrap();
    let cpus: Vec<_> = (0..20).filter(|&cpu| kinds[0].has(cpu)).collect();
    assert_eq!(
        (kinds[0].name.as_str(), &cpus[..]),
        ("cpu_core", &[0, 2, 3, 10][..])
    );
}

#[test]
fn a_tables_last_column_may_be_empty_or_hold_spaces() {
    let text = "  pid tid state valid cycles switches comm\n  7 8 exited yes    90 2 \\x20a  b\n 7 9 waiting no 0 0 \n";
    let rows = table(text, &["cycles".into()]).unwrap();
    assert_eq!(
        (
            rows[0].tid,
            &rows[0].counts[..],
            &rows[0].name[..],
            rows[0].is_valid
        ),
        (8, &[90][..], &b" a  b"[..], true)
    );
    assert!(rows[1].name.is_empty() && rows[1].is_waiting && !rows[1].is_valid);
    assert!(table(text, &["instructions".into()]).is_err());
}
