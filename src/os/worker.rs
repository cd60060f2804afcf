// SPDX-License-Identifier: GPL-2.0

//! Work for the kernel's workqueues: delayed work that stops for good when its owner is dropped, and
//! work that the caller waits for.
//!
//! The `kernel` crate's work items keep their data alive, but not the module's code: one that is
//! still queued at `rmmod` would run freed text. A [`Worker`] owns the item and cancels it on drop.
//! Any number of [`Trigger`]s can schedule it, and do nothing once the worker has gone.

use core::mem::MaybeUninit;
use kernel::{
    bindings,
    prelude::*,
    sync::Arc,
    time::{msecs_to_jiffies, Jiffies},
    workqueue::{impl_has_delayed_work, DelayedWork, Queue, WorkItem},
};

/// The work that a [`Worker`] does.
pub(crate) trait Job: Send + Sync + 'static {
    /// Runs on a workqueue each time that the item is scheduled. It may sleep, but it must
    /// not drop its own [`Worker`], which would wait for it.
    fn run(&self);

    /// Asked after each run: whether to run again after the worker's delay.
    fn repeats(&self) -> bool {
        false
    }
}

/// The work item that a [`Worker`] and its [`Trigger`]s share.
#[pin_data]
pub(crate) struct Item {
    #[pin]
    work: DelayedWork<Self>,
    delay: Jiffies,
    queue: &'static Queue,
    job: Arc<dyn Job>,
}

impl_has_delayed_work! {
    impl HasDelayedWork<Self> for Item { self.work }
}

impl WorkItem for Item {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        this.job.run();
        if this.job.repeats() {
            Trigger(this).schedule();
        }
    }
}

/// A handle that schedules a [`Worker`]'s job.
#[derive(Clone)]
pub(crate) struct Trigger(Arc<Item>);

impl Trigger {
    /// Makes sure that a run of the job starts after this call. An interrupt handler can use it.
    /// The kernel keeps both the delay's timer and the work off `nohz_full` CPUs.
    pub(crate) fn schedule(&self) {
        // This fails only if a run is pending already, or the worker has been dropped.
        let _ = self.0.queue.enqueue_delayed(self.0.clone(), self.0.delay);
    }
}

/// The owner of a work item. Dropping it cancels a pending run and waits for one in progress.
pub(crate) struct Worker(Trigger);

impl Worker {
    /// Makes a worker that runs `job` `delay_ms` after it is scheduled, so that one run serves many
    /// requests. `work` comes from `new_delayed_work!`, which gives each worker its own lock class.
    pub(crate) fn new(
        work: impl PinInit<DelayedWork<Item>>,
        delay_ms: u32,
        job: Arc<dyn Job>,
    ) -> Result<Self> {
        Self::on(super::release::system_dfl(), work, delay_ms, job)
    }

    /// Like [`Self::new`], for a job that must wake no CPU. Once its delay has passed, it waits for
    /// a CPU that is busy anyway, and runs there.
    #[cfg(CONFIG_X86)]
    pub(crate) fn deferrable(
        work: impl PinInit<DelayedWork<Item>>,
        delay_ms: u32,
        job: Arc<dyn Job>,
    ) -> Result<Self> {
        // This queue is per-CPU, so the job runs where the timer has expired.
        let this = Self::on(kernel::workqueue::system_freezable(), work, delay_ms, job)?;
        let work = (&raw const this.0 .0.work).cast_mut().cast();
        // SAFETY: `DelayedWork` is a transparent wrapper of an initialised `delayed_work`. Nothing
        // has scheduled it yet, so nothing else uses its timer.
        unsafe { super::bindings::pmccount_make_deferrable(work) };
        Ok(this)
    }

    fn on(
        queue: &'static Queue,
        work: impl PinInit<DelayedWork<Item>>,
        delay_ms: u32,
        job: Arc<dyn Job>,
    ) -> Result<Self> {
        let delay = msecs_to_jiffies(delay_ms);
        let item = pin_init!(Item { work <- work, delay, queue, job });
        Ok(Self(Trigger(Arc::pin_init(item, GFP_KERNEL)?)))
    }

    /// The handle that schedules the job. Its clones may outlive the worker.
    pub(crate) fn trigger(&self) -> &Trigger {
        &self.0
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let Self(Trigger(item)) = self;
        let work = (&raw const item.work).cast_mut().cast();
        // SAFETY: `DelayedWork` is a transparent wrapper of an initialised `delayed_work`, which
        // `item` keeps alive.
        let was_pending = unsafe { bindings::disable_delayed_work_sync(work) };
        if was_pending {
            // SAFETY: `enqueue_delayed` gave the workqueue one reference to the item, made by
            // `Arc::into_raw`. The run that would have consumed it has just been cancelled.
            drop(unsafe { Arc::from_raw(Arc::as_ptr(item)) });
        }
    }
}

/// Runs `action` in a kernel thread, and waits for its result.
///
/// That thread has the kernel's credentials and an ordinary priority, and is in no user's cgroup. So
/// the caller has no say in how long `action` holds a lock.
pub(crate) fn delegate<R: Send, F: FnOnce() -> R + Send>(action: F) -> R {
    /// # Safety
    ///
    /// `call` points to a pair that nothing else uses.
    unsafe extern "C" fn enter<R, F: FnOnce() -> R>(call: *mut c_void) {
        // SAFETY: The caller passes the only pointer to the pair.
        let (action, result) = unsafe { &mut *call.cast::<(Option<F>, MaybeUninit<R>)>() };
        if let Some(action) = action.take() {
            result.write(action());
        }
    }

    let mut call = (Some(action), MaybeUninit::<R>::uninit());
    // SAFETY: The shim has `enter` called exactly once, which writes the result, and waits for that
    // before it returns. `F` and `R` are `Send`.
    unsafe {
        super::bindings::pmccount_run_in_worker(Some(enter::<R, F>), (&raw mut call).cast());
        call.1.assume_init()
    }
}
