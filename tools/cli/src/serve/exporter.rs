// SPDX-License-Identifier: GPL-2.0

//! Keeping the whole machine counted, and turning its counts into metrics.

use super::{
    format::{label_value, Labels, Metric},
    series::{Counts, Series},
};
use crate::output::say;
use anyhow::{bail, Result};
use pmccount_client::{
    topology::Level, Cause, Caveat, CaveatCode, Counting, Measurement, Meter, Split,
};
use prometheus_client::metrics::MetricType::{Counter, Gauge};
use std::time::{Duration, Instant};

/// How long `pmccount_valid` stays 0 after a gap, so that every client sees it. This is Prometheus's
/// default interval between scrapes.
const GAP_SHOWN_FOR: Duration = Duration::from_secs(60);

pub struct Exporter {
    meter: Meter,
    max_cgroups: usize,
    /// There is none from when the counts become invalid until counting can start again.
    counting: Option<Counting>,
    /// Its last readings of the cgroups and of the CPUs.
    last: [Measurement; 2],
    series: Series,
    /// Whether each event has been seen to count.
    is_proven: Vec<bool>,
    caveats: Vec<Caveat>,
    restarts: u64,
    /// The last time at which nothing valid was being counted.
    last_gap: Option<Instant>,
}

/// Fails with the reason, if there is one.
fn fail_at(flaw: Option<String>) -> Result<()> {
    match flaw {
        Some(flaw) => bail!(flaw),
        None => Ok(()),
    }
}

impl Exporter {
    pub fn start(mut meter: Meter, max_cgroups: usize) -> Result<Self> {
        Ok(Self {
            counting: Some(meter.start()?),
            is_proven: vec![false; meter.columns().len()],
            meter,
            max_cgroups,
            last: Default::default(),
            series: Series::default(),
            caveats: Vec::new(),
            restarts: 0,
            last_gap: None,
        })
    }

    /// Reads the counts. Only those that a later check has vouched for are added to the series.
    fn read(&mut self) -> Result<()> {
        let Some(counting) = &mut self.counting else {
            return Ok(());
        };
        let cgroups = match counting.read_by(Split::ByCgroup) {
            // The kernel has no cgroups.
            Err(error) if Cause::of(&error) == Some(Cause::Gone) => Measurement::default(),
            outcome => outcome?,
        };
        let cpus = counting.read_by(Split::ByCpus(Level::Cpu))?;
        fail_at(counting.check()?.or(cgroups.flaw.clone()))?;
        for (column, is_proven) in self.is_proven.iter_mut().enumerate() {
            *is_proven |= !cpus.column_has(column, CaveatCode::Unproven);
        }
        self.caveats = cpus.caveats.clone();
        self.series
            .add_cgroups(&cgroups.since(&self.last[0]), self.max_cgroups);
        self.series.add_cpus(&cpus.since(&self.last[1]));
        self.last = [cgroups, cpus];
        Ok(())
    }

    /// Starts afresh if `outcome` says that the counts are no good, or if nothing is being counted.
    fn recover(&mut self, outcome: Result<()>) {
        if let Err(error) = outcome {
            say(format_args!("the counts since the last scrape are left out, and counting starts afresh: {error:#}"));
            (self.counting, self.last) = (None, Default::default());
            self.restarts += 1;
        }
        // The module refuses while another program's target keeps the disturbed counters in use.
        if self.counting.is_none() {
            self.counting = self.meter.start().ok();
            self.last_gap = Some(Instant::now());
        }
    }

    /// Starts afresh if the counts have become invalid. It reads no counts, and interrupts no CPU.
    pub fn look_after_target(&mut self) {
        let flaw = self.counting.as_ref().map_or(Ok(None), Counting::flaw);
        self.recover(flaw.and_then(fail_at));
    }

    /// The labels of a sample for the event in `column`, after `first`.
    fn labels(&self, first: Option<(&'static str, String)>, column: usize) -> Labels {
        let event = label_value(self.meter.columns()[column].event.label.as_bytes());
        first.into_iter().chain([("event", event)]).collect()
    }

    /// The samples of each of `rows`, whose names are the values of the label `key`.
    fn samples<'a>(
        &self,
        key: &'static str,
        rows: impl Iterator<Item = (String, &'a Counts)>,
    ) -> Vec<(Labels, u64)> {
        let mut samples = Vec::new();
        for (name, counts) in rows {
            for (&column, &count) in counts {
                samples.push((self.labels(Some((key, name.clone())), column), count));
            }
        }
        samples
    }

    /// Brings the series up to date, and returns all the metrics.
    pub fn scrape(&mut self) -> Vec<Metric> {
        let outcome = self.read();
        self.recover(outcome);
        let is_valid = self
            .last_gap
            .is_none_or(|time| time.elapsed() > GAP_SHOWN_FOR);
        let Series {
            cgroups,
            others,
            cpus,
        } = &self.series;
        let cgroups = cgroups
            .iter()
            .map(|(path, counts)| (label_value(path), counts));
        let cgroups = self.samples("cgroup", cgroups.chain([("(others)".into(), others)]));
        let cpus = self.samples(
            "cpu",
            cpus.iter().map(|(cpu, counts)| (cpu.to_string(), counts)),
        );
        let (mut proofs, mut caveats) = (Vec::new(), Vec::new());
        for (column, own) in self.meter.columns().iter().enumerate() {
            if own.pass.is_ok() {
                proofs.push((self.labels(None, column), self.is_proven[column].into()));
            }
            for caveat in self
                .caveats
                .iter()
                .filter(|caveat| caveat.names_column(column))
            {
                caveats.push((
                    self.labels(Some(("code", caveat.code.to_string())), column),
                    1,
                ));
            }
        }
        let metric = |name, kind, help, samples| Metric {
            name,
            kind,
            help,
            samples,
        };
        vec![
            metric("pmccount_cgroup_events", Counter, "Events of a cgroup and of those below it.", cgroups),
            metric("pmccount_cpu_events", Counter, "Events of a CPU, when idle too.", cpus),
            metric("pmccount_event_proven", Gauge, "Whether the event has been seen to count. If not, its zeros may mean that the CPU does not count it.", proofs),
            metric("pmccount_event_caveat", Gauge, "A reason why the counts of an event are partial or missing.", caveats),
            metric("pmccount_restarts", Counter, "Times that the counts became invalid, and counting started afresh.", vec![(Vec::new(), self.restarts)]),
            metric("pmccount_valid", Gauge, "Whether counting has gone on without a gap for the last minute.", vec![(Vec::new(), is_valid.into())]),
        ]
    }
}
