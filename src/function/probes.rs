// SPDX-License-Identifier: GPL-2.0

//! The probes on a counted function: a uprobe, and the system call tracepoints.

use super::{
    calls::Counts,
    stack::{CallStack, Function},
};
use crate::{
    abi::refusal::Refusal,
    errors::refused_as,
    os::{
        address_space::{AddressSpace, Users},
        task,
        tracepoint::{self, OnSyscall, ProbeSet},
        uprobe::{Probed, Program, Return, Uprobe, Verdict},
    },
    sync::try_lock::TryLock,
};
use kernel::{prelude::*, sync::Arc, task::Task};

/// A thread of the target, while its lock is held.
pub(crate) struct Caller<'a> {
    /// This is false while the target is waiting for the thread's exec.
    pub(crate) is_counted: bool,
    /// The thread has a stack from its first call on.
    pub(crate) stack: &'a mut Option<KBox<CallStack>>,
}

/// The threads whose calls are counted. No method may sleep.
pub(crate) trait Callers: Send + Sync + 'static {
    /// Runs `action` if `task` is one of the threads, holding no lock but that thread's own.
    fn with<R>(&self, task: &Task, action: impl FnOnce(Caller<'_>) -> R) -> Option<R>;

    /// The current task's counts, up to this moment.
    fn counts_now(&self) -> Counts;
}

/// What the probes call.
struct Handlers<C> {
    function: Arc<Function>,
    callers: C,
    /// Every process, while the uprobe is being registered. The kernel then asks about each address
    /// space that maps the file, and forks wait meanwhile, so each answer has to be quick.
    users: TryLock<Option<Users>>,
}

impl<C: Callers> Handlers<C> {
    fn is_caller(&self, task: &Task) -> bool {
        self.callers.with(task, |_| ()).is_some()
    }

    /// Whether `task` is certainly no caller, and still runs in `space`. A task joins its target
    /// before it stops being new, and leaves only once it is exiting, so the order of the tests
    /// matters.
    fn is_stranger_in(&self, task: &Task, space: AddressSpace) -> bool {
        !task::is_new(task)
            && !self.is_caller(task)
            && !task::is_exiting(task)
            && AddressSpace::of(task) == space
    }
}

impl<C: Callers> Probed for Handlers<C> {
    /// A missing breakpoint would lose calls silently, while a needless one is removed at its first
    /// hit. So the answer is no only for an address space that is known to hold nothing but
    /// strangers.
    fn wants(&self, space: AddressSpace) -> bool {
        if space.is_only_currents() {
            return self.is_caller(current!());
        }
        let has_only_strangers = self.users.try_with(|users| {
            let mut users = users.iter().flat_map(|users| users.of(space)).peekable();
            users.peek().is_some() && users.all(|task| self.is_stranger_in(task, space))
        });
        has_only_strangers != Some(true)
    }

    fn entered(&self, task: &Task, stack_pointer: usize) -> Verdict {
        let cookie = self.callers.with(task, |caller| {
            if caller.is_counted && caller.stack.is_none() {
                *caller.stack = self.function.new_stack();
            }
            let stack = caller.stack.as_mut()?;
            stack.enter(stack_pointer, || self.callers.counts_now())
        });
        match cookie {
            Some(Some(cookie)) => Verdict::Follow(cookie),
            Some(None) => Verdict::Skip,
            None => Verdict::Stranger,
        }
    }

    fn returned(&self, task: &Task, cookie: u64, how: Return) {
        let now = self.callers.counts_now();
        let detour = self.function.detour_of(&how);
        self.callers.with(task, |caller| {
            if let Some(stack) = caller.stack {
                stack.leave(cookie, &now, detour);
            }
        });
    }
}

impl<C: Callers> OnSyscall for Handlers<C> {
    fn at_syscall(&self, task: &Task) {
        self.callers.with(task, |caller| {
            if let Some(stack) = caller.stack {
                stack.at_syscall(|| self.callers.counts_now());
            }
        });
    }
}

/// The probes on one function. Dropping this removes them, and waits for handlers that are running.
pub(crate) struct FunctionProbes<C: Callers> {
    _uprobe: Uprobe<Handlers<C>>,
    _syscalls: Option<ProbeSet<Handlers<C>>>,
}

impl<C: Callers> FunctionProbes<C> {
    /// Probes the function that starts `offset` bytes into `program`. System calls need watching
    /// only if an event includes the kernel, to tell the function's own time there from the
    /// probes'.
    pub(crate) fn new(
        program: Program,
        offset: u64,
        function: Arc<Function>,
        callers: C,
        watch_syscalls: bool,
    ) -> Result<Self, Refusal> {
        let users = TryLock::new(Some(Users::list()?));
        let handlers = Arc::new(
            Handlers {
                function,
                callers,
                users,
            },
            GFP_KERNEL,
        )?;
        let syscalls = watch_syscalls
            .then(|| tracepoint::probe_syscalls(handlers.clone()))
            .transpose()?;
        let uprobe = Uprobe::new(program, offset, handlers.clone());
        // If a filter is using the list just now, it stays until the probes go.
        drop(handlers.users.try_with(Option::take));
        Ok(Self {
            _uprobe: uprobe.map_err(refused_as(Refusal::CannotProbe))?,
            _syscalls: syscalls,
        })
    }
}

/// Looks up the program or library at `path`, as the current task sees it.
pub(crate) fn find_program(path: &[u8]) -> Result<Program, Refusal> {
    let mut terminated = KVec::from_elem(0, path.len() + 1, GFP_KERNEL)?;
    terminated[..path.len()].copy_from_slice(path);
    let name = CStr::from_bytes_with_nul(&terminated).map_err(|_| Refusal::BadFunction)?;
    Program::find(name).map_err(refused_as(|errno| Refusal::NoProgram(path.into(), errno)))
}
