// SPDX-License-Identifier: GPL-2.0

//! Keeping a system-wide target counting, and turning its counts into metrics.

use super::{
    format::{label_value, Labels, Metric},
    series::Series,
};
use crate::{
    events::Labelled,
    module::{files::KeyValues, Module, Scope, Settings, Target},
    output::say,
};
use anyhow::{bail, Result};
use prometheus_client::metrics::MetricType::{Counter, Gauge};
use std::time::{Duration, Instant};

/// How long `pmccount_valid` stays 0 after a gap, so that every client sees it. This is Prometheus's
/// default interval between scrapes.
const GAP_SHOWN_FOR: Duration = Duration::from_secs(60);

pub struct Exporter {
    module: &'static Module,
    events: Vec<Labelled>,
    settings: Settings,
    max_cgroups: usize,
    /// There is none from when the counts become invalid until a new target can be added.
    target: Option<Target<'static>>,
    series: Series,
    /// Whether each event has been seen to count.
    is_proven: Vec<bool>,
    restarts: u64,
    /// The last time at which there was no valid target.
    last_gap: Option<Instant>,
}

impl Exporter {
    pub fn start(
        module: &'static Module,
        events: Vec<Labelled>,
        settings: Settings,
        max_cgroups: usize,
    ) -> Result<Self> {
        Ok(Self {
            target: Some(module.add_labelled(Scope::All, &events, settings)?),
            is_proven: vec![false; events.len()],
            module,
            events,
            settings,
            max_cgroups,
            series: Series::default(),
            restarts: 0,
            last_gap: None,
        })
    }

    /// Reads the target. Only counts that a later check has vouched for are added to the series.
    fn read(&mut self) -> Result<()> {
        let Some(target) = &self.target else {
            return Ok(());
        };
        let cgroups = if target.has_cgroups() {
            target.cgroups()?
        } else {
            Vec::new()
        };
        let removed = match self.series.has_remade(&cgroups) {
            true => target.removed_cgroups()?,
            false => Vec::new(),
        };
        let cpus = target.by_cpu()?;
        self.module.check()?;
        let verdict = verdict_of(target)?;
        if let Some(flaw) = target.flaw_of(&cgroups)? {
            bail!(flaw);
        }
        for (is_proven, Labelled { event, .. }) in self.is_proven.iter_mut().zip(&self.events) {
            *is_proven |= !verdict.is_unproven(event);
        }
        self.series.add_cgroups(cgroups, &removed, self.max_cgroups);
        self.series.add_cpus(cpus);
        Ok(())
    }

    /// Replaces the target if `outcome` says that it is no good, or if there is none.
    fn recover(&mut self, outcome: Result<()>) {
        if let Err(error) = outcome {
            say(format_args!("the counts since the last scrape are left out, and counting starts afresh: {error:#}"));
            self.target = None;
            self.restarts += 1;
            self.series.restart();
        }
        // The module refuses while another program's target keeps the disturbed counters in use.
        if self.target.is_none() {
            self.target = self
                .module
                .add_labelled(Scope::All, &self.events, self.settings)
                .ok();
            self.last_gap = Some(Instant::now());
        }
    }

    /// Starts afresh if the counts have become invalid. It reads no counts, and interrupts no CPU.
    pub fn look_after_target(&mut self) {
        let verdict = self.target.as_ref().map(verdict_of).transpose();
        self.recover(verdict.map(drop));
    }

    /// The samples of one count for each event, with `label` and the event's name as their labels.
    fn samples(
        &self,
        label: Option<(&'static str, String)>,
        counts: impl IntoIterator<Item = (usize, u64)>,
    ) -> Vec<(Labels, u64)> {
        let labels = |event: usize| {
            label
                .iter()
                .cloned()
                .chain([("event", label_value(self.events[event].label.as_bytes()))])
                .collect()
        };
        counts
            .into_iter()
            .map(|(event, count)| (labels(event), count))
            .collect()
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
            ..
        } = &self.series;
        let cgroups = cgroups
            .iter()
            .map(|(path, counts)| (label_value(path), counts))
            .chain([("(others)".into(), others)]);
        let cgroups = cgroups.flat_map(|(name, counts)| {
            self.samples(Some(("cgroup", name)), counts.iter().copied().enumerate())
        });
        let cpus = cpus.iter().flat_map(|(&(cpu, event), &count)| {
            self.samples(Some(("cpu", cpu.to_string())), [(event, count)])
        });
        let proofs = self.samples(
            None,
            self.is_proven
                .iter()
                .map(|&is_proven| is_proven.into())
                .enumerate(),
        );
        let metric = |name, kind, help, samples| Metric {
            name,
            kind,
            help,
            samples,
        };
        vec![
            metric("pmccount_cgroup_events", Counter, "Events of a cgroup and of those below it.", cgroups.collect()),
            metric("pmccount_cpu_events", Counter, "Events of a CPU, when idle too.", cpus.collect()),
            metric("pmccount_event_proven", Gauge, "Whether the event has been seen to count. If not, its zeros may mean that the CPU does not count it.", proofs),
            metric("pmccount_restarts", Counter, "Times that the counts became invalid, and counting started afresh.", vec![(Vec::new(), self.restarts)]),
            metric("pmccount_valid", Gauge, "Whether counting has gone on without a gap for the last minute.", vec![(Vec::new(), is_valid.into())]),
        ]
    }
}

/// The verdict on `target`, or the reason as an error if its counts are invalid.
fn verdict_of(target: &Target<'_>) -> Result<KeyValues> {
    let verdict = target.verdict()?;
    match verdict.flaw() {
        Some(flaw) => bail!(flaw),
        None => Ok(verdict),
    }
}
