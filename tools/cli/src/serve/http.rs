// SPDX-License-Identifier: GPL-2.0

//! The HTTP server. It has one thread, and never waits for a client.

use super::{
    exporter::{Encoding, Exporter},
    format::Format,
};
use anyhow::Result;
use http_body_util::Full;
use hyper::{
    body::{Bytes, Incoming},
    header::{
        HeaderName, ACCEPT, ACCEPT_ENCODING, ALLOW, CONTENT_ENCODING, CONTENT_TYPE, USER_AGENT,
        VARY,
    },
    server::conn::http1,
    service::service_fn,
    HeaderMap, Method, Request, Response, StatusCode,
};
use hyper_util::rt::TokioIo;
use pmccount_client::process::Ending;
use signal_hook::{
    consts::{SIGINT, SIGTERM},
    flag::register_conditional_shutdown,
};
use std::{
    cell::RefCell, collections::VecDeque, future, net::IpAddr, os::fd::OwnedFd, rc::Rc, sync::Arc,
    time::Duration,
};
use tokio::{
    net::{unix::pipe::Receiver, TcpListener, TcpStream},
    task::{spawn_local, JoinHandle, LocalSet},
    time::{sleep, timeout},
};

/// The most connections. One more closes the oldest, so idle clients can't keep a new one out.
const MOST_CONNECTIONS: usize = 128;
/// The longest that a connection lasts. It serves one request.
const LONGEST_CONNECTION: Duration = Duration::from_secs(30);
/// The longest request, with its headers, in bytes.
const LONGEST_REQUEST: usize = 8192;
/// The time between looks at whether the counts are still valid.
const WATCH_INTERVAL: Duration = Duration::from_secs(1);
/// The least time between readings of the containers' names, and between tries to accept after an error.
const PAUSE: Duration = Duration::from_millis(50);

type Shared = Rc<RefCell<Exporter>>;

/// Whether a header such as `Accept` lists `wanted`, and does not give it a weight of zero.
fn accepts(headers: &HeaderMap, name: HeaderName, wanted: &str) -> bool {
    let lists = headers
        .get_all(name)
        .into_iter()
        .flat_map(|list| list.to_str());
    lists.flat_map(|list| list.split(',')).any(|item| {
        let mut parts = item.split(';').map(str::trim);
        let is_zero = |part: &str| {
            part.strip_prefix("q=")
                .is_some_and(|weight| weight.parse() == Ok(0.0))
        };
        parts
            .next()
            .is_some_and(|first| first.eq_ignore_ascii_case(wanted))
            && !parts.any(is_zero)
    })
}

/// What tells the sender of `request` from other Prometheus servers, if it is one. The agents that stand in
/// for Prometheus send this header too.
fn scraper_of(request: &Request<Incoming>, peer: IpAddr) -> Option<String> {
    let headers = request.headers();
    headers.get("x-prometheus-scrape-timeout-seconds")?;
    Some(format!(
        "{peer} {:?} {}",
        headers.get(USER_AGENT),
        request.uri()
    ))
}

fn respond(
    exporter: &mut Exporter,
    request: &Request<Incoming>,
    peer: IpAddr,
) -> Result<Response<Full<Bytes>>> {
    let plain = |status, text| {
        let response = Response::builder()
            .status(status)
            .header(ALLOW, "GET, HEAD");
        Ok(response
            .header(CONTENT_TYPE, "text/plain")
            .body(Full::from(text))?)
    };
    let remedy = "use GET /metrics or GET /healthz\n";
    match request.uri().path() {
        "/metrics" | "/healthz" if ![Method::GET, Method::HEAD].contains(request.method()) => {
            return plain(StatusCode::METHOD_NOT_ALLOWED, remedy)
        }
        "/metrics" => {}
        "/healthz" if exporter.is_counting() => return plain(StatusCode::OK, "counting\n"),
        "/healthz" => return plain(StatusCode::SERVICE_UNAVAILABLE, "not counting\n"),
        _ => return plain(StatusCode::NOT_FOUND, remedy),
    }
    let mut encoding = Encoding {
        format: Format::Prometheus,
        is_gzipped: accepts(request.headers(), ACCEPT_ENCODING, "gzip"),
    };
    if accepts(request.headers(), ACCEPT, "application/openmetrics-text") {
        encoding.format = Format::OpenMetrics;
    }
    let mut response = Response::builder()
        .header(CONTENT_TYPE, encoding.format.content_type())
        .header(VARY, "accept, accept-encoding");
    if encoding.is_gzipped {
        response = response.header(CONTENT_ENCODING, "gzip");
    }
    Ok(response.body(exporter.answer(scraper_of(request, peer), encoding)?.into())?)
}

async fn converse(exporter: Shared, stream: TcpStream, peer: IpAddr) {
    let service =
        service_fn(|request| future::ready(respond(&mut exporter.borrow_mut(), &request, peer)));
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

async fn accept(listener: std::net::TcpListener, exporter: Shared) -> Result<Ending> {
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
            Ok((stream, peer)) => {
                connections.push_back(spawn_local(converse(exporter.clone(), stream, peer.ip())))
            }
            Err(_) => sleep(PAUSE).await,
        }
        // The new connection gets its turn before a flood of later ones can make it the oldest.
        tokio::task::yield_now().await;
    }
}

/// Reads the containers' names whenever there is something to read from `new_names`.
async fn follow_names(new_names: OwnedFd, exporter: Shared) -> std::io::Result<()> {
    let new_names = Receiver::from_owned_fd_unchecked(new_names)?;
    loop {
        exporter.borrow_mut().read_names();
        sleep(PAUSE).await;
        new_names.readable().await?;
        while let Ok(1..) = new_names.try_read(&mut [0; 4096]) {}
    }
}

/// Calls `announce`, and then answers requests on `listener` for ever, unless it can't be used.
pub fn serve(
    listener: std::net::TcpListener,
    new_names: Option<OwnedFd>,
    exporter: Exporter,
    announce: impl FnOnce() -> Result<()>,
) -> Result<Ending> {
    let (tasks, exporter) = (LocalSet::new(), Rc::new(RefCell::new(exporter)));
    let watched = exporter.clone();
    tasks.spawn_local(async move {
        loop {
            sleep(WATCH_INTERVAL).await;
            watched.borrow_mut().look_after_target();
        }
    });
    if let Some(new_names) = new_names {
        tasks.spawn_local(follow_names(new_names, exporter.clone()));
    }
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    // The first process of a container is not ended by a signal for which it has no handler.
    if std::process::id() == 1 {
        for signal in [SIGINT, SIGTERM] {
            register_conditional_shutdown(signal, 0, Arc::new(true.into()))?;
        }
    }
    announce()?;
    tasks.block_on(&runtime, accept(listener, exporter))
}
