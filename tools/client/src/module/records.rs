// SPDX-License-Identifier: GPL-2.0

//! The two forms of the module's text files: a key and a value on each line, and tables.

use anyhow::{Context, Result};

/// The values of a whole file of the first form, or of one line of a table.
pub(crate) struct Record<'a> {
    fields: Vec<(&'a str, &'a str)>,
    /// A table's last column, which is the rest of the line.
    pub(crate) last: &'a str,
}

/// The names of a table's columns, but for the last.
pub(crate) struct Headings<'a>(Vec<&'a str>);

impl<'a> Headings<'a> {
    pub(crate) fn of(header: &'a str) -> Self {
        let mut headings: Vec<_> = header.split_ascii_whitespace().collect();
        headings.pop();
        Self(headings)
    }

    /// Splits one line of the table.
    pub(crate) fn record(&self, line: &'a str) -> Record<'a> {
        let (mut fields, mut last) = (Vec::with_capacity(self.0.len()), line);
        for &heading in &self.0 {
            let rest = last.trim_ascii_start();
            let end = rest.bytes().position(|byte| byte == b' ');
            let (cell, after) = rest.split_at(end.unwrap_or(rest.len()));
            fields.push((heading, cell));
            last = after.strip_prefix(' ').unwrap_or_default();
        }
        Record { fields, last }
    }
}

impl<'a> Record<'a> {
    pub(crate) fn of_file(text: &'a str) -> Self {
        let fields = text.lines().filter_map(|line| line.split_once(' '));
        Self {
            fields: fields.collect(),
            last: "",
        }
    }

    /// Splits each line of a table, other than the header.
    pub(crate) fn of_table(text: &'a str) -> impl Iterator<Item = Self> {
        let mut lines = text.lines();
        let headings = Headings::of(lines.next().unwrap_or_default());
        lines.map(move |line| headings.record(line))
    }

    /// A table's first column: a number, or a word such as `idle` in a row that is a sum.
    pub(crate) fn first(&self) -> &'a str {
        self.fields.first().map_or("", |&(_, value)| value)
    }

    pub(crate) fn get(&self, key: &str) -> Option<&'a str> {
        let found = self.fields.iter().find(|&&(own, _)| own == key);
        found.map(|&(_, value)| value)
    }

    /// The number under `key`, if there is one.
    pub(crate) fn optional(&self, key: &str) -> Option<u64> {
        self.get(key)?.parse().ok()
    }

    /// The number under `key`, which every such record has.
    pub(crate) fn number(&self, key: &str) -> Result<u64> {
        self.optional(key).with_context(|| {
            format!("the module gave no number for {key}; install a module and a command of one release")
        })
    }

    pub(crate) fn is_valid(&self) -> bool {
        self.get("valid") == Some("yes")
    }

    /// Why the counts of a target can't be trusted, from the file that says whether it is valid.
    pub(crate) fn flaw(&self) -> Option<String> {
        if self.get("meddled").is_some() {
            return Some("another program has paused or reset the counting".into());
        }
        if self.is_valid() {
            return None;
        }
        Some(self.get("reason").unwrap_or("no reason is given").into())
    }
}

#[test]
fn a_tables_last_column_may_be_empty_or_hold_spaces() {
    let text = "  pid valid cycles comm\n  7 yes    90 \\x20a  b\n idle no - \n";
    let rows: Vec<_> = Record::of_table(text).collect();
    assert_eq!((rows[0].first(), rows[0].last), ("7", r"\x20a  b"));
    assert_eq!((rows[1].first(), rows[1].last), ("idle", ""));
    assert_eq!(rows[0].number("cycles").unwrap(), 90);
    assert!(rows[0].is_valid() && !rows[1].is_valid());
    assert!(rows[1].number("cycles").is_err() && rows[0].number("branches").is_err());
}
