// SPDX-License-Identifier: GPL-2.0

//! The report of `stat`: which lines it has, and the headings and notes around them.

use super::{
    entry::{Entry, Missing},
    reading::{Key, Line, Mean, Reading},
};
use crate::{
    abi::event::Event,
    cli::Stat,
    events::{self, Labelled},
    module::files::KeyValues,
    output::{self, Output, CANNOT_WRITE, FORMAT_VERSION},
    symbol::Function,
    text::{grouped, quoted},
};
use anyhow::{Context, Result};
use std::io::{self, Write};

const NOT_ON_THIS_KIND: &str = "the event does not exist on this kind of core";
const UNPROVEN: &str = "an unproven event has never been seen to count here, so its zero may mean \
    that the CPU or a hypervisor does not count it";

/// Whether the event with the index `column` was unproven in every run.
fn is_unproven(runs: &[Reading], column: usize) -> bool {
    runs.iter().all(|run| run.unproven[column])
}

/// Says so if an event is counted on one kind of core alone, and its label doesn't name that kind.
fn note_on_kinds(each: &Labelled) -> Option<String> {
    let [part] = each.event.parts().collect::<Vec<_>>()[..] else {
        return None;
    };
    let is_named = each
        .label
        .to_ascii_lowercase()
        .starts_with(part.cores.as_str());
    (each.event.uniform().is_none() && !is_named).then(|| {
        format!(
            "only {} has {each}, so the time on other kinds of core is left out",
            part.cores
        )
    })
}

enum Format {
    Text,
    Separated(String),
    Json,
}

pub struct Report {
    output: Output,
    format: Format,
    events: Vec<Labelled>,
    /// The default events that the module refused, each with the refusal's sentence.
    missing: Vec<(Event, Missing, String)>,
    is_repeated: bool,
}

impl Report {
    pub fn open(
        options: &Stat,
        events: Vec<Labelled>,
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
        let left_out = self.missing.clone();
        for (key, line) in &runs[0].lines {
            let mut entries = self.entries(runs, time, key, line);
            let template = entries[0].clone();
            entries.extend(left_out.iter().map(|(event, why, sentence)| Entry {
                key: event.to_string(),
                count: Err(*why),
                spread: self.is_repeated.then_some(0.0),
                ratio: None,
                flaw: Some(sentence),
                is_unproven: false,
                ..template
            }));
            entries.iter().try_for_each(|entry| self.put(entry))?;
        }
        Ok(())
    }

    /// Returns an entry for each counted event of the first run's `line`.
    fn entries<'a>(
        &self,
        runs: &'a [Reading],
        time: Option<f64>,
        key: &'a Key,
        line: &'a Line,
    ) -> Vec<Entry<'a>> {
        let flaw = runs.iter().find_map(|run| run.flaw.as_deref());
        let mean = |column: usize| {
            let count_in = |run: &Reading| run.lines.get(key)?.counts[column];
            Mean::of(runs.iter().map(|run| count_in(run).unwrap_or(0)))
        };
        let count = |column: usize| match (line.counts[column], flaw) {
            (None, _) => Err(Missing::Unsupported),
            (_, Some(_)) => Err(Missing::Uncounted),
            _ => Ok(mean(column).value),
        };
        let proven_count_of = |event| {
            let column = self.events.iter().position(|each| each.event == event)?;
            count(column).ok().filter(|_| !is_unproven(runs, column))
        };
        let entry = |(column, each): (usize, &Labelled)| Entry {
            time,
            thread: match key {
                Key::Thread(tid) => Some((&line.name, *tid)),
                _ => None,
            },
            kind: match key {
                Key::Kind(name) => Some(name),
                _ => None,
            },
            function: None,
            key: each.label.clone(),
            count: count(column),
            spread: self.is_repeated.then(|| mean(column).spread),
            ratio: events::ratio(each.event, proven_count_of),
            flaw: line.counts[column].map_or(Some(NOT_ON_THIS_KIND), |_| flaw),
            is_unproven: count(column).is_ok() && is_unproven(runs, column),
        };
        self.events.iter().enumerate().map(entry).collect()
    }

    /// Returns what a reader must know in order not to misread the totals.
    fn notes(&self, runs: &[Reading]) -> Vec<String> {
        let mut notes: Vec<_> = self.events.iter().filter_map(note_on_kinds).collect();
        let is_valid = runs.iter().all(|run| run.flaw.is_none());
        if is_valid && (0..self.events.len()).any(|column| is_unproven(runs, column)) {
            notes.push(UNPROVEN.into());
        }
        notes
    }

    fn calls(&mut self, function: &Function, calls: &KeyValues) -> io::Result<()> {
        self.put_text_only(format_args!(
            "\n Calls of {} in {}:\n",
            quoted(&function.name),
            quoted(&function.path)
        ))?;
        let flaw = calls.flaw();
        let figures = self.events.iter().flat_map(|each| {
            let keys = |figure| {
                [&each.event.to_string(), &each.label].map(|name| format!("{name}.{figure}"))
            };
            ["total", "min", "max", "probes"].map(keys)
        });
        // Each figure has a key in the module's file, and a label in the report.
        let keys: Vec<_> = ["calls", "open", "abandoned", "skipped"]
            .map(|key| [key; 2].map(String::from))
            .into_iter()
            .chain(figures)
            .collect();
        for [key, label] in keys.into_iter().filter(|[key, _]| calls.get(key).is_some()) {
            self.put(&Entry {
                time: None,
                thread: None,
                kind: None,
                function: Some(&function.name),
                count: calls
                    .number(&key)
                    .ok()
                    .filter(|_| flaw.is_none())
                    .ok_or(Missing::Uncounted),
                key: label,
                spread: None,
                ratio: None,
                flaw: flaw.as_deref(),
                is_unproven: false,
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
            for note in self.notes(runs) {
                self.put_text_only(format_args!(" Note: {note}.\n"))?;
            }
            self.output.flush()
        };
        print().context(CANNOT_WRITE)
    }
}
