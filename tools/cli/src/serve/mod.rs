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

use crate::{cli::Serve, host::Host, output::say};
use anyhow::{Context, Result};
use exporter::Exporter;
use pmccount_client::{process::Ending, Meter, Request, Subject};
use std::net::TcpListener;

/// Serves until a signal kills the process, at which the module removes the target.
pub fn run(options: &Serve, host: Host) -> Result<Ending> {
    let request = Request {
        subject: Subject::Machine,
        mode: options.mode,
        ..Request::new(options.events.of_machine(host)?)
    };
    let listener = TcpListener::bind(options.listen).with_context(|| {
        format!(
            "give --listen another address or port; cannot listen on {}",
            options.listen
        )
    })?;
    let meter = Meter::new(&host.connect_as_root()?, request)?;
    let exporter = Exporter::start(meter, options.max_cgroups as usize)?;
    say(format_args!(
        "serving http://{}/metrics",
        listener.local_addr()?
    ));
    http::serve(listener, exporter)
}
