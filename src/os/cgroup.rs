// SPDX-License-Identifier: GPL-2.0

//! The cgroup v2 hierarchy: listing it, and probes on its changes.
//!
//! A cgroup is known by its ID, which is never reused, so nothing here keeps one in memory. A kernel
//! without cgroups looks like one in which nothing ever changes.

#![cfg_attr(not(CONFIG_CGROUPS), allow(dead_code, unused_mut))]

use super::{
    bindings::{self, cgroup},
    probe::{ProbeError, ProbeSet, Receives},
};
use core::ptr;
use kernel::{
    prelude::*,
    sync::{rcu, Arc},
    task::Task,
};

/// A cgroup's ID. It is greater than its parent's.
pub(crate) type CgroupId = u64;

/// The ID of the root cgroup. Its low half is 1.
pub(crate) fn root() -> CgroupId {
    // SAFETY: The shim only reads a field of a static cgroup, which was set at boot.
    unsafe { bindings::pmccount_root_cgroup_id() }
}

/// A cgroup other than the root, which the caller keeps in memory for `'a`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Cgroup<'a>(*mut cgroup, core::marker::PhantomData<&'a ()>);

impl Receives<*mut cgroup> for Cgroup<'_> {}

/// What is so of a cgroup at one moment.
pub(crate) struct Description<'a> {
    pub(crate) id: CgroupId,
    pub(crate) parent: CgroupId,
    pub(crate) name: &'a [u8],
    /// Its directory has gone, but the kernel has yet to free it.
    pub(crate) is_removed: bool,
}

impl Cgroup<'_> {
    fn facts(self) -> bindings::pmccount_cgroup {
        let mut facts = core::mem::MaybeUninit::zeroed();
        // SAFETY: The cgroup is in memory, and the shim only reads it. Zero is valid for any field.
        unsafe {
            bindings::pmccount_describe_cgroup(self.0, facts.as_mut_ptr());
            facts.assume_init()
        }
    }

    /// The ID, if this is a cgroup v2.
    fn id(self) -> Option<CgroupId> {
        let facts = self.facts();
        facts.is_v2.then_some(facts.id)
    }

    /// Passes the cgroup's present description to `read`, which must not sleep.
    pub(crate) fn describe<R>(self, read: impl FnOnce(Description<'_>) -> R) -> R {
        let _rcu = rcu::read_lock();
        let facts = self.facts();
        // SAFETY: A cgroup's name is a C string, which is freed no sooner than a grace period after
        // the shim has read its address.
        let name = unsafe { CStr::from_char_ptr(facts.name) }.to_bytes();
        read(Description {
            id: facts.id,
            parent: facts.parent,
            name,
            is_removed: !facts.is_online,
        })
    }
}

/// The cgroup that `task` is in.
pub(crate) fn of_task(task: &Task) -> CgroupId {
    // SAFETY: The reference keeps the task alive, and the shim reads its cgroup under RCU.
    unsafe { bindings::pmccount_task_cgroup_id(task.as_ptr().cast()) }
}

/// Passes `visit` every cgroup but the root, parents first. `visit` may sleep. A cgroup that is made
/// or freed meanwhile may or may not be visited.
pub(crate) fn for_each(mut visit: impl FnMut(Cgroup<'_>)) {
    let mut held = ptr::null_mut();
    loop {
        // SAFETY: `held` is null, or the result of the last call, whose reference this one drops.
        held = unsafe { bindings::pmccount_next_cgroup(held) };
        if held.is_null() {
            return;
        }
        visit(Cgroup(held, core::marker::PhantomData));
        kernel::task::might_sleep();
    }
}

/// The handlers of changes to the hierarchy. They run one at a time, and with interrupts off except
/// under `PREEMPT_RT`. The kernel holds a lock that it also takes in interrupts, so they may take
/// only such locks themselves.
pub(crate) trait OnCgroup: Send + Sync + 'static {
    /// A cgroup has been made, and no task is in it yet.
    fn made(&self, cgroup: Cgroup<'_>);

    /// A cgroup's directory has been removed.
    fn removed(&self, id: CgroupId);

    /// No task refers to a removed cgroup any more, and its children have been freed.
    fn freed(&self, id: CgroupId);

    /// `task`, or all the threads of its process, have been moved to a cgroup. A thread that had begun
    /// to exit has stayed where it was.
    fn moved(&self, task: &Task, is_whole_process: bool);
}

/// Calls `data` at each change to the hierarchy, until the result is dropped.
pub(crate) fn probe_cgroups<T: OnCgroup>(data: Arc<T>) -> Result<ProbeSet<T>, ProbeError> {
    let mut probes = ProbeSet::new(data);
    // The later steps of a cgroup's life come first, so that none is missed once one has been seen.
    #[cfg(CONFIG_CGROUPS)]
    for callback in [
        super::probe::callback!(__traceiter_cgroup_release(_, _), release::<T>),
        super::probe::callback!(__traceiter_cgroup_rmdir(_, _), rmdir::<T>),
        super::probe::callback!(__traceiter_cgroup_attach_task(_, _, _, _), attach::<T>),
        super::probe::callback!(__traceiter_cgroup_mkdir(_, _), mkdir::<T>),
    ] {
        // SAFETY: The callers of these tracepoints keep the cgroup and the task in memory.
        unsafe { probes.add(callback, |data| data) }?;
    }
    Ok(probes)
}

extern "C" fn mkdir<T: OnCgroup>(data: &T, cgroup: Cgroup<'_>, _path: *const c_char) {
    if cgroup.id().is_some() {
        data.made(cgroup);
    }
}

extern "C" fn rmdir<T: OnCgroup>(data: &T, cgroup: Cgroup<'_>, _path: *const c_char) {
    if let Some(id) = cgroup.id() {
        data.removed(id);
    }
}

extern "C" fn release<T: OnCgroup>(data: &T, cgroup: Cgroup<'_>, _path: *const c_char) {
    if let Some(id) = cgroup.id() {
        data.freed(id);
    }
}

extern "C" fn attach<T: OnCgroup>(
    data: &T,
    destination: Cgroup<'_>,
    _path: *const c_char,
    task: &Task,
    is_whole_process: bool,
) {
    if destination.id().is_some() {
        data.moved(task, is_whole_process);
    }
}
