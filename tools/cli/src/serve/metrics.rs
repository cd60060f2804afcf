// SPDX-License-Identifier: GPL-2.0

//! The metrics that an answer has. docs/serve.md lists them for users.

use super::{
    format::{labels, Body, Format},
    series::{Series, Totals},
    watch::Watch,
    workloads::View,
};
use pmccount_client::Missing;
use std::time::Duration;

/// All that goes into one answer.
pub struct Metrics<'a> {
    pub watch: &'a Watch,
    pub series: &'a Series,
    pub view: &'a View,
    pub is_valid: bool,
    /// How many readings have lacked some cgroups.
    pub overruns: u64,
    /// When the process started, since 1970.
    pub start_time: Duration,
}

/// The column and the label of each event that is being counted.
type Events = [(usize, String)];

fn event_label(label: &str) -> String {
    labels([("event", label.as_bytes())])
}

/// Writes each event's whole count in `totals`.
fn write_events(body: &mut Body, events: &Events, labels: &str, totals: &Totals) {
    for (column, event) in events {
        if let Some(Some([whole, ..])) = totals.events.get(*column) {
            body.sample(&[labels, event], *whole);
        }
    }
}

impl Metrics<'_> {
    pub fn write(&self, format: Format) -> String {
        let mut events = Vec::new();
        for (index, column) in self.watch.columns.iter().enumerate() {
            if column.pass.is_ok() {
                events.push((index, event_label(&column.event.label)));
            }
        }
        let mut body = Body::new(format);
        self.write_workloads(&mut body, &events);
        self.write_cgroups_and_cpus(&mut body, &events);
        self.write_state_of_events(&mut body, &events);
        self.write_own_state(&mut body);
        body.finish()
    }

    fn write_workloads(&self, body: &mut Body, events: &Events) {
        let samples = self.view.samples();
        body.metric(
            "pmccount_workload_events_total",
            "Events of a workload. Workloads do not overlap.",
        );
        for (labels, totals) in &samples {
            write_events(body, events, labels, totals);
        }
        body.metric(
            "pmccount_workload_cpu_seconds_total",
            "Time that a workload's threads have spent on a CPU.",
        );
        for (labels, totals) in &samples {
            body.seconds(&[labels], totals.clock);
        }
        body.metric(
            "pmccount_workload_wait_seconds_total",
            "Time for which a workload's threads have been runnable but waiting for a CPU.",
        );
        for (labels, totals) in &samples {
            if let Some(wait) = totals.wait {
                body.seconds(&[labels], wait);
            }
        }
        body.metric(
            "pmccount_workload_switches_total",
            "Times that a workload's threads have been switched out.",
        );
        for (labels, totals) in &samples {
            body.sample(&[labels], totals.switches);
        }
        if self.watch.request.splits_interrupts {
            body.metric(
                "pmccount_workload_interrupt_events_total",
                "The part of a workload's events that was in interrupts' handlers.",
            );
            let is_hardware =
                |(column, _): &&(usize, _)| self.watch.columns[*column].event.hardware().is_some();
            for (labels, totals) in &samples {
                for (column, event) in events.iter().filter(is_hardware) {
                    if let Some(Some([_, hard, soft])) = totals.events.get(*column) {
                        body.sample(&[labels, event, r#"kind="hardirq""#], *hard);
                        body.sample(&[labels, event, r#"kind="softirq""#], *soft);
                    }
                }
            }
        }
        body.metric(
            "pmccount_workloads_merged_total",
            "Workloads that have been merged with others because of --max-workloads.",
        );
        body.sample(&[], self.view.merges.into());
        body.metric(
            "pmccount_overruns_total",
            "Readings in which some cgroups were past a limit of the module's, and count as their parents' own.",
        );
        body.sample(&[], self.overruns.into());
    }

    fn write_cgroups_and_cpus(&self, body: &mut Body, events: &Events) {
        body.metric(
            "pmccount_cgroup_events_total",
            "Events of a cgroup and of those below it.",
        );
        for series in self.series.cgroups.values() {
            write_events(body, events, &series.labels, &series.totals);
        }
        write_events(body, events, r#"cgroup="(others)""#, &self.series.others);
        body.metric(
            "pmccount_cpu_events_total",
            "Events of a CPU, when idle too.",
        );
        for (cpu, totals) in &self.series.cpus {
            write_events(body, events, &format!(r#"cpu="{cpu}""#), totals);
        }
    }

    fn write_state_of_events(&self, body: &mut Body, events: &Events) {
        let Watch {
            columns, unknown, ..
        } = self.watch;
        body.metric(
            "pmccount_event_missing",
            "An event that was asked for and is not being counted, with the reason.",
        );
        for column in columns {
            let reason = match column.pass {
                Ok(_) => continue,
                Err(Missing::NoCounter(_)) => r#"reason="no-counter""#,
                Err(_) => r#"reason="unsupported""#,
            };
            body.sample(&[&event_label(&column.event.label), reason], 1);
        }
        for (label, _) in unknown {
            body.sample(&[&event_label(label), r#"reason="unsupported""#], 1);
        }
        body.metric("pmccount_event_proven", "Whether the event has been seen to count. If not, its zeros may mean that the CPU does not count it.");
        for (column, event) in events {
            body.sample(&[event], self.watch.is_proven[*column].into());
        }
        body.metric(
            "pmccount_event_caveat",
            "A reason why the counts of an event are partial or missing.",
        );
        for (index, column) in columns.iter().enumerate() {
            for caveat in self
                .watch
                .caveats
                .iter()
                .filter(|caveat| caveat.names_column(index))
            {
                body.sample(
                    &[
                        &format!(r#"code="{}""#, caveat.code),
                        &event_label(&column.event.label),
                    ],
                    1,
                );
            }
        }
    }

    fn write_own_state(&self, body: &mut Body) {
        body.metric(
            "pmccount_restarts_total",
            "Times that counting has started afresh.",
        );
        body.sample(&[], self.watch.restarts.into());
        body.metric(
            "pmccount_valid",
            "Whether counting has gone on without a gap for the last minute.",
        );
        body.sample(&[], self.is_valid.into());
        body.metric(
            "pmccount_build_info",
            "The releases of the command and of the module, and the mode in use.",
        );
        let facts = [
            ("version", env!("CARGO_PKG_VERSION")),
            ("module_version", self.watch.module.version()),
            ("mode", &self.watch.mode),
        ];
        body.sample(
            &[&labels(facts.map(|(key, value)| (key, value.as_bytes())))],
            1,
        );
        body.metric(
            "pmccount_counter_read_seconds",
            "Time that one read of a counter takes. Each context switch reads every event.",
        );
        body.seconds(&[], self.watch.read_time.0.into());
        body.metric(
            "process_start_time_seconds",
            "When the process started, in seconds since 1970.",
        );
        body.seconds(&[], self.start_time.as_nanos());
    }
}
