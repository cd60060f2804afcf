// SPDX-License-Identifier: GPL-2.0

//! The file `status`, which shows the module's state, its limits and the counters in use.

use crate::{
    abi::{limits, mode::Mode, report::Validity, text::Decimal},
    os::{debugfs::Contents, text::Text},
    pmu,
    targets::Manager,
};
use kernel::{prelude::*, sync::Arc};

pub(super) struct Status(pub(super) Arc<Manager>);

impl Contents for Status {
    fn render(&self, text: &mut Text) -> Result {
        let summary = self.0.summary()?;
        let mode = summary.decision.mode();
        writeln!(
            text,
            "state {}",
            if summary.live_targets == 0 {
                "idle"
            } else {
                "counting"
            }
        )?;
        writeln!(text, "mode {mode}\nwhy {}", summary.decision)?;
        writeln!(text, "{}", Validity(summary.flaw))?;
        let period = if mode == Mode::Raw { summary.period } else { 0 };
        let log = summary.log.as_deref();
        writeln!(
            text,
            "trace {}",
            if log.is_some_and(|log| log.is_on()) {
                "on"
            } else {
                "off"
            }
        )?;
        for (key, value) in [
            ("period", period),
            ("targets", summary.targets as u64),
            ("live_targets", summary.live_targets as u64),
            ("max_targets", limits::TARGETS as u64),
            ("threads", summary.threads.into()),
            ("max_threads", summary.max_threads.into()),
            ("missed_threads", summary.missed_threads),
            ("max_events", limits::SLOTS as u64),
            ("trace_kib", log.map_or(0, |log| log.kib().into())),
            ("trace_drops", log.map_or(0, |log| log.drops())),
        ] {
            writeln!(text, "{key} {}", Decimal(value))?;
        }
        writeln!(text, "version {}", env!("PMCCOUNT_VERSION"))?;
        for (slot, event, users) in summary.pool.iter().flat_map(|pool| pool.iter()) {
            write!(text, "slot{slot} {event} targets={users}")?;
            if let Some(period) = summary.throttled[slot] {
                write!(text, " throttled={period}")?;
            }
            writeln!(text)?;
        }
        if let Some((columns, tally)) = summary.teardown {
            write!(text, "teardown")?;
            for (event, slot) in columns.iter() {
                write!(text, " {event}={}", Decimal(tally.0[slot]))?;
            }
            writeln!(text)?;
        }
        pmu::describe(text)
    }
}
