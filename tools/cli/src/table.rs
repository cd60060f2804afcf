// SPDX-License-Identifier: GPL-2.0

//! Lays out tables of text.

use console::{measure_text_width, pad_str, Alignment};
use itertools::Itertools;

/// A cell that is wider than this overflows, so that one long name does not widen every line.
const WIDEST_COLUMN: usize = 64;

/// Some text, and the least width and the alignment of its column.
pub struct Cell {
    text: String,
    width: usize,
    alignment: Alignment,
}

pub fn left(width: usize, text: impl Into<String>) -> Cell {
    Cell {
        text: text.into(),
        width,
        alignment: Alignment::Left,
    }
}

pub fn right(width: usize, text: impl Into<String>) -> Cell {
    Cell {
        alignment: Alignment::Right,
        ..left(width, text)
    }
}

/// Pads each cell to its own width, and puts a space between each two.
pub fn line(cells: &[Cell]) -> String {
    let padded = cells
        .iter()
        .map(|cell| pad_str(&cell.text, cell.width, cell.alignment, None));
    padded.format(" ").to_string()
}

/// A line for each of `rows`, with each column as wide as its widest cell, and no spaces at the end.
pub fn lines(mut rows: Vec<Vec<Cell>>) -> Vec<String> {
    let mut widths = vec![0; rows.iter().map(Vec::len).max().unwrap_or(0)];
    for (column, cell) in rows.iter().flat_map(|row| row.iter().enumerate()) {
        widths[column] = widths[column].max(measure_text_width(&cell.text).min(WIDEST_COLUMN));
    }
    for (column, cell) in rows.iter_mut().flat_map(|row| row.iter_mut().enumerate()) {
        cell.width = cell.width.max(widths[column]);
    }
    rows.iter().map(|row| line(row).trim_end().into()).collect()
}

#[test]
fn a_column_is_as_wide_as_its_widest_cell_on_the_screen() {
    let row = |name: &str, count: &str| vec![left(3, name), right(2, count), left(4, "")];
    assert_eq!(
        lines(vec![row("a", "1"), row("日本", "100")]),
        ["a      1", "日本 100"]
    );
    assert_eq!(line(&row("a", "100")), "a   100     ");
}
