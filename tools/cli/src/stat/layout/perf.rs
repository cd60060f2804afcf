// SPDX-License-Identifier: GPL-2.0

//! The layout of `perf stat` in Linux 7.3, down to the width of each column.

use super::parts::{put_count, timestamp, title, Layout};
use crate::{
    digits::Digits,
    output::codes,
    stat::entry::{Entry, Summary, Whose},
    statistics::Sample,
    table::{self, left, right},
};
use pmccount_client::{topology::Level, Missing, Split};
use serde_json::Value;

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

/// `entry` as perf has it, which has no count for a task that has not run.
fn as_in_perf<'a>(entry: &Entry<'a>) -> Entry<'a> {
    let mut entry = entry.clone();
    if entry.count == Ok(0) && entry.running == Some(0) {
        entry.count = Err(Missing::NotRun);
    }
    entry
}

impl Perf {
    /// perf leaves out a spread of zero.
    fn spread(&self, percent: f64) -> String {
        if percent == 0.0 {
            return String::new();
        }
        format!("  ( +-{:>6}% )", self.digits.fraction(percent, 2))
    }

    fn line(&self, entry: &Entry<'_>) -> String {
        let mut cells = Vec::from_iter(entry.time.map(|time| right(16, timestamp(time))));
        match entry.whose {
            Whose::Cpus(Level::Cpu, name, _) => cells.push(left(6, name)),
            Whose::Cpus(level, name, count) => {
                cells.extend([left(width_of(level), name), right(4, count.to_string())])
            }
            whose => cells.extend(whose.columns("").into_iter().map(|name| right(24, name))),
        }
        cells.extend([
            right(18, entry.count_in(&self.digits)),
            left(4, entry.unit()),
            left(32, &*entry.label),
        ]);
        cells.extend(entry.whose.cgroup("").map(|name| left(16, name)));
        // perf leaves room for a ratio.
        cells.push(left(37, ""));
        table::line(&cells) + &self.spread(entry.spread.unwrap_or(0.0))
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

    fn has_comments(&self) -> bool {
        false
    }

    fn goes_by_event(&self) -> bool {
        matches!(self.split, Split::ByCpus(Level::Cpu) | Split::ByKind)
    }

    fn interval_heading(&self, number: usize) -> String {
        let owner = match self.split {
            _ if number % INTERVALS_ON_A_PAGE != 0 => return String::new(),
            Split::ByCpus(Level::Cpu) => format!(" {:6}", "cpu"),
            Split::ByCpus(level) => format!(" {:1$} ctrs", level.word(), width_of(level)),
            _ => String::new(),
        };
        format!("#{:>15}{owner} {:>18} unit events\n", "time", "counts")
    }

    fn heading(&self, summary: &Summary<'_>, follows_intervals: bool) -> String {
        if follows_intervals {
            return String::new();
        }
        format!("{}:\n\n", title(summary))
    }

    fn text(&self, entries: &[Entry<'_>]) -> Vec<String> {
        entries
            .iter()
            .map(|entry| self.line(&as_in_perf(entry)))
            .collect()
    }

    fn escapes_separator(&self) -> bool {
        false
    }

    fn columns(&self, entry: &Entry<'_>, special: &str, put: &mut dyn FnMut(&str)) {
        let (entry, digits) = (as_in_perf(entry), self.digits.clone().ungrouped());
        put_count(&entry, &digits, special, put);
        put(itoa::Buffer::new().format(entry.running.unwrap_or(0)));
        put(&digits.fraction(100.0, 2));
        put("");
        put("");
    }

    /// perf's numbers follow the locale even here, which is not JSON. These never do.
    fn json(&self, entry: &Entry<'_>) -> String {
        let (entry, string) = (as_in_perf(entry), |text: &str| {
            Value::from(text).to_string()
        });
        let (key, owner) = entry.whose.key_and_value().unzip();
        let pairs = [
            ("interval", entry.time.map(timestamp)),
            (key.unwrap_or_default(), owner.as_deref().map(string)),
            (
                "counters",
                entry.whose.cpu_count().map(|count| count.to_string()),
            ),
            ("counter-value", Some(string(&entry.counter_value()))),
            ("unit", Some(string(entry.unit()))),
            ("event", Some(string(&entry.label))),
            ("cgroup", entry.whose.cgroup("").as_deref().map(string)),
            (
                "variance",
                entry.spread.map(|spread| format!("{spread:.2}")),
            ),
            (
                "event-runtime",
                Some(entry.running.unwrap_or(0).to_string()),
            ),
            ("pcnt-running", Some("100.00".into())),
            (
                "caveats",
                codes(entry.caveats).map(|codes| Value::from(codes).to_string()),
            ),
        ];
        let pair = |(key, value): (&str, Option<String>)| Some(format!("\"{key}\" : {}", value?));
        format!(
            "{{{}}}",
            pairs
                .into_iter()
                .filter_map(pair)
                .collect::<Vec<_>>()
                .join(", ")
        )
    }

    fn footer(&self, summary: &Summary<'_>, table: &str) -> String {
        let gap = if summary.switches_and_migrations.is_some() {
            "\n"
        } else {
            ""
        };
        let elapsed = Sample::of(&summary.elapsed);
        let (seconds, spread) = (elapsed.mean / 1e9, elapsed.error_percent());
        let (error, rest) = match (summary.is_repeated, summary.cpu_time) {
            (true, _) => {
                let error = self.digits.fraction(seconds * spread / 100.0, 9);
                (format!(" +- {error}"), self.spread(spread))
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
