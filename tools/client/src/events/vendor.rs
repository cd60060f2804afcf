// SPDX-License-Identifier: GPL-2.0

//! The vendors' names for events, such as `uops_issued.any`, as the installed perf lists them.
//!
//! perf carries the tables that the vendors publish, and picks those of this machine's CPUs.

use super::pmus::Alias;
use crate::text;
use anyhow::{ensure, Context, Result};
use serde_json::Value;
use std::process::{Command, Stdio};

/// Runs `perf list` for the events of PMUs, and returns what it prints.
fn perf_list(options: &[&str]) -> Result<String> {
    let perf = crate::real_perf::find()
        .context("perf is not on PATH; install it (pmccount doctor says how)")?;
    let mut command = Command::new(perf);
    command.arg("list").args(options).arg("pmu");
    let output = command
        .stdin(Stdio::null())
        .output()
        .context("cannot run perf")?;
    let first_line = output
        .stderr
        .trim_ascii()
        .split(|&byte| byte == b'\n')
        .next();
    ensure!(
        output.status.success(),
        "perf list {} failed, saying: {}",
        options.join(" "),
        text::escape(first_line.unwrap_or_default())
    );
    Ok(String::from_utf8_lossy(&output.stdout).into())
}

/// Makes an alias from a name and an encoding such as `cpu/event=0xe,umask=0x1/`.
fn alias(name: &str, encoding: &str) -> Option<Alias> {
    let (pmu, terms) = encoding.strip_suffix('/')?.split_once('/')?;
    // An uncore event that has no description is listed as `PMU/NAME/`.
    let name = name.split('/').nth(1).unwrap_or(name);
    // The module knows the generic events itself.
    (terms.contains('=') && !terms.starts_with("legacy-")).then(|| Alias {
        pmu: pmu.into(),
        name: name.into(),
        terms: terms.into(),
        ..Alias::default()
    })
}

fn parse_json(text: &str) -> Result<Vec<Alias>> {
    let events: Vec<Value> =
        serde_json::from_str(text).context("perf list --json printed something else than JSON")?;
    let parse = |event: &Value| {
        let field = |key: &str| event[key].as_str();
        // A scale is a number that is followed by a unit, as in `64Bytes`.
        let scale = field("ScaleUnit").and_then(|text| {
            let mut prefixes = (1..=text.len()).rev().filter_map(|end| text.get(..end));
            prefixes.find_map(|number| number.parse().ok())
        });
        Some(Alias {
            description: field("BriefDescription").unwrap_or_default().into(),
            scale: scale.filter(|&scale| scale != 1.0),
            ..alias(field("EventName")?, field("Encoding")?)?
        })
    };
    Ok(events.iter().filter_map(parse).collect())
}

/// Parses the output of `perf list --details`, in which a name is indented by two spaces, and its
/// encoding is on a later line that is indented further.
fn parse_details(text: &str) -> Vec<Alias> {
    let mut name = "";
    let parse = |line| {
        let line = str::strip_prefix(line, "  ")?;
        if line.starts_with(' ') {
            return alias(name, line.trim());
        }
        name = line.split(' ').next()?;
        None
    };
    text.lines().filter_map(parse).collect()
}

/// Returns the events that perf can name on this machine, with an alias for each PMU that has one.
pub fn aliases() -> Result<Vec<Alias>> {
    let mut aliases = parse_json(&perf_list(&["--json"])?)?;
    // perf counts deprecated events, but leaves them out of its JSON. They can't be ignored, because
    // a name can be deprecated on only one kind of core.
    let details = perf_list(&["--deprecated", "--details", "--long-desc"])?;
    for mut alias in parse_details(&details) {
        let is_same = |known: &Alias| known.name == alias.name && known.pmu == alias.pmu;
        if !aliases.iter().any(is_same) {
            alias.description = "Deprecated by the vendor".into();
            aliases.push(alias);
        }
    }
    Ok(aliases)
}

#[test]
fn both_of_perfs_listings_are_read() {
    let json = r#"[
        {"EventName": "a.b", "BriefDescription": "Words", "Encoding": "cpu_atom/event=0xe/"},
        {"EventName": "imc/read/", "ScaleUnit": "6.5E-1MiB", "Encoding": "imc/event=1/"},
        {"EventName": "cycles", "Encoding": "cpu/legacy-hardware-config=0/"},
        {"EventName": "rNNN"}]"#;
    let details =
        "\ncache:\n  a.b OR cpu_atom/a.b/  [Kernel PMU event]\n       [Loads and/or\n        \
        stores]\n        cpu_atom/event=0xe/\n";
    let aliases = parse_json(json).unwrap();
    let found: Vec<_> = aliases
        .iter()
        .map(|alias| (&*alias.pmu, &*alias.name, &*alias.terms, alias.scale))
        .collect();
    assert_eq!(
        found,
        [
            ("cpu_atom", "a.b", "event=0xe", None),
            ("imc", "read", "event=1", Some(0.65))
        ]
    );
    let description = String::new();
    let undescribed = Alias {
        description,
        ..aliases[0].clone()
    };
    assert_eq!(parse_details(details), [undescribed]);
}
