// SPDX-License-Identifier: GPL-2.0

//! Parsers for the module's text files.

use crate::{abi::event::Event, text};
use anyhow::{Context, Result};

/// The message for a file that lacks an expected key or column.
fn missing_key(key: &str) -> String {
    format!("the module gave no number for {key}; install a module and a command of one release")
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
        events
            .iter()
            .map(|event| self.number(&event.to_string()))
            .collect()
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

/// A row of `<pid>.threads` or `all`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Row {
    /// A PID. In `all`, it can also be `ended`, `idle` or `total`.
    pub pid: String,
    /// The thread's ID. It is 0 in `all`.
    pub tid: u64,
    pub is_waiting: bool,
    /// The process's number of threads. It is 0 in `<pid>.threads`.
    pub threads: u64,
    pub is_valid: bool,
    pub counts: Vec<u64>,
    pub switches: u64,
    pub name: Vec<u8>,
}

/// Parses a table. Columns are found by their headings, and the last column is the rest of the
/// line.
pub fn table(text: &str, events: &[Event]) -> Result<Vec<Row>> {
    let mut lines = text.lines();
    let headings: Vec<_> = lines
        .next()
        .unwrap_or_default()
        .split_whitespace()
        .collect();
    let events: Vec<_> = events.iter().map(Event::to_string).collect();
    let row = |mut rest: &str| {
        let mut cells = Vec::new();
        for _ in 1..headings.len() {
            let cell;
            (cell, rest) = rest.trim_start().split_once(' ').unwrap_or_default();
            cells.push(cell);
        }
        let cell = |key: &str| {
            cells
                .get(headings.iter().position(|&heading| heading == key)?)
                .copied()
        };
        let number = |key: &str| {
            cell(key)
                .and_then(|cell| cell.parse::<u64>().ok())
                .with_context(|| missing_key(key))
        };
        Ok(Row {
            pid: cell("pid").with_context(|| missing_key("pid"))?.into(),
            tid: cell("tid").map_or(Ok(0), |_| number("tid"))?,
            is_waiting: cell("state") == Some("waiting"),
            threads: cell("threads").map_or(Ok(0), |_| number("threads"))?,
            is_valid: cell("valid") == Some("yes"),
            counts: events
                .iter()
                .map(|event| number(event))
                .collect::<Result<_>>()?,
            switches: number("switches")?,
            name: text::unescape(rest),
        })
    };
    lines.map(row).collect()
}

#[test]
fn a_tables_last_column_may_be_empty_or_hold_spaces() {
    let text = "  pid tid state valid cycles switches comm\n  7 8 exited yes    90 2 \\x20a  b\n 7 9 waiting no 0 0 \n";
    let rows = table(text, &[Event::CYCLES]).unwrap();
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
    assert!(table(text, &crate::events::parse("instructions").unwrap()).is_err());
}
