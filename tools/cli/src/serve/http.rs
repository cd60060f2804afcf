// SPDX-License-Identifier: GPL-2.0

//! The HTTP server. It has one thread, and never waits for a client.

use super::{
    exporter::Exporter,
    format::{self, Format},
};
use anyhow::Result;
use http_body_util::Full;
use hyper::{
    body::{Bytes, Incoming},
    header::{ACCEPT, ALLOW, CONTENT_TYPE},
    server::conn::http1,
    service::service_fn,
    Method, Request, Response, StatusCode,
};
use hyper_util::rt::TokioIo;
use pmccount_client::process::Ending;
use std::{
    cell::RefCell,
    collections::VecDeque,
    future,
    rc::Rc,
    time::{Duration, Instant},
};
use tokio::{
    net::{TcpListener, TcpStream},
    task::{spawn_local, JoinHandle, LocalSet},
    time::{sleep, timeout},
};

/// The most connections. One more closes the oldest, so idle clients can't keep a new one out.
const MOST_CONNECTIONS: usize = 128;
/// The longest that a connection lasts. It serves one request.
const LONGEST_CONNECTION: Duration = Duration::from_secs(30);
/// The longest request, with its headers, in bytes.
const LONGEST_REQUEST: usize = 8192;
/// A scrape interrupts every CPU, so the requests that follow one by less than this share its answer.
const LEAST_INTERVAL: Duration = Duration::from_millis(100);
/// The time between looks at whether the counts are still valid.
const WATCH_INTERVAL: Duration = Duration::from_secs(1);

struct Server {
    exporter: Exporter,
    /// When the last scrape was finished, and its answer in each format.
    last: Option<(Instant, [Bytes; 2])>,
}

impl Server {
    fn metrics(&mut self, format: Format) -> Result<Bytes> {
        let (_, bodies) = match &mut self.last {
            Some(last) if last.0.elapsed() < LEAST_INTERVAL => last,
            last => {
                let bodies = format::bodies(self.exporter.scrape())?.map(Bytes::from);
                last.insert((Instant::now(), bodies))
            }
        };
        Ok(bodies[format as usize].clone())
    }

    fn respond(&mut self, request: &Request<Incoming>) -> Result<Response<Full<Bytes>>> {
        let mut accepted = request
            .headers()
            .get_all(ACCEPT)
            .iter()
            .flat_map(|types| types.to_str());
        let format = match accepted.any(|types| types.contains("application/openmetrics-text")) {
            true => Format::OpenMetrics,
            false => Format::Prometheus,
        };
        let refusal = |status| {
            Response::builder()
                .status(status)
                .header(CONTENT_TYPE, "text/plain")
                .header(ALLOW, "GET, HEAD")
        };
        let remedy = || Full::from("use GET /metrics\n");
        Ok(match (request.uri().path(), request.method()) {
            ("/metrics", &Method::GET | &Method::HEAD) => Response::builder()
                .header(CONTENT_TYPE, format.content_type())
                .body(self.metrics(format)?.into()),
            ("/metrics", _) => refusal(StatusCode::METHOD_NOT_ALLOWED).body(remedy()),
            _ => refusal(StatusCode::NOT_FOUND).body(remedy()),
        }?)
    }
}

async fn converse(server: Rc<RefCell<Server>>, stream: TcpStream) {
    let service = service_fn(|request| future::ready(server.borrow_mut().respond(&request)));
    let mut builder = http1::Builder::new();
    // `nc` closes its half of the connection as soon as it has sent the request.
    builder
        .keep_alive(false)
        .half_close(true)
        .max_buf_size(LONGEST_REQUEST);
    // Whatever goes wrong here concerns this client alone, and hyper has told it if it can.
    _ = timeout(
        LONGEST_CONNECTION,
        builder.serve_connection(TokioIo::new(stream), service),
    )
    .await;
}

async fn accept(listener: std::net::TcpListener, server: Rc<RefCell<Server>>) -> Result<Ending> {
    listener.set_nonblocking(true)?;
    let (listener, mut connections) = (
        TcpListener::from_std(listener)?,
        VecDeque::<JoinHandle<()>>::new(),
    );
    loop {
        let accepted = listener.accept().await;
        connections.retain(|connection| !connection.is_finished());
        // An error most likely means that the descriptors have run out, which this helps too.
        if accepted.is_err() || connections.len() == MOST_CONNECTIONS {
            connections.pop_front().inspect(JoinHandle::abort);
        }
        match accepted {
            Ok((stream, _)) => connections.push_back(spawn_local(converse(server.clone(), stream))),
            Err(_) => sleep(LEAST_INTERVAL).await,
        }
        // The new connection gets its turn before a flood of later ones can make it the oldest.
        tokio::task::yield_now().await;
    }
}

/// Answers requests on `listener` for ever, unless it can't be used.
pub fn serve(listener: std::net::TcpListener, exporter: Exporter) -> Result<Ending> {
    let server = Rc::new(RefCell::new(Server {
        exporter,
        last: None,
    }));
    let (tasks, watched) = (LocalSet::new(), server.clone());
    tasks.spawn_local(async move {
        loop {
            sleep(WATCH_INTERVAL).await;
            watched.borrow_mut().exporter.look_after_target();
        }
    });
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    tasks.block_on(&runtime, accept(listener, server))
}
