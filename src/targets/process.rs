// SPDX-License-Identifier: GPL-2.0

//! The scope of a process target: one process, and perhaps its descendants.

use super::{
    counted_functions::{CountedFunctions, Probing},
    ended::Ended,
    engine::Engine,
    members::{make_room, Baselines, Member, Members, Readings, Room},
    programs::{ProgramSum, Programs},
    rebase::{Change, Rebase},
};
use crate::{
    abi::{
        columns::Columns,
        flaw::Flaw,
        refusal::Refusal,
        report::{Row, RunState},
        tally::{ByKind, Tally},
        text::Comm,
        usage::Usage,
    },
    span::SpanTotals,
    switch::Baseline,
    tracker::{Family, Following, Label, Relabelling, ThreadRef},
};
use kernel::{alloc::AllocError, prelude::*, sync::Arc, task::Task};

/// What a target shows about its threads, besides their counts.
#[derive(Clone, Copy, Default)]
pub(super) struct Census {
    pub(super) pid: u32,
    /// The name of the process's leader, or failing that of another of its threads.
    pub(super) comm: Comm,
    /// Whether any thread has been counted yet.
    pub(super) has_started: bool,
    /// The process's own threads that have been counted.
    pub(super) threads: u64,
    /// Its descendants that have been counted.
    pub(super) children: u64,
}

impl Census {
    /// Finds out whether counting has begun for a member that was not counted when last seen.
    fn notice_start(&mut self, member: &mut Member, family: &Family) {
        if member.is_counted {
            return;
        }
        if let Some(start) = member.thread.extra.take_start(family) {
            member.is_counted = true;
            member.baseline = start.baseline.filter(|_| !member.is_paused);
            self.has_started = true;
            self.threads += u64::from(member.is_own);
            self.children += u64::from(!member.is_own && start.is_new_process);
        }
    }

    /// Passes the row of `member` to `take`, and notes the name of the process if that is its own.
    #[inline(always)]
    fn with_row_of<R>(
        &mut self,
        member: &Member,
        family: &Family,
        take: impl FnOnce(&mut Row) -> R,
    ) -> R {
        let (tid, comm, _) = member.thread.extra.describe();
        if member.is_own && (tid == self.pid || self.comm == Comm::default()) {
            self.comm = comm;
        }
        let mut row = Row {
            pid: member.process().pid,
            tid,
            state: RunState::of_live(member.is_counted, member.is_paused),
            comm,
            tally: Tally::default(),
            serial: member.serial,
            details: member.details(family),
        };
        member.read_counts(Some(family), &mut row.tally);
        take(&mut row)
    }
}

/// The baselines that one change leads to.
pub(super) struct NewBaselines(Rebase, Baselines);

/// A process and its descendants.
pub(super) struct ProcessScope {
    pub(super) family: Arc<Family>,
    pub(super) members: Members,
    pub(super) census: Census,
    /// How many of the members are of the target's own process.
    own_members: usize,
    ended: Ended,
    programs: Programs,
    functions: Option<KBox<CountedFunctions>>,
}

impl ProcessScope {
    /// Makes the scope of process `pid`, with no threads yet.
    #[inline(never)]
    pub(super) fn new(
        pid: u32,
        family: Arc<Family>,
        is_paused: bool,
    ) -> Result<KBox<Self>, AllocError> {
        Ok(KBox::new_uninit(GFP_KERNEL)?.write(Self {
            family,
            members: Members::new(is_paused),
            census: Census {
                pid,
                ..Census::default()
            },
            own_members: 0,
            ended: Ended::default(),
            programs: Programs::new()?,
            functions: None,
        }))
    }

    /// Follows the threads of `task`'s process, and starts to count them unless they wait for an
    /// exec.
    pub(super) fn attach(&mut self, engine: &Engine, task: &Task) -> Result<(), Refusal> {
        let family = self.family.clone();
        let following = Following::Process(task, &family);
        engine
            .tracker
            .follow(following, make_room, |room, attached| {
                let member = Member {
                    is_own: true,
                    has_history: attached.has_history,
                    program: self.programs.find(attached.labels.program),
                    ..Member::new(attached.thread)
                };
                self.add(room, member);
            })?;
        // The only thread left may be one that was forked during the walk, and has yet to arrive.
        if self.has_ended() && family.is_empty() {
            return Err(Refusal::Exited(self.census.pid));
        }
        if !family.rules.waits_for_exec {
            // A thread that is running now will not be switched in, so its CPU has to be told. If
            // another target follows it, what it has counted so far is not this target's.
            engine.charge_on_all_cpus();
            let is_paused = self.members.is_paused;
            let baselines =
                self.members
                    .baselines(|member| match member.has_history && !is_paused {
                        true => Baseline::now(&member.thread),
                        false => Ok(None),
                    })?;
            self.members.count_from(baselines, is_paused);
        }
        Ok(())
    }

    fn add(&mut self, room: Room, mut member: Member) {
        member.is_counted = false;
        if let Some(member) = self.members.insert(room, member) {
            self.own_members += usize::from(member.is_own);
            self.census.notice_start(member, &self.family);
        }
    }

    /// Makes a member of `thread`, which has been forked, if it belongs to the family.
    pub(super) fn thread_arrived(&mut self, thread: &ThreadRef) -> Result<(), AllocError> {
        if let Some(is_own) = thread.extra.is_own_in(&self.family) {
            let program = self.programs.find(thread.extra.first_labels().program);
            self.add(
                make_room()?,
                Member {
                    is_own,
                    program,
                    ..Member::new(thread.clone())
                },
            );
        }
        Ok(())
    }

    /// Notes a member's exec.
    #[inline(never)]
    pub(super) fn relabel(&mut self, change: &Relabelling) {
        if let (Some(member), Label::Program(name)) =
            (self.members.get_mut(&change.thread), change.label)
        {
            self.census.notice_start(member, &self.family);
            let is_later = |last: Option<&Baseline>| {
                !last.is_some_and(|last| change.stamp.is_up_to(&last.tally))
            };
            if member.thread.extra.if_stopped_in(&self.family, is_later) == Some(true) {
                return;
            }
            let counts = member.counts_before(&change.stamp);
            self.programs.exec(&mut member.program, name, &counts);
        }
    }

    /// Keeps the final counts of `thread`, if it is a member.
    #[inline(never)]
    pub(super) fn thread_exited(&mut self, thread: &ThreadRef) {
        let Some(mut member) = self.members.remove(thread) else {
            return;
        };
        self.own_members -= usize::from(member.is_own);
        self.census.notice_start(&mut member, &self.family);
        self.census.with_row_of(&member, &self.family, |row| {
            if member.is_counted {
                row.state = RunState::Exited;
                let has_details = self.family.rules.details.is_some();
                self.ended.add(
                    row,
                    has_details.then(|| self.programs.name_of(member.program)),
                );
                self.programs.exit(member.program, &row.tally);
            }
        });
        member.add_by_kind(&self.family, &mut self.ended.by_kind);
        if let Some(functions) = &mut self.functions {
            functions.thread_exited(thread);
        }
    }

    /// Whether the process that the target was made for still has a thread.
    pub(super) fn has_own_process(&self) -> bool {
        self.own_members != 0
    }

    /// Whether no thread is left, so that none can be forked either.
    pub(super) fn has_ended(&self) -> bool {
        self.members.len() == 0
    }

    /// What is wrong with the result, apart from the counters.
    pub(super) fn flaw(&self) -> Option<Flaw> {
        let never_started = self.has_ended() && !self.census.has_started;
        self.family.flaw().or(never_started.then_some(Flaw::NoExec))
    }

    /// The most rows that [`Self::sum`] will give.
    pub(super) fn row_count(&self) -> usize {
        self.members.len() + self.ended.row_count()
    }

    /// Adds up the threads, those that have exited included, and passes the row of each to `each`.
    pub(super) fn sum(&mut self, mut each: impl FnMut(&Row)) -> (Tally, Usage) {
        let (mut sum, mut usage) = (self.ended.total, self.ended.usage);
        for member in self.members.iter_mut() {
            self.census.notice_start(member, &self.family);
            self.census.with_row_of(member, &self.family, |row| {
                sum += &row.tally;
                usage += &row.details.usage;
                each(row);
            });
        }
        self.ended.for_each_row(each);
        (sum, usage)
    }

    /// Adds the same sum to `counts`, split by kind of core.
    pub(super) fn add_by_kind(&mut self, counts: &mut ByKind) {
        *counts += &self.ended.by_kind;
        for member in self.members.iter_mut() {
            self.census.notice_start(member, &self.family);
            member.add_by_kind(&self.family, counts);
        }
    }

    /// Reads the tally of each member that is counted.
    #[inline(never)]
    pub(super) fn readings(&mut self) -> Result<Readings, AllocError> {
        let mut readings = Readings::default();
        for member in self.members.iter_mut() {
            self.census.notice_start(member, &self.family);
            if member.is_counted {
                readings.push(member, &member.tally_in(&self.family))?;
            }
        }
        Ok(readings)
    }

    /// Adds `readings` up by program. The execs before them, and no others, have been applied.
    #[inline(never)]
    pub(super) fn by_program(&self, readings: &Readings) -> Result<ProgramSum, AllocError> {
        let mut sum = self.programs.start_sum()?;
        for member in self.members.iter() {
            if let Some(tally) = readings.of(&member.thread) {
                let row = sum.row_mut(member.program);
                row.threads += 1;
                row.tally += &member.counts_at(*tally);
            }
        }
        Ok(sum)
    }

    /// The baselines that `change` leads to, and the readings that they were made from.
    #[inline(never)]
    pub(super) fn baselines_for(
        &mut self,
        change: Change,
    ) -> Result<(NewBaselines, Readings), AllocError> {
        for member in self.members.iter_mut() {
            self.census.notice_start(member, &self.family);
        }
        let rebase = self.members.rebase_for(change);
        let mut readings = Readings::default();
        let baselines = self.members.baselines(|member| {
            let usage = member.thread.extra.details_in(&self.family).usage;
            let has_run = usage != Usage::default() || member.thread.read() != Tally::default();
            if !member.is_counted || !has_run {
                return Ok(None);
            }
            let mut baseline = Baseline::room_for(&member.thread, GFP_KERNEL)?;
            baseline.take_from(&member.thread);
            member
                .thread
                .extra
                .if_stopped_in(&self.family, |last| baseline.copy_from(last));
            readings.push(member, &baseline.tally)?;
            baseline.usage = usage;
            rebase.apply_to_thread(&mut baseline, member.baseline.as_deref());
            Ok(Some(baseline))
        })?;
        Ok((NewBaselines(rebase, baselines), readings))
    }

    /// Takes on the new baselines. The members are the same as they were for [`Self::baselines_for`].
    pub(super) fn rebase(&mut self, NewBaselines(rebase, baselines): NewBaselines) {
        self.members.count_from(baselines, rebase.ends_paused());
        if rebase.change == Change::Reset {
            self.forget_the_past();
        }
    }

    /// Forgets the threads that have exited, and the spans so far.
    #[inline(never)]
    fn forget_the_past(&mut self) {
        (self.census.threads, self.census.children) = (0, 0);
        let mut previous = None;
        for member in self.members.iter().filter(|member| member.is_counted) {
            let is_new_process = previous.replace(member.process()) != Some(member.process());
            self.census.threads += u64::from(member.is_own);
            self.census.children += u64::from(!member.is_own && is_new_process);
        }
        self.ended = Ended::default();
        self.programs.reset();
        if let Some(functions) = &mut self.functions {
            functions.reset();
        }
        if self.functions.is_some() || self.family.regions.as_ref().is_some() {
            self.forget_open_spans();
        }
        self.family
            .regions
            .as_ref()
            .inspect(|regions| regions.reset());
    }

    fn forget_open_spans(&self) {
        for member in self.members.iter() {
            member
                .thread
                .extra
                .with_spans(&self.family, |caller| caller.spans.take());
        }
    }

    /// Puts probes on one of the target's functions. If its very first fail, nothing is left of them.
    pub(super) fn probe(
        &mut self,
        engine: &Engine,
        columns: &Columns,
        probing: &Probing<'_>,
    ) -> Result<(), Refusal> {
        if let Some(functions) = &mut self.functions {
            return functions.probe(probing);
        }
        let mut functions = CountedFunctions::new(engine, &self.family, columns)?;
        let outcome = functions
            .start(engine)
            .and_then(|()| functions.probe(probing));
        match outcome {
            Ok(()) => self.functions = Some(functions),
            Err(_) => {
                functions.stop(engine);
                // A probe that could not be set in every process may have been hit in some.
                self.forget_open_spans();
            }
        }
        outcome
    }

    /// Removes the functions' probes, if there are any.
    pub(super) fn stop_functions(&mut self, engine: &Engine) {
        if let Some(functions) = &mut self.functions {
            functions.stop(engine);
        }
    }

    /// The calls that have ended of the function with this `index`, and the number that are in progress.
    pub(super) fn calls(&self, index: usize) -> Option<(SpanTotals, usize)> {
        Some(self.functions.as_ref()?.read(index, &self.members))
    }
}
