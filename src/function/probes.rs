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
        tracepoint::{OnSyscall, SyscallProbes},
        uprobe::{AddressSpace, Probed, Program, Return, Uprobe, Verdict},
    },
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
}

impl<C: Callers> Probed for Handlers<C> {
    fn wants(&self, space: AddressSpace) -> bool {
        // A breakpoint in a process that is not counted is harmless, and goes at its first hit.
        let is_caller = |task: &Task| self.callers.with(task, |_| ()).is_some();
        space.any_user(is_caller).unwrap_or(true)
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
    _syscalls: Option<SyscallProbes<Handlers<C>>>,
}

impl<C: Callers> FunctionProbes<C> {
    /// Probes the function that starts `offset` bytes into `program`. System calls need watching only
    /// if an event includes the kernel, to tell the function's own time there from the probes'.
    pub(crate) fn new(
        program: Program,
        offset: u64,
        function: Arc<Function>,
        callers: C,
        watch_syscalls: bool,
    ) -> Result<Self, Refusal> {
        let handlers = Arc::new(Handlers { function, callers }, GFP_KERNEL)?;
        let syscalls = watch_syscalls.then(|| SyscallProbes::new(handlers.clone()));
        Ok(Self {
            _syscalls: syscalls.transpose()?,
            _uprobe: Uprobe::new(program, offset, handlers)
                .map_err(refused_as(Refusal::CannotProbe))?,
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
