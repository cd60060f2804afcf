// SPDX-License-Identifier: GPL-2.0

//! The layout of `pmccount stat`.

use super::parts::{put_count, timestamp, title, Layout};
use crate::{
    digits::Digits,
    output::{codes, without_nulls, FORMAT_VERSION},
    stat::entry::{Entry, Summary},
    statistics::Sample,
    table::{self, left, right, Cell},
};
use pmccount_client::CaveatCode;
use serde_json::json;

/// Only text is written with these digits. The other formats are the same in every locale.
pub struct Native(pub Digits);

fn is_unproven(entry: &Entry<'_>) -> bool {
    entry.count.is_ok() && entry.caveats.contains(&CaveatCode::Unproven)
}

/// The ratio's unit, or in its place a remark on the count.
fn remark(entry: &Entry<'_>) -> &'static str {
    match entry.ratio {
        Some((_, unit)) => unit,
        None if is_unproven(entry) => "unproven",
        None => "",
    }
}

impl Native {
    fn spread(&self, percent: f64) -> String {
        format!("( +- {:>5}% )", self.0.fraction(percent, 2))
    }

    fn cells(&self, entry: &Entry<'_>) -> Vec<Cell> {
        let mut cells = Vec::from_iter(entry.time.map(|time| right(16, timestamp(time))));
        let owner = entry.whose.columns("").join(" ");
        if !owner.is_empty() {
            cells.push(right(24 - cells.len(), owner));
        }
        let count_width = if cells.is_empty() { 20 } else { 19 };
        cells.extend([
            right(count_width, entry.count_in(&self.0)),
            left(4, entry.unit()),
            left(24, &*entry.label),
        ]);
        cells.extend(entry.whose.cgroup("").map(|name| left(24, name)));
        let ratio = match entry.ratio {
            Some((value, unit)) => format!("# {:>7} {unit}", self.0.fraction(value, 2)),
            None if is_unproven(entry) => format!("# {}", remark(entry)),
            None => String::new(),
        };
        cells.push(left(30, ratio));
        cells.extend(entry.spread.map(|spread| left(0, self.spread(spread))));
        cells
    }
}

impl Layout for Native {
    fn file_comment(&self) -> String {
        format!("# pmccount stat, version {FORMAT_VERSION}\n")
    }

    fn has_comments(&self) -> bool {
        true
    }

    fn goes_by_event(&self) -> bool {
        false
    }

    fn interval_heading(&self, _: usize) -> String {
        String::new()
    }

    fn heading(&self, summary: &Summary<'_>, _: bool) -> String {
        let mode = summary.mode.map(|mode| format!(", in {mode} mode"));
        format!("{}{}:\n\n", title(summary), mode.unwrap_or_default())
    }

    fn text(&self, entries: &[Entry<'_>]) -> Vec<String> {
        table::lines(entries.iter().map(|entry| self.cells(entry)).collect())
    }

    /// An event's terms have commas, and any column may have some other separator.
    fn escapes_separator(&self) -> bool {
        true
    }

    /// These are perf's columns.
    fn columns(&self, entry: &Entry<'_>, special: &str, put: &mut dyn FnMut(&str)) {
        put_count(entry, &Digits::plain(), special, put);
        let (running, percent_running) = match entry.count {
            Ok(_) => (entry.running, "100.00"),
            Err(_) => (Some(0), "0.00"),
        };
        let mut buffer = itoa::Buffer::new();
        put(running.map_or("", |time| buffer.format(time)));
        put(percent_running);
        put(&entry
            .ratio
            .map(|(value, _)| format!("{value:.2}"))
            .unwrap_or_default());
        put(remark(entry));
    }

    fn json(&self, entry: &Entry<'_>) -> String {
        let (key, owner) = entry.whose.key_and_value().unzip();
        let object = json!({
            "version": FORMAT_VERSION,
            "interval": entry.time.map(|time| time.as_secs_f64()),
            key.unwrap_or_default(): owner,
            "counters": entry.whose.cpu_count(),
            "counter-value": entry.counter_value(),
            "count": entry.count.as_ref().ok(),
            "unit": entry.unit(),
            "event": entry.label,
            "cgroup": entry.whose.cgroup(""),
            "variance": entry.spread,
            "event-runtime": entry.running,
            "pcnt-running": if entry.count.is_ok() { 100.0 } else { 0.0 },
            "metric-value": entry.ratio.map(|(value, _)| format!("{value:.6}")),
            "metric-unit": entry.ratio.map(|(_, unit)| unit),
            "valid": entry.count.is_ok(),
            "reason": entry.count.as_ref().err().map(ToString::to_string),
            "unproven": is_unproven(entry).then_some(true),
            "caveats": codes(entry.caveats.iter().copied()),
        });
        without_nulls(object).to_string()
    }

    fn footer(&self, summary: &Summary<'_>, table: &str) -> String {
        let line = |figure: String, words: &str| {
            table::line(&[right(20, figure), left(4, ""), left(0, words)])
        };
        let mut footer = String::new();
        if let Some(counts) = summary.switches_and_migrations {
            let [switches, migrations] = counts.map(|count| self.0.whole(count));
            footer = format!(
                "\n{}\n{}\n",
                line(switches, "context-switches"),
                line(migrations, "cpu-migrations")
            );
        }
        let elapsed = Sample::of(&summary.elapsed);
        footer += table;
        footer += &line(
            self.0.fraction(elapsed.mean / 1e9, 9),
            "seconds time elapsed",
        );
        if summary.is_repeated {
            footer += &format!("  {}", self.spread(elapsed.error_percent()));
        }
        footer + "\n\n"
    }
}
