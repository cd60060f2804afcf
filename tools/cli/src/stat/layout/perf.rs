// SPDX-License-Identifier: GPL-2.0

//! The layout of `perf stat` in Linux 7.3, down to the width of each column.

use super::parts::Layout;
use crate::{
    digits::Digits,
    stat::{
        entry::{Entry, Owner, Summary},
        mean::Mean,
        split::Split,
        topology::Level,
    },
    text,
};
use serde_json::Value;
use std::time::Duration;

/// perf repeats the headings after this many intervals.
const INTERVALS_ON_A_PAGE: usize = 26;

pub struct Perf {
    pub digits: Digits,
    pub split: Split,
}

/// The width of the column that names a group of CPUs.
fn width_of(level: Level) -> usize {
    match level {
        Level::Cpu | Level::Socket | Level::Node => 6,
        Level::Die => 12,
        Level::Core => 18,
        Level::Cluster => 20,
        Level::Cache(_) => 22,
    }
}

/// The end of an interval, which has a point in every locale.
fn timestamp(time: Duration) -> String {
    format!("{}.{:09}", time.as_secs(), time.subsec_nanos())
}

impl Perf {
    /// perf leaves out a spread of zero.
    fn spread(&self, percent: f64) -> String {
        match percent == 0.0 {
            true => String::new(),
            false => format!("  ( +-{:>6}% )", self.digits.fraction(percent, 2)),
        }
    }

    fn seconds(&self, seconds: f64) -> String {
        format!(" {:>17}", self.digits.fraction(seconds, 9))
    }
}

impl Layout for Perf {
    fn file_comment(&self) -> String {
        format!(
            "# started on {}\n\n",
            chrono::Local::now().format("%a %b %e %T %Y")
        )
    }

    fn interval_heading(&self, number: usize) -> String {
        let owner = match self.split {
            _ if number % INTERVALS_ON_A_PAGE != 0 => return String::new(),
            Split::None => String::new(),
            Split::ByThread => format!(" {:>16}-{:7}", "comm", "pid"),
            Split::ByProgram => format!(" {:>24}", "program"),
            Split::ByKind => format!(" {:16}", "core-type"),
            Split::ByCpus(Level::Cpu) => format!(" {:6}", "cpu"),
            Split::ByCpus(level) => format!(" {:1$} ctrs", level.word(), width_of(level)),
        };
        format!("#{:>15}{owner} {:>18} unit events\n", "time", "counts")
    }

    fn heading(&self, summary: &Summary<'_>) -> String {
        let runs = summary
            .is_repeated
            .then(|| format!(" ({} runs)", summary.elapsed.len()));
        format!(
            "\n Performance counter stats for {}{}:\n\n",
            summary.subject,
            runs.unwrap_or_default()
        )
    }

    fn text(&self, entry: &Entry<'_>) -> String {
        let time = entry.time.map(|time| format!("{:>16} ", timestamp(time)));
        let owner = match entry.owner {
            Owner::Everything | Owner::Function(_) | Owner::Region(_) | Owner::Cgroup(_) => {
                String::new()
            }
            Owner::Program(name) => format!("{:>24} ", text::escape(name)),
            Owner::Thread(name, tid) => format!("{:>16}-{tid:<7} ", text::escape(name)),
            Owner::Kind(name) => format!("{name:16} "),
            Owner::Cpus(Level::Cpu, name, _) => format!("{name:6} "),
            Owner::Cpus(level, name, count) => format!("{name:0$} {count:4} ", width_of(level)),
        };
        let ratio = entry.ratio.map(|ratio| {
            let value = self.digits.fraction(ratio.value, ratio.formula.places);
            format!(" # {value:>8} {}", ratio.formula.unit)
        });
        let spread = entry.spread.map(|spread| self.spread(spread));
        let cgroup = entry.owner.cgroup("").map(|name| format!(" {name:16}"));
        let [time, cgroup, ratio, spread] =
            [time, cgroup, ratio, spread].map(Option::unwrap_or_default);
        let (count, unit, label) = (entry.count_in(&self.digits), entry.unit(), &entry.label);
        format!("{time}{owner}{count:>18} {unit:4} {label:32}{cgroup}{ratio:38}{spread}")
    }

    fn columns(&self, entry: &Entry<'_>, special: &str) -> Vec<String> {
        let digits = self.digits.clone().ungrouped();
        let mut columns = Vec::from_iter(entry.time.map(timestamp));
        columns.extend(entry.owner.columns(special));
        columns.extend([
            entry.count_in(&digits),
            entry.unit().into(),
            entry.label.clone(),
        ]);
        columns.extend(entry.owner.cgroup(special));
        columns.extend(entry.spread.map(|spread| digits.fraction(spread, 2) + "%"));
        columns.extend([
            entry.running.unwrap_or(0).to_string(),
            digits.fraction(100.0, 2),
        ]);
        // perf ends a ratio at a decimal comma, and leaves out one that is not a number.
        let value = entry
            .ratio
            .map(|ratio| digits.fraction(ratio.value, ratio.formula.places))
            .unwrap_or_default();
        columns.push(
            value
                .chars()
                .take_while(|&letter| letter.is_ascii_digit() || letter == '.')
                .collect(),
        );
        columns.push(entry.ratio.map_or("", |ratio| ratio.formula.unit).into());
        columns
    }

    /// perf's numbers follow the locale even here, which is not JSON. These never do.
    fn json(&self, entry: &Entry<'_>) -> String {
        let string = |text: &str| Value::from(text).to_string();
        let mut pairs = Vec::from_iter(entry.time.map(|time| ("interval", timestamp(time))));
        pairs.extend(
            entry
                .owner
                .key_and_value()
                .map(|(key, value)| (key, string(&value))),
        );
        pairs.extend(
            entry
                .owner
                .cpu_count()
                .map(|count| ("counters", count.to_string())),
        );
        pairs.extend([
            ("counter-value", string(&entry.counter_value())),
            ("unit", string(entry.unit())),
            ("event", string(&entry.label)),
        ]);
        pairs.extend(entry.owner.cgroup("").map(|name| ("cgroup", string(&name))));
        pairs.extend(
            entry
                .spread
                .map(|spread| ("variance", format!("{spread:.2}"))),
        );
        pairs.extend([
            ("event-runtime", entry.running.unwrap_or(0).to_string()),
            ("pcnt-running", "100.00".into()),
        ]);
        if let Some(ratio) = entry.ratio {
            let value = Digits::plain().fraction(ratio.value, 6);
            pairs.extend([
                ("metric-value", string(&value)),
                ("metric-unit", string(ratio.formula.unit)),
            ]);
            let is_bad = ratio
                .formula
                .is_bad
                .filter(|_| !ratio.value.is_nan())
                .map(|is_bad| is_bad(ratio.value));
            pairs.extend(is_bad.map(|is_bad| {
                (
                    "metric-threshold",
                    string(if is_bad { "bad" } else { "good" }),
                )
            }));
        }
        let pairs: Vec<_> = pairs
            .iter()
            .map(|(key, value)| format!("\"{key}\" : {value}"))
            .collect();
        format!("{{{}}}", pairs.join(", "))
    }

    fn footer(&self, summary: &Summary<'_>, table: &str) -> String {
        let gap = if summary.switches_and_migrations.is_some() {
            "\n"
        } else {
            ""
        };
        let elapsed = Mean::of(summary.elapsed.iter().map(|time| time.as_nanos() as u64));
        let seconds = elapsed.value as f64 / 1e9;
        let (error, rest) = match (summary.is_repeated, summary.cpu_time) {
            (true, _) => {
                let error = self.digits.fraction(seconds * elapsed.spread / 100.0, 9);
                (format!(" +- {error}"), self.spread(elapsed.spread))
            }
            (false, Some(times)) => {
                let [user, system] = times.map(|time| self.seconds(time.as_secs_f64()));
                (
                    String::new(),
                    format!("\n\n{user} seconds user\n{system} seconds sys\n"),
                )
            }
            (false, None) => Default::default(),
        };
        format!(
            "{gap}{table}{}{error} seconds time elapsed{rest}\n\n",
            self.seconds(seconds)
        )
    }
}
