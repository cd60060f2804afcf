// SPDX-License-Identifier: GPL-2.0

//! pmccount's API for modules in Rust. Include it with `#[path = "..."] mod pmccount;`.
//!
//! `pmccount.h` says what each error means, and docs/kernel-api.md how to build against this.

#![allow(dead_code)]

use core::ptr::NonNull;
use kernel::{
    error::{from_err_ptr, to_result},
    prelude::*,
};

/// The largest number of events in a set.
pub(crate) const MAX_EVENTS: usize = 8;

extern "C" {
    fn pmccount_open(events: *const c_char, flags: c_uint) -> *mut c_void;
    fn pmccount_close(set: *mut c_void);
    fn pmccount_size(set: *const c_void) -> c_uint;
    fn pmccount_read_cpu_outlined(set: *const c_void, counts: *mut u64) -> c_int;
    fn pmccount_read_task_outlined(set: *const c_void, counts: *mut u64) -> c_int;
}

/// One count for each event of a set, in the order of its list.
#[derive(Clone, Copy)]
pub(crate) struct Counts {
    values: [u64; MAX_EVENTS],
    size: usize,
}

impl core::ops::Deref for Counts {
    type Target = [u64];

    fn deref(&self) -> &[u64] {
        &self.values[..self.size]
    }
}

/// Events that are counted on every CPU for as long as this lives. Dropping it can sleep.
///
/// # Invariants
///
/// `raw` is an open set of `size` events.
pub(crate) struct Set {
    raw: NonNull<c_void>,
    size: usize,
}

// SAFETY: Any thread may close a set.
unsafe impl Send for Set {}
// SAFETY: Any number of CPUs may read a set at once.
unsafe impl Sync for Set {}

impl Set {
    /// Opens a set for [`Self::read_cpu`] alone. This can sleep.
    pub(crate) fn for_cpus(events: &CStr) -> Result<Self> {
        Self::open(events, 0)
    }

    /// Opens a set for every kind of read, which makes pmccount track every thread. This can sleep.
    pub(crate) fn for_tasks(events: &CStr) -> Result<Self> {
        Self::open(events, 1)
    }

    fn open(events: &CStr, flags: c_uint) -> Result<Self> {
        // SAFETY: `events` is a C string that is valid during the call.
        let raw = from_err_ptr(unsafe { pmccount_open(events.as_char_ptr(), flags) })?;
        Ok(Self {
            raw: NonNull::new(raw).ok_or(EINVAL)?,
            // SAFETY: `pmccount_open` has just returned `raw`, and it is neither an error nor null.
            size: unsafe { pmccount_size(raw) } as usize,
        })
    }

    /// # Safety
    ///
    /// `function` must be one of the two `pmccount_read_*_outlined` functions.
    unsafe fn read(
        &self,
        function: unsafe extern "C" fn(*const c_void, *mut u64) -> c_int,
    ) -> Result<Counts> {
        let (mut values, size) = ([0; MAX_EVENTS], self.size);
        // SAFETY: `self` keeps the set open, and either read function writes at most `MAX_EVENTS`
        // counts.
        to_result(unsafe { function(self.raw.as_ptr(), values.as_mut_ptr()) })?;
        Ok(Counts { values, size })
    }

    /// This CPU's counts, from an arbitrary start. It works in any context.
    pub(crate) fn read_cpu(&self) -> Result<Counts> {
        // SAFETY: The argument is one of the two read functions.
        unsafe { self.read(pmccount_read_cpu_outlined) }
    }

    /// The current task's counts, from an arbitrary start. It works in any context.
    pub(crate) fn read_task(&self) -> Result<Counts> {
        // SAFETY: The argument is one of the two read functions.
        unsafe { self.read(pmccount_read_task_outlined) }
    }

    /// Runs `region`, and counts what this task does in it, across preemption and migration.
    pub(crate) fn measure<R>(&self, region: impl FnOnce() -> R) -> Result<(R, Counts)> {
        let before = self.read_task()?;
        let result = region();
        let mut counts = self.read_task()?;
        for (count, before) in counts.values.iter_mut().zip(before.values) {
            *count = count.wrapping_sub(before);
        }
        Ok((result, counts))
    }
}

impl Drop for Set {
    fn drop(&mut self) {
        // SAFETY: `pmccount_open` returned this set, and only this `drop` closes it. Every read
        // borrows `self`, so none is in progress.
        unsafe { pmccount_close(self.raw.as_ptr()) };
    }
}
