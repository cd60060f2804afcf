// SPDX-License-Identifier: GPL-2.0

//! The targets of one pass, while they count.

use super::{
    caveats,
    cgroup_rows::CgroupRows,
    cgroup_tree::{CgroupTree, TreeReading},
    cpu_time,
    plan::Plan,
    request::{Request, Split, Subject},
    rows::{sum_in, RowReader, Rows},
    span_rows,
};
use crate::{
    abi::{flaw::Flaw, limits::FREED_CGROUP_ROWS, text::Comm},
    caveat::{About, Caveat, CaveatCode},
    events::{Software, Source},
    measurement::{Count, CpuTime, Measurement, Missing, Owner},
    module::{Module, Record, Target},
    spans::{Function, Stamp},
    text::{quoted, unescape},
    topology::Place,
};
use anyhow::{bail, ensure, Context, Result};
use itertools::Itertools;
use std::{collections::HashMap, sync::Arc, time::Instant};

const UNPROVEN: &str = "an unproven event has never been seen to count here, so its zero may mean \
    that the CPU or a hypervisor does not count it";

const CGROUPS_MISSED: &str =
    "there are too many cgroups, or too many have come and gone, so some count as their parents' own";

/// A request that is being counted. Dropping this stops the counting.
pub struct Counting {
    module: Option<Module>,
    request: Arc<Request>,
    plan: Arc<Plan>,
    pass: usize,
    targets: Vec<Target>,
    has_regions: bool,
    functions: Arc<[Function]>,
    reader: RowReader,
    /// The group of each CPU. sysfs forgets that when the CPU goes offline.
    places: HashMap<u32, Place>,
    tree: CgroupTree,
    /// The subject's cgroups, from the first reading on.
    named: Option<CgroupRows>,
    caveats_at_start: Vec<Caveat>,
    cpu_time_at_start: Option<CpuTime>,
    pub(super) began: Instant,
    /// The PID of a command that is still running.
    pub(super) command: Option<u32>,
    /// Whether the ended threads that are past the limit share one row, and not one for each program. A
    /// thread's counts can then be found again in the next interval, after it has lost its own row.
    pub(super) has_intervals: bool,
}

/// What is known of a count of the whole machine without interrupting a CPU.
pub struct Glance {
    /// Why the counts can't be trusted, as far as has been found.
    pub flaw: Option<String>,
    /// `raw` or `shared`.
    pub mode: String,
    /// Whether so many cgroups have come and gone since the last reading that it is time for another. The
    /// module keeps the final counts of only so many.
    pub is_filling_up: bool,
}

/// A measurement that is being read.
struct Reading {
    rows: Rows,
    result: Measurement,
    /// The flaw of a table whose rows are not valid. The totals may still be.
    table_flaw: Option<Flaw>,
}

impl Reading {
    fn add_switches(&mut self, record: &Record<'_>) {
        self.result.switches += record.optional("switches").unwrap_or(0);
        self.result.migrations += record.optional("migrations").unwrap_or(0);
    }

    /// Notes `flaw` unless the table `text` is valid. All its rows say the same.
    fn vet(&mut self, text: &str, flaw: Flaw) {
        if Record::of_table(text)
            .next()
            .is_some_and(|record| !record.is_valid())
        {
            self.table_flaw = Some(flaw);
        }
    }
}

impl Counting {
    pub(super) fn new(
        module: Option<Module>,
        (request, plan, pass): (Arc<Request>, Arc<Plan>, usize),
        targets: Vec<Target>,
        has_regions: bool,
    ) -> Result<Self> {
        let mut counting = Self {
            began: Instant::now(),
            reader: RowReader::new(&request, &plan, pass),
            places: HashMap::new(),
            functions: Arc::default(),
            tree: CgroupTree::default(),
            named: None,
            caveats_at_start: Vec::new(),
            cpu_time_at_start: None,
            command: None,
            has_intervals: false,
            module,
            request,
            plan,
            pass,
            targets,
            has_regions,
        };
        counting.cpu_time_at_start = counting.cpu_time();
        let Request { subject, split, .. } = &*counting.request;
        if let (Subject::Cpus(cpus), Split::ByCpus(level)) = (subject, split) {
            counting.places = cpus.iter().map(|&cpu| (cpu, level.place_of(cpu))).collect();
        }
        if let Some(module) = &counting.module {
            counting.caveats_at_start = caveats::at_start(module, subject, &counting.plan.columns)?;
        }
        Ok(counting)
    }

    pub(super) fn into_first_target(self) -> Option<Target> {
        self.targets.into_iter().next()
    }

    /// Has the calls of `functions` counted.
    pub(super) fn probe(&mut self, functions: Arc<[Function]>) -> Result<()> {
        for (number, function) in (1..).zip(&*functions) {
            let [target] = &self.targets[..] else {
                bail!("a function can be counted in one process alone");
            };
            for place in &function.places {
                let probe = || {
                    // The module notices a change from here on. One before this is found before the command starts.
                    target.probe(number, &place.file, &place.sites)?;
                    ensure!(
                        Stamp::of(&place.file.metadata()?) == place.stamp,
                        "the file is being written; wait for that to end"
                    );
                    anyhow::Ok(())
                };
                probe().with_context(|| {
                    format!(
                        "cannot count {} in {}",
                        quoted(&function.name),
                        quoted(&place.path)
                    )
                })?;
            }
        }
        self.functions = functions;
        Ok(())
    }

    /// Stops or starts counting. The counters stay taken.
    pub fn set_paused(&self, is_paused: bool) -> Result<()> {
        self.targets
            .iter()
            .try_for_each(|target| target.set_paused(is_paused))
    }

    /// Why the counts can't be trusted, as far as is known without interrupting an idle CPU.
    pub fn flaw(&self) -> Result<Option<String>> {
        self.targets
            .iter()
            .find_map(|target| target.flaw().transpose())
            .transpose()
    }

    /// Looks at a count of the whole machine, without reading it.
    pub fn glance(&self) -> Result<Glance> {
        let text = self
            .targets
            .first()
            .context("nothing is being counted")?
            .verdict()?;
        let verdict = Record::of_file(&text);
        let unread = verdict
            .number("cgroup_serial")?
            .saturating_sub(self.tree.serial);
        Ok(Glance {
            flaw: verdict.flaw(),
            mode: verdict.get("mode").unwrap_or_default().into(),
            is_filling_up: unread >= FREED_CGROUP_ROWS as u64 / 4,
        })
    }

    /// Has the counters checked, and says why the readings so far can't be trusted, if they can't.
    pub fn check(&self) -> Result<Option<String>> {
        if let Some(module) = &self.module {
            module.send("check")?;
        }
        self.flaw()
    }

    /// The counts so far. A disturbance may come to light only at a later [`Self::check`].
    pub fn read(&mut self) -> Result<Measurement> {
        self.read_by(self.request.split)
    }

    /// The final counts, which the module has vouched for.
    pub fn finish(&mut self) -> Result<Measurement> {
        // This comes before the counts, so that a child which ends in between is not missed.
        let survivors = match (&self.request.subject, &self.targets[..], self.command) {
            (Subject::Commands | Subject::CommandsOf(_), [target], None) => {
                caveats::on_survivors(target)?
            }
            _ => None,
        };
        let mut result = self.read()?;
        result.caveats.extend(survivors);
        if let [target] = &self.targets[..] {
            let runs_command = self.request.subject.running_tasks() == (&[], &[]);
            span_rows::add_functions(
                &mut result,
                &self.reader,
                target,
                &self.functions,
                runs_command,
            )?;
            if self.has_regions {
                span_rows::add_regions(&mut result, &self.reader, target)?;
            }
        }
        // The counts come from before the check, because the tasks may have run since.
        if let Some(reason) = result.flaw.take().or(self.check()?) {
            result.spoil(reason);
        }
        Ok(result)
    }

    /// Like [`Self::read`], with another split than the request's.
    pub fn read_by(&mut self, split: Split) -> Result<Measurement> {
        let elapsed = self.began.elapsed();
        let result = Measurement {
            columns: self.plan.columns.clone(),
            caveats: self.caveats_at_start.clone(),
            elapsed,
            duration: elapsed,
            anchor: self.plan.anchor.map(|event| (event, vec![0])),
            ..Measurement::default()
        };
        let mut reading = Reading {
            result,
            rows: Rows::default(),
            table_flaw: None,
        };
        let (mut verdicts, last_serial) = (Vec::new(), self.tree.serial);
        for index in 0..self.targets.len() {
            self.add_rows(&mut reading, index, split)?;
            // The verdict is read last, so that it covers the rows.
            verdicts.push(self.targets[index].verdict()?);
        }
        let verdicts = verdicts
            .iter()
            .map(|text| Record::of_file(text))
            .collect_vec();
        if !self.request.subject.is_system_wide() {
            self.add_totals(&mut reading, &verdicts, split)?;
        }
        let mut result = reading.result;
        result.rows = reading.rows.into_sorted();
        self.add_times(&mut result);
        caveats::add_on_gaps(&mut result);
        let is_unproven = |key: &str| {
            let lists = verdicts
                .iter()
                .map(|verdict| verdict.get("unproven").unwrap_or_default());
            lists.into_iter().all(|list| list.split(' ').contains(&key))
        };
        let unproven = self
            .reader
            .keys()
            .positions(|key| key.is_some_and(is_unproven));
        result.note_columns(CaveatCode::Unproven, unproven.collect(), UNPROVEN);
        let has_missed = |verdict: &Record<'_>| {
            verdict.optional("forgotten_serial") > Some(last_serial)
                || verdict.get("unlisted_cgroups").is_some()
        };
        if split == Split::ByCgroup && verdicts.iter().any(has_missed) {
            let caveat = Caveat::new(CaveatCode::CgroupsMissed, About::Everything, CGROUPS_MISSED);
            result.caveats.push(caveat);
        }
        let table_flaw = reading.table_flaw.map(|flaw| flaw.to_string());
        if let Some(reason) = verdicts.iter().find_map(Record::flaw).or(table_flaw) {
            result.spoil(reason);
        }
        Ok(result)
    }

    /// Adds the count of the event that every pass has, from a record of totals.
    fn add_anchor(&self, reading: &mut Reading, record: &Record<'_>) {
        if let Some((event, counts)) = &mut reading.result.anchor {
            counts[0] = counts[0].wrapping_add(record.optional(&event.to_string()).unwrap_or(0));
        }
    }

    /// Adds what the files of totals say, which only the targets of tasks have.
    fn add_totals(&self, reading: &mut Reading, totals: &[Record<'_>], split: Split) -> Result<()> {
        let mut stopped = 0;
        for record in totals {
            reading.add_switches(record);
            self.add_anchor(reading, record);
            let result = &mut reading.result;
            result.mode = record.get("mode").map(String::from);
            result.children += record.number("children")?;
            result.page_faults += record.optional("page-faults").unwrap_or(0);
            result.peak_memory = result.peak_memory.max(record.optional("peak-memory"));
            result.overflows += record.optional("overflows").unwrap_or(0);
            result.throttled = result.throttled.max(record.optional("throttled"));
            stopped += record.optional("stopped").unwrap_or(0);
            if split == Split::None {
                reading
                    .rows
                    .add(self.reader.row(Owner::Everything, record)?);
            }
        }
        if stopped != 0 {
            reading.result.caveats.push(caveats::on_stops(stopped));
        }
        Ok(())
    }

    /// Adds the rows that come from the tables of the target with this `index`.
    fn add_rows(&mut self, reading: &mut Reading, index: usize, split: Split) -> Result<()> {
        let request = self.request.clone();
        let is_of_tasks = !request.subject.is_system_wide();
        match (&request.subject, split) {
            (Subject::Cgroups(cgroups), _) => {
                let tree = self.read_tree(reading)?;
                let named = self
                    .named
                    .get_or_insert_with(|| CgroupRows::new(cgroups, &tree));
                named.add(&tree);
                let removed = named.list(cgroups, &self.reader, &mut reading.rows);
                if !removed.is_empty() {
                    reading
                        .result
                        .caveats
                        .push(caveats::on_removed(cgroups, removed));
                }
                let whole = cgroups
                    .iter()
                    .positions(|cgroup| cgroup.is_everything())
                    .collect_vec();
                if !whole.is_empty() || self.plan.anchor.is_some() {
                    self.add_cpus(reading, |_, _| {
                        whole.iter().copied().map(Owner::NamedCgroup).collect()
                    })?;
                }
            }
            (_, Split::ByCgroup) => {
                let tree = self.read_tree(reading)?;
                reading.result.cgroups = tree.cgroups;
                for sum in tree.sums {
                    reading.rows.add(sum);
                }
            }
            (subject, Split::ByProgram) => {
                self.add_table(reading, index, ".programs", |record| {
                    Some(sum_in(record).unwrap_or_else(|| Owner::Program(unescape(record.last))))
                })?;
                if matches!(subject, Subject::Cpus(_)) {
                    self.add_cpus(reading, |_, _| Vec::new())?;
                }
            }
            (Subject::Cpus(_) | Subject::Machine, Split::ByProcess) => {
                self.add_table(reading, index, "", |record| {
                    sum_in(record).or_else(|| {
                        Some(Owner::Process {
                            pid: record.optional("pid")?,
                            started: record.optional("started")?,
                        })
                    })
                })?;
            }
            (_, Split::ByThread) if is_of_tasks => self.add_threads(reading, index)?,
            (_, Split::ByKind) if is_of_tasks => {
                self.add_table(reading, index, ".cores", |record| {
                    Some(Owner::Kind(record.last.trim().into()))
                })?;
            }
            (_, Split::None) if is_of_tasks => {}
            (_, Split::None) => self.add_cpus(reading, |_, _| vec![Owner::Everything])?,
            (_, Split::ByKind) => {
                self.add_cpus(reading, |_, kind| vec![Owner::Kind(kind.into())])?
            }
            (_, Split::ByCpus(level)) if !is_of_tasks => {
                let known = |cpu| {
                    self.places
                        .get(&cpu)
                        .filter(|_| split == request.split)
                        .cloned()
                };
                self.add_cpus(reading, |cpu, _| {
                    vec![Owner::Cpus(
                        known(cpu).unwrap_or_else(|| level.place_of(cpu)),
                    )]
                })?;
            }
            _ => bail!("this subject cannot be split so"),
        }
        Ok(())
    }

    fn read_tree(&mut self, reading: &mut Reading) -> Result<TreeReading> {
        let tree = self.tree.read(&self.targets[0], &self.reader)?;
        if !tree.is_valid {
            reading.table_flaw = Some(Flaw::LabelLost);
        }
        Ok(tree)
    }

    /// Adds each row of a table to which `owner_of` gives an owner.
    fn add_table(
        &self,
        reading: &mut Reading,
        index: usize,
        suffix: &str,
        owner_of: impl Fn(&Record<'_>) -> Option<Owner>,
    ) -> Result<()> {
        let text = self.targets[index].read(suffix)?;
        // Only these two flaws spoil a table and leave the totals right.
        reading.vet(
            &text,
            if suffix == ".cores" {
                Flaw::NewKind
            } else {
                Flaw::LabelLost
            },
        );
        for record in Record::of_table(&text) {
            if let Some(owner) = owner_of(&record) {
                let mut row = self.reader.row(owner, &record)?;
                if row.owner == Owner::EndedThreads(Vec::new()) {
                    row.name = Comm::OTHERS.to_string().into();
                }
                reading.rows.add(row);
            }
        }
        Ok(())
    }

    /// Adds each thread, except those that are still waiting for their exec.
    fn add_threads(&self, reading: &mut Reading, family: usize) -> Result<()> {
        self.add_table(reading, family, ".threads", |record| {
            match record.optional("serial") {
                _ if record.get("state") == Some("waiting") => None,
                Some(serial @ 1..) => Some(Owner::Thread { family, serial }),
                _ if self.has_intervals => Some(Owner::EndedThreads(Vec::new())),
                _ => Some(Owner::EndedThreads(unescape(record.last))),
            }
        })
    }

    /// Adds each of the subject's CPUs to the rows that `owners_of` gives for its number and its kind.
    fn add_cpus(
        &self,
        reading: &mut Reading,
        owners_of: impl Fn(u32, &str) -> Vec<Owner>,
    ) -> Result<()> {
        for record in Record::of_table(&self.targets[0].read(".cpus")?) {
            let cpu = record.number("cpu")? as u32;
            if matches!(&self.request.subject, Subject::Cpus(cpus) if cpus.binary_search(&cpu).is_err())
            {
                continue;
            }
            reading.add_switches(&record);
            self.add_anchor(reading, &record);
            for owner in owners_of(cpu, record.last.trim()) {
                reading.rows.add(self.reader.row(owner, &record)?);
            }
        }
        Ok(())
    }

    /// The time that the subject has used, from an arbitrary start, if that is wanted.
    fn cpu_time(&self) -> Option<CpuTime> {
        let is_time = |source| {
            matches!(
                source,
                Source::Software(Software::UserTime | Software::SystemTime)
            )
        };
        match &self.request.subject {
            Subject::Commands => cpu_time::of_children(),
            subject
                if self
                    .request
                    .events
                    .iter()
                    .any(|event| is_time(event.source)) =>
            {
                cpu_time::of_subject(subject)
            }
            _ => None,
        }
    }

    /// Fills in the events that belong to the whole run. Every row gets the same count.
    fn add_times(&self, result: &mut Measurement) {
        result.cpu_time = match (&self.request.subject, self.command) {
            (Subject::Commands, Some(pid)) => cpu_time::of_process(pid),
            _ => cpu_time::between(self.cpu_time_at_start, self.cpu_time()),
        };
        for (index, column) in self.plan.columns.iter().enumerate() {
            let time = match column.event.source {
                _ if column.pass != Ok(self.pass) => continue,
                Source::Software(Software::Duration) => Some(result.elapsed),
                Source::Software(Software::UserTime) => result.cpu_time.map(|[user, _]| user),
                Source::Software(Software::SystemTime) => result.cpu_time.map(|[_, system]| system),
                _ => continue,
            };
            let nanoseconds = time.map(|time| time.as_nanos() as u64);
            for row in &mut result.rows {
                row.counts[index] = Count {
                    value: nanoseconds.ok_or(Missing::NotKnown),
                    running: nanoseconds,
                    interrupts: [0; 2],
                };
            }
        }
    }
}
