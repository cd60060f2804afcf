// SPDX-License-Identifier: GPL-2.0

//! One line of `stat`'s report, as readable text, perf's separated columns or perf's JSON.

use crate::{
    events::Ratio,
    output::FORMAT_VERSION,
    text::{self, grouped},
};
use serde_json::json;

/// Why a line has no count.
#[derive(Clone, Copy)]
pub enum Missing {
    Unsupported,
    Uncounted,
}

/// The data of one line of the report, in any format.
#[derive(Clone)]
pub struct Entry<'a> {
    /// With `-I`, the end of the interval, in seconds since counting began.
    pub time: Option<f64>,
    /// With `--per-thread`, the thread's name and ID.
    pub thread: Option<(&'a [u8], u64)>,
    /// With `--per-core-type`, the kind of core.
    pub kind: Option<&'a str>,
    pub function: Option<&'a str>,
    pub key: String,
    pub count: Result<u64, Missing>,
    pub spread: Option<f64>,
    pub ratio: Option<Ratio>,
    pub flaw: Option<&'a str>,
    /// Whether the count is a zero of an event that has never been seen to count.
    pub is_unproven: bool,
}

impl Entry<'_> {
    fn format_count(&self, show: impl Fn(u64) -> String) -> String {
        match self.count {
            Ok(count) => show(count),
            Err(Missing::Unsupported) => "<not supported>".into(),
            Err(Missing::Uncounted) => "<not counted>".into(),
        }
    }

    fn format_thread(&self, special: &str) -> Option<String> {
        self.thread
            .map(|(name, tid)| format!("{}-{tid}", text::escape_with(name, special)))
    }

    /// The thread or the kind of core, which share a column.
    fn format_owner(&self, special: &str) -> Option<String> {
        self.format_thread(special).or(self.kind.map(String::from))
    }

    /// The ratio's unit, or in its place a remark on the count.
    fn remark(&self) -> &'static str {
        match self.ratio {
            Some(ratio) => ratio.unit,
            None if self.is_unproven => "unproven",
            None => "",
        }
    }

    pub fn text(&self) -> String {
        let time = self
            .time
            .map(|time| format!("{time:16.9}"))
            .unwrap_or_default();
        let owner = self
            .format_owner("")
            .map(|owner| format!("{owner:>24}"))
            .unwrap_or_default();
        let ratio = self
            .ratio
            .map(|ratio| format!("# {:7.2} {}", ratio.value, ratio.unit))
            .or(self.is_unproven.then(|| format!("# {}", self.remark())))
            .unwrap_or_default();
        let spread = self
            .spread
            .map(|spread| format!("( +- {spread:5.2}% )"))
            .unwrap_or_default();
        let line = format!(
            "{time}{owner}{:>20}      {:24} {ratio:30} {spread}",
            self.format_count(grouped),
            self.key
        );
        line.trim_end().into()
    }

    /// Formats the columns of `perf stat -x`. The unit and the counter's running time are left
    /// empty.
    pub fn separated(&self, separator: &str) -> String {
        let columns = [
            self.time.map(|time| format!("{time:.9}")),
            self.format_owner(&format!("{separator}\"#")),
            Some(self.format_count(|count| count.to_string())),
            Some(String::new()),
            Some(self.key.clone()),
            self.spread.map(|spread| format!("{spread:.2}%")),
            Some(String::new()),
            Some(if self.count.is_ok() { "100.00" } else { "0.00" }.into()),
            Some(
                self.ratio
                    .map(|ratio| format!("{:.2}", ratio.value))
                    .unwrap_or_default(),
            ),
            Some(self.remark().into()),
        ];
        columns
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join(separator)
    }

    pub fn json(&self) -> String {
        let mut object = json!({
            "version": FORMAT_VERSION,
            "interval": self.time,
            "thread": self.format_thread(""),
            "core-type": self.kind,
            "function": self.function,
            "counter-value": self.format_count(|count| format!("{count}.000000")),
            "count": self.count.ok(),
            "unit": "",
            "event": self.key,
            "variance": self.spread,
            "pcnt-running": if self.count.is_ok() { 100.0 } else { 0.0 },
            "metric-value": self.ratio.map(|ratio| format!("{:.6}", ratio.value)),
            "metric-unit": self.ratio.map(|ratio| ratio.unit),
            "valid": self.count.is_ok(),
            "reason": self.flaw,
            "unproven": self.is_unproven.then_some(true),
        });
        if let Some(object) = object.as_object_mut() {
            object.retain(|_, value| !value.is_null());
        }
        object.to_string()
    }
}
