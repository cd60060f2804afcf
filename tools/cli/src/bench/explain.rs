// SPDX-License-Identifier: GPL-2.0

//! Estimates which functions a change is in, from perf's samples.
//!
//! A function's count is taken to be its share of the samples, times the exact total.

use crate::{compare::perf::Perf, scratch};
use anyhow::{bail, Context, Result};
use itertools::Itertools;
use pmccount_client::{
    abi::event::Event,
    process::{read_lossily, Ending, Launch, Signals, Stream},
    text::escape,
    Job,
};
use pmccount_probe_sites::names::function_of;
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, ffi::OsString, fs::File, io::Seek, sync::Arc};

/// With so many samples on each side, a function with a tenth of the work has a margin of 0.3% of the whole.
const SAMPLES: u64 = 75_000;
/// The least and the most runs that are sampled.
const RUNS: [u64; 2] = [3, 20];
const LEAST_PERIOD: u64 = 500;
/// The number of standard errors in a 95% interval.
const Z: f64 = 1.96;

#[derive(Serialize, Deserialize)]
struct Sampled {
    /// Both are escaped as for a report.
    function: String,
    object: String,
    samples: u64,
}

/// Where one command's samples of one event have fallen.
#[derive(Serialize, Deserialize)]
pub struct Profile {
    /// The event's canonical name.
    pub event: String,
    functions: Vec<Sampled>,
}

/// One function's own part in a change, in events.
#[derive(Serialize)]
pub struct Estimate<'a> {
    pub function: &'a str,
    pub object: &'a str,
    pub change: i64,
    pub margin: u64,
}

/// What pairs a function with its reference. The two programs may have any names, and a library another version.
fn key(sampled: &Sampled) -> (&str, &str) {
    let library = sampled
        .object
        .split_once(".so")
        .map_or("", |(stem, _)| stem);
    (&sampled.function, library)
}

/// The changes between two profiles, each of which has its exact total. The greatest comes first.
pub fn estimates<'a>(sides: [(&'a Profile, f64); 2]) -> Vec<Estimate<'a>> {
    let mut paired = BTreeMap::<_, (&str, [f64; 2])>::new();
    let mut sums = [0.0; 2];
    for (side, (profile, _)) in sides.iter().enumerate() {
        for sampled in &profile.functions {
            let (object, samples) = paired.entry(key(sampled)).or_default();
            *object = &sampled.object;
            samples[side] += sampled.samples as f64;
            sums[side] += sampled.samples as f64;
        }
    }
    let estimate = |((function, _), (object, samples)): ((&'a str, _), (&'a str, [f64; 2]))| {
        let [old, new] = [0, 1].map(|side| {
            let (weight, share) = (sides[side].1 / sums[side], samples[side] / sums[side]);
            // The number of samples is binomial. One more allows for a function that none has hit.
            let variance = weight.powi(2) * (samples[side] * (1.0 - share) + 1.0);
            (weight * samples[side], variance)
        });
        Estimate {
            function,
            object,
            change: (new.0 - old.0).round() as i64,
            margin: (Z * (old.1 + new.1).sqrt()).ceil() as u64,
        }
    };
    let all = paired.into_iter().map(estimate);
    all.sorted_by_key(|each| std::cmp::Reverse(each.change.unsigned_abs()))
        .collect()
}

/// Adds the lines of `perf report`, such as `12 <tab> libc.so.6 <tab> [.] memcpy`, to `samples`.
fn add_report(report: &str, samples: &mut BTreeMap<(String, String), u64>) {
    for line in report.lines() {
        let Some((count, object, symbol)) = line.splitn(3, '\t').map(str::trim).collect_tuple()
        else {
            continue;
        };
        let (Ok(count), Some((_, symbol))) = (count.parse::<u64>(), symbol.split_once("] ")) else {
            continue;
        };
        // perf gives the address where there is no symbol.
        let function = if symbol.starts_with('0') {
            "[unknown]".into()
        } else {
            function_of(symbol)
        };
        let names = (escape(function.as_bytes()), escape(object.as_bytes()));
        *samples.entry(names).or_default() += count;
    }
}

fn prime_above(number: u64) -> u64 {
    let is_prime =
        |&candidate: &u64| (2..=candidate.isqrt()).all(|divisor| candidate % divisor != 0);
    (number + 1..).find(is_prime).unwrap_or(number)
}

/// Has perf sample one event.
pub struct Sampler {
    perf: Perf,
    event: Event,
}

impl Sampler {
    pub fn new(event: Event) -> Result<Self> {
        Ok(Self {
            perf: Perf::find()?,
            event,
        })
    }

    /// Runs perf with `arguments` as the user of `launch`, and returns its output if it succeeds.
    fn run(
        &self,
        launch: &Launch,
        arguments: Vec<OsString>,
        [input, errors]: [Stream; 2],
        signals: &mut Signals,
    ) -> Result<Option<Arc<File>>> {
        let (mut launch, output) = (launch.clone(), Arc::new(scratch::file()?));
        launch.words = [vec![self.perf.path.clone().into()], arguments].concat();
        launch.streams = [input, Stream::File(output.clone()), errors];
        // A configuration could change the report, and perf is not to fetch anything.
        launch
            .variables
            .push(("PERF_CONFIG".into(), "/dev/null".into()));
        launch.hidden_variables.push("DEBUGINFOD_URLS".into());
        let ending = signals.finish(&mut launch.start()?)?;
        (&*output).rewind()?;
        Ok((ending == Ending::SUCCESS).then_some(output))
    }

    /// The report of one run of `launch`.
    fn sample(&self, launch: &Launch, period: u64, signals: &mut Signals) -> Result<String> {
        let (event, period) = (self.perf.argument_for(self.event)?, period.to_string());
        let options = [
            "record",
            "-B",
            "-N",
            "--no-bpf-event",
            "-e",
            &event,
            "-c",
            &period,
            "-o",
            "-",
            "--",
        ];
        let record = |command: &[OsString]| [&options.map(OsString::from), command].concat();
        // The command's output goes where perf's errors do, and may be of any size.
        let streams = [launch.streams[0].clone(), Stream::Null];
        let Some(data) = self.run(launch, record(&launch.words), streams, signals)? else {
            let errors = Arc::new(scratch::file()?);
            let streams = [Stream::Null, Stream::File(errors.clone())];
            if self
                .run(launch, record(&["true".into()]), streams, signals)?
                .is_some()
            {
                bail!("the command failed under perf record");
            }
            let said = read_lossily(scratch::path_of(&errors))?;
            bail!(
                "perf record failed, saying '{}'",
                escape(said.split_whitespace().take(20).join(" ").as_bytes())
            );
        };
        let options = [
            "report",
            "-i",
            "-",
            "--stdio",
            "-q",
            "--no-demangle",
            "-F",
            "sample,dso,sym",
            "-t",
            "\t",
        ];
        let report = self.run(
            launch,
            options.map(OsString::from).into(),
            [Stream::File(data), Stream::Null],
            signals,
        )?;
        Ok(read_lossily(scratch::path_of(
            &*report.context("perf report failed")?,
        ))?)
    }

    /// Profiles `job`, one run of which has about `total` events in so many `seconds` on a CPU.
    pub fn profile(
        &self,
        job: &Job,
        total: u64,
        seconds: f64,
        signals: &mut Signals,
    ) -> Result<Profile> {
        let (mut samples, mut runs, mut expected) = (BTreeMap::new(), 0, 0);
        let mut period = LEAST_PERIOD;
        while runs < RUNS[0] || runs < RUNS[1] && expected < SAMPLES * 9 / 10 {
            // The kernel drops samples that come faster than this, and lowers it if they take too long.
            let rate: f64 = read_lossily("/proc/sys/kernel/perf_event_max_sample_rate")?
                .trim()
                .parse()?;
            let most = (SAMPLES / RUNS[0])
                .min((seconds * rate / 2.0) as u64)
                .max(100);
            // Each run has another prime, so that no loop can keep in step with all of them.
            period = prime_above(period.max(total / most));
            job.prepare()?;
            add_report(&self.sample(&job.launch, period, signals)?, &mut samples);
            if signals.last().is_some() {
                bail!("it was interrupted");
            }
            (runs, expected) = (runs + 1, expected + total / period);
        }
        let taken: u64 = samples.values().sum();
        if taken == 0 || taken < expected * 9 / 10 {
            bail!("perf took {taken} samples, where {expected} were due, so its overflow interrupts come late or are throttled; against throttling, set kernel.perf_cpu_time_max_percent to 0");
        }
        let sampled = |((function, object), samples)| Sampled {
            function,
            object,
            samples,
        };
        Ok(Profile {
            event: self.event.to_string(),
            functions: samples.into_iter().map(sampled).collect(),
        })
    }
}

#[test]
fn a_change_is_the_difference_of_the_shares_of_the_totals() {
    let profile = |report: &str| {
        let mut samples = BTreeMap::new();
        add_report(report, &mut samples);
        let sampled = |((function, object), samples)| Sampled {
            function,
            object,
            samples,
        };
        Profile {
            event: String::new(),
            functions: samples.into_iter().map(sampled).collect(),
        }
    };
    let old = profile("# x\n 5000\told \t[.] f\n\n2500\tlibz.so.1.2\t[.] f\n2500\told\t[.] gone\n");
    let new = profile("4000\tnew\t[.] f\n2000\tnew\t[.] f.part.0\n1250\tlibz.so.1.3\t[.] f\n100\tnew\t[.] 0x12\n150\tnew\t[.] 0x34\n");
    let found = estimates([(&old, 1e6), (&new, 1.5e6)]);
    assert_eq!(
        found
            .iter()
            .map(|each| (each.function, each.object, each.change))
            .collect_vec(),
        [
            ("f", "new", 700_000),
            ("gone", "old", -250_000),
            ("[unknown]", "new", 50_000),
            ("f", "libz.so.1.3", 0)
        ]
    );
    // The standard errors are 100 × √2500 and 200 × √1200.
    assert!(found[0].margin.abs_diff(16_746) < 20);
}
