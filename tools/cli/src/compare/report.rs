// SPDX-License-Identifier: GPL-2.0

//! Prints a comparison, as tables or as JSON.

use super::account::{Account, Part, TOLERANCE};
use crate::{
    digits::{grouped, signed},
    output::{with_caveats, Output, FORMAT_VERSION},
    table::{self, left, right},
};
use pmccount_client::{abi::encoding::Privilege, process::Ending, text, Caveat, CaveatCode};
use serde_json::{json, Value};
use std::{
    ffi::OsString,
    io::{self, Write},
};

/// The result of a comparison.
pub struct Comparison {
    pub accounts: Vec<Account>,
    /// Messages for the user about each fallback that was needed.
    pub notes: Vec<String>,
    /// Whether each count was made by both tools on one execution.
    pub is_together: bool,
    pub caveats: Vec<Caveat>,
    pub runs: usize,
    pub ending: Ending,
    /// Why some of the runs could not be made.
    pub error: Option<anyhow::Error>,
}

/// The label and JSON key of a part.
fn privilege_name(part: &Part) -> &'static str {
    match part.event.privilege {
        Privilege::User => "user",
        Privilege::Kernel => "kernel",
        Privilege::Both => "both",
    }
}

fn rounded(mean: f64) -> u64 {
    mean.round() as u64
}

/// One event's counts, and how their difference is explained.
fn table(account: &Account, is_together: bool) -> Vec<String> {
    let cells = |label: String, [ours, perf, difference]: [String; 3]| {
        vec![
            left(21, label),
            right(17, ours),
            right(17, perf),
            right(13, difference),
        ]
    };
    let row = |label: &str, ours: f64, perf: Option<f64>| {
        let (theirs, difference) = perf.map_or(("-".into(), "-".into()), |perf| {
            (grouped(rounded(perf)), signed(ours - perf))
        });
        cells(
            format!("   {label}"),
            [grouped(rounded(ours)), theirs, difference],
        )
    };
    let mut rows = vec![cells(
        format!(" {}", account.event),
        ["pmccount", "perf stat", "difference"].map(String::from),
    )];
    for part in account
        .parts
        .iter()
        .filter(|part| part.event.privilege != Privilege::Both)
    {
        rows.push(row(privilege_name(part), part.ours, part.perf));
    }
    rows.push(row("total", account.sum(|part| part.ours), account.perf()));
    let mut lines = table::lines(rows);
    let Some(share) = account.unexplained() else {
        return lines;
    };
    let width = lines[0].len() - 14;
    let amount = |label: &str, amount: f64| {
        table::line(&[
            left(width, format!("   {label}")),
            right(13, signed(amount)),
        ])
    };
    if let Some(part) = account
        .parts
        .iter()
        .find(|part| is_together && part.event.privilege.in_kernel())
    {
        let [threads, stops, switches] =
            [part.threads, part.stops, part.switches].map(|mean| grouped(rounded(mean)));
        let (costs, [start, exits, switch_code]) = (part.costs(), part.explained());
        lines.extend([
            amount("start", start),
            amount(
                &format!("exit: {} a thread, for {threads}", signed(costs.thread)),
                exits,
            ),
            amount(
                &format!(
                    "switch code: {} a switch, for {stops} of {switches}",
                    signed(costs.switch)
                ),
                switch_code,
            ),
        ]);
    }
    lines.push(amount(
        &format!("unexplained: {:.4}%", 100.0 * share),
        account.sum(Part::residual),
    ));
    lines
}

/// Prints a table for each event, the notes, and the verdict.
pub fn human_readable(
    output: &mut Output,
    command: &[OsString],
    comparison: &Comparison,
) -> io::Result<()> {
    let runs = match (comparison.runs, comparison.is_together) {
        (1, true) => "one execution of ".into(),
        (1, false) => String::new(),
        (runs, _) => format!("the mean of {runs} executions of "),
    };
    writeln!(
        output,
        "\n pmccount and perf stat on {runs}'{}':",
        text::command(command)
    )?;
    for account in &comparison.accounts {
        writeln!(
            output,
            "\n{}",
            table(account, comparison.is_together).join("\n")
        )?;
    }
    for note in comparison
        .notes
        .iter()
        .chain(comparison.caveats.iter().map(|caveat| &caveat.sentence))
    {
        writeln!(output, "\n Note: {note}.")?;
    }
    let has_perf_stopped = comparison.caveats.iter().any(|caveat| {
        matches!(
            caveat.code,
            CaveatCode::StoppedAtExec | CaveatCode::ChildrenRunning
        )
    });
    let limit = 100.0 * TOLERANCE;
    match &comparison.accounts {
        all if all.iter().all(Account::agrees) => writeln!(output, "\n They agree: no more than {limit}% is unexplained.\n"),
        all if all.iter().any(|account| account.perf().is_none()) => writeln!(output),
        all if all.iter().all(|account| account.agrees() || account.is_empty()) => writeln!(output, "\n They cannot be said to agree.\n"),
        _ if has_perf_stopped => writeln!(output, "\n They disagree, because perf did not count the whole command.\n"),
        _ => writeln!(output, "\n They disagree: over {limit}% is unexplained. Try -r 10, and then pmccount selftest.\n"),
    }
}

/// Prints the comparison as one JSON object.
pub fn json(output: &mut Output, command: &[OsString], comparison: &Comparison) -> io::Result<()> {
    let event = |account: &Account| {
        let mut object = json!({
            "event": account.event.to_string(),
            "total": { "pmccount": rounded(account.sum(|part| part.ours)), "perf": account.perf().map(rounded) },
            "unexplained": account.perf().map(|_| account.sum(Part::residual).round() as i64),
            "unexplained_percent": account.unexplained().map(|share| 100.0 * share),
            "agree": account.agrees(),
        });
        for part in &account.parts {
            if part.event.privilege != Privilege::Both {
                object[privilege_name(part)] =
                    json!({ "pmccount": rounded(part.ours), "perf": part.perf.map(rounded) });
            }
            if comparison.is_together && part.event.privilege.in_kernel() {
                let [start, exit, switch_code] =
                    part.explained().map(|amount| amount.round() as i64);
                object["explained"] = json!({
                    "start": start, "exit": exit, "switch_code": switch_code,
                    "per_thread": part.calibration.costs.thread, "threads": part.threads,
                    "per_switch": part.costs().switch, "perf_stops": part.stops, "switches": part.switches,
                });
            }
        }
        object
    };
    let stops = comparison
        .caveats
        .iter()
        .filter(|caveat| caveat.code == CaveatCode::StoppedAtExec);
    let notes: Vec<_> = comparison
        .notes
        .iter()
        .chain(stops.map(|caveat| &caveat.sentence))
        .collect();
    let report = json!({
        "version": FORMAT_VERSION,
        "command": text::command(command),
        "runs": comparison.runs,
        "same_execution": comparison.is_together,
        "agree": comparison.accounts.iter().all(Account::agrees),
        "notes": notes,
        "events": comparison.accounts.iter().map(event).collect::<Vec<Value>>(),
    });
    writeln!(
        output,
        "{}",
        with_caveats(report, comparison.caveats.iter().map(|caveat| caveat.code))
    )
}
