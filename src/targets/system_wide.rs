// SPDX-License-Identifier: GPL-2.0

//! The scope of `add all`: every task, in rows that add up exactly to what the CPUs have counted.

use super::{
    cgroup_tree::{CgroupTable, CgroupTree, Place},
    engine::Engine,
    members::{make_room, Baselines, Member, Members, Room},
    programs::{Program, ProgramTable, Programs},
    rebase::{Change, Rebase},
};
use crate::{
    abi::{
        columns::Columns,
        core_report::CpuRow,
        limits::SLOTS,
        refusal::Refusal,
        report::{Process, ProcessTable},
        tally::{ByKind, Tally},
    },
    os::usage,
    switch::{Baseline, CpuTotals, Cut},
    tracker::{Following, Label, Labels, ProcessKey, Relabelling, ThreadRef, Tracker},
};
use kernel::{alloc::AllocError, prelude::*, sync::Arc};

/// The contents of the file `all`.
pub(super) type Table = ProcessTable<Arc<Columns>, KVVec<Process>>;

/// Every task on the machine.
pub(super) struct SystemWideScope {
    pub(super) members: Members,
    pub(super) cgroups: CgroupTree,
    programs: Programs,
    has_details: bool,
    /// The counts of the processes whose threads have all exited, and of the teardowns that have ended.
    ended: Tally,
    torn_down: Tally,
    /// The baseline of all the CPUs' totals, and that of each CPU.
    at_start: KBox<CpuTotals>,
    cpus_at_start: KVVec<CpuRow>,
    /// [`Cut::deaths`] at the last reset.
    deaths: u32,
}

impl SystemWideScope {
    /// Makes the scope, with no threads yet.
    #[inline(never)]
    pub(super) fn new(is_paused: bool, has_details: bool) -> Result<KBox<Self>, AllocError> {
        Ok(KBox::new_uninit(GFP_KERNEL)?.write(Self {
            members: Members::new(is_paused),
            cgroups: CgroupTree::new(has_details)?,
            programs: Programs::new()?,
            has_details,
            ended: Tally::default(),
            torn_down: Tally::default(),
            at_start: KBox::new_uninit(GFP_KERNEL)?.write(CpuTotals::default()),
            cpus_at_start: KVVec::new(),
            deaths: 0,
        }))
    }

    /// Takes in every cgroup and thread that exists now, and has `tracker` follow all later threads.
    pub(super) fn attach(&mut self, tracker: &Tracker) -> Result<(), Refusal> {
        // The walk of threads is undone with the target, so it is made even after an error here.
        let mut filled = self.cgroups.fill();
        tracker.follow(Following::All, make_room, |room, attached| {
            // The thread's cgroup has been made during this walk, and the news of that is still queued.
            if !self.cgroups.has(attached.labels.cgroup) {
                filled = filled.and_then(|()| self.cgroups.fill());
            }
            self.add(room, attached.thread, attached.labels);
        })?;
        Ok(filled?)
    }

    fn add(&mut self, room: Room, thread: ThreadRef, labels: Labels) {
        let member = Member {
            program: self.programs.find(labels.program),
            cgroup: self.cgroups.find(labels.cgroup),
            ..Member::new(thread)
        };
        self.members.insert(room, member);
    }

    /// Makes a member of `thread`, which has been forked or has begun its teardown.
    pub(super) fn thread_arrived(&mut self, thread: &ThreadRef) -> Result<(), AllocError> {
        self.add(make_room()?, thread.clone(), thread.extra.first_labels());
        Ok(())
    }

    /// Notes a thread's exec, or its move to another cgroup.
    #[inline(never)]
    pub(super) fn relabel(&mut self, change: &Relabelling) {
        let Some(member) = self.members.get_mut(&change.thread) else {
            return;
        };
        let counts = member.counts_before(&change.stamp);
        match change.label {
            Label::Program(name) => self.programs.exec(&mut member.program, name, &counts),
            Label::Cgroup(id) => self.cgroups.transfer(&mut member.cgroup, id, &counts),
        }
    }

    /// Passes the final counts of `thread` to another thread of its process, so that the process's
    /// row does not fall. If there is none, they go to the row of ended processes.
    #[inline(never)]
    pub(super) fn thread_exited(&mut self, thread: &ThreadRef) {
        let Some(member) = self.members.remove(thread) else {
            return;
        };
        let counts = member.counts();
        *self.cgroups.offset_mut(member.cgroup) += &counts;
        if thread.is_teardown() {
            *self.programs.offset_mut(member.program) += &counts;
            self.torn_down += &counts;
            return;
        }
        self.programs.exit(member.program, &counts);
        let inherit = |heir: &mut Member| {
            *heir.baseline_mut().ok()? -= &counts;
            Some((heir.program, heir.cgroup))
        };
        match self
            .members
            .with_any_of(member.process(), inherit)
            .flatten()
        {
            // The heir's program and cgroup have gained nothing by this.
            Some((program, cgroup)) => {
                *self.programs.offset_mut(program) -= &counts;
                *self.cgroups.offset_mut(cgroup) -= &counts;
            }
            None => self.ended += &counts,
        }
    }

    /// How many threads to expect to run during one cut. If more do, the cut is taken again.
    pub(super) fn cut_capacity(&self) -> usize {
        self.members.len() / 32 + 128
    }

    /// What `read` returns, or zero while the target is paused.
    fn reading<T: Default>(&self, read: impl FnOnce() -> T) -> T {
        match self.members.is_paused {
            true => T::default(),
            false => read(),
        }
    }

    /// What the CPUs have counted up to `cut`.
    #[inline(never)]
    fn cpu_totals(&self, cut: &Cut) -> Result<KBox<CpuTotals>, AllocError> {
        let mut totals = cut.cpu_totals()?;
        let CpuTotals {
            idle,
            teardown,
            counted,
        } = &mut *totals;
        let start = &self.at_start;
        for (now, start) in [
            (idle, &start.idle),
            (teardown, &start.teardown),
            (counted, &start.counted),
        ] {
            *now = self.reading(|| *now) - start;
        }
        Ok(totals)
    }

    /// The baselines that `change` leads to at `cut`, for the threads and the CPUs alike.
    #[inline(never)]
    pub(super) fn baselines_for(
        &self,
        change: Change,
        cut: &Cut,
    ) -> Result<NewBaselines, AllocError> {
        let rebase = self.members.rebase_for(change);
        let threads = self.members.baselines(|member| {
            let mut tally = cut.tally_of(&member.thread);
            let old = member.baseline.as_ref();
            rebase.apply(&mut tally.0, old.map_or(&[], |old| &old.tally.0));
            (tally != Tally::default())
                .then(|| Baseline::of(tally))
                .transpose()
        })?;
        let mut cpus = KVVec::new();
        for (index, mut row) in cut.cpu_rows().enumerate() {
            let old = self.cpus_at_start.get(index);
            rebase.apply(&mut row.tally.0, old.map_or(&[], |old| &old.tally.0));
            rebase.apply(&mut row.usage.0, old.map_or(&[], |old| &old.usage.0));
            cpus.push(row, GFP_KERNEL)?;
        }
        let mut totals = cut.cpu_totals()?;
        rebase.apply(&mut totals.idle.0, &self.at_start.idle.0);
        rebase.apply(&mut totals.teardown.0, &self.at_start.teardown.0);
        rebase.apply(&mut totals.counted.0, &self.at_start.counted.0);
        Ok(NewBaselines {
            rebase,
            threads,
            totals,
            cpus,
            deaths: cut.deaths,
        })
    }

    /// Takes on `new`. The members are the same as they were for [`Self::baselines_for`].
    pub(super) fn rebase(&mut self, new: NewBaselines) {
        self.members
            .count_from(new.threads, new.rebase.ends_paused());
        (self.at_start, self.cpus_at_start) = (new.totals, new.cpus);
        if new.rebase.change == Change::Reset {
            (self.ended, self.torn_down) = Default::default();
            self.deaths = new.deaths;
            self.programs.reset();
            self.cgroups.reset();
        }
    }

    fn cpu_rows<'a>(&'a self, cut: &'a Cut) -> impl Iterator<Item = CpuRow> + 'a {
        cut.cpu_rows()
            .zip(&self.cpus_at_start)
            .map(|(row, start)| CpuRow {
                tally: self.reading(|| row.tally) - &start.tally,
                usage: usage::unwrapped(self.reading(|| row.usage) - &start.usage),
                ..row
            })
    }

    /// What each CPU has counted up to `cut`, and whether the page faults in that are right.
    #[inline(never)]
    pub(super) fn cpus_at(&self, cut: &Cut) -> Result<(KVVec<CpuRow>, bool), AllocError> {
        let mut rows = KVVec::new();
        self.cpu_rows(cut)
            .try_for_each(|row| rows.push(row, GFP_KERNEL))?;
        Ok((
            rows,
            cfg!(CONFIG_VM_EVENT_COUNTERS) && cut.deaths == self.deaths,
        ))
    }

    /// What each kind of core has counted up to `cut`.
    #[inline(never)]
    pub(super) fn kinds_at(&self, cut: &Cut) -> Result<KBox<ByKind>, AllocError> {
        let mut counts = KBox::new_uninit(GFP_KERNEL)?.write(ByKind::default());
        for row in self.cpu_rows(cut) {
            counts.add(row.kind.unwrap_or(0), &row.tally);
        }
        Ok(counts)
    }

    /// The entries that count a teardown, which come before all other members.
    fn dying(&self) -> impl Iterator<Item = &Member> {
        self.members
            .iter()
            .take_while(|member| member.process() == ProcessKey::TEARDOWN)
    }

    /// What threads have used after their exit, while the target has been counting.
    #[inline(never)]
    pub(super) fn teardown(&self, engine: &Engine) -> Tally {
        let mut sum = self.reading(|| engine.accounting.teardown()) - &self.at_start.teardown;
        sum += &self.torn_down;
        self.dying().for_each(|member| sum += &member.counts());
        sum
    }

    /// One row for each process, as of `cut`. A thread that has exited during this read is still in
    /// its process's row, because a thread that it forked at the last moment may not have arrived
    /// yet.
    #[inline(never)]
    fn processes_at(&self, cut: &Cut) -> Result<KVVec<Process>, AllocError> {
        let mut rows = KVVec::<Process>::new();
        let mut previous = ProcessKey::TEARDOWN;
        for member in self
            .members
            .iter()
            .skip_while(|member| member.process() == ProcessKey::TEARDOWN)
        {
            let (process, record) = (member.process(), &member.thread.extra);
            let (tid, comm, is_live) = record.describe();
            if core::mem::replace(&mut previous, process) != process {
                let row = Process {
                    pid: process.pid,
                    started: process.started,
                    threads: 0,
                    comm,
                    tally: Tally::default(),
                };
                rows.push(row, GFP_KERNEL)?;
            }
            if let Some(row) = rows.last_mut() {
                row.threads += 1;
                member.add_at(cut, &mut row.tally);
                if tid == process.pid && is_live {
                    row.comm = comm;
                }
            }
        }
        Ok(rows)
    }

    /// The whole table as of `cut`, with no flaw filled in.
    #[inline(never)]
    pub(super) fn table_at(
        &self,
        cut: &Cut,
        columns: &Arc<Columns>,
    ) -> Result<KBox<Table>, AllocError> {
        let (cpus, processes) = (self.cpu_totals(cut)?, self.processes_at(cut)?);
        let mut table = KBox::new_uninit(GFP_KERNEL)?.write(Table {
            columns: columns.clone(),
            flaw: None,
            has_details: self.has_details,
            processes,
            ended: self.ended,
            idle: cpus.idle,
            total: cpus.idle,
        });
        let Table {
            processes,
            ended,
            total,
            ..
        } = &mut *table;
        *ended += &self.torn_down;
        *ended += &cpus.teardown;
        self.dying().for_each(|member| member.add_at(cut, ended));
        processes
            .iter()
            .for_each(|process| *total += &process.tally);
        *total += ended;
        take_events_from_counters(total, &cpus);
        Ok(table)
    }

    /// The table of programs as of `cut`, with no flaw filled in.
    #[inline(never)]
    pub(super) fn programs_at(
        &self,
        cut: &Cut,
        columns: &Arc<Columns>,
    ) -> Result<KBox<ProgramTable>, AllocError> {
        let (cpus, mut sum) = (self.cpu_totals(cut)?, self.programs.start_sum()?);
        sum.row_mut(Program::OTHERS).tally += &cpus.teardown;
        for member in self.members.iter() {
            let row = sum.row_mut(member.program);
            row.threads += u32::from(member.process() != ProcessKey::TEARDOWN);
            member.add_at(cut, &mut row.tally);
        }
        sum.into_table(columns, None, Some(&cpus.idle))
    }

    /// The table of the cgroups that exist, or of the removed ones, as of `cut`, with no flaw filled in.
    #[inline(never)]
    pub(super) fn cgroups_at(
        &self,
        cut: &Cut,
        columns: &Arc<Columns>,
        of_removed: bool,
    ) -> Result<KBox<CgroupTable>, AllocError> {
        let (cpus, mut sum) = (self.cpu_totals(cut)?, self.cgroups.start_sum(of_removed)?);
        *sum.own_mut(Place::default()) += &cpus.teardown;
        for member in self.members.iter() {
            member.add_at(cut, sum.own_mut(member.cgroup));
        }
        let mut table = KBox::new_uninit(GFP_KERNEL)?.write(CgroupTable {
            columns: columns.clone(),
            flaw: None,
            rows: sum.into_rows()?,
            idle_and_total: (!of_removed).then_some([cpus.idle; 2]),
        });
        if let CgroupTable {
            rows,
            idle_and_total: Some([_, total]),
            ..
        } = &mut *table
        {
            *total += &rows[0].tally;
            take_events_from_counters(total, &cpus);
        }
        Ok(table)
    }
}

/// Replaces the events in `total`, a sum of rows, with what the counters themselves have counted. The
/// other columns have no counter.
fn take_events_from_counters(total: &mut Tally, cpus: &CpuTotals) {
    total.0[..SLOTS].copy_from_slice(&cpus.counted.0[..SLOTS]);
}

/// The baselines that one change leads to.
pub(super) struct NewBaselines {
    rebase: Rebase,
    threads: Baselines,
    totals: KBox<CpuTotals>,
    cpus: KVVec<CpuRow>,
    deaths: u32,
}
