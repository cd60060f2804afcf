// SPDX-License-Identifier: GPL-2.0

//! Decides when the counts are read, and keeps each client's answer until they are read again.

use super::{
    filter::Filter,
    format::{labels, Format},
    metrics::Metrics,
    series::{Series, Totals},
    watch::{Interval, Watch},
    workloads::{Gain, View, KEPT_FOR},
};
use crate::cli::Serve;
use flate2::{write::GzEncoder, Compression};
use hyper::body::Bytes;
use pmccount_client::{
    workloads::{Workload, Workloads},
    CaveatCode, CgroupGain,
};
use std::{
    collections::HashMap,
    io::{self, Write},
    mem,
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

/// A reading interrupts every CPU, and fine-grained counts are a side channel. So the requests that follow
/// one by less than this share it.
const LEAST_INTERVAL: Duration = Duration::from_secs(1);
/// The longest time between readings, in which no count can get near to wrapping.
const LONGEST_INTERVAL: Duration = Duration::from_secs(3600);
/// How long `pmccount_valid` stays 0 after a gap, so that every client sees it. This is Prometheus's
/// default interval between scrapes.
const GAP_SHOWN_FOR: Duration = Duration::from_secs(60);
/// The most Prometheus servers that are told apart. Any more are answered as other clients are.
const MOST_SCRAPERS: usize = 8;

/// How an answer is encoded.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Encoding {
    pub format: Format,
    pub is_gzipped: bool,
}

/// One Prometheus server, or all the other clients together.
struct Client {
    /// What tells the server from others. The other clients have none.
    identity: Option<String>,
    view: View,
    last_request: Instant,
    /// What it has been sent since the last reading.
    answers: HashMap<Encoding, Bytes>,
}

/// Which series a cgroup's counts go to. That stays the same for as long as its workload does.
struct Fate {
    workload: Arc<Workload>,
    /// The workload's labels, unless it is filtered out.
    labels: Option<Arc<str>>,
    /// Whether the cgroup may have a series of its own.
    is_wanted: bool,
}

impl Fate {
    fn of(path: &[u8], workload: Arc<Workload>, filter: &Filter) -> Self {
        let others = workload
            .labels
            .iter()
            .map(|(key, value)| (*key, &value[..]));
        let pairs = [("workload", &workload.name[..])].into_iter().chain(others);
        Self {
            labels: filter
                .admits_workload(&workload)
                .then(|| labels(pairs).into()),
            is_wanted: filter.admits_cgroup(path, &workload),
            workload,
        }
    }
}

pub struct Exporter {
    watch: Watch,
    workloads: Workloads,
    filter: Filter,
    max_cgroups: usize,
    max_workloads: usize,
    series: Series,
    /// What becomes of each cgroup of the last reading, by its ID.
    fates: HashMap<u64, Fate>,
    /// The first stands for all that are not Prometheus.
    clients: Vec<Client>,
    overruns: u64,
    last_read: Option<Instant>,
    started: Instant,
    start_time: Duration,
}

impl Client {
    fn new(identity: Option<String>, view: View) -> Self {
        Self {
            identity,
            view,
            last_request: Instant::now(),
            answers: HashMap::new(),
        }
    }
}

fn gzipped(text: &str) -> io::Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text.as_bytes())?;
    encoder.finish()
}

impl Exporter {
    pub fn new(watch: Watch, workloads: Workloads, options: &Serve) -> Self {
        Self {
            watch,
            workloads,
            filter: Filter::of(options),
            max_cgroups: options.max_cgroups as usize,
            max_workloads: options.max_workloads as usize,
            series: Series::default(),
            fates: HashMap::new(),
            clients: vec![Client::new(None, View::default())],
            overruns: 0,
            last_read: None,
            started: Instant::now(),
            start_time: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(),
        }
    }

    pub fn is_counting(&self) -> bool {
        self.watch.is_counting()
    }

    pub fn read_names(&mut self) {
        self.workloads.read_names();
    }

    /// What each cgroup's workload has gained from it.
    fn gains(&mut self, cgroups: &[CgroupGain]) -> Vec<Gain> {
        let mut earlier = mem::replace(&mut self.fates, HashMap::with_capacity(cgroups.len()));
        let mut gains = Vec::with_capacity(cgroups.len());
        for (cgroup, workload) in cgroups.iter().zip(self.workloads.of_each(cgroups)) {
            let fate = match earlier.remove(&cgroup.id) {
                Some(fate) if Arc::ptr_eq(&fate.workload, &workload) => fate,
                _ => Fate::of(&cgroup.path, workload, &self.filter),
            };
            let totals = cgroup
                .own
                .as_ref()
                .map(Totals::of)
                .filter(|own| !own.is_zero());
            // Its pages can keep a removed cgroup from being freed for days.
            if totals.is_some() || !cgroup.is_removed {
                gains.push(Gain {
                    labels: fate.labels.clone(),
                    totals,
                });
            }
            self.fates.insert(cgroup.id, fate);
        }
        gains
    }

    fn add(&mut self, Interval { by_cgroup, by_cpu }: Interval) {
        let (cgroups, now) = (&by_cgroup.cgroups, Instant::now());
        let gains = self.gains(cgroups);
        self.clients
            .retain(|client| client.identity.is_none() || client.last_request.elapsed() < KEPT_FOR);
        for client in &mut self.clients {
            client.view.add(&gains, now, self.max_workloads);
        }
        let is_wanted = |cgroup: &CgroupGain| self.fates[&cgroup.id].is_wanted;
        self.series
            .add_cgroups(cgroups, is_wanted, self.max_cgroups);
        self.series.add_cpus(&by_cpu);
        let mut codes = by_cgroup.caveats.iter().map(|caveat| caveat.code);
        self.overruns += u64::from(codes.any(|code| code == CaveatCode::CgroupsMissed));
    }

    /// Reads the counts, unless that has just been done.
    fn read(&mut self) {
        if self
            .last_read
            .is_some_and(|time| time.elapsed() < LEAST_INTERVAL)
        {
            return;
        }
        self.last_read = Some(Instant::now());
        if let Some(interval) = self.watch.read() {
            self.add(interval);
        }
        for client in &mut self.clients {
            client.answers.clear();
        }
    }

    /// Does what can't wait for a request. This is called once a second.
    pub fn look_after_target(&mut self) {
        let is_overdue = self.last_read.unwrap_or(self.started).elapsed() > LONGEST_INTERVAL;
        if self.watch.look() || is_overdue {
            self.read();
        }
    }

    /// The index of the client that is `scraper`, and whether it has asked before.
    fn find_client(&mut self, scraper: Option<String>) -> (usize, bool) {
        if let Some(index) = self
            .clients
            .iter()
            .position(|client| client.identity == scraper)
        {
            return (index, true);
        }
        if self.clients.len() > MOST_SCRAPERS {
            return (0, true);
        }
        // This may be a known server at a new address, whose series should go on as they were.
        let latest = self.clients[1..]
            .iter()
            .max_by_key(|client| client.last_request);
        let view = latest.unwrap_or(&self.clients[0]).view.clone();
        self.clients.push(Client::new(scraper, view));
        (self.clients.len() - 1, false)
    }

    /// The metrics, for the Prometheus server that is known as `scraper`, or else for any client.
    pub fn answer(&mut self, scraper: Option<String>, encoding: Encoding) -> io::Result<Bytes> {
        self.read();
        let (index, is_known) = self.find_client(scraper);
        let client = &mut self.clients[index];
        client.last_request = Instant::now();
        if let Some(answer) = client.answers.get(&encoding) {
            return Ok(answer.clone());
        }
        let is_prometheus = client.identity.is_some();
        if client.answers.is_empty() {
            client.view.prepare_answer(is_prometheus && is_known);
        }
        // Prometheus's series go back to before this process, so for it the start is a gap too.
        let last_gap = self
            .watch
            .last_gap
            .or(is_prometheus.then_some(self.started));
        let metrics = Metrics {
            watch: &self.watch,
            series: &self.series,
            view: &client.view,
            is_valid: last_gap.is_none_or(|time| time.elapsed() > GAP_SHOWN_FOR),
            overruns: self.overruns,
            start_time: self.start_time,
        };
        let text = metrics.write(encoding.format);
        let answer = Bytes::from(if encoding.is_gzipped {
            gzipped(&text)?
        } else {
            text.into()
        });
        client.answers.insert(encoding, answer.clone());
        Ok(answer)
    }
}
