// SPDX-License-Identifier: GPL-2.0

//! Work that a CPU does in a hard interrupt, as soon as it turns interrupts on again.

use super::{bindings, cpu::Local};
use kernel::{alloc::AllocError, prelude::*, types::Opaque};

/// The callback of an [`IrqWork`].
pub(crate) trait IrqJob: Send + Sync + 'static {
    /// Runs in a hard interrupt on the CPU that queued the work.
    fn run(&self, local: &Local);
}

#[repr(C)]
struct Item<T> {
    work: Opaque<bindings::irq_work>,
    job: T,
}

/// A hard `irq_work` with its job. Dropping it waits until the work is neither queued nor running.
///
/// # Invariants
///
/// The item's `work` is initialised, with [`Self::run`] as its function.
pub(crate) struct IrqWork<T: IrqJob>(Pin<KBox<Item<T>>>);

// SAFETY: Any thread may wait for an `irq_work`, and the job is `Send`.
unsafe impl<T: IrqJob> Send for IrqWork<T> {}
// SAFETY: `irq_work_queue` claims the work atomically, and the job is `Sync`.
unsafe impl<T: IrqJob> Sync for IrqWork<T> {}

impl<T: IrqJob> IrqWork<T> {
    /// Makes the work, without queueing it.
    pub(crate) fn new(job: T) -> Result<Self, AllocError> {
        let work = Opaque::zeroed();
        let item = KBox::pin(Item { work, job }, GFP_KERNEL)?;
        // SAFETY: The work is allocated, and nothing else refers to it yet.
        unsafe { bindings::pmccount_irq_work_init(item.work.get(), Some(Self::run)) };
        Ok(Self(item))
    }

    /// The job that the work runs.
    pub(crate) fn job(&self) -> &T {
        &self.0.job
    }

    /// Queues the work on this CPU, unless it is queued already. This takes no lock, so the
    /// scheduler's tracepoints can call it.
    pub(crate) fn queue(&self, _: &Local) {
        let work = core::ptr::from_ref(&*self.0).cast_mut().cast();
        // SAFETY: The item starts with an initialised work. It is pinned, and `drop` waits for the
        // work before the item is freed.
        unsafe { bindings::irq_work_queue(work) };
    }

    /// # Safety
    ///
    /// `work` is the first field of a live `Item<T>`, and interrupts are off.
    unsafe extern "C" fn run(work: *mut bindings::irq_work) {
        // SAFETY: The caller passes the start of a live item, and has interrupts off.
        unsafe { (*work.cast::<Item<T>>()).job.run(&Local::here()) };
    }
}

impl<T: IrqJob> Drop for IrqWork<T> {
    fn drop(&mut self) {
        // SAFETY: `new` initialised the work, and the item is not freed until this returns.
        unsafe { bindings::irq_work_sync(self.0.work.get()) };
    }
}
