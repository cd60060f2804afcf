// SPDX-License-Identifier: GPL-2.0

//! A ledger's groupings, and the rows of each that a thread belongs to.
//!
//! A process target has a row for each thread and each program, and one for the process itself, which
//! holds the totals. A system-wide target has a row for each process, program, cgroup and CPU.

use super::{
    counts::{Baseline, Growth},
    groups::{Grouping, Groups, Half, State},
};
use crate::{
    abi::{
        columns::Columns,
        limits::{self, Resource},
        text::Comm,
    },
    os::{
        atomic_context::without_sleeping,
        cgroup::{self, CgroupId, Description},
        cpu,
        quota::{Quota, Shortage},
        task::{self, TaskRef},
    },
};
use core::cmp::Ordering;
use kernel::{alloc::AllocError, prelude::*, sync::Arc, task::Task};

/// Which threads a target counts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scope {
    /// The process or the thread with this number, and perhaps its descendants.
    Process(u32),
    /// Every task.
    System,
    /// Every task or none, for a set of events that another module has open.
    KernelSet,
}

impl Scope {
    pub(crate) fn pid(self) -> Option<u32> {
        match self {
            Self::Process(pid) => Some(pid),
            Self::System | Self::KernelSet => None,
        }
    }
}

/// Identifies a process. Its number alone does not, since a new process can reuse the number while
/// the old one still has a row.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(C, align(8))]
pub(crate) struct ProcessKey {
    /// The low half of the time at which the process started, in nanoseconds.
    pub(crate) started: u32,
    pub(crate) pid: u32,
}

impl Ord for ProcessKey {
    #[inline(always)]
    fn cmp(&self, other: &Self) -> Ordering {
        self.rank().cmp(&other.rank())
    }
}

impl PartialOrd for ProcessKey {
    #[inline(always)]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl ProcessKey {
    /// The row of a process target's totals. In a system-wide target, that of the ended processes.
    pub(crate) const SUM: Self = Self { pid: 0, started: 0 };
    /// The row of what threads do after their exit.
    pub(crate) const TEARDOWN: Self = Self { pid: 0, started: 1 };

    /// A number that sorts by PID. With the fields in their order, it takes one load.
    #[inline(always)]
    fn rank(&self) -> u64 {
        u64::from(self.pid) << 32 | u64::from(self.started)
    }

    /// The key of the process of `task`, which has not been reaped.
    pub(crate) fn of(task: &Task) -> Self {
        Self {
            pid: task::pid(task),
            started: task::process_start_time(task) as u32,
        }
    }
}

/// Identifies a thread, and sorts the threads of a process together. The thread's own number would
/// not do, because it changes when a thread other than the leader execs.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct ThreadId {
    pub(crate) process: ProcessKey,
    pub(crate) serial: u64,
}

impl Ord for ThreadId {
    #[inline(always)]
    fn cmp(&self, other: &Self) -> Ordering {
        self.rank().cmp(&other.rank())
    }
}

impl PartialOrd for ThreadId {
    #[inline(always)]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl ThreadId {
    #[inline(always)]
    fn rank(&self) -> u128 {
        u128::from(self.process.rank()) << 64 | u128::from(self.serial)
    }

    /// The least ID that comes after this one.
    pub(crate) fn next(self) -> Self {
        Self {
            serial: self.serial + 1,
            ..self
        }
    }
}

/// A row of a process target's threads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ThreadKey {
    One(ThreadId),
    /// The sum of the ended threads of a program that have no row of their own.
    Sum(Comm),
}

impl Ord for ThreadKey {
    #[inline(always)]
    fn cmp(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::One(own), Self::One(other)) => own.cmp(other),
            (Self::One(_), Self::Sum(_)) => Ordering::Less,
            (Self::Sum(_), Self::One(_)) => Ordering::Greater,
            (Self::Sum(own), Self::Sum(other)) => own.cmp(other),
        }
    }
}

impl PartialOrd for ThreadKey {
    #[inline(always)]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Default for ThreadKey {
    fn default() -> Self {
        Self::One(ThreadId::default())
    }
}

/// A row of what the CPUs have counted.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum CpuKey {
    /// The idle tasks of all CPUs.
    #[default]
    Idle,
    /// The teardown of the threads that were exiting before they could be followed.
    Unfollowed,
    Cpu(u32),
}

/// The number and the name of a thread. They are read from its task for as long as that lives.
#[derive(Default)]
pub(crate) struct Identity {
    pub(crate) task: Option<TaskRef>,
    pub(crate) tid: u32,
    /// Once the thread has exited, its number in the target's PID namespace.
    pub(crate) local_tid: u32,
    pub(crate) comm: Comm,
    /// Whether the thread has been counted at all.
    pub(crate) has_started: bool,
}

impl Identity {
    fn of(task: &Task) -> Self {
        Self {
            task: Some(task.into()),
            ..Self::default()
        }
    }

    /// Brings the number and the name up to date.
    pub(crate) fn refresh(&mut self) -> &Self {
        if let Some(task) = &self.task {
            (self.tid, self.comm) = (task::ids(task).1, task::comm(task));
        }
        self
    }

    /// If this is the identity of `task`, which is exiting, lets go of the task.
    fn freeze(&mut self, task: &Task) {
        if self.task.as_deref().map(Task::as_ptr) == Some(task.as_ptr()) {
            self.refresh();
            self.task = None;
        }
    }
}

/// What is known of a cgroup. The ledger holds no reference to the kernel's own, and keeps no path, so
/// a cgroup costs it less than it costs the kernel.
#[derive(Clone)]
pub(crate) struct CgroupLabel {
    pub(crate) parent: CgroupId,
    pub(crate) name: Arc<KVec<u8>>,
    /// The length of its path. The root's is 0.
    pub(crate) path_bytes: usize,
    /// Whether its directory has gone, and whether the kernel has freed it since.
    pub(crate) is_removed: bool,
    pub(super) is_freed: bool,
}

impl CgroupLabel {
    fn new(parent: CgroupId, name: &[u8], path_bytes: usize) -> Result<Self, AllocError> {
        let mut bytes = KVec::new();
        bytes.extend_from_slice(name, without_sleeping())?;
        let name = Arc::new(bytes, without_sleeping())?;
        Ok(Self {
            parent,
            name,
            path_bytes,
            is_removed: false,
            is_freed: false,
        })
    }
}

/// The rows that a thread's counts are posted to. A grouping that has no such row takes nothing.
#[derive(Clone, Copy)]
pub(super) struct Keys {
    pub(super) thread: ThreadKey,
    pub(super) process: ProcessKey,
    pub(super) program: Comm,
    pub(super) cgroup: CgroupId,
}

/// All the rows of a ledger.
pub(crate) struct Groupings {
    pub(crate) threads: Groups<ThreadKey, Identity>,
    pub(crate) processes: Groups<ProcessKey, Identity>,
    pub(crate) programs: Groups<Comm, ()>,
    /// A parent's ID is less than its children's, so parents come first.
    pub(crate) cgroups: Groups<CgroupId, CgroupLabel>,
    /// The label is what the row had counted at the last read.
    pub(crate) cpus: Groups<CpuKey, Baseline>,
    pub(super) state: State,
    pub(super) scope: Scope,
    pub(super) quota: Quota,
    /// Whether the ended threads that have no row are summed by program.
    sums_by_program: bool,
    /// Since the last reset: the ended threads that have kept their rows, and the sums of the others.
    pub(super) ended_rows: usize,
    pub(super) sum_rows: usize,
}

impl Groupings {
    /// Makes the groupings, with the rows that are always there. The hold on each of those stays.
    #[inline(never)]
    pub(super) fn new(
        scope: Scope,
        columns: &Columns,
        growth: &Growth,
        quota: &Quota,
        is_paused: bool,
    ) -> Result<KBox<Self>, AllocError> {
        let width = columns.width();
        let mut this = KBox::new_uninit(GFP_KERNEL)?.write(Self {
            threads: Groups::new(width),
            processes: Groups::new(growth.width()),
            programs: Groups::new(width),
            cgroups: Groups::new(width),
            cpus: Groups::new(width),
            state: State {
                is_being_read: false,
                is_paused,
            },
            scope,
            quota: quota.clone(),
            sums_by_program: columns.has_details,
            ended_rows: 0,
            sum_rows: 0,
        });
        let Self {
            threads,
            processes,
            programs,
            cgroups,
            cpus,
            ..
        } = &mut *this;
        processes.insert(ProcessKey::SUM, Identity::default(), None)?;
        programs.insert(Comm::OTHERS, (), None)?;
        if let Scope::Process(_) = scope {
            threads.insert(ThreadKey::Sum(Comm::OTHERS), Identity::default(), None)?;
            // The threads are numbered from 1.
            threads.made = 0;
            return Ok(this);
        }
        processes.insert(ProcessKey::TEARDOWN, Identity::default(), None)?;
        let root = cgroup::root();
        cgroups.insert(root, CgroupLabel::new(root, b"", 0)?, None)?;
        if columns.has_details {
            cgroups.keep_tombstones(limits::FREED_CGROUP_ROWS)?;
        }
        let numbered = cpu::all().map(|cpu| CpuKey::Cpu(cpu.as_u32()));
        for key in Iterator::chain([CpuKey::Idle, CpuKey::Unfollowed].into_iter(), numbered) {
            cpus.insert(key, growth.new_baseline(GFP_KERNEL)?, None)?;
        }
        Ok(this)
    }

    pub(super) fn all(&mut self) -> [&mut dyn Grouping; 5] {
        [
            &mut self.threads,
            &mut self.processes,
            &mut self.programs,
            &mut self.cgroups,
            &mut self.cpus,
        ]
    }

    /// Adds `amounts` to each of the rows in `keys`.
    pub(super) fn add(&mut self, keys: &Keys, half: Half, amounts: &[u64]) {
        // What is set aside is kept or dropped when the read ends, since that may pause or resume.
        if half == Half::Shown && self.state.is_paused {
            return;
        }
        self.processes.add(keys.process, half, amounts);
        self.programs.add(keys.program, half, amounts);
        match self.scope {
            Scope::Process(_) => self.threads.add(keys.thread, half, amounts),
            Scope::System | Scope::KernelSet => self.cgroups.add(keys.cgroup, half, amounts),
        }
    }

    /// Finds or makes the rows of a live thread, and takes a hold on each. A process is named after
    /// its leader, and a process target after the leader of its own process.
    pub(super) fn enter(
        &mut self,
        id: ThreadId,
        task: &Task,
        program: Comm,
        is_own: bool,
        has_started: bool,
    ) -> Result<Keys, Shortage> {
        let thread = ThreadKey::One(id);
        let mut process = id.process;
        if let Scope::Process(_) = self.scope {
            let memory = self.threads.reserve(&self.quota, Resource::ThreadMemory)?;
            let label = Identity {
                has_started,
                ..Identity::of(task)
            };
            self.threads.insert(thread, label, memory)?;
            process = ProcessKey::SUM;
            self.processes.hold(process);
        } else if self.processes.hold(process).is_none() {
            self.processes.insert(process, Identity::default(), None)?;
            self.processes.hold(ProcessKey::SUM);
            self.processes.bequeath(process, ProcessKey::SUM);
        }
        if let Some(row) = self.processes.get_mut(process) {
            row.threads += 1;
            let (pid, tid) = task::ids(task);
            let has_no_name = row.label.task.is_none() && row.label.tid == 0;
            if is_own && (pid == tid || has_no_name) {
                row.label = Identity::of(task);
            }
        }
        let program = self.enter_program(program, 1);
        Ok(Keys {
            thread,
            process,
            program,
            cgroup: self.cgroup_of(task),
        })
    }

    /// The same for a thread that has exited already.
    pub(super) fn enter_teardown(&mut self, id: ThreadId, task: &Task, program: Comm) -> Keys {
        Keys {
            thread: ThreadKey::One(id),
            process: ProcessKey::TEARDOWN,
            program: self.enter_program(program, 0),
            cgroup: self.cgroup_of(task),
        }
    }

    /// Takes a hold on the row of the program `name` and adds to its `threads`. Returns the key of the
    /// row, which is that of the others if there is no room for a new one.
    fn enter_program(&mut self, mut name: Comm, threads: u32) -> Comm {
        if let Some(row) = self.programs.hold(name) {
            row.threads += threads;
            return name;
        }
        if self.add_program(name).is_err() {
            name = Comm::OTHERS;
            self.programs.hold(name);
        }
        if let Some(row) = self.programs.get_mut(name) {
            row.threads += threads;
        }
        name
    }

    fn add_program(&mut self, name: Comm) -> Result<(), Shortage> {
        if self.programs.len > limits::PROGRAM_ROWS {
            return Err(Shortage::NoMemory);
        }
        let memory = self.programs.reserve(&self.quota, Resource::Rows)?;
        Ok(self.programs.insert(name, (), memory)?)
    }

    /// Notes that `task`, which is a live thread with `keys`, has executed the program `name`. That has
    /// made it the leader of its process.
    pub(super) fn exec(&mut self, keys: &mut Keys, task: &Task, name: Comm, is_own: bool) {
        if is_own {
            if let Some(row) = self.processes.get_mut(keys.process) {
                row.label = Identity::of(task);
            }
        }
        let old = core::mem::replace(&mut keys.program, self.enter_program(name, 1));
        self.programs
            .release_after(old, self.state, |row| row.threads -= 1);
    }

    /// Notes the exit of `task`, which is a live thread with `keys`. From here on those are the keys of
    /// its teardown, and it holds only its program's row.
    pub(super) fn exit(&mut self, keys: &mut Keys, task: &Task, local_tid: u32, has_started: bool) {
        if let Some(row) = self.programs.get_mut(keys.program) {
            row.threads -= 1;
            row.exits += u64::from(has_started);
        }
        self.processes
            .release_after(keys.process, self.state, |row| {
                row.threads -= 1;
                row.label.freeze(task);
            });
        keys.process = ProcessKey::TEARDOWN;

        if self.scope.pid().is_none() {
            return;
        }
        let may_stay = has_started && self.ended_rows < limits::ENDED_ROWS;
        let memory = if may_stay {
            self.threads.reserve(&self.quota, Resource::Rows).ok()
        } else {
            None
        };
        self.ended_rows += usize::from(memory.is_some());
        let heir = (memory.is_none() && has_started).then(|| self.hold_sum_of(keys.program));
        self.threads.release_after(keys.thread, self.state, |row| {
            row.label.freeze(task);
            row.label.local_tid = local_tid;
            (row.exits, row.heir) = (has_started.into(), heir);
            if let Some(memory) = memory {
                row.memory = memory;
            }
        });
    }

    /// Takes a hold on the row that sums the ended threads of `program`, and returns its key.
    fn hold_sum_of(&mut self, program: Comm) -> ThreadKey {
        let key = ThreadKey::Sum(program);
        if self.sums_by_program && (self.threads.hold(key).is_some() || self.add_sum(key).is_ok()) {
            return key;
        }
        let others = ThreadKey::Sum(Comm::OTHERS);
        self.threads.hold(others);
        others
    }

    fn add_sum(&mut self, key: ThreadKey) -> Result<(), Shortage> {
        if self.sum_rows == limits::ENDED_PROGRAM_ROWS {
            return Err(Shortage::NoMemory);
        }
        let memory = self.threads.reserve(&self.quota, Resource::Rows)?;
        self.threads.insert(key, Identity::default(), memory)?;
        self.sum_rows += 1;
        Ok(())
    }

    /// The key of the cgroup that `task` is in. That is the root's if the cgroup has no row, as when
    /// the target is still being added, or knows that it has lost one.
    pub(super) fn cgroup_of(&self, task: &Task) -> CgroupId {
        if self.scope == Scope::System {
            let id = cgroup::of_task(task);
            if self.cgroups.rows.get(&id).is_some() {
                return id;
            }
        }
        cgroup::root()
    }

    /// Adds the row of a cgroup, unless it has one. The hold on it lasts until the kernel frees it.
    ///
    /// A cgroup whose parent has no row yet is left out. The walk that fills a new ledger has still to
    /// reach that parent, and will then come to the child too.
    pub(super) fn add_cgroup(&mut self, cgroup: Description<'_>) -> Result<(), AllocError> {
        let (id, parent) = (cgroup.id, cgroup.parent);
        if self.cgroups.rows.get(&id).is_some() {
            return Ok(());
        }
        let Some(parents_row) = self.cgroups.rows.get(&parent) else {
            return Ok(());
        };
        let path_bytes = parents_row.label.path_bytes + 1 + cgroup.name.len();
        let mut label = CgroupLabel::new(parent, cgroup.name, path_bytes)?;
        label.is_removed = cgroup.is_removed;
        self.cgroups.insert(id, label, None)?;
        self.cgroups.hold(parent);
        self.cgroups.bequeath(id, parent);
        Ok(())
    }
}
