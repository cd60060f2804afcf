// SPDX-License-Identifier: GPL-2.0

//! Shortens names to fit a column, so that those which differ still do.

use console::measure_text_width;
use itertools::Itertools;

/// How many characters are shown before the first one in which some names differ.
const LEAD: usize = 4;

/// As many of `characters` as fit in `width` columns.
fn fitting(characters: impl Iterator<Item = char>, mut width: usize) -> Vec<char> {
    let fits = |character: &char| {
        let left = width.checked_sub(measure_text_width(character.encode_utf8(&mut [0; 4])));
        width = left.unwrap_or(0);
        left.is_some()
    };
    characters.take_while(fits).collect()
}

/// `name` in `width` columns. It loses its middle, since paths and pods' names differ most at their ends.
fn shortened(name: &str, width: usize) -> String {
    if measure_text_width(name) <= width {
        return name.into();
    }
    let room = width.saturating_sub(1);
    let (start, end) = (
        fitting(name.chars(), room / 2),
        fitting(name.chars().rev(), room - room / 2),
    );
    start
        .into_iter()
        .chain(['…'])
        .chain(end.into_iter().rev())
        .collect()
}

/// Fits each of `names` in `width` columns. Those that would look alike lose the start that they share.
pub fn fitted(names: &[String], width: usize) -> Vec<String> {
    let mut fitted: Vec<_> = names.iter().map(|name| shortened(name, width)).collect();
    // How many characters each name has lost at its start.
    let mut skipped = vec![0; names.len()];
    loop {
        let groups = (0..names.len()).into_group_map_by(|&index| fitted[index].clone());
        let mut has_changed = false;
        for group in groups.values().filter(|group| group.len() > 1) {
            let first = &names[group[0]];
            let others = group
                .iter()
                .map(|&index| &names[index])
                .filter(|&name| name != first);
            let shared = others.map(|name| {
                name.chars()
                    .zip(first.chars())
                    .take_while(|(a, b)| a == b)
                    .count()
            });
            let skip = shared
                .min()
                .unwrap_or(0)
                .saturating_sub(LEAD.min(width / 8));
            for &index in group {
                if skip > skipped[index] {
                    let rest: String = ['…']
                        .into_iter()
                        .chain(names[index].chars().skip(skip))
                        .collect();
                    (fitted[index], skipped[index], has_changed) =
                        (shortened(&rest, width), skip, true);
                }
            }
        }
        if !has_changed {
            return fitted;
        }
    }
}

#[test]
fn names_that_differ_anywhere_still_do() {
    let fit =
        |names: &[&str], width| fitted(&names.iter().map(|&name| name.into()).collect_vec(), width);
    assert_eq!(
        fit(&["short", "/machine.slice/web.scope"], 15),
        ["short", "/machin…b.scope"]
    );
    assert_eq!(fit(&["日本語の長い名前"], 9), ["日本…名前"]);
    let mut names = vec!["x".repeat(60); 2];
    for place in 0..60 {
        for letter in ["y", "日"] {
            names.push(format!(
                "{}{letter}{}",
                "x".repeat(place),
                "x".repeat(59 - place)
            ));
        }
    }
    for width in [12, 20, 31] {
        let shown = fitted(&names, width);
        assert!(shown.iter().all(|name| measure_text_width(name) <= width));
        assert_eq!(shown.iter().unique().count(), names.len() - 1, "{width}");
    }
}
