// SPDX-License-Identifier: GPL-2.0

//! The report of `stat`: where it goes, and which parts it has.

use super::{
    entries::Entries,
    entry::{Entry, Summary},
    layout::{self, Layout, Style},
};
use crate::{
    cli::Stat,
    digits::Digits,
    file::Opening,
    output::{self, say, Output, CANNOT_WRITE},
    statistics::Sample,
};
use anyhow::{Context, Result};
use itertools::Itertools;
use pmccount_client::{
    text::{self, quoted},
    About, Caveat, CaveatCode, Measurement, Missing, Request, SpanOf, Subject,
};
use std::{
    collections::HashSet,
    ffi::OsStr,
    io::{self, IsTerminal, Write},
    os::unix::ffi::OsStrExt,
    path::Path,
    rc::Rc,
};

const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

pub struct Report<'a> {
    options: &'a Stat,
    request: Rc<Request>,
    output: Output,
    digits: Digits,
    layout: Box<dyn Layout>,
    pub has_begun: bool,
    /// How many intervals have been printed.
    intervals: usize,
    /// The caveats that have been printed.
    told: HashSet<(CaveatCode, About)>,
    /// Why the first count that was printed as missing is.
    pub first_gap: Option<Missing>,
}

/// The subject as the report's heading names it.
fn heading_of(subject: &Subject, options: &Stat) -> String {
    match (subject, &options.what.cpu) {
        (Subject::Tasks { processes, threads }, _) if processes.is_empty() => {
            format!("thread id '{}'", threads.iter().join(","))
        }
        (Subject::Tasks { processes, .. }, _) => {
            format!("process id '{}'", processes.iter().join(","))
        }
        (Subject::Cpus(_), Some(cpus)) if !options.what.all_cpus => {
            format!("'CPU(s) {}'", text::escape(cpus.as_bytes()))
        }
        _ if subject.is_system_wide() => "'system wide'".into(),
        _ => format!("'{}'", text::command(&options.subject.command)),
    }
}

/// The sentence of `caveat`, with the option that would avoid it.
fn with_remedy(caveat: &Caveat) -> String {
    let remedy = match caveat.code {
        CaveatCode::ChildrenMissed => "; add them to -p",
        CaveatCode::NoCounter => {
            "; name the events that you need with -e, or give --passes to count them all in further runs"
        }
        _ => "",
    };
    format!("{caveat}{remedy}")
}

impl<'a> Report<'a> {
    /// Opens the report's file, which keeps its old contents until [`Self::begin`].
    pub fn open(options: &'a Stat, request: &Request, style: Style) -> Result<Self> {
        let opening = if options.output.append {
            Opening::Append
        } else {
            Opening::Overwrite
        };
        let output = match (&options.output.file, options.output.log_fd) {
            _ if options.output.quiet => output::open(Some(Path::new("/dev/null")), opening)?,
            (None, Some(number @ 1..)) => output::descriptor(number)?,
            (path, _) => output::open(path.as_deref(), opening)?,
        };
        let digits = match Digits::of_locale() {
            digits if options.output.no_big_num => digits.ungrouped(),
            digits if style == Style::Native && output::is_terminal(&output) => {
                digits.always_grouped()
            }
            digits => digits,
        };
        Ok(Self {
            options,
            request: request.clone().into(),
            output,
            layout: style.layout(digits.clone(), request.split),
            digits,
            has_begun: false,
            intervals: 0,
            told: HashSet::new(),
            first_gap: None,
        })
    }

    /// Empties the report's file, so that an old report can't pass for this one. Later calls do nothing.
    pub fn begin(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.has_begun, true) {
            return Ok(());
        }
        self.output.flush().context(CANNOT_WRITE)?;
        if self.options.output.file.is_some() && !self.options.output.json {
            write!(self.output, "{}", self.layout.file_comment()).context(CANNOT_WRITE)?;
        }
        Ok(())
    }

    fn is_text(&self) -> bool {
        !self.options.output.json && self.options.output.separator.is_none()
    }

    /// The characters that are escaped in a name.
    fn special(&self) -> String {
        let separator = self.options.output.separator.as_ref();
        separator.map_or(String::new(), |separator| format!("{separator}\"#"))
    }

    /// Prints a heading or a footer, which only the text format has.
    fn put_text(&mut self, text: &str) -> io::Result<()> {
        if self.is_text() {
            self.output.write_all(text.as_bytes())?;
        }
        Ok(())
    }

    fn put(&mut self, mut entries: Vec<Entry<'_>>) -> io::Result<()> {
        let options = &self.options.output;
        if self.first_gap.is_none() {
            self.first_gap = entries.iter().find_map(|entry| entry.count.clone().err());
        }
        entries.retain(|entry| !(options.hide_zero_events && entry.count == Ok(0)));
        let lines = match &options.separator {
            Some(separator) => return self.put_columns(&entries, separator),
            None if options.json => entries
                .iter()
                .map(|entry| self.layout.json(entry))
                .collect(),
            None => self.layout.text(&entries),
        };
        lines
            .iter()
            .try_for_each(|line| writeln!(self.output, "{line}"))
    }

    /// Prints the lines of `-x`.
    fn put_columns(&mut self, entries: &[Entry<'_>], separator: &str) -> io::Result<()> {
        let (options, special, mut text) = (&self.options.output, self.special(), String::new());
        let escaped = separator
            .bytes()
            .map(|byte| format!(r"\x{byte:02x}"))
            .join("");
        let first_escaped = separator
            .bytes()
            .next()
            .filter(|_| self.layout.escapes_separator());
        for entry in entries {
            if entry.time.is_none() && options.summary && !options.no_csv_summary {
                text.extend(["summary", separator]);
            }
            self.layout.columns(entry, &special, &mut |column| {
                if first_escaped.is_some_and(|first| column.bytes().any(|byte| byte == first)) {
                    text += &column.replace(separator, &escaped);
                } else {
                    text += column;
                }
                text += separator;
            });
            text.truncate(text.len() - separator.len());
            text.push('\n');
        }
        self.output.write_all(text.as_bytes())
    }

    /// Prints those of `caveats` that are new. JSON has their codes in its objects.
    fn put_caveats(&mut self, caveats: &[Caveat]) -> io::Result<()> {
        for caveat in caveats {
            if !self.told.insert((caveat.code, caveat.about.clone())) || self.options.output.quiet {
                continue;
            }
            let sentence = with_remedy(caveat);
            // No script that was written for perf has one of pmccount's own options.
            let has_comments = self.layout.has_comments() || self.options.has_own_option();
            if self.is_text() {
                writeln!(self.output, " Note: {sentence}.\n")?;
            } else if !self.options.output.json && has_comments {
                writeln!(self.output, "# {}: {sentence}", caveat.code)?;
            // A script could take anything on standard error for a line of a report that goes there.
            } else if !output::is_standard_error(&self.output) || io::stderr().is_terminal() {
                self.output.flush()?;
                say(sentence);
            }
        }
        self.output.flush()
    }

    fn entries<'b>(
        &self,
        request: &'b Request,
        runs: &'b [Measurement],
        caveats: &'b [Caveat],
    ) -> Entries<'b> {
        Entries {
            request,
            runs,
            caveats,
            time: None,
            is_repeated: self.options.when.repeat.is_some_and(|runs| runs > 1),
            pairs_cgroups: self.options.what.cgroup.len() > 1,
            goes_by_event: self.layout.goes_by_event() && !self.options.what.has_cgroups(),
        }
    }

    /// Prints the counts of one interval.
    pub fn interval(&mut self, counts: &Measurement) -> Result<()> {
        let request = Rc::clone(&self.request);
        let entries = Entries {
            time: Some(counts.elapsed),
            is_repeated: false,
            ..self.entries(&request, std::slice::from_ref(counts), &counts.caveats)
        };
        let heading = if self.options.output.interval_clear {
            format!("{CLEAR_SCREEN}{}", self.layout.interval_heading(0))
        } else {
            self.layout.interval_heading(self.intervals)
        };
        self.intervals += 1;
        let mut print = || {
            self.put_text(&heading)?;
            self.put(entries.of_events())?;
            self.put_caveats(&counts.caveats)
        };
        print().context(CANNOT_WRITE)
    }

    /// Prints the totals of one run, or their means over several runs, and then `caveats`.
    pub fn totals(&mut self, runs: &[Measurement], caveats: &[Caveat]) -> Result<()> {
        if self.intervals == 0 || self.options.output.summary {
            let request = Rc::clone(&self.request);
            self.put_totals(&self.entries(&request, runs, caveats))
                .context(CANNOT_WRITE)?;
        }
        self.put_caveats(caveats).context(CANNOT_WRITE)
    }

    fn put_spans(&mut self, entries: &Entries<'_>) -> io::Result<()> {
        for span in entries.spans() {
            // In text a heading names the span. With one function, the labels have no prefix either.
            let (heading, needs_prefix) = match span {
                SpanOf::Function(name) => {
                    let known = entries.runs.iter().filter_map(|run| run.span(span));
                    let files = known.flat_map(|span| &span.files).unique().map(quoted);
                    (
                        format!("Calls of {} in {}", quoted(name), files.format(" and ")),
                        !self.options.function.iter().all_equal(),
                    )
                }
                SpanOf::Region(name) => {
                    (format!("Region {}", quoted(OsStr::from_bytes(name))), true)
                }
            };
            self.put_text(&format!("\n {heading}:\n\n"))?;
            let prefix = if needs_prefix && !self.is_text() {
                span.label(&self.special()) + "."
            } else {
                String::new()
            };
            self.put(entries.of_span(span, &prefix))?;
        }
        Ok(())
    }

    fn put_totals(&mut self, entries: &Entries<'_>) -> io::Result<()> {
        let (runs, subject) = (entries.runs, &entries.request.subject);
        let in_each_run = |figure: fn(&Measurement) -> u64| runs.iter().map(figure).collect_vec();
        let has_switches = !self.options.null && !self.options.what.has_cgroups();
        let counts = [
            in_each_run(|run| run.switches),
            in_each_run(|run| run.migrations),
        ];
        let summary = Summary {
            subject: &heading_of(subject, self.options),
            mode: runs[0].mode.as_deref(),
            elapsed: in_each_run(|run| run.elapsed.as_nanos() as u64),
            is_repeated: entries.is_repeated,
            cpu_time: runs[0]
                .cpu_time
                .filter(|_| matches!(subject, Subject::Commands)),
            switches_and_migrations: has_switches
                .then(|| counts.map(|counts| Sample::of(&counts).rounded_mean())),
        };
        self.put_text(&self.layout.heading(&summary, self.intervals != 0))?;
        self.put([entries.of_events(), entries.of_passes()].concat())?;
        self.put_spans(entries)?;
        let mut table = String::new();
        if self.options.output.table {
            table = layout::table_of_runs(&summary, &self.digits);
        }
        self.put_text(&self.layout.footer(&summary, &table))
    }
}
