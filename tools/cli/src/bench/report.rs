// SPDX-License-Identifier: GPL-2.0

//! The report of `bench`, as text, Markdown and JSON.

use super::{
    comparison::{Command, Comparison, Line, PartLines},
    gate::Verdict,
};
use crate::{
    digits::{grouped, signed},
    output::{with_caveats, FORMAT_VERSION},
    statistics::{Finding, CONFIDENCE},
    table::{self, left, right},
};
use itertools::Itertools;
use pmccount_client::text::escape;
use serde_json::{json, Value};

/// The most functions that a table explains a change by.
const MOST_FUNCTIONS: usize = 10;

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
        let verdict = match line.gate {
            Some((_, Verdict::Over)) => ", over the limit",
            Some((_, Verdict::TooNoisy)) => ", too noisy to judge",
            _ => "",
        };
        format!("{}{verdict}", words_for(change.finding)[1])
    });
    let mean = match line.unit {
        "ns" => format!("{:.3} ms", sample.mean / 1e6),
        "bytes" => format!("{} KiB", grouped(sample.rounded_mean() >> 10)),
        _ => grouped(sample.rounded_mean()),
    };
    [Some(mean), spread, change, finding].map(Option::unwrap_or_default)
}

/// The label and the cells of each row of `command`, those of its regions and functions included.
fn rows(command: &Command<'_>) -> Vec<(String, [String; 4])> {
    let mut rows = command
        .lines
        .iter()
        .chain(&command.resources)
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

/// A command's number, name and text, with `show` applied to whatever the user has written.
fn title(number: usize, comparison: &Comparison<'_>, show: fn(&str) -> String) -> String {
    let Command {
        runs, reference, ..
    } = &comparison.commands[number - 1];
    let mut title = format!("{number}. ");
    if let Some(name) = &runs.name {
        title += &format!("{}: ", show(name));
    }
    title += &show(&runs.command);
    if let (Some(saved), Some(_)) = (reference, comparison.baseline) {
        if saved.command != runs.command {
            title += &format!("  (the baseline ran {})", show(&saved.command));
        }
    }
    title
}

/// A sentence with the exact change of the command with this `number`, and then each function whose own change
/// is beyond its margin, with its object, that change, the margin, and its share of the reference.
fn explanation(number: usize, command: &Command<'_>) -> Option<(String, Vec<[String; 5]>)> {
    let (index, estimates) = command.explanation.as_ref()?;
    let line = &command.lines[*index];
    let (reference, _) = line.change?;
    let mut rows = Vec::new();
    for each in estimates
        .iter()
        .filter(|each| each.change.unsigned_abs() > each.margin)
        .take(MOST_FUNCTIONS)
    {
        rows.push([
            each.function.into(),
            each.object.into(),
            signed(each.change as f64),
            format!("± {}", grouped(each.margin)),
            format!("{:+.2}%", reference.percent(each.change as f64)),
        ]);
    }
    let rest = if rows.is_empty() {
        "By an estimate from samples, no function's change is beyond its margin."
    } else {
        "Each function's own part is an estimate from samples:"
    };
    let exact = signed(line.sample.mean - reference.mean);
    Some((
        format!(
            "In command {number}, the counted change of {} is {exact}. {rest}",
            line.event
        ),
        rows,
    ))
}

/// The gate's verdict, if there is a gate or an obstacle.
fn verdict(comparison: &Comparison<'_>) -> Option<String> {
    let reference = reference_of(comparison);
    if let Some((number, caveat)) = comparison.obstacle {
        return Some(format!(
            "FAILED: command {number} has the caveat {}, which could hide a change.",
            caveat.code
        ));
    }
    let mut failures = Vec::new();
    for (event, limit) in comparison.with(Verdict::Over) {
        failures.push(format!("{event} is more than {limit}% above {reference}"));
    }
    for (event, limit) in comparison.with(Verdict::TooNoisy) {
        failures.push(format!("{event} is too noisy for a limit of {limit}%"));
    }
    if !failures.is_empty() {
        return Some(format!("FAILED: {}.", failures.join("; ")));
    }
    let passed = match comparison.limits.0 {
        [] => return None,
        [limit] if limit.event.is_none() => format!("no event is more than {}%", limit.percent),
        _ => "nothing is more than its limit".into(),
    };
    let commands = &comparison.commands;
    let compared = commands
        .iter()
        .filter(|command| command.reference.is_some())
        .count();
    if comparison.baseline.is_some() && compared < commands.len() {
        return Some(format!(
            "Passed: beyond the noise, {passed} above {reference}, which has only {compared} of the {} commands.",
            commands.len()
        ));
    }
    Some(format!(
        "Passed: beyond the noise, {passed} above {reference}."
    ))
}

fn reference_of(comparison: &Comparison<'_>) -> &'static str {
    comparison.baseline.map_or("command 1", |_| "the baseline")
}

/// The sentences that follow the tables. The last is the verdict.
fn remarks(comparison: &Comparison<'_>) -> Vec<String> {
    let mut remarks = comparison.notes.clone();
    for (whose, results) in [
        ("These runs have", Some(comparison.now)),
        ("The baseline has", comparison.baseline),
    ] {
        if let Some(results) = results.filter(|results| !results.labels.is_empty()) {
            let labels = results
                .labels
                .iter()
                .map(|(key, value)| format!("'{key}={value}'"));
            remarks.push(format!("{whose} {}.", labels.format(", ")));
        }
    }
    if comparison
        .commands
        .iter()
        .any(|command| command.reference.is_some())
    {
        let (reference, percent) = (reference_of(comparison), 100.0 * CONFIDENCE);
        remarks.push(format!(
            "A change is from {reference}, with its {percent}% confidence interval."
        ));
    }
    remarks.extend(verdict(comparison));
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
        lines.push(title(number, comparison, printable));
        lines.extend(table.by_ref().take(rows(command).len()));
    }
    for (number, command) in (1..).zip(&comparison.commands) {
        if let Some((sentence, rows)) = explanation(number, command) {
            let row = |[function, object, change, margin, share]: [String; 5]| {
                vec![
                    right(16, change),
                    right(12, margin),
                    right(9, share),
                    left(0, format!(" {}", printable(&function))),
                    left(0, printable(&object)),
                ]
            };
            lines.extend([String::new(), printable(&sentence)]);
            lines.extend(table::lines(rows.into_iter().map(row).collect()));
        }
    }
    lines.push(String::new());
    lines.extend(remarks(comparison).iter().map(|remark| printable(remark)));
    lines.join("\n") + "\n"
}

/// A code span, inside which nothing is markup, a link or a mention.
fn code(text: &str) -> String {
    let longest_run = text.split(|character| character != '`').map(str::len).max();
    let fence = "`".repeat(longest_run.unwrap_or(0) + 1);
    format!("{fence} {} {fence}", printable(text))
}

pub fn markdown(comparison: &Comparison<'_>) -> String {
    let cell = |text: &str| code(text).replace('|', r"\|");
    let numbered = || (1..).zip(&comparison.commands);
    let mut lines = numbered()
        .map(|(number, _)| title(number, comparison, code))
        .collect_vec();
    lines
        .push("\n| Command | Event | Mean | Spread | Change | |\n|--:|---|--:|--:|--:|---|".into());
    for (number, command) in numbered() {
        for (label, cells) in rows(command) {
            lines.push(format!(
                "| {number} | {} | {} |",
                cell(&label),
                cells.join(" | ")
            ));
        }
    }
    for (sentence, rows) in numbered().filter_map(|(number, command)| explanation(number, command))
    {
        lines.extend([String::new(), plain(&sentence)]);
        if !rows.is_empty() {
            lines.push("\n| Function | Object | Estimated change | Margin | Of the whole |\n|---|---|--:|--:|--:|".into());
        }
        for [function, object, figures @ ..] in rows {
            lines.push(format!(
                "| {} | {} | {} |",
                cell(&function),
                cell(&object),
                figures.join(" | ")
            ));
        }
    }
    lines.push(String::new());
    lines.extend(remarks(comparison).iter().map(|remark| plain(remark)));
    lines.join("\n") + "\n"
}

/// A sentence in which nothing is markup. One that may have a user's markup in it goes in a code span.
fn plain(sentence: &str) -> String {
    if sentence.contains(" '") || sentence.contains(|character| r"*_[<`@#&~\".contains(character)) {
        return code(sentence);
    }
    printable(sentence)
}

pub fn json(comparison: &Comparison<'_>) -> Value {
    let event = |line: &Line<'_>| {
        let change = line.change.map(|(reference, change)| {
            json!({
                "reference": reference.mean,
                "percent": change.percent,
                "margin_percent": change.margin,
                "finding": words_for(change.finding)[0],
                "over": line.has(Verdict::Over),
            "too_noisy": line.has(Verdict::TooNoisy),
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
        let mut object = json!({
            "command": command.runs.command,
            "name": command.runs.name,
            "events": command.lines.iter().map(event).collect_vec(),
            "resources": command.resources.iter().map(event).collect_vec(),
            "parts": command.parts.iter().map(part).collect_vec(),
        });
        if let Some((index, estimates)) = &command.explanation {
            object["explained_event"] = command.lines[*index].event.into();
            object["explanation"] = json!(estimates);
        }
        with_caveats(object, command.caveats.iter().map(|caveat| caveat.code))
    };
    json!({
        "version": FORMAT_VERSION,
        "passed": comparison.limits.0.first().map(|_| comparison.has_passed()),
    "labels": comparison.now.labels,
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
