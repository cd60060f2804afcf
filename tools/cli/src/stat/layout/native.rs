// SPDX-License-Identifier: GPL-2.0

//! The layout of `pmccount stat`.

use super::parts::Layout;
use crate::{
    digits::Digits,
    output::FORMAT_VERSION,
    stat::{
        entry::{Entry, Summary},
        mean::Mean,
    },
};
use serde_json::json;

/// Only text is written with these digits. The other formats are the same in every locale.
pub struct Native(pub Digits);

/// The ratio's unit, or in its place a remark on the count.
fn remark(entry: &Entry<'_>) -> &'static str {
    match entry.ratio {
        Some(ratio) => ratio.formula.unit,
        None if entry.is_unproven => "unproven",
        None => "",
    }
}

impl Native {
    fn spread(&self, percent: f64) -> String {
        format!("( +- {:>5}% )", self.0.fraction(percent, 2))
    }
}

impl Layout for Native {
    fn file_comment(&self) -> String {
        format!("# pmccount stat, version {FORMAT_VERSION}\n")
    }

    fn interval_heading(&self, _: usize) -> String {
        String::new()
    }

    fn heading(&self, summary: &Summary<'_>) -> String {
        let runs = summary
            .is_repeated
            .then(|| format!(" ({} runs)", summary.elapsed.len()));
        let mode = summary.mode.map(|mode| format!(", in {mode} mode"));
        format!(
            "\n Performance counter stats for {}{}{}:\n\n",
            summary.subject,
            runs.unwrap_or_default(),
            mode.unwrap_or_default()
        )
    }

    fn text(&self, entry: &Entry<'_>) -> String {
        let time = entry
            .time
            .map(|time| format!("{:16.9}", time.as_secs_f64()));
        let owner = Some(entry.owner.columns("").join(" "))
            .filter(|owner| !owner.is_empty())
            .map(|owner| format!("{owner:>24}"));
        let ratio = match entry.ratio {
            Some(ratio) => Some(format!(
                "# {:>7} {}",
                self.0.fraction(ratio.value, 2),
                remark(entry)
            )),
            None => entry.is_unproven.then(|| format!("# {}", remark(entry))),
        };
        let spread = entry.spread.map(|spread| self.spread(spread));
        let cgroup = entry.owner.cgroup("").map(|name| format!("{name:24} "));
        let [time, owner, cgroup, ratio, spread] =
            [time, owner, cgroup, ratio, spread].map(Option::unwrap_or_default);
        let (count, unit, label) = (entry.count_in(&self.0), entry.unit(), &entry.label);
        format!("{time}{owner}{count:>20} {unit:4} {label:24} {cgroup}{ratio:30} {spread}")
            .trim_end()
            .into()
    }

    /// These are perf's columns, with the running time left empty.
    fn columns(&self, entry: &Entry<'_>, special: &str) -> Vec<String> {
        let mut columns =
            Vec::from_iter(entry.time.map(|time| format!("{:.9}", time.as_secs_f64())));
        columns.extend(entry.owner.columns(special));
        columns.extend([
            entry.count_in(&Digits::plain()),
            entry.unit().into(),
            entry.label.clone(),
        ]);
        columns.extend(entry.owner.cgroup(special));
        columns.extend(entry.spread.map(|spread| format!("{spread:.2}%")));
        let percent_running = if entry.count.is_ok() {
            "100.00"
        } else {
            "0.00"
        };
        let ratio = entry.ratio.map(|ratio| format!("{:.2}", ratio.value));
        columns.extend([
            String::new(),
            percent_running.into(),
            ratio.unwrap_or_default(),
            remark(entry).into(),
        ]);
        columns
    }

    fn json(&self, entry: &Entry<'_>) -> String {
        let (key, owner) = entry.owner.key_and_value().unzip();
        let mut object = json!({
            "version": FORMAT_VERSION,
            "interval": entry.time.map(|time| time.as_secs_f64()),
            key.unwrap_or_default(): owner,
            "counters": entry.owner.cpu_count(),
            "counter-value": entry.counter_value(),
            "count": entry.count.ok(),
            "unit": entry.unit(),
            "event": entry.label,
            "cgroup": entry.owner.cgroup(""),
            "variance": entry.spread,
            "event-runtime": entry.running,
            "pcnt-running": if entry.count.is_ok() { 100.0 } else { 0.0 },
            "metric-value": entry.ratio.map(|ratio| format!("{:.6}", ratio.value)),
            "metric-unit": entry.ratio.map(|ratio| ratio.formula.unit),
            "valid": entry.count.is_ok(),
            "reason": entry.reason,
            "unproven": entry.is_unproven.then_some(true),
        });
        if let Some(object) = object.as_object_mut() {
            object.retain(|_, value| !value.is_null());
        }
        object.to_string()
    }

    fn footer(&self, summary: &Summary<'_>, table: &str) -> String {
        let counts = summary.switches_and_migrations.map(|counts| {
            let [switches, migrations] = counts.map(|count| self.0.whole(count));
            format!(
                "\n{switches:>20}      context-switches\n{migrations:>20}      cpu-migrations\n"
            )
        });
        let elapsed = Mean::of(summary.elapsed.iter().map(|time| time.as_nanos() as u64));
        let spread = summary
            .is_repeated
            .then(|| format!("  {}", self.spread(elapsed.spread)));
        let seconds = self.0.fraction(elapsed.value as f64 / 1e9, 9);
        format!(
            "{}{table}{seconds:>20}      seconds time elapsed{}\n\n",
            counts.unwrap_or_default(),
            spread.unwrap_or_default()
        )
    }
}
