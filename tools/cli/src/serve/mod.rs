// SPDX-License-Identifier: GPL-2.0

//! `pmccount serve`, which exports the counts of every cgroup and CPU to Prometheus.
//!
//! - `http` answers the requests, and keeps each client from holding up the others.
//! - `exporter` keeps a target counting, and starts afresh when its counts become invalid.
//! - `series` turns the target's readings into counters that never go backwards.
//! - `format` writes those as text.

mod exporter;
mod format;
mod http;
mod series;

use crate::{
    cli::Serve,
    module::{Module, Settings},
    output::say,
    process::Ending,
};
use anyhow::{Context, Result};
use exporter::Exporter;
use std::net::TcpListener;

/// Serves until a signal kills the process, at which the module removes the target.
pub fn run(options: &Serve) -> Result<Ending> {
    let given = options.events.given()?;
    let listener = TcpListener::bind(options.listen).with_context(|| {
        format!(
            "give --listen another address or port; cannot listen on {}",
            options.listen
        )
    })?;
    // The connections' tasks share the exporter, so what it borrows must last as long as the process.
    let module = &*Box::leak(Box::new(Module::open_as_root()?));
    // The details include the rows of removed cgroups.
    let settings = Settings {
        details: true,
        ..options.mode.into()
    };
    let events = given.map_or_else(|| module.usual_events(settings), Ok)?;
    let exporter = Exporter::start(module, events, settings, options.max_cgroups as usize)?;
    say(format_args!(
        "serving http://{}/metrics",
        listener.local_addr()?
    ));
    http::serve(listener, exporter)
}
