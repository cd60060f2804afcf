// SPDX-License-Identifier: GPL-2.0

//! The report of `stat`, as readable text, perf's separated columns or perf's JSON.

use super::reading::{Mean, Reading};
use crate::{
    abi::event::Event,
    cli::Stat,
    events::{self, Ratio},
    module::files::KeyValues,
    output::{self, Output, CANNOT_WRITE, FORMAT_VERSION},
    symbol::Function,
    text::{self, grouped, quoted},
};
use anyhow::{Context, Result};
use serde_json::json;
use std::io::{self, Write};

/// Why a line has no count.
#[derive(Clone, Copy)]
pub enum Missing {
    Unsupported,
    Uncounted,
}

/// The data of one line of the report, in any format.
#[derive(Clone)]
struct Entry<'a> {
    /// With `-I`, the end of the interval, in seconds since counting began.
    time: Option<f64>,
    /// With `--per-thread`, the thread's name and ID.
    thread: Option<(&'a [u8], u64)>,
    function: Option<&'a str>,
    key: String,
    count: Result<u64, Missing>,
    spread: Option<f64>,
    ratio: Option<Ratio>,
    flaw: Option<&'a str>,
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

    fn text(&self) -> String {
        let time = self
            .time
            .map(|time| format!("{time:16.9}"))
            .unwrap_or_default();
        let thread = self
            .format_thread("")
            .map(|thread| format!("{thread:>24}"))
            .unwrap_or_default();
        let ratio = self
            .ratio
            .map(|ratio| format!("# {:7.2} {}", ratio.value, ratio.unit))
            .unwrap_or_default();
        let spread = self
            .spread
            .map(|spread| format!("( +- {spread:5.2}% )"))
            .unwrap_or_default();
        let line = format!(
            "{time}{thread}{:>20}      {:24} {ratio:30} {spread}",
            self.format_count(grouped),
            self.key
        );
        line.trim_end().into()
    }

    /// Formats the columns of `perf stat -x`. The unit and the counter's running time are left
    /// empty.
    fn separated(&self, separator: &str) -> String {
        let columns = [
            self.time.map(|time| format!("{time:.9}")),
            self.format_thread(&format!("{separator}\"#")),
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
            Some(self.ratio.map_or("", |ratio| ratio.unit).into()),
        ];
        columns
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join(separator)
    }

    fn json(&self) -> String {
        let mut object = json!({
            "version": FORMAT_VERSION,
            "interval": self.time,
            "thread": self.format_thread(""),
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
        });
        if let Some(object) = object.as_object_mut() {
            object.retain(|_, value| !value.is_null());
        }
        object.to_string()
    }
}

enum Format {
    Text,
    Separated(String),
    Json,
}

pub struct Report {
    output: Output,
    format: Format,
    events: Vec<Event>,
    /// The default events that the module refused, each with the refusal's sentence.
    missing: Vec<(Event, Missing, String)>,
    is_repeated: bool,
}

impl Report {
    pub fn open(
        options: &Stat,
        events: Vec<Event>,
        missing: Vec<(Event, Missing, String)>,
    ) -> Result<Self> {
        let format = match &options.separator {
            Some(separator) => Format::Separated(separator.clone()),
            None if options.json => Format::Json,
            None => Format::Text,
        };
        let mut output = output::open(options.output.as_deref())?;
        if options.output.is_some() && !options.json {
            // perf starts a file with a comment too.
            writeln!(output, "# pmccount stat, version {FORMAT_VERSION}").context(CANNOT_WRITE)?;
        }
        Ok(Self {
            output,
            format,
            events,
            missing,
            is_repeated: options.repeat.is_some_and(|runs| runs > 1),
        })
    }

    fn put(&mut self, entry: &Entry<'_>) -> io::Result<()> {
        let line = match &self.format {
            Format::Text => entry.text(),
            Format::Separated(separator) => entry.separated(separator),
            Format::Json => entry.json(),
        };
        writeln!(self.output, "{line}")
    }

    /// Prints a heading or footer, which only the text format has.
    fn put_text_only(&mut self, text: std::fmt::Arguments<'_>) -> io::Result<()> {
        match self.format {
            Format::Text => writeln!(self.output, "{text}"),
            _ => Ok(()),
        }
    }

    fn counts(&mut self, runs: &[Reading], time: Option<f64>) -> io::Result<()> {
        let flaw = runs.iter().find_map(|run| run.flaw.as_deref());
        let left_out = self.missing.clone();
        for (tid, line) in &runs[0].lines {
            let mean =
                |column: usize| Mean::of(runs.iter().map(|run| run.lines[tid].counts[column]));
            let count_of = |event| {
                Some(
                    mean(
                        self.events
                            .iter()
                            .position(|&known| known == event)
                            .filter(|_| flaw.is_none())?,
                    )
                    .value,
                )
            };
            let entry = |event: Event, count, spread| Entry {
                time,
                thread: tid.map(|tid| (&line.name[..], tid)),
                function: None,
                key: event.to_string(),
                count,
                spread: self.is_repeated.then_some(spread),
                ratio: events::ratio(event, count_of),
                flaw,
            };
            let counted = self.events.iter().enumerate().map(|(column, &event)| {
                entry(
                    event,
                    count_of(event).ok_or(Missing::Uncounted),
                    mean(column).spread,
                )
            });
            let missing = left_out.iter().map(|(event, why, sentence)| Entry {
                flaw: Some(sentence),
                ..entry(*event, Err(*why), 0.0)
            });
            counted
                .chain(missing)
                .collect::<Vec<_>>()
                .iter()
                .try_for_each(|entry| self.put(entry))?;
        }
        Ok(())
    }

    fn calls(&mut self, function: &Function, calls: &KeyValues) -> io::Result<()> {
        self.put_text_only(format_args!(
            "\n Calls of {} in {}:\n",
            quoted(&function.name),
            quoted(&function.path)
        ))?;
        let flaw = calls.flaw();
        let figures = self.events.iter().flat_map(|event| {
            ["total", "min", "max", "probes"].map(|figure| format!("{event}.{figure}"))
        });
        let keys: Vec<_> = ["calls", "open", "abandoned", "skipped"]
            .map(String::from)
            .into_iter()
            .chain(figures)
            .collect();
        for key in keys.into_iter().filter(|key| calls.get(key).is_some()) {
            self.put(&Entry {
                time: None,
                thread: None,
                function: Some(&function.name),
                count: calls
                    .number(&key)
                    .ok()
                    .filter(|_| flaw.is_none())
                    .ok_or(Missing::Uncounted),
                key,
                spread: None,
                ratio: None,
                flaw: flaw.as_deref(),
            })?;
        }
        Ok(())
    }

    /// Prints the counts of one interval.
    pub fn interval(&mut self, delta: &Reading) -> Result<()> {
        let printed = self.counts(
            std::slice::from_ref(delta),
            Some(delta.elapsed.as_secs_f64()),
        );
        printed
            .and_then(|()| self.output.flush())
            .context(CANNOT_WRITE)
    }

    /// Prints the totals of one run, or their means over several runs.
    pub fn totals(
        &mut self,
        heading: &str,
        runs: &[Reading],
        calls: Option<&(Function, KeyValues)>,
    ) -> Result<()> {
        let mean = |of: fn(&Reading) -> u64| Mean::of(runs.iter().map(of));
        let mut print = || {
            let how_many = if self.is_repeated {
                format!(" ({} runs)", runs.len())
            } else {
                String::new()
            };
            self.put_text_only(format_args!(
                "\n Performance counter stats for {heading}{how_many}, in {} mode:\n",
                runs[0].mode
            ))?;
            self.counts(runs, None)?;
            if let Some((function, calls)) = calls {
                self.calls(function, calls)?;
            }
            let elapsed = mean(|run| run.elapsed.as_nanos() as u64);
            let spread = if self.is_repeated {
                format!("  ( +- {:5.2}% )", elapsed.spread)
            } else {
                String::new()
            };
            self.put_text_only(format_args!(
                "\n{:>20}      context-switches\n{:>20}      cpu-migrations\n{:20.9}      seconds time elapsed{spread}\n",
                grouped(mean(|run| run.switches).value),
                grouped(mean(|run| run.migrations).value),
                elapsed.value as f64 / 1e9,
            ))?;
            self.output.flush()
        };
        print().context(CANNOT_WRITE)
    }
}
