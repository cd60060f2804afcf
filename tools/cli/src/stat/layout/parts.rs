// SPDX-License-Identifier: GPL-2.0

//! What each layout has to provide.

use crate::stat::entry::{Entry, Summary};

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
