// SPDX-License-Identifier: GPL-2.0

//! The report of `stat`: where it goes, and which parts it has.

use super::{
    entry::{Entry, Summary},
    layout::{self, Layout, Native, Perf},
    manner::{Manner, Mistake},
    mean::Mean,
    notes,
    plan::Plan,
    reading::Reading,
    span_table::SpanTable,
    split::Split,
    subject::Subject,
    table::{Passes, Table},
};
use crate::{
    cli::{Reporting, Stat},
    digits::Digits,
    function::Function,
    output::{self, say, Destination, Output, CANNOT_WRITE},
    spans::{self, Subject as SpanOf},
    text::quoted,
};
use anyhow::{Context, Result};
use std::{
    ffi::OsStr,
    io::{self, IsTerminal, Write},
    os::unix::ffi::OsStrExt,
    path::Path,
};

const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

pub struct Report<'a> {
    options: &'a Stat,
    manner: Manner,
    subject: &'a Subject,
    plan: &'a Plan,
    functions: &'a [Function],
    output: Output,
    digits: Digits,
    layout: Box<dyn Layout>,
    /// Whether a note on standard error could be taken for a line of the report by a script.
    shares_standard_error: bool,
    /// How many intervals have been printed.
    intervals: usize,
}

fn destination(options: &Reporting, manner: Manner) -> Destination<'_> {
    match (options.file.as_deref(), options.log_fd) {
        _ if options.quiet => Destination::File(Path::new("/dev/null"), false),
        (Some(path), _) if path != Path::new("-") => Destination::File(path, options.append),
        (Some(_), _) if manner == Manner::Native => Destination::Descriptor(1),
        (None, Some(number @ 1..)) => Destination::Descriptor(number),
        _ => Destination::Descriptor(2),
    }
}

impl<'a> Report<'a> {
    pub fn open(
        options: &'a Stat,
        manner: Manner,
        subject: &'a Subject,
        plan: &'a Plan,
        functions: &'a [Function],
    ) -> Result<Self> {
        let destination = destination(&options.output, manner);
        let output = destination
            .open()
            .map_err(|error| Mistake::Other(format!("{error:#}")))?;
        let digits = match Digits::of_locale() {
            digits if options.output.no_big_num => digits.ungrouped(),
            digits if manner == Manner::Native && output::is_terminal(&output) => {
                digits.always_grouped()
            }
            digits => digits,
        };
        let layout: Box<dyn Layout> = match manner {
            Manner::Native => Box::new(Native(digits.clone())),
            Manner::Perf => Box::new(Perf {
                digits: digits.clone(),
                split: options.into(),
            }),
        };
        let shares_standard_error =
            output::is_standard_error(&output) && !io::stderr().is_terminal();
        let mut report = Self {
            options,
            manner,
            subject,
            plan,
            functions,
            output,
            digits,
            layout,
            shares_standard_error,
            intervals: 0,
        };
        let is_file = matches!(destination, Destination::File(..))
            || manner == Manner::Native && options.output.file.is_some();
        if is_file && !options.output.json {
            write!(report.output, "{}", report.layout.file_comment()).context(CANNOT_WRITE)?;
        }
        Ok(report)
    }

    fn is_text(&self) -> bool {
        !self.options.output.json && self.options.output.separator.is_none()
    }

    /// Whether there is anywhere to put a note.
    pub fn shows_notes(&self) -> bool {
        !self.options.output.quiet && (self.is_text() || !self.shares_standard_error)
    }

    /// Prints a heading or a footer, which only the text format has.
    fn put_text(&mut self, text: &str) -> io::Result<()> {
        match self.is_text() {
            true => self.output.write_all(text.as_bytes()),
            false => Ok(()),
        }
    }

    fn put(&mut self, entries: &[Entry<'_>]) -> io::Result<()> {
        let options = &self.options.output;
        for entry in entries
            .iter()
            .filter(|entry| !(options.hide_zero_events && entry.count == Ok(0)))
        {
            let line = match &options.separator {
                Some(separator) => {
                    let is_summary =
                        entry.time.is_none() && options.summary && !options.no_csv_summary;
                    let mut columns = Vec::from_iter(is_summary.then(|| "summary".into()));
                    columns.extend(self.layout.columns(entry, &format!("{separator}\"#")));
                    columns.join(separator)
                }
                None if options.json => self.layout.json(entry),
                None => self.layout.text(entry),
            };
            writeln!(self.output, "{line}")?;
        }
        Ok(())
    }

    fn table<'t>(&self, runs: &'t [Passes]) -> Table<'t>
    where
        'a: 't,
    {
        Table {
            plan: self.plan,
            manner: self.manner,
            subject: self.subject,
            split: Split::from(self.options),
            has_parts: self.options.irq,
            runs,
            time: None,
            is_repeated: self.options.when.repeat.is_some_and(|runs| runs > 1),
        }
    }

    /// Prints the counts of one interval.
    pub fn interval(&mut self, delta: Reading) -> Result<()> {
        let (time, runs) = (Some(delta.elapsed), [vec![delta]]);
        let table = Table {
            time,
            is_repeated: false,
            ..self.table(&runs)
        };
        let heading = match self.options.output.interval_clear {
            true => format!("{CLEAR_SCREEN}{}", self.layout.interval_heading(0)),
            false => self.layout.interval_heading(self.intervals),
        };
        self.intervals += 1;
        let printed = self
            .put_text(&heading)
            .and_then(|()| self.put(&table.entries()));
        printed
            .and_then(|()| self.output.flush())
            .context(CANNOT_WRITE)
    }

    /// Prints the totals of one run, or their means over several runs, and then `notes`.
    pub fn totals(&mut self, runs: &[Passes], mut notes: Vec<String>) -> Result<()> {
        let (table, heading) = (self.table(runs), self.subject.heading(self.options));
        let mean = |of: fn(&Reading) -> u64| Mean::of(runs.iter().map(|run| of(&run[0]))).value;
        let summary = Summary {
            subject: &heading,
            mode: runs[0][0].mode.as_deref(),
            elapsed: runs.iter().map(|run| run[0].elapsed).collect(),
            is_repeated: table.is_repeated,
            cpu_time: runs[0][0]
                .cpu_time
                .filter(|_| matches!(self.subject, Subject::Command)),
            switches_and_migrations: (!self.options.null && !self.options.what.has_cgroups())
                .then(|| [mean(|run| run.switches), mean(|run| run.migrations)]),
        };
        let (entries, passes) = (table.entries(), table.passes());
        notes.extend(notes::on_counts(self.plan, &entries, &passes));
        let readings = || runs.iter().flatten();
        notes.extend(
            readings()
                .map(|reading| reading.stopped)
                .max()
                .and_then(notes::on_privilege),
        );
        notes.extend(spans::notes(
            self.functions,
            readings().map(|reading| &reading.spans),
        ));
        let spans = SpanTable {
            plan: self.plan,
            runs,
            flaw: table.flaw(),
            is_repeated: table.is_repeated,
        };
        let mut print = || {
            if self.intervals == 0 || self.options.output.summary {
                self.put_totals(&summary, &[entries.as_slice(), &passes].concat(), &spans)?;
            }
            for note in notes
                .iter()
                .filter(|_| self.shows_notes())
                .collect::<Vec<_>>()
            {
                match self.is_text() {
                    true => writeln!(self.output, " Note: {note}.\n")?,
                    false => say(note),
                }
            }
            self.output.flush()
        };
        print().context(CANNOT_WRITE)
    }

    fn put_spans(&mut self, table: &SpanTable<'_>) -> io::Result<()> {
        let special = self
            .options
            .output
            .separator
            .as_ref()
            .map(|separator| format!("{separator}\"#"));
        for subject in table.subjects() {
            let prefix = subject.prefix(&special.clone().unwrap_or_default());
            // In text a heading names the subject. With one function, the released labels have no prefix.
            let (heading, needs_prefix) = match subject {
                SpanOf::Function(name) => {
                    let function = self
                        .functions
                        .iter()
                        .find(|function| function.name == *name);
                    let place = function
                        .map(|function| quoted(&function.path))
                        .unwrap_or_default();
                    (
                        format!("Calls of {} in {place}", quoted(name)),
                        self.functions.len() > 1,
                    )
                }
                SpanOf::Region(name) => {
                    (format!("Region {}", quoted(OsStr::from_bytes(name))), true)
                }
            };
            self.put_text(&format!("\n {heading}:\n\n"))?;
            let prefix = if needs_prefix && !self.is_text() {
                prefix + "."
            } else {
                String::new()
            };
            self.put(&table.entries(subject, &prefix))?;
        }
        Ok(())
    }

    fn put_totals(
        &mut self,
        summary: &Summary<'_>,
        entries: &[Entry<'_>],
        spans: &SpanTable<'_>,
    ) -> io::Result<()> {
        // After intervals, perf's totals follow with no heading.
        if self.intervals == 0 || self.manner == Manner::Native {
            self.put_text(&self.layout.heading(summary))?;
        }
        self.put(entries)?;
        self.put_spans(spans)?;
        let table = self
            .options
            .output
            .table
            .then(|| layout::table_of_runs(summary, &self.digits));
        self.put_text(&self.layout.footer(summary, &table.unwrap_or_default()))
    }
}
