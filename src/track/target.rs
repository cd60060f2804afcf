// SPDX-License-Identifier: GPL-2.0

//! A target: the threads that it includes, and what its ended threads have left.

use super::{
    function::Function,
    member::{without_sleeping, Key, Member, Phase},
    snapshot::Buckets,
    thread::Share,
};
use crate::{
    abi::{
        columns::Columns,
        flaw::Flaw,
        limits,
        mode::Mode,
        refusal::Refusal,
        report::{Row, State, Totals},
        tally::Tally,
        text::Comm,
    },
    sync::live_tally::LiveTally,
};
use kernel::{prelude::*, rbtree::RBTree};

/// Names a target for as long as the module is loaded.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct TargetId(pub(super) u64);

impl TargetId {
    /// A number from 1 to 2^30 that no recent target has had.
    pub(crate) fn serial(self) -> u32 {
        self.0 as u32 % (1 << 30) + 1
    }
}

/// Which threads a target includes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Scope {
    /// Those of one process, and perhaps of its descendants.
    Process { children: bool },
    /// Every one.
    Everyone,
    /// A set of events that another module has open, for which every thread may be followed.
    Client { tasks: bool },
}

/// The threads of a target that have ended.
struct Ended {
    /// The first [`limits::ENDED_ROWS`], in the order of ending.
    rows: RBTree<usize, Row>,
    listed: usize,
    /// The sum of those without a row, if there are any.
    unlisted: Option<Tally>,
    total: Tally,
}

impl Ended {
    fn new() -> Self {
        Self {
            rows: RBTree::new(),
            listed: 0,
            unlisted: None,
            total: Tally::default(),
        }
    }

    fn add(&mut self, row: Row) {
        self.total += &row.tally;
        let has_room = self.listed < limits::ENDED_ROWS;
        if has_room
            && self
                .rows
                .try_create_and_insert(self.listed, row, without_sleeping())
                .is_ok()
        {
            self.listed += 1;
        } else {
            *self.unlisted.get_or_insert_default() += &row.tally;
        }
    }
}

pub(super) struct Target {
    pub(super) id: TargetId,
    pub(super) scope: Scope,
    /// 0 unless the scope is a process.
    pub(super) pid: u32,
    pub(super) columns: Columns,
    pub(super) members: RBTree<Key, Member>,
    /// Every thread has ended, the counters have had their last check, and it holds none.
    pub(super) settled: bool,
    /// Its final totals are still to be logged.
    pub(super) announce: bool,
    /// It ends with a descriptor.
    pub(super) owned: bool,
    /// That descriptor owns the log, which holds only the threads of such targets.
    pub(super) chosen: bool,
    pub(super) throttled: Option<u32>,
    pub(super) flaw: Option<Flaw>,
    pub(super) member_count: usize,
    pub(super) function: Option<KBox<Function>>,
    /// For [`Scope::Everyone`], the CPUs' own counts when it started.
    pub(super) buckets_at_start: Buckets,
    mode: Mode,
    comm: Comm,
    started: bool,
    threads: u64,
    children: u64,
    ended: Ended,
}

impl Target {
    #[inline(never)]
    pub(super) fn new(
        id: TargetId,
        scope: Scope,
        pid: u32,
        mode: Mode,
        columns: &Columns,
    ) -> Result<KBox<Self>, Refusal> {
        Ok(KBox::new_uninit(GFP_KERNEL)?.write(Self {
            id,
            scope,
            pid,
            columns: *columns,
            function: None,
            buckets_at_start: Buckets::default(),
            members: RBTree::new(),
            settled: false,
            announce: false,
            owned: false,
            chosen: false,
            throttled: None,
            mode,
            comm: Comm::default(),
            started: false,
            flaw: None,
            member_count: 0,
            threads: 0,
            children: 0,
            ended: Ended::new(),
        }))
    }

    /// What it holds of a member in `phase`.
    pub(super) fn share(&self, phase: Phase) -> Share {
        match (phase, self.chosen) {
            (Phase::Counting, true) => Share::CHOSEN,
            (Phase::Counting, false) => Share::COUNTED,
            _ => Share::INCLUDED,
        }
    }

    /// Makes the result `valid no`. The first reason is the one that is kept.
    pub(super) fn spoil(&mut self, flaw: Flaw) {
        self.flaw.get_or_insert(flaw);
    }

    /// Whether it has no thread left, and can get none.
    pub(super) fn has_ended(&self) -> bool {
        matches!(self.scope, Scope::Process { .. }) && self.members.is_empty()
    }

    /// The sum of the threads that have ended, less what they have left to their processes.
    pub(super) fn ended_total(&self) -> Tally {
        self.ended.total
    }

    /// Whether the process that it was made for still has threads.
    pub(super) fn has_own_process(&self) -> bool {
        self.members.values().any(|member| member.own)
    }

    /// Includes a thread. `first` says that no other thread of its process has been counted.
    pub(super) fn join(&mut self, member: Member, first: bool) -> Result<(), Refusal> {
        let (phase, own) = (member.phase, member.own);
        let key = Key::of(&member.task);
        self.members
            .try_create_and_insert(key, member, without_sleeping())
            .map_err(|_| Refusal::NoMemory)?;
        self.member_count += 1;
        if phase == Phase::Counting {
            self.count_in(own, first);
        }
        Ok(())
    }

    fn count_in(&mut self, own: bool, first: bool) {
        self.started = true;
        self.threads += u64::from(own);
        self.children += u64::from(!own && first);
    }

    /// Has a member that is waiting start at the rename in the exec that it has begun.
    pub(super) fn arm(&mut self, key: &Key) {
        let Some(member) = self.members.get_mut(key) else {
            return;
        };
        if let Some(function) = &mut self.function {
            function.abandon(member);
        }
        if member.phase == Phase::Waiting {
            // The baseline is made now, because `start` runs with interrupts off.
            match member.baseline() {
                Ok(_) => member.phase = Phase::Armed,
                Err(refusal) => self.spoil(Flaw::ThreadMissed(refusal)),
            }
        }
    }

    /// Starts counting a member that is armed, from its counts as they stand.
    pub(super) fn start(&mut self, key: &Key) {
        let share = self.share(Phase::Counting);
        let armed = self
            .members
            .get_mut(key)
            .filter(|member| member.phase == Phase::Armed);
        if let Some((Ok(()), member)) = armed.map(|member| (member.restart(), member)) {
            member.phase = Phase::Counting;
            member.thread.add_target(share);
            member.thread.remove_target(Share::INCLUDED);
            let own = member.own;
            self.count_in(own, true);
        }
    }

    /// Keeps the counts of a member whose thread is exiting. Tells whether it was the last.
    pub(super) fn end(&mut self, key: &Key) -> bool {
        let Some(mut member) = self.members.remove(key) else {
            return false;
        };
        self.member_count -= 1;
        if let Some(function) = &mut self.function {
            function.abandon(&mut member);
        }
        let row = Row {
            state: State::Exited,
            ..member.row()
        };
        if self.is_leader(&member, &row) {
            self.comm = row.comm;
        }
        if self.scope == Scope::Everyone {
            self.bequeath(key.pid, &row.tally);
        } else if member.phase == Phase::Counting {
            self.ended.add(row);
        }
        if self.has_ended() && !self.started {
            self.spoil(Flaw::NoExec);
        }
        self.has_ended()
    }

    /// Leaves an ended thread's counts to another thread of its process, so that the process's row
    /// does not fall. With no such thread they join those of the ended tasks.
    fn bequeath(&mut self, pid: u32, counts: &Tally) {
        let mut next = self.members.cursor_lower_bound_mut(&Key::before(pid));
        let heir = next
            .as_mut()
            .map(|cursor| cursor.current_mut())
            .filter(|(key, _)| key.pid == pid);
        match heir.map(|(_, member)| member.baseline()) {
            Some(Ok(baseline)) => *baseline -= counts,
            _ => self.ended.total += counts,
        }
    }

    /// Whether the target takes its name from this member.
    fn is_leader(&self, member: &Member, row: &Row) -> bool {
        member.own && (row.tid == self.pid || self.comm == Comm::default())
    }

    /// Sets every count to zero, or on an error changes nothing. `start` gives the tally to count
    /// from, for a member's place in the order and its thread's own.
    pub(super) fn reset(
        &mut self,
        start: impl Fn(usize, &LiveTally) -> Tally,
    ) -> Result<(), Refusal> {
        let start = |place, member: &Member| start(place, &member.thread.tally);
        for (place, member) in self.members.values_mut().enumerate() {
            // With every task counted, the many that have not run are spared a baseline.
            if self.scope != Scope::Everyone || start(place, member) != Tally::default() {
                member.baseline()?;
            }
        }
        if let Some(function) = &mut self.function {
            function.reset(self.members.values_mut());
        }
        (self.threads, self.children, self.ended) = (0, 0, Ended::new());
        let mut last_pid = 0;
        let members = self.members.iter_mut().enumerate();
        for (place, (key, member)) in
            members.filter(|(_, (_, member))| member.phase == Phase::Counting)
        {
            member.count_from(&start(place, member))?;
            self.threads += u64::from(member.own);
            self.children += u64::from(!member.own && key.pid != last_pid);
            last_pid = key.pid;
        }
        Ok(())
    }

    /// The most rows that [`Self::totals`] will give.
    pub(super) fn row_count(&self) -> usize {
        self.member_count + self.ended.listed + 1
    }

    /// Sums the threads, and passes the row of each to `each`.
    pub(super) fn totals(&mut self, mut each: impl FnMut(&Row)) -> Totals {
        let mut tally = self.ended.total;
        for member in self.members.values() {
            let row = member.row();
            if self.is_leader(member, &row) {
                self.comm = row.comm;
            }
            tally += &row.tally;
            each(&row);
        }
        self.ended.rows.values().for_each(&mut each);
        if let Some(tally) = self.ended.unlisted {
            each(&Row {
                pid: 0,
                tid: 0,
                state: State::Exited,
                comm: Comm(*b"(others)\0\0\0\0\0\0\0\0"),
                tally,
            });
        }
        Totals {
            pid: self.pid,
            comm: self.comm,
            state: match (self.settled, self.started) {
                (true, _) => State::Exited,
                (false, true) => State::Running,
                (false, false) => State::Waiting,
            },
            mode: self.mode,
            flaw: self.flaw,
            columns: self.columns,
            tally,
            threads: self.threads,
            children: self.children,
            throttled: self.throttled,
        }
    }
}
