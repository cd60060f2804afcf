// SPDX-License-Identifier: GPL-2.0

//! The probes on a target's functions: a uprobe on each site, and the system call tracepoints.

use super::{
    function_calls::Functions,
    thread::{Caller, Spans},
    totals::{Readings, Times},
};
use crate::{
    abi::{
        limits::{self, FUNCTIONS},
        refusal::Refusal,
        site::{Role, Roles, Site},
    },
    errors::refused_as,
    os::{
        address_space::{AddressSpace, ByAddressSpace},
        task,
        tracepoint::{self, OnSyscall, ProbeSet},
        uprobe::{Hit, Probed, ProbedFiles, Program, Uprobes, Verdict},
    },
    sync::try_lock::TryLock,
};
use core::{
    mem,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};
use kernel::{prelude::*, sync::Arc, task::Task};

/// The threads whose calls are counted. No method may sleep.
pub(crate) trait Callers: Send + Sync + 'static {
    /// Runs `action` if `task` is one of the threads, holding no lock but that thread's own.
    fn with<R>(&self, task: &Task, action: impl FnOnce(Caller<'_>) -> R) -> Option<R>;

    /// Whether any thread of the process of `task` is one of the threads.
    fn has_any_in_process_of(&self, task: &Task) -> bool;

    /// The current task's counts, up to this moment.
    fn counts_now(&self) -> Readings;

    /// The times of the current `task` and of its helpers.
    fn times_now(&self, task: &Task) -> Times;

    /// Notes that the current `task` is at a breakpoint. The detour is in its other targets' spans too.
    fn note_trap(&self, task: &Task, hit: &Hit);
}

/// What all of a target's probes share.
struct Common<C> {
    functions: Arc<Functions>,
    callers: C,
    /// Every process, while uprobes are being registered. The kernel then asks about each address
    /// space that maps the file, and forks wait meanwhile, so each answer has to be quick.
    processes: TryLock<Option<ByAddressSpace>>,
}

impl<C: Callers> Common<C> {
    /// Whether the process of `task` certainly has no caller, and still runs in `space`. A task joins its
    /// target before it stops being new, and leaves only once it is exiting, so the order of the tests
    /// matters.
    fn is_stranger_in(&self, task: &Task, space: AddressSpace) -> bool {
        !task::is_new(task)
            && !self.callers.has_any_in_process_of(task)
            && !task::is_exiting(task)
            && AddressSpace::of(task) == space
    }
}

impl<C: Callers> OnSyscall for Common<C> {
    fn at_syscall(&self, task: &Task) {
        self.callers.with(task, |caller| {
            if let Some(spans) = caller.spans {
                spans.at_syscall(|| self.callers.counts_now());
            }
        });
    }
}

/// One probed instruction. Functions that share it share one uprobe, so its trap is counted once.
struct Breakpoint<C> {
    common: Arc<Common<C>>,
    /// Its [`Roles`] in each function.
    roles: [AtomicU32; FUNCTIONS],
    popped: AtomicU32,
}

impl<C: Callers> Breakpoint<C> {
    /// Follows a counted thread through this site.
    fn follow(&self, task: &Task, mut spans: Option<&mut Spans>, hit: &Hit) {
        let functions = &self.common.functions;
        let counts = self.common.callers.counts_now();
        let mut moments = None;
        if let Some(spans) = &mut spans {
            moments = Some(spans.at_breakpoint(counts, self.common.callers.times_now(task), hit));
        }
        let stack_pointer = hit
            .stack_pointer
            .wrapping_add(self.popped.load(Relaxed) as usize);
        for (index, roles) in self.roles.iter().enumerate() {
            let roles = Roles(roles.load(Relaxed));
            if roles.0 == 0 {
                continue;
            }
            let is_entry = roles.has(Role::Entry);
            let calls = spans
                .as_mut()
                .and_then(|spans| spans.calls_of(functions, index, is_entry));
            if let (Some(calls), Some((now, end))) = (calls, &moments) {
                calls.pass(roles, stack_pointer, now, end);
            } else if is_entry {
                functions.note_skipped(index);
            }
        }
    }
}

impl<C: Callers> Probed for Breakpoint<C> {
    /// A missing breakpoint would lose calls silently, while a needless one is removed at its first
    /// hit. So the answer is no only for an address space that is known to hold nothing but
    /// strangers.
    fn wants(&self, space: AddressSpace) -> bool {
        let common = &self.common;
        if space.is_only_currents() {
            return common.callers.has_any_in_process_of(current!());
        }
        let has_only_strangers = common.processes.try_with(|processes| {
            let mut users = processes
                .iter()
                .flat_map(|processes| processes.of(space))
                .peekable();
            users.peek().is_some() && users.all(|task| common.is_stranger_in(task, space))
        });
        has_only_strangers != Some(true)
    }

    fn has_been_left_out(&self) {
        for (index, roles) in self.roles.iter().enumerate() {
            if roles.load(Relaxed) != 0 {
                self.common.functions.changed.fetch_or(1 << index, Relaxed);
            }
        }
    }

    fn reached(&self, task: &Task, hit: &Hit) -> Verdict {
        self.common.callers.note_trap(task, hit);
        let followed = self.common.callers.with(task, |caller| {
            if caller.is_counted {
                self.follow(task, caller.into_spans(), hit);
            }
        });
        match followed {
            Some(()) => Verdict::Keep,
            None => Verdict::Stranger,
        }
    }
}

/// The probes on a target's functions. Dropping this removes them, and waits for handlers that are
/// running.
pub(crate) struct FunctionProbes<C: Callers> {
    common: Arc<Common<C>>,
    uprobes: Uprobes<Breakpoint<C>>,
    _syscalls: Option<ProbeSet<Common<C>>>,
}

impl<C: Callers> FunctionProbes<C> {
    /// Starts with no sites. System calls need watching only if an event includes the kernel, to
    /// tell a function's own time there from the probes'.
    pub(crate) fn new(
        functions: Arc<Functions>,
        callers: C,
        watch_syscalls: bool,
    ) -> Result<Self, Refusal> {
        let common = Common {
            functions,
            callers,
            processes: TryLock::new(None),
        };
        let common = Arc::new(common, GFP_KERNEL)?;
        let mut syscalls = None;
        if watch_syscalls {
            syscalls = Some(tracepoint::probe_syscalls(common.clone())?);
        }
        Ok(Self {
            common,
            uprobes: Uprobes::default(),
            _syscalls: syscalls,
        })
    }

    /// Gives the function with this `index` some `sites` in `program`, in order. After an error, it
    /// keeps those that came before.
    pub(crate) fn add(
        &mut self,
        index: usize,
        program: &Arc<Program>,
        sites: &[Site],
    ) -> Result<(), Refusal> {
        let (common, processes) = (self.common.clone(), Some(ByAddressSpace::list()?));
        // If a filter is using the list just now, the old one stays, which is only less precise.
        drop(
            common
                .processes
                .try_with(|old| mem::replace(old, processes)),
        );
        let mut outcome = Ok(());
        for site in sites {
            outcome = self.add_one(index, program, site);
            if outcome.is_err() {
                break;
            }
        }
        drop(common.processes.try_with(Option::take));
        outcome?;
        common.functions.probed.fetch_or(1 << index, Relaxed);
        Ok(())
    }

    fn add_one(
        &mut self,
        index: usize,
        program: &Arc<Program>,
        site: &Site,
    ) -> Result<(), Refusal> {
        let give_role = |breakpoint: &Breakpoint<C>| {
            breakpoint.popped.fetch_max(site.popped.into(), Relaxed);
            breakpoint.roles[index].fetch_or(Roles::of(site.role).0, Relaxed);
        };
        if let Some(breakpoint) = self.uprobes.at(program, site.offset) {
            give_role(breakpoint);
            return Ok(());
        }
        if self.uprobes.len() == limits::SITES {
            return Err(Refusal::TooManySites);
        }
        let breakpoint = Breakpoint {
            common: self.common.clone(),
            roles: Default::default(),
            popped: AtomicU32::new(0),
        };
        give_role(&breakpoint);
        let added = self.uprobes.add(program, site.offset, breakpoint);
        added.map_err(refused_as(Refusal::CannotProbe))
    }
}

/// Looks up the program or library at `path`, as the current task sees it.
pub(crate) fn find_program(path: &[u8], files: &Arc<ProbedFiles>) -> Result<Arc<Program>, Refusal> {
    let mut terminated = KVec::from_elem(0, path.len() + 1, GFP_KERNEL)?;
    terminated[..path.len()].copy_from_slice(path);
    let name = CStr::from_bytes_with_nul(&terminated).map_err(|_| Refusal::BadProbe)?;
    let mut program =
        Program::find(name).map_err(refused_as(|errno| Refusal::NoProgram(path.into(), errno)))?;
    if !program.claim(files)? {
        return Err(Refusal::StaleProbes);
    }
    Ok(Arc::new(program, GFP_KERNEL)?)
}
