// SPDX-License-Identifier: GPL-2.0

//! The result of counting: a table with a column for each event, and its caveats.

use crate::{
    abi::event::Event,
    caveat::{About, Caveat, CaveatCode},
    events::{Selected, Source},
    span_name::SpanOf,
    spans::Span,
    topology::Place,
    workloads::workload::Workload,
};
use anyhow::{anyhow, bail, Context, Result};
use itertools::Itertools;
use std::{fmt, sync::Arc, time::Duration};

/// Why there is no count. It is displayed as a sentence.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Missing {
    /// This machine can't count an optional event, as the module's sentence says.
    Unsupported(Arc<str>),
    /// No counter could be had for an optional event, as the module's sentence says.
    NoCounter(Arc<str>),
    /// The event does not exist on the row's kind of core.
    NotOnThisKind,
    /// The kernel does not keep this software event for such a row.
    NotKnown,
    /// The module has no row for the cgroup.
    NoCgroup,
    /// The pass that counts the event has not been run.
    NotRun,
    /// The figure is of calls, and none has given it.
    NotMeasured,
    /// The counters were disturbed, for this reason.
    Untrusted(Arc<str>),
}

impl fmt::Display for Missing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Unsupported(why) | Self::NoCounter(why) | Self::Untrusted(why) => why,
            Self::NotOnThisKind => "the event does not exist on this kind of core",
            Self::NotKnown => {
                "the kernel does not give this count for each kind of core, program or cgroup, for the idle \
                 task, for a task that has gone, or for CPUs once one has gone offline"
            }
            Self::NoCgroup => "the cgroup did not exist during the run, or it is past one of the module's limits",
            Self::NotMeasured => "no call has given this figure",
            Self::NotRun => "the pass that counts it was not run",
        })
    }
}

/// One event of a request, and what has become of it.
#[derive(Clone, Debug)]
pub struct Column {
    /// The event. An unprivileged user's has been confined to user mode, and its label says so.
    pub event: Selected,
    /// The index of the run of the command that counts it, or why it is not counted at all.
    pub pass: Result<usize, Missing>,
}

/// One cell of a measurement.
#[derive(Clone, Debug, PartialEq)]
pub struct Count {
    /// The number of events, or for a clock the nanoseconds.
    pub value: Result<u64, Missing>,
    /// The nanoseconds for which the row's owner was on a CPU while this was counted, if they are known.
    pub running: Option<u64>,
    /// The parts of the value that were hard and soft interrupts', if those were asked for.
    pub interrupts: [u64; 2],
}

impl Count {
    pub(crate) fn missing(why: Missing) -> Self {
        Self {
            value: Err(why),
            running: None,
            interrupts: [0; 2],
        }
    }

    /// The value, if there is one.
    pub fn get(&self) -> Option<u64> {
        self.value.as_ref().ok().copied()
    }
}

/// Whose counts a row has. It stays the same from one reading to the next.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Owner {
    /// The whole subject.
    #[default]
    Everything,
    /// The CPUs' idle tasks.
    Idle,
    /// The processes that have ended.
    Ended,
    /// The programs that are past the module's limit.
    Others,
    /// A thread. Its ID would not do, since that can change and be reused.
    Thread {
        /// Which of the subject's tasks it descends from.
        family: usize,
        /// Its number among those descendants, in the order of their creation.
        serial: u64,
    },
    /// The ended threads that are past the module's limit on rows, by the name of their program.
    EndedThreads(Vec<u8>),
    /// A process.
    Process {
        /// Its PID.
        pid: u64,
        /// What tells it from an earlier process with that PID.
        started: u64,
    },
    /// The program with this name.
    Program(Vec<u8>),
    /// The cgroups that have had this path, and those below them.
    Cgroup(Vec<u8>),
    /// A workload.
    Workload(Arc<Workload>),
    /// The cgroup with this index in the subject.
    NamedCgroup(usize),
    /// The kind of core with this name.
    Kind(String),
    /// A CPU, or a group of them.
    Cpus(Place),
}

/// The counts of one owner.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Row {
    /// Whose they are.
    pub owner: Owner,
    /// The name of a task or a program, or a cgroup's path. Anyone may have chosen these bytes.
    pub name: Vec<u8>,
    /// A thread's ID in this process's namespace, a PID, or a cgroup's ID.
    pub id: u64,
    /// How many CPUs the row adds up.
    pub cpus: usize,
    /// How many threads a process or a program has now.
    pub threads: u64,
    /// How many threads have exited while they ran a program.
    pub exits: u64,
    /// The context switches.
    pub switches: u64,
    /// The nanoseconds on a CPU, except in a row of CPUs, where they are the elapsed time.
    pub clock: u64,
    /// The nanoseconds for which threads were runnable but waiting for a CPU, if the kernel keeps that.
    pub wait: Option<u64>,
    /// A count for each column.
    pub counts: Vec<Count>,
}

/// How much a count has grown from `before` to `now`, or 0 if it has fallen. The module's counts wrap
/// at 2^64, which a large machine's cycles reach within months.
fn growth(now: u64, before: u64) -> u64 {
    (now.wrapping_sub(before) as i64).max(0) as u64
}

impl Row {
    /// Replaces each figure that adds up with `operation` on it and the same figure of `other`.
    fn combine(&mut self, other: &Self, operation: fn(u64, u64) -> u64) {
        self.exits = operation(self.exits, other.exits);
        self.switches = operation(self.switches, other.switches);
        self.clock = operation(self.clock, other.clock);
        self.wait = self.wait.map(|own| operation(own, other.wait.unwrap_or(0)));
        for (count, other) in self.counts.iter_mut().zip(&other.counts) {
            if let (Ok(value), Ok(operand)) = (&mut count.value, &other.value) {
                *value = operation(*value, *operand);
                count.running = count
                    .running
                    .map(|own| operation(own, other.running.unwrap_or(0)));
                count.interrupts =
                    [0, 1].map(|kind| operation(count.interrupts[kind], other.interrupts[kind]));
            }
        }
    }

    /// Adds `other` to this row. An event that one of them lacks counts as nothing there.
    pub fn add(&mut self, other: &Self) {
        self.combine(other, u64::wrapping_add);
        self.cpus += other.cpus;
        for (count, other) in self.counts.iter_mut().zip(&other.counts) {
            if count.value == Err(Missing::NotOnThisKind) {
                count.clone_from(other);
            }
        }
    }

    /// Takes `other` from this row, leaving no figure below zero.
    pub fn subtract(&mut self, other: &Self) {
        self.combine(other, growth);
    }

    /// Takes this row's figures out of `whole`. One that `whole` has too little of is lowered to that.
    pub(crate) fn take_from(&mut self, whole: &mut Self) {
        self.combine(whole, u64::min);
        whole.combine(self, u64::saturating_sub);
    }

    /// Whether any count is above zero.
    pub fn has_counted(&self) -> bool {
        self.switches != 0
            || self
                .counts
                .iter()
                .any(|count| count.get().unwrap_or(0) != 0)
    }
}

/// What one cgroup has counted since the previous reading.
#[derive(Clone, Debug)]
pub struct CgroupGain {
    /// The kernel's ID for it, which is never reused.
    pub id: u64,
    /// The index of its parent in the same reading. The root has none.
    pub parent: Option<usize>,
    /// Its path from the machine's root cgroup. Anyone may have chosen these bytes.
    pub path: Arc<[u8]>,
    /// Whether it has been removed. Another cgroup may have its path by now.
    pub is_removed: bool,
    /// Its counts with those of the cgroups below it. An idle cgroup may have none.
    pub whole: Option<Row>,
    /// The same without those below it. These add up exactly to the root's whole.
    pub own: Option<Row>,
}

/// The time in user mode, and the time in the kernel.
pub type CpuTime = [Duration; 2];

/// What has been counted, since counting began or over one interval.
#[derive(Clone, Debug, Default)]
pub struct Measurement {
    /// The request's events, in its order.
    pub columns: Arc<[Column]>,
    /// The rows, in the order of their owners.
    pub rows: Vec<Row>,
    /// If the split is by cgroup, each one that exists or has existed since the previous reading, with
    /// parents first.
    pub cgroups: Vec<CgroupGain>,
    /// The functions and the regions. Only a final measurement has them.
    pub spans: Vec<Span>,
    /// What must be known in order not to misread the counts.
    pub caveats: Vec<Caveat>,
    /// Why no count can be trusted. Each is then [`Missing::Untrusted`].
    pub flaw: Option<String>,
    /// `raw` or `shared`, if the module has said.
    pub mode: Option<String>,
    /// The time since counting began.
    pub elapsed: Duration,
    /// The time that the counts cover, which for an interval is less.
    pub duration: Duration,
    /// The time of a command, or of another subject if an event needs it.
    pub cpu_time: Option<CpuTime>,
    /// The context switches of the tasks or of the listed CPUs.
    pub switches: u64,
    /// Their migrations.
    pub migrations: u64,
    /// The tasks' page faults, since counting began.
    pub page_faults: u64,
    /// The most bytes that any one of their processes has had resident, once one has ended.
    pub peak_memory: Option<u64>,
    /// How many processes have been counted, besides those that the subject names.
    pub children: u64,
    /// How many overflows raw mode has handled while the tasks ran.
    pub overflows: u64,
    /// The period that raw mode has used instead of one that was too short.
    pub throttled: Option<u64>,
    /// With passes: the event that every pass has counted, and its count in each.
    pub anchor: Option<(Event, Vec<u64>)>,
}

impl Measurement {
    /// The row of `owner`, if it has one.
    pub fn row(&self, owner: &Owner) -> Option<&Row> {
        let index = self.rows.binary_search_by(|row| row.owner.cmp(owner));
        Some(&self.rows[index.ok()?])
    }

    /// The figures of a function or a region, if it has any.
    pub fn span(&self, of: &SpanOf) -> Option<&Span> {
        self.spans.iter().find(|span| span.of == *of)
    }

    /// Fails with the reason if the counts can't be trusted.
    pub fn ensure_trusted(&self) -> Result<()> {
        match &self.flaw {
            Some(reason) => {
                bail!("the counts cannot be trusted: {reason}; remove the cause, and count again")
            }
            None => Ok(()),
        }
    }

    /// The count of each event, for a request that is not split. It fails if any is missing.
    pub fn totals(&self) -> Result<Vec<u64>> {
        self.ensure_trusted()?;
        let row = self
            .row(&Owner::Everything)
            .context("the counts are split")?;
        let value = |(count, column): (&Count, &Column)| {
            let label = &column.event.label;
            count
                .value
                .clone()
                .map_err(|why| anyhow!("{label} was not counted: {why}"))
        };
        row.counts.iter().zip(&*self.columns).map(value).collect()
    }

    /// Whether the column with this `index` has a caveat with `code`.
    pub fn column_has(&self, index: usize, code: CaveatCode) -> bool {
        let mut caveats = self.caveats.iter();
        caveats.any(|caveat| caveat.code == code && caveat.concerns_column(index))
    }

    /// The caveats of `runs` taken together, with one of each kind for the same counts.
    pub fn caveats_of_all(runs: &[Self]) -> Vec<Caveat> {
        let mut all = Vec::new();
        for (index, run) in runs.iter().enumerate() {
            // An event that a later run has proved was counted in the earlier ones too.
            let is_current =
                |caveat: &&Caveat| caveat.code != CaveatCode::Unproven || index + 1 == runs.len();
            all.extend(run.caveats.iter().filter(is_current));
        }
        let kinds = all
            .into_iter()
            .unique_by(|caveat| (caveat.code, &caveat.about));
        kinds.cloned().collect()
    }

    /// The counts of the interval from the reading `before` to this one.
    pub fn since(&self, before: &Self) -> Self {
        let mut interval = self.clone();
        for (old_index, earlier) in before.rows.iter().enumerate() {
            let place = |owner: &Owner| match self.rows.get(old_index) {
                Some(row) if row.owner == *owner => Ok(old_index),
                _ => self.rows.binary_search_by(|row| row.owner.cmp(owner)),
            };
            let others = Owner::EndedThreads(Vec::new());
            match (place(&earlier.owner), &earlier.owner) {
                (Ok(index), _) if !self.has_started_again(&self.rows[index], earlier) => {
                    interval.rows[index].subtract(earlier);
                }
                // A thread has ended past the limit on rows, and its counts have moved to the sum.
                (Err(_), Owner::Thread { .. }) => {
                    if let Ok(index) = place(&others) {
                        interval.rows[index].subtract(earlier);
                    }
                }
                _ => {}
            }
        }
        interval.duration = self.elapsed.saturating_sub(before.elapsed);
        interval.switches = self.switches.saturating_sub(before.switches);
        interval.migrations = self.migrations.saturating_sub(before.migrations);
        interval
    }

    /// Whether a row has been reset since it was `earlier`. Nothing else makes a hardware count fall.
    fn has_started_again(&self, now: &Row, earlier: &Row) -> bool {
        let pairs = now.counts.iter().zip(&earlier.counts);
        pairs.zip(&*self.columns).any(|((now, earlier), column)| {
            matches!((column.event.source, now.get(), earlier.get()),
                (Source::Hardware(_), Some(now), Some(earlier)) if growth(earlier, now) != 0)
        })
    }

    /// Takes away every count, since none can be trusted.
    pub(crate) fn spoil(&mut self, reason: String) {
        let untrusted = Count::missing(Missing::Untrusted(reason.as_str().into()));
        for count in self.rows.iter_mut().flat_map(|row| &mut row.counts) {
            if matches!(count.value, Ok(_) | Err(Missing::NotRun)) {
                count.clone_from(&untrusted);
            }
        }
        self.cgroups.clear();
        for span in &mut self.spans {
            span.counts.fill(None);
        }
        if let Some((_, counts)) = &mut self.anchor {
            counts.clear();
        }
        self.flaw = Some(reason);
    }

    /// Adds a caveat with `code` for the `columns`, if there are any. Its sentence ends with their labels.
    pub(crate) fn note_columns(&mut self, code: CaveatCode, columns: Vec<usize>, words: &str) {
        if columns.is_empty() {
            return;
        }
        let labels = columns
            .iter()
            .map(|&index| &self.columns[index].event.label)
            .unique()
            .join(", ");
        let about = match code {
            CaveatCode::NoCounter | CaveatCode::NotKnown => About::Gaps(columns),
            _ => About::Columns(columns),
        };
        self.caveats
            .push(Caveat::new(code, about, format!("{words} ({labels})")));
    }
}

#[test]
fn a_thread_that_loses_its_row_is_not_counted_again() {
    let reading = |rows: [(Owner, u64); 2]| Measurement {
        rows: Vec::from(rows.map(|(owner, switches)| Row {
            owner,
            switches,
            ..Row::default()
        })),
        ..Measurement::default()
    };
    let thread = |serial| Owner::Thread { family: 0, serial };
    let before = reading([(thread(1), 10), (thread(2), 500)]);
    let now = reading([(thread(1), 10), (Owner::EndedThreads(Vec::new()), 503)]);
    let rows = now.since(&before).rows;
    assert_eq!([rows[0].switches, rows[1].switches], [0, 3]);
}

#[test]
fn an_interval_is_whole_when_a_count_wraps() {
    let reading = |value| Measurement {
        columns: [Column {
            event: Event::CYCLES.into(),
            pass: Ok(0),
        }]
        .into(),
        rows: vec![Row {
            counts: vec![Count {
                value: Ok(value),
                running: None,
                interrupts: [0; 2],
            }],
            ..Row::default()
        }],
        ..Measurement::default()
    };
    assert_eq!(
        reading(20).since(&reading(u64::MAX - 9)).totals().unwrap(),
        [30]
    );
}
