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

/// The indices of the names in each group that looks alike.
fn look_alikes(shown: &[String]) -> Vec<Vec<usize>> {
    let groups = (0..shown.len()).into_group_map_by(|&index| &shown[index]);
    groups
        .into_values()
        .filter(|group| group.len() > 1)
        .collect()
}

/// Fits each of `names` in `width` columns. Those that would look alike lose the start that they share, and
/// if that is not enough, they are numbered.
pub fn fitted(names: &[String], width: usize) -> Vec<String> {
    let mut shown: Vec<_> = names.iter().map(|name| shortened(name, width)).collect();
    for group in look_alikes(&shown) {
        let first = &names[group[0]];
        let shared = |name: &String| {
            name.chars()
                .zip(first.chars())
                .take_while(|(a, b)| a == b)
                .count()
        };
        let others = group
            .iter()
            .map(|&index| &names[index])
            .filter(|&name| name != first);
        if let Some(skip) = others
            .map(shared)
            .min()
            .and_then(|shared| shared.checked_sub(LEAD))
        {
            for index in group {
                let rest: String = ['…']
                    .into_iter()
                    .chain(names[index].chars().skip(skip))
                    .collect();
                shown[index] = shortened(&rest, width);
            }
        }
    }
    let mut number = 0;
    for group in look_alikes(&shown).into_iter().sorted() {
        if !group.iter().map(|&index| &names[index]).all_equal() {
            for index in group {
                number += 1;
                let mark = format!(" #{number}");
                shown[index] = shortened(&shown[index], width.saturating_sub(mark.len())) + &mark;
            }
        }
    }
    shown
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
    let pods = [
        "shop/checkout-7d9f-aaaaa/the-main-one",
        "shop/checkout-7d9f-bbbbb/the-main-one",
    ];
    assert_eq!(
        fit(&pods, 21),
        ["…d9f-aaaaa…e-main-one", "…d9f-bbbbb…e-main-one"]
    );
    let mut names = vec!["x".repeat(60)];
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
        assert_eq!(shown.iter().unique().count(), names.len(), "{width}");
    }
}
