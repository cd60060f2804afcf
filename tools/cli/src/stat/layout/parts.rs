// SPDX-License-Identifier: GPL-2.0

//! What each layout has to provide, and what they share.

use crate::{
    digits::Digits,
    stat::entry::{Entry, Summary},
    statistics::Sample,
};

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

    /// The line of `-x`. A name has the characters in `special` escaped.
    fn columns(&self, entry: &Entry<'_>, separator: &str, special: &str) -> String;

    fn json(&self, entry: &Entry<'_>) -> String;

    /// What comes after the totals, in text. `table` is the table of `--table`, or empty.
    fn footer(&self, summary: &Summary<'_>, table: &str) -> String;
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
