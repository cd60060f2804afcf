// SPDX-License-Identifier: GPL-2.0

//! The two layouts of a report, each as text, separated columns and JSON.

mod native;
mod perf;

pub use native::Native;
pub use perf::Perf;

use super::entry::{Entry, Summary};
use crate::digits::Digits;

/// Turns the parts of a report into text. Only [`Self::text`], [`Self::columns`] and [`Self::json`]
/// leave out the newline at the end.
pub trait Layout {
    /// The comment with which a file starts, unless it is JSON.
    fn file_comment(&self) -> String;

    /// What comes before the lines of the interval with this number, in text.
    fn interval_heading(&self, number: usize) -> String;

    /// What comes before the totals, in text.
    fn heading(&self, summary: &Summary<'_>) -> String;

    fn text(&self, entry: &Entry<'_>) -> String;

    /// The columns of `-x`. A name has the characters in `special` escaped.
    fn columns(&self, entry: &Entry<'_>, special: &str) -> Vec<String>;

    fn json(&self, entry: &Entry<'_>) -> String;

    /// What comes after the totals, in text. `table` is the table of `--table`, or empty.
    fn footer(&self, summary: &Summary<'_>, table: &str) -> String;
}

/// The table of each run's time, with a mark for each 5% by which it is off the mean.
pub fn table_of_runs(summary: &Summary<'_>, digits: &Digits) -> String {
    let seconds: Vec<_> = summary
        .elapsed
        .iter()
        .map(|time| time.as_secs_f64())
        .collect();
    let mean = seconds.iter().sum::<f64>() / seconds.len() as f64;
    let row = |&run: &f64| {
        let marks = "#".repeat(1 + (20.0 * (run - mean).abs() / run).min(200.0) as usize);
        let sign = if run < mean { '-' } else { '+' };
        format!(
            " {:>17} ({sign}{}) {marks}\n",
            digits.fraction(run, 9),
            digits.fraction((run - mean).abs(), 9)
        )
    };
    let indent = " ".repeat(18usize.saturating_sub(digits.fraction(mean, 9).len()));
    let rows: String = seconds.iter().map(row).collect();
    format!("{indent}# Table of individual measurements:\n{rows}\n{indent}# Final result:\n")
}
