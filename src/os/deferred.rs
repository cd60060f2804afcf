// SPDX-License-Identifier: GPL-2.0

//! Work that is done later, where it can sleep, and that can be waited for.

use kernel::{
    bindings,
    prelude::*,
    sync::Arc,
    time::msecs_to_jiffies,
    workqueue::{impl_has_delayed_work, DelayedWork, WorkItem},
};

/// A piece of work.
pub(crate) trait Job: Send + Sync + 'static {
    /// How long to wait after a request, so that one run serves many.
    const DELAY_MS: u32;

    /// Does it.
    fn run(&self);
}

/// A [`Job`] that can be asked to run. Its owner calls [`Self::finish`] before the module goes.
#[pin_data]
pub(crate) struct Deferred<T: Job> {
    #[pin]
    work: DelayedWork<Self>,
    #[pin]
    job: T,
}

impl_has_delayed_work! {
    impl{T: Job} HasDelayedWork<Self> for Deferred<T> { self.work }
}

impl<T: Job> WorkItem for Deferred<T> {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        this.job.run();
    }
}

impl<T: Job> Deferred<T> {
    /// Wraps a job. `work` comes from `new_delayed_work!`, so that each kind has its own lock class.
    pub(crate) fn new(
        work: impl PinInit<DelayedWork<Self>>,
        job: impl PinInit<T>,
    ) -> Result<Arc<Self>> {
        Arc::pin_init(pin_init!(Self { work <- work, job <- job }), GFP_KERNEL)
    }

    /// Asks for a run that starts after this call.
    pub(crate) fn request(self: &Arc<Self>) {
        // The only failure is that a run is already waiting to start.
        let _ = super::release::system_dfl()
            .enqueue_delayed(self.clone(), msecs_to_jiffies(T::DELAY_MS));
    }

    /// Does any run that was asked for now, and waits for it.
    pub(crate) fn finish(&self) {
        // SAFETY: `DelayedWork` is a transparent wrapper of an initialised `delayed_work`.
        unsafe { bindings::flush_delayed_work((&raw const self.work).cast_mut().cast()) };
    }
}

impl<T: Job> core::ops::Deref for Deferred<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.job
    }
}
