// SPDX-License-Identifier: GPL-2.0

//! `pmccount serve`, which exports the counts of every workload, cgroup and CPU to Prometheus.
//!
//! - `http` answers the requests, and keeps each client from holding up the others.
//! - `exporter` decides when to read, and hands each reading to the series.
//! - `watch` keeps a target counting, and starts afresh when it must.
//! - `series` has the counters of cgroups and CPUs, and `workloads` those of workloads. `filter` says
//!   which are wanted.
//! - `metrics` says what an answer has, and `format` writes that as text.

mod exporter;
mod filter;
mod format;
mod http;
mod metrics;
mod series;
mod watch;
mod workloads;

pub use format::label_value;

use crate::{cli::Serve, host::Host, output::say};
use anyhow::{Context, Result};
use exporter::Exporter;
use pmccount_client::{process::Ending, workloads::Workloads, Request, Subject};
use std::{
    env, io,
    net::TcpListener,
    os::{
        linux::net::SocketAddrExt,
        unix::{
            ffi::OsStrExt,
            net::{SocketAddr, UnixDatagram},
        },
    },
};
use watch::Watch;

/// Tells systemd that the service has started, if systemd is waiting for that. The crates for this call
/// `connect`, which the unit forbids so that nothing can reach the network.
fn notify_ready() -> io::Result<()> {
    let Some(socket) = env::var_os("NOTIFY_SOCKET") else {
        return Ok(());
    };
    let address = match socket.as_bytes().strip_prefix(b"@") {
        Some(name) => SocketAddr::from_abstract_name(name)?,
        None => SocketAddr::from_pathname(&socket)?,
    };
    UnixDatagram::unbound()?.send_to_addr(b"READY=1", &address)?;
    Ok(())
}

/// Serves until a signal ends the process, at which the module removes the target.
pub fn run(options: &Serve, host: Host) -> Result<Ending> {
    let (events, unknown) = options.events.of_fleet(host)?;
    let request = Request {
        subject: Subject::Machine,
        mode: options.mode,
        splits_interrupts: options.irq,
        is_lenient: true,
        ..Request::new(events)
    };
    let listener = TcpListener::bind(options.listen).with_context(|| {
        format!(
            "give --listen another address or port; cannot listen on {}",
            options.listen
        )
    })?;
    let watch = Watch::start(host.connect_as_root()?, request, unknown)?;
    let mut workloads = Workloads::of_host((host.root)());
    // Without this, as when root has used up its inotify instances, names are read only with the counts.
    let new_names = workloads.watch().ok();
    let warning = watch.warning();
    let exporter = Exporter::new(watch, workloads, options);
    let address = listener.local_addr()?;
    http::serve(listener, new_names, exporter, || {
        say(format_args!("serving http://{address}/metrics"));
        if let Some(warning) = &warning {
            say(warning);
        }
        notify_ready().context("cannot tell systemd that the service is ready")
    })
}
