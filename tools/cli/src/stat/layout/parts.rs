// SPDX-License-Identifier: GPL-2.0

//! What each layout has to provide, and what they share.

use crate::{
    digits::Digits,
    stat::entry::{Entry, Summary},
    statistics::Sample,
};
use std::time::Duration;

/// Turns the parts of a report into text. The lines of entries have no newline at the end.
pub trait Layout {
    /// The comment with which a file starts, unless it is JSON.
    fn file_comment(&self) -> String;

    /// Whether a script that reads the columns of `-x` expects lines that start with `#` among them.
    fn has_comments(&self) -> bool;

    /// Whether all the lines of one event come together, and not those of one thread or CPU.
    fn goes_by_event(&self) -> bool;

    /// What comes before the lines of the interval with this number, in text.
    fn interval_heading(&self, number: usize) -> String;

    /// What comes before the totals, in text.
    fn heading(&self, summary: &Summary<'_>, follows_intervals: bool) -> String;

    fn text(&self, entries: &[Entry<'_>]) -> Vec<String>;

    /// Passes `put` each column of the line of `-x`. A name has the characters in `special` escaped.
    fn columns(&self, entry: &Entry<'_>, special: &str, put: &mut dyn FnMut(&str));

    /// Whether the separator is escaped in every column.
    fn escapes_separator(&self) -> bool;

    fn json(&self, entry: &Entry<'_>) -> String;

    /// What comes after the totals, in text. `table` is the table of `--table`, or empty.
    fn footer(&self, summary: &Summary<'_>, table: &str) -> String;
}

/// The end of an interval, which has a point in every locale.
pub fn timestamp(time: Duration) -> String {
    // The nanoseconds get their zeros from a billion, whose 1 gives way to the point.
    let (mut seconds, mut rest) = (itoa::Buffer::new(), itoa::Buffer::new());
    [
        seconds.format(time.as_secs()),
        ".",
        &rest.format(1_000_000_000 + time.subsec_nanos())[1..],
    ]
    .concat()
}

/// Passes `put` the columns with which a line of `-x` starts, up to the spread.
pub fn put_count(entry: &Entry<'_>, digits: &Digits, special: &str, put: &mut dyn FnMut(&str)) {
    if let Some(time) = entry.time {
        put(&timestamp(time));
    }
    for column in entry.whose.columns(special) {
        put(&column);
    }
    put(&entry.count_in(digits));
    put(entry.unit());
    put(&entry.label);
    if let Some(cgroup) = entry.whose.cgroup(special) {
        put(&cgroup);
    }
    if let Some(spread) = entry.spread {
        put(&(digits.fraction(spread, 2) + "%"));
    }
}

/// The start of the heading, up to where the layouts differ.
pub fn title(summary: &Summary<'_>) -> String {
    let mut title = format!("\n Performance counter stats for {}", summary.subject);
    if summary.is_repeated {
        title += &format!(" ({} runs)", summary.elapsed.len());
    }
    title
}

/// The table of each run's time, with a mark for each 5% by which it is off the mean.
pub fn table_of_runs(summary: &Summary<'_>, digits: &Digits) -> String {
    let mean = Sample::of(&summary.elapsed).mean / 1e9;
    let row = |&nanoseconds: &u64| {
        let run = nanoseconds as f64 / 1e9;
        let marks = "#".repeat(1 + (20.0 * (run - mean).abs() / run).min(200.0) as usize);
        let sign = if run < mean { '-' } else { '+' };
        format!(
            " {:>17} ({sign}{}) {marks}\n",
            digits.fraction(run, 9),
            digits.fraction((run - mean).abs(), 9)
        )
    };
    let indent = " ".repeat(18usize.saturating_sub(digits.fraction(mean, 9).len()));
    let rows: String = summary.elapsed.iter().map(row).collect();
    format!("{indent}# Table of individual measurements:\n{rows}\n{indent}# Final result:\n")
}
