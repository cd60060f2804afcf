// SPDX-License-Identifier: GPL-2.0

//! A delayed work that repeats on a housekeeping CPU.

use super::bindings;
use core::cell::UnsafeCell;
use kernel::{alloc::AllocError, prelude::*, types::Opaque};

/// The callback of a [`Poller`].
pub(crate) trait Poll: Send + 'static {
    /// The time from the end of one call to the next.
    const INTERVAL_MS: u32;

    /// Runs on the unbound workqueue, and tells whether the poller is to go on.
    fn poll(&mut self) -> bool;
}

#[repr(C)]
struct Item<T> {
    work: Opaque<bindings::delayed_work>,
    job: UnsafeCell<T>,
}

/// Calls a [`Poll`] at intervals. The kernel keeps both the timer and the work off `nohz_full` CPUs,
/// whichever CPU starts it. Dropping it cancels the work and waits for it, which can sleep.
///
/// # Invariants
///
/// The item's `work` is initialised, with [`Self::run`] as its function. Only `run` uses the job.
pub(crate) struct Poller<T: Poll>(Pin<KBox<Item<T>>>);

// SAFETY: Any thread may queue or cancel a delayed work, and the job is `Send`.
unsafe impl<T: Poll> Send for Poller<T> {}

impl<T: Poll> Poller<T> {
    /// Makes a poller that has not started.
    pub(crate) fn new(job: T) -> Result<Self, AllocError> {
        let (work, job) = (Opaque::zeroed(), UnsafeCell::new(job));
        let item = KBox::pin(Item { work, job }, GFP_KERNEL)?;
        // SAFETY: The work is pinned, and nothing else refers to it yet.
        unsafe { bindings::pmccount_delayed_work_init(item.work.get(), Some(Self::run)) };
        Ok(Self(item))
    }

    /// Makes sure of another call, within one interval. An interrupt handler can use this.
    pub(crate) fn start(&self) {
        let work = core::ptr::from_ref(&*self.0).cast_mut().cast();
        // SAFETY: The item starts with an initialised work. It is pinned, and `drop` cancels the
        // work before the item is freed.
        unsafe { bindings::pmccount_delayed_work_queue(work, T::INTERVAL_MS) };
    }

    /// # Safety
    ///
    /// The workqueue is the caller, and `work` is at the start of a live `Item<T>`.
    unsafe extern "C" fn run(work: *mut bindings::work_struct) {
        // SAFETY: The item is live. A workqueue never runs one work item twice at once, and nothing
        // else uses the job, so this reference is unique.
        let job = unsafe { &mut *(*work.cast::<Item<T>>()).job.get() };
        if job.poll() {
            // SAFETY: A `delayed_work` starts with its `work_struct`. If `drop` is waiting for this
            // call, it has disabled the work, and queueing does nothing.
            unsafe { bindings::pmccount_delayed_work_queue(work.cast(), T::INTERVAL_MS) };
        }
    }
}

impl<T: Poll> Drop for Poller<T> {
    fn drop(&mut self) {
        // SAFETY: `new` initialised the work, and the item is not freed until this returns.
        unsafe { bindings::disable_delayed_work_sync(self.0.work.get()) };
    }
}
