// SPDX-License-Identifier: GPL-2.0

//! Address spaces, and the processes that run in them. A uprobe's breakpoint belongs to an address
//! space.

use super::{bindings, task_list};
use kernel::{alloc::AllocError, prelude::*, sync::aref::ARef, task::Task};

/// The address of an `mm_struct`. It is only compared, never followed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct AddressSpace(usize);

impl AddressSpace {
    pub(super) fn from_pointer(mm: *mut bindings::mm_struct) -> Self {
        Self(mm as usize)
    }

    /// The address space of `task`. For a kernel thread, or one that has nearly exited, it is null.
    pub(crate) fn of(task: &Task) -> Self {
        // SAFETY: The reference keeps the task alive, and the volatile read is a `READ_ONCE`.
        Self(unsafe { (&raw const (*task.as_ptr()).mm).read_volatile() } as usize)
    }

    /// Whether this is the current task's address space, and no other process runs in it. Two do
    /// after a `vfork`. A passing reference, such as a reader's in `/proc`, also makes this false.
    pub(crate) fn is_only_currents(self) -> bool {
        // SAFETY: The current task has an address space, since it equals this one, which is not
        // null.
        self.0 != 0 && Self::of(current!()) == self && !unsafe { bindings::pmccount_shares_mm() }
    }
}

/// One thread of each process that existed at some moment, sorted by its address space at that
/// moment.
pub(crate) struct ByAddressSpace(KVVec<(AddressSpace, ARef<Task>)>);

impl ByAddressSpace {
    /// Lists the processes. It sleeps.
    pub(crate) fn list() -> Result<Self, AllocError> {
        let tasks = task_list::one_of_each_process()?;
        let mut users = KVVec::with_capacity(tasks.len(), GFP_KERNEL)?;
        for task in tasks {
            users.push((AddressSpace::of(&task), task), GFP_KERNEL)?;
        }
        users.sort_unstable_by_key(|&(space, _)| space);
        Ok(Self(users))
    }

    /// The threads that were running in `space`.
    pub(crate) fn of(&self, space: AddressSpace) -> impl Iterator<Item = &Task> {
        let first = self.0.partition_point(|user| user.0 < space);
        self.0[first..]
            .iter()
            .take_while(move |user| user.0 == space)
            .map(|user| &*user.1)
    }
}
