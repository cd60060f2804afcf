// SPDX-License-Identifier: GPL-2.0

//! The report of `bench`, as text, Markdown and JSON.

use super::comparison::{Command, Comparison, Line, PartLines};
use crate::{
    digits::grouped,
    output::{with_caveats, FORMAT_VERSION},
    statistics::{Finding, CONFIDENCE},
    table::{self, left, right},
};
use itertools::Itertools;
use pmccount_client::text::escape;
use serde_json::{json, Value};

/// The name of a finding in JSON, and its words for people.
fn words_for(finding: Finding) -> [&'static str; 2] {
    match finding {
        Finding::Same => ["same", "the same"],
        Finding::Noise => ["noise", "only noise"],
        Finding::More => ["more", "more"],
        Finding::Fewer => ["fewer", "fewer"],
        Finding::Unknown => ["unknown", "one run can't tell noise"],
    }
}

/// The size of a percentage, with enough decimals that only zero looks like zero.
fn magnitude(percent: f64) -> String {
    let percent = percent.abs();
    let decimals = if percent == 0.0 {
        3.0
    } else {
        (-percent.log10().floor()).max(3.0)
    };
    format!("{percent:.0$}%", decimals as usize)
}

/// The mean, the spread, the change and the finding of `line`.
fn cells(line: &Line<'_>) -> [String; 4] {
    let sample = &line.sample;
    let spread = sample
        .deviation
        .map(|deviation| format!("± {}", magnitude(sample.percent(deviation))));
    let change = line.change.map(|(_, change)| {
        let margin = change
            .margin
            .map(|margin| format!(" ± {}", magnitude(margin)));
        let sign = if change.percent < 0.0 { '-' } else { '+' };
        format!(
            "{sign}{}{}",
            magnitude(change.percent),
            margin.unwrap_or_default()
        )
    });
    let finding = line.change.map(|(_, change)| {
        format!(
            "{}{}",
            words_for(change.finding)[1],
            if line.is_over { ", over the limit" } else { "" }
        )
    });
    [
        Some(grouped(sample.rounded_mean())),
        spread,
        change,
        finding,
    ]
    .map(Option::unwrap_or_default)
}

/// The label and the cells of each row of `command`, those of its regions and functions included.
fn rows(command: &Command<'_>) -> Vec<(String, [String; 4])> {
    let mut rows = command
        .lines
        .iter()
        .map(|line| (line.event.into(), cells(line)))
        .collect_vec();
    for PartLines { part, calls, lines } in &command.parts {
        rows.push((format!("{}.calls", part.name), cells(calls)));
        for &(index, ref line) in lines {
            let label = |figure| format!("{}.{}.{figure}", part.name, line.event);
            rows.push((label("total"), cells(line)));
            for (figure, count) in [("min", part.min[index]), ("max", part.max[index])] {
                let cells = [count.map(grouped), None, None, None].map(Option::unwrap_or_default);
                rows.extend(count.map(|_| (label(figure), cells)));
            }
        }
    }
    rows
}

/// A command's number and text, with `show` applied to whatever the user has written.
fn title(number: usize, command: &Command<'_>, show: fn(&str) -> String) -> String {
    let saved = command.saved_text.filter(|&saved| saved != command.text);
    let saved = saved.map(|saved| format!("  (the baseline ran {})", show(saved)));
    format!(
        "{number}. {}{}",
        show(command.text),
        saved.unwrap_or_default()
    )
}

/// The sentences that follow the table. The last is the gate's verdict, if there is a gate.
fn remarks(comparison: &Comparison<'_>) -> Vec<String> {
    let reference = if comparison.has_baseline {
        "the baseline"
    } else {
        "command 1"
    };
    let mut remarks = comparison.notes.clone();
    if comparison.has_baseline || comparison.commands.len() > 1 {
        remarks.push(format!(
            "A change is from {reference}, with its {}% confidence interval.",
            100.0 * CONFIDENCE
        ));
    }
    remarks.extend(
        match (
            comparison.obstacle,
            comparison.limit,
            comparison.first_over(),
        ) {
            (Some((number, caveat)), ..) => Some(format!(
                "FAILED: command {number} has the caveat {}, which could hide a change.",
                caveat.code
            )),
            (_, Some(limit), Some(event)) => Some(format!(
                "FAILED: {event} is more than {limit}% above {reference}."
            )),
            (_, Some(limit), None) => Some(format!(
                "Passed: no event is more than {limit}% above {reference}."
            )),
            (_, None, _) => None,
        },
    );
    remarks
}

/// Text from a baseline is escaped already, unless someone has made the file by hand.
fn printable(text: &str) -> String {
    match text.contains(char::is_control) {
        true => escape(text.as_bytes()),
        false => text.into(),
    }
}

pub fn text(comparison: &Comparison<'_>) -> String {
    let row = |(label, [mean, spread, change, finding]): (String, [String; 4])| {
        let label = left(24, printable(&label));
        vec![
            left(2, ""),
            label,
            right(18, mean),
            right(11, spread),
            right(23, change),
            left(0, format!(" {finding}")),
        ]
    };
    let headings = (
        String::new(),
        ["mean", "spread", "change", ""].map(String::from),
    );
    let all = [headings]
        .into_iter()
        .chain(comparison.commands.iter().flat_map(rows));
    let mut table = table::lines(all.map(row).collect()).into_iter();
    let mut lines = Vec::from_iter(table.next());
    for (number, command) in (1..).zip(&comparison.commands) {
        lines.push(title(number, command, printable));
        lines.extend(table.by_ref().take(rows(command).len()));
    }
    format!(
        "{}\n\n{}\n",
        lines.join("\n"),
        remarks(comparison).join("\n")
    )
}

/// A code span, inside which nothing is markup, a link or a mention.
fn code(text: &str) -> String {
    let longest_run = text.split(|character| character != '`').map(str::len).max();
    let fence = "`".repeat(longest_run.unwrap_or(0) + 1);
    format!("{fence} {} {fence}", printable(text))
}

pub fn markdown(comparison: &Comparison<'_>) -> String {
    let numbered = || (1..).zip(&comparison.commands);
    let titles = numbered()
        .map(|(number, command)| title(number, command, code))
        .join("\n");
    let rows = numbered().flat_map(|(number, command)| {
        rows(command).into_iter().map(move |(label, cells)| {
            format!(
                "| {number} | {} | {} |",
                code(&label).replace('|', r"\|"),
                cells.join(" | ")
            )
        })
    });
    let heading = "| Command | Event | Mean | Spread | Change | |\n|--:|---|--:|--:|--:|---|";
    format!(
        "{titles}\n\n{heading}\n{}\n\n{}\n",
        rows.format("\n"),
        remarks(comparison)
            .iter()
            .map(|remark| plain(remark))
            .join("\n")
    )
}

/// A sentence in which nothing is markup. One that may have a user's markup in it goes in a code span.
fn plain(sentence: &str) -> String {
    if sentence.contains(" '") || sentence.contains(|character| r"*_[<`@#&~\".contains(character)) {
        return code(sentence);
    }
    sentence.into()
}

pub fn json(comparison: &Comparison<'_>) -> Value {
    let event = |line: &Line<'_>| {
        let change = line.change.map(|(reference, change)| {
            json!({
                "reference": reference.mean,
                "percent": change.percent,
                "margin_percent": change.margin,
                "finding": words_for(change.finding)[0],
                "over": line.is_over,
            })
        });
        let object = json!({
            "event": line.event,
            "mean": line.sample.mean,
            "deviation": line.sample.deviation,
            "min": line.sample.min,
            "max": line.sample.max,
            "counts": line.counts,
            "change": change,
        });
        with_caveats(object, line.caveats.iter().copied())
    };
    let part = |PartLines { part, calls, lines }: &PartLines<'_>| {
        let with_extremes = |&(index, ref line): &(usize, Line<'_>)| {
            let mut object = event(line);
            object["call_min"] = json!(part.min[index]);
            object["call_max"] = json!(part.max[index]);
            object
        };
        let object = json!({ "name": part.name, "calls": event(calls), "events": lines.iter().map(with_extremes).collect_vec() });
        with_caveats(object, calls.caveats.iter().copied())
    };
    let command = |command: &Command<'_>| {
        let object = json!({
            "command": command.text,
            "events": command.lines.iter().map(event).collect_vec(),
            "parts": command.parts.iter().map(part).collect_vec(),
        });
        with_caveats(object, command.caveats.iter().map(|caveat| caveat.code))
    };
    json!({
        "version": FORMAT_VERSION,
        "passed": comparison.limit.map(|_| comparison.has_passed()),
        "notes": comparison.notes,
        "commands": comparison.commands.iter().map(command).collect_vec(),
    })
}

#[test]
fn a_small_change_is_never_shown_as_none() {
    assert_eq!(
        [0.0, -12.3456, 0.000_04].map(magnitude),
        ["0.000%", "12.346%", "0.00004%"]
    );
}

#[test]
fn no_command_can_end_its_code_span() {
    assert_eq!(code("a`` @b\n`"), r"``` a`` @b\x0a` ```");
}
