// SPDX-License-Identifier: GPL-2.0

//! Turns the measurements of some runs into the entries of a report.

use super::entry::{Entry, Whose};
use crate::statistics::Sample;
use itertools::Itertools;
use pmccount_client::{
    abi::tally::Interrupt,
    events::{Ratio, Software, Source},
    About, CallCounts, Caveat, CaveatCode, Column, Count, Measurement, Missing, Owner, Request,
    Row, Span, SpanOf, Split, Subject,
};
use std::{borrow::Cow, cmp::Reverse, time::Duration};

const CLOCK: Source = Source::Software(Software::Clock);

/// The percentage that `part` is of `whole`, unless that is zero.
fn share(part: u64, whole: u64, unit: &'static str) -> Option<(f64, &'static str)> {
    (whole != 0).then(|| (100.0 * part as f64 / whole as f64, unit))
}

/// The counts of some runs, or of one interval.
pub struct Entries<'a> {
    pub request: &'a Request,
    /// At least one. They all have the same columns.
    pub runs: &'a [Measurement],
    pub caveats: &'a [Caveat],
    pub time: Option<Duration>,
    pub is_repeated: bool,
    /// Whether each cgroup is only for the event in the same place. The last is then for all the rest.
    pub pairs_cgroups: bool,
    /// Whether all the lines of one event come together, and not those of one row.
    pub goes_by_event: bool,
}

impl<'a> Entries<'a> {
    fn columns(&self) -> &'a [Column] {
        &self.runs[0].columns
    }

    /// The codes of the caveats that `applies` accepts.
    fn codes(&self, applies: impl Fn(&Caveat) -> bool) -> Vec<CaveatCode> {
        let mut codes = Vec::new();
        for caveat in self.caveats {
            if applies(caveat) && !codes.contains(&caveat.code) {
                codes.push(caveat.code);
            }
        }
        codes
    }

    /// The entry for a figure of which the runs have given this `sample`.
    fn entry(
        &self,
        whose: Whose<'a>,
        label: Cow<'a, str>,
        sample: Result<Sample, Missing>,
    ) -> Entry<'a> {
        Entry {
            time: self.time,
            whose,
            label,
            spread: self
                .is_repeated
                .then(|| sample.as_ref().map_or(0.0, Sample::error_percent)),
            count: sample.map(|sample| sample.rounded_mean()),
            is_clock: false,
            running: None,
            ratio: None,
            caveats: self.codes(|caveat| caveat.about == About::Everything),
        }
    }

    /// What `figure` makes of one cell over the runs, unless that cell has no count in some run. `row` is the
    /// first run's.
    fn sample(
        &self,
        row: &Row,
        column: usize,
        figure: impl Fn(&Count) -> Option<u64>,
    ) -> Result<Sample, Missing> {
        let of_row = |row: &Row| {
            let count = &row.counts[column];
            count
                .value
                .clone()
                .and(figure(count).ok_or(Missing::NotKnown))
        };
        if self.runs.len() == 1 {
            return Ok(Sample::of(&[of_row(row)?]));
        }
        let of_run = |run: &Measurement| of_row(run.row(&row.owner).ok_or(Missing::NotKnown)?);
        Ok(Sample::of(
            &self
                .runs
                .iter()
                .map(of_run)
                .collect::<Result<Vec<_>, _>>()?,
        ))
    }

    fn mean(
        &self,
        row: &Row,
        column: usize,
        figure: impl Fn(&Count) -> Option<u64>,
    ) -> Option<u64> {
        Some(self.sample(row, column, figure).ok()?.rounded_mean())
    }

    fn is_unproven(&self, column: usize) -> bool {
        self.codes(|caveat| caveat.concerns_column(column))
            .contains(&CaveatCode::Unproven)
    }

    /// The ratio of the count in `entry`, from counts of the same pass alone.
    fn ratio(&self, row: &Row, column: usize, entry: &Entry<'_>) -> Option<(f64, &'static str)> {
        let own = &self.columns()[column];
        let ratio = Ratio::of(own.event.source).filter(|_| !self.is_unproven(column))?;
        let mut partners = self
            .columns()
            .iter()
            .positions(|other| other.event.source == ratio.denominator);
        let denominator = match ratio.denominator {
            Source::Software(Software::Duration) => {
                let nanoseconds = self.runs.iter().map(|run| run.duration.as_nanos() as u64);
                Sample::of(&nanoseconds.collect_vec()).rounded_mean()
            }
            CLOCK => partners.next().and(entry.running)?,
            _ => self.mean(
                row,
                partners.find(|&other| self.columns()[other].pass == own.pass)?,
                Count::get,
            )?,
        };
        let count = *entry.count.as_ref().ok()?;
        (denominator != 0).then(|| (ratio.scale * count as f64 / denominator as f64, ratio.unit))
    }

    fn whose(&self, row: &'a Row) -> Whose<'a> {
        match (&row.owner, &self.request.subject, self.request.split) {
            (Owner::Thread { .. } | Owner::EndedThreads(_), ..) => Whose::Thread(&row.name, row.id),
            (Owner::Program(name), ..) => Whose::Program(name),
            (Owner::Idle, ..) => Whose::Program(b"(idle)"),
            (Owner::Others, ..) => Whose::Program(b"(others)"),
            (&Owner::NamedCgroup(index), Subject::Cgroups(cgroups), _) => {
                Whose::Cgroup(cgroups[index].name.as_os_str().as_encoded_bytes())
            }
            (Owner::Kind(name), ..) => Whose::Kind(name),
            (Owner::Cpus(place), _, Split::ByCpus(level)) => {
                Whose::Cpus(level, &place.name, row.cpus)
            }
            _ => Whose::Everything,
        }
    }

    /// Adds the entry of one cell to `entries`, and then those for the interrupts' parts of it. With a `total`, its ratio is
    /// its share of that.
    fn add_cell(
        &self,
        row: &'a Row,
        column: usize,
        total: Option<u64>,
        entries: &mut Vec<Entry<'a>>,
    ) {
        let event = &self.columns()[column].event;
        let mut whole = self.entry(
            self.whose(row),
            Cow::Borrowed(&event.label),
            self.sample(row, column, Count::get),
        );
        let count = whole.count.as_ref().ok().copied();
        whole.is_clock = event.source == CLOCK;
        whole.running = self.mean(row, column, |count| count.running);
        whole.ratio = match total {
            Some(total) => count.and_then(|count| share(count, total, "% of all programs")),
            None => self.ratio(row, column, &whole),
        };
        whole.caveats = self.codes(|caveat| match (&caveat.about, &row.owner) {
            (About::Gaps(columns), _) => count.is_none() && columns.contains(&column),
            (About::Cgroups(cgroups), Owner::NamedCgroup(index)) => {
                cgroups.binary_search(index).is_ok()
            }
            _ => caveat.concerns_column(column),
        });
        let mut parts = Vec::new();
        if self.request.splits_interrupts && event.hardware().is_some() {
            for kind in Interrupt::ALL {
                let sample =
                    self.sample(row, column, |count| Some(count.interrupts[kind as usize]));
                let mut part = self.entry(
                    whole.whose,
                    format!("{event}{}", kind.suffix()).into(),
                    sample,
                );
                let counts = part.count.as_ref().ok().zip(count);
                part.ratio = counts.and_then(|(&part, count)| share(part, count, "% of the whole"));
                (part.running, part.caveats) = (whole.running, whole.caveats.clone());
                parts.push(part);
            }
        }
        entries.push(whole);
        entries.extend(parts);
    }

    /// The rows, in the report's order. Programs are ranked by the first event.
    fn rows(&self) -> Vec<&'a Row> {
        let mut rows = self.runs[0].rows.iter().collect_vec();
        if self.request.split == Split::ByProgram {
            rows.retain(|row| row.owner != Owner::Everything && row.has_counted());
            rows.sort_by_key(|row| Reverse(row.counts.first().and_then(Count::get)));
        }
        rows
    }

    /// An entry for each event of each row, in the report's order.
    pub fn of_events(&self) -> Vec<Entry<'a>> {
        let (rows, columns) = (self.rows(), self.columns());
        let is_of_the_run = |column: usize| matches!(columns[column].event.source, Source::Software(event) if event.is_of_the_run());
        let total_of = |column: usize| {
            let counts = rows.iter().filter_map(|row| row.counts[column].get());
            (self.request.split == Split::ByProgram && !is_of_the_run(column))
                .then(|| counts.fold(0, u64::wrapping_add))
        };
        let totals = (0..columns.len()).map(total_of).collect_vec();
        let mut cells = (0..rows.len())
            .cartesian_product(0..columns.len())
            .collect_vec();
        if self.goes_by_event || self.pairs_cgroups {
            cells.sort_by_key(|&(_, column)| column);
        }
        let mut entries = Vec::with_capacity(cells.len());
        for (index, column) in cells {
            let has_line = match rows[index].owner {
                Owner::NamedCgroup(_) => !self.pairs_cgroups || index == column.min(rows.len() - 1),
                _ => index == 0 || !is_of_the_run(column),
            };
            if has_line {
                self.add_cell(rows[index], column, totals[column], &mut entries);
            }
        }
        entries
    }

    /// The sample of `values`, unless some run can't be trusted or there are none.
    fn if_trusted(&self, values: impl IntoIterator<Item = u64>) -> Result<Sample, Missing> {
        if let Some(reason) = self.runs.iter().find_map(|run| run.flaw.as_deref()) {
            return Err(Missing::Untrusted(reason.into()));
        }
        Some(values.into_iter().collect_vec())
            .filter(|values| !values.is_empty())
            .map(|values| Sample::of(&values))
            .ok_or(Missing::NotMeasured)
    }

    /// With `--passes`: the number of passes, and the least and the most that one counted of the anchor.
    pub fn of_passes(&self) -> Vec<Entry<'a>> {
        let Some((anchor, _)) = &self.runs[0].anchor else {
            return Vec::new();
        };
        let counts = self
            .runs
            .iter()
            .flat_map(|run| &run.anchor)
            .flat_map(|(_, counts)| counts)
            .copied();
        let last = self
            .columns()
            .iter()
            .filter_map(|column| column.pass.as_ref().ok())
            .max();
        let figures = [
            (
                "passes".into(),
                Ok(Sample::of(&[*last.unwrap_or(&0) as u64 + 1])),
            ),
            (
                format!("passes.{anchor}.min"),
                self.if_trusted(counts.clone().min()),
            ),
            (
                format!("passes.{anchor}.max"),
                self.if_trusted(counts.max()),
            ),
        ];
        figures
            .map(|(label, sample): (String, _)| self.entry(Whose::Everything, label.into(), sample))
            .into()
    }

    /// The functions and the regions that any run has, in the order in which they first appear.
    pub fn spans(&self) -> Vec<&'a SpanOf> {
        self.runs
            .iter()
            .flat_map(|run| &run.spans)
            .map(|span| &span.of)
            .unique()
            .collect()
    }

    /// An entry for each figure of the span `of`, with `prefix` before each label. Over several runs, the least
    /// and the most are those of any call, and the other figures are means.
    pub fn of_span(&self, of: &'a SpanOf, prefix: &str) -> Vec<Entry<'a>> {
        let in_each_run = self.runs.iter().map(|run| run.span(of)).collect_vec();
        let in_each = |figure: &dyn Fn(&Span) -> u64| {
            in_each_run
                .iter()
                .map(|span| span.map_or(0, figure))
                .collect_vec()
        };
        let mut entries = Vec::new();
        let mut add = |label: String, column: Option<usize>, values: Vec<u64>| {
            let mut entry = self.entry(
                Whose::Span(of),
                format!("{prefix}{label}").into(),
                self.if_trusted(values),
            );
            entry.caveats = self.codes(|caveat| {
                caveat.concerns_span(of)
                    || column.is_some_and(|column| caveat.concerns_column(column))
            });
            entries.push(entry);
        };
        add("calls".into(), None, in_each(&|span| span.calls));
        let any = in_each_run.iter().flatten().next();
        for (index, &(key, _)) in any
            .iter()
            .flat_map(|span| span.irregular.iter().enumerate())
        {
            let values = in_each(&|span| span.irregular[index].1);
            if ["open", "abandoned", "skipped"].contains(&key)
                || values.iter().any(|&value| value != 0)
            {
                add(key.into(), None, values);
            }
        }
        for (column, Column { event, pass }) in self.columns().iter().enumerate() {
            let (Some(hardware), Ok(_)) = (event.hardware(), pass) else {
                continue;
            };
            let counts = in_each_run
                .iter()
                .flatten()
                .filter_map(|span| span.counts[column])
                .collect_vec();
            let each = |figure: fn(&CallCounts) -> Option<u64>| counts.iter().filter_map(figure);
            let mut totals = in_each(&|span| span.counts[column].map_or(0, |counts| counts.total));
            if counts.is_empty() {
                totals.clear();
            }
            add(format!("{event}.total"), Some(column), totals);
            add(
                format!("{event}.min"),
                Some(column),
                Vec::from_iter(each(|counts| counts.min).min()),
            );
            add(
                format!("{event}.max"),
                Some(column),
                Vec::from_iter(each(|counts| counts.max).max()),
            );
            if matches!(of, SpanOf::Function(_)) && hardware.privilege.in_kernel() {
                add(
                    format!("{event}.probes"),
                    Some(column),
                    Vec::from_iter(each(|counts| counts.probes).min()),
                );
            }
        }
        entries
    }
}
