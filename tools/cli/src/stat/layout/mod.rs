// SPDX-License-Identifier: GPL-2.0

//! The two layouts of a report, each as text, separated columns and JSON.

mod native;
mod parts;
mod perf;

pub use native::Native;
pub use parts::Layout;
pub use perf::Perf;

use super::entry::Summary;
use crate::digits::Digits;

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
