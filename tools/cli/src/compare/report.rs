// SPDX-License-Identifier: GPL-2.0

//! Prints a comparison, as tables or as JSON.

use super::account::{Account, Part, TOLERANCE};
use crate::{
    abi::encoding::Privilege,
    digits::{grouped, signed},
    output::{Output, FORMAT_VERSION},
    process::Ending,
    text,
};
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
    /// Whether perf stopped counting part of the command, at the exec of a set-user-ID program.
    pub has_perf_stopped: bool,
    pub runs: usize,
    pub ending: Ending,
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

/// Prints one event's counts, and how their difference is explained.
fn table(output: &mut Output, account: &Account, is_together: bool) -> io::Result<()> {
    writeln!(
        output,
        "\n {:20}{:>18}{:>18}{:>14}",
        account.event.to_string(),
        "pmccount",
        "perf stat",
        "difference"
    )?;
    let mut row = |label: &str, ours: f64, perf: Option<f64>| {
        let (theirs, difference) = perf.map_or(("-".into(), "-".into()), |perf| {
            (grouped(rounded(perf)), signed(ours - perf))
        });
        writeln!(
            output,
            "   {label:18}{:>18}{theirs:>18}{difference:>14}",
            grouped(rounded(ours))
        )
    };
    for part in account
        .parts
        .iter()
        .filter(|part| part.event.privilege != Privilege::Both)
    {
        row(privilege_name(part), part.ours, part.perf)?;
    }
    row("total", account.sum(|part| part.ours), account.perf())?;
    let Some(share) = account.unexplained() else {
        return Ok(());
    };
    if let Some(part) = account
        .parts
        .iter()
        .find(|part| is_together && part.event.privilege.in_kernel())
    {
        let [threads, stops, switches] =
            [part.threads, part.stops, part.switches].map(|mean| grouped(rounded(mean)));
        let labels = [
            "start".into(),
            format!(
                "exit: {} a thread, for {threads}",
                signed(part.calibration.costs.thread)
            ),
            format!(
                "switch code: {} a switch, for {stops} of {switches}",
                signed(part.calibration.costs.switch)
            ),
        ];
        for (label, amount) in labels.iter().zip(part.explained()) {
            writeln!(output, "   {label:54}{:>14}", signed(amount))?;
        }
    }
    writeln!(
        output,
        "   {:54}{:>14}",
        format!("unexplained: {:.4}%", 100.0 * share),
        signed(account.sum(Part::residual))
    )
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
    comparison
        .accounts
        .iter()
        .try_for_each(|account| table(output, account, comparison.is_together))?;
    comparison
        .notes
        .iter()
        .try_for_each(|note| writeln!(output, "\n Note: {note}."))?;
    let limit = 100.0 * TOLERANCE;
    match &comparison.accounts {
        all if all.iter().all(Account::agrees) => writeln!(output, "\n They agree: no more than {limit}% is unexplained.\n"),
        all if all.iter().any(|account| account.perf().is_none()) => writeln!(output),
        _ if comparison.has_perf_stopped => writeln!(output, "\n They disagree, because perf did not count the whole command.\n"),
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
                    "per_switch": part.calibration.costs.switch, "perf_stops": part.stops, "switches": part.switches,
                });
            }
        }
        object
    };
    let report = json!({
        "version": FORMAT_VERSION,
        "command": text::command(command),
        "runs": comparison.runs,
        "same_execution": comparison.is_together,
        "agree": comparison.accounts.iter().all(Account::agrees),
        "notes": comparison.notes,
        "events": comparison.accounts.iter().map(event).collect::<Vec<Value>>(),
    });
    writeln!(output, "{report}")
}
