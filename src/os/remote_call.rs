// SPDX-License-Identifier: GPL-2.0

//! Running a job on another CPU without waiting for it, so that the sender can have interrupts off.

use super::{bindings, cpu::PerCpu, rounds};
use kernel::{alloc::AllocError, cpu::CpuId, prelude::*, sync::Arc, types::Opaque};

/// What a [`RemoteCall`] runs.
pub(crate) trait RemoteJob: Send + Sync + 'static {
    /// Runs in an `irq_work` on the CPU that was asked. It may take an `IrqLock`.
    fn run(&self);
}

/// Runs a job on any CPU that is asked to. Dropping it waits for the runs that have been asked for.
///
/// # Invariants
///
/// Each call is initialised with [`Self::run`] and a pointer to the job. The vector never moves them.
pub(crate) struct RemoteCall<T: RemoteJob> {
    calls: PerCpu<Opaque<bindings::pmccount_remote_call>>,
    _job: Arc<T>,
}

// SAFETY: Any thread may wait for the calls, and the job is `Send`.
unsafe impl<T: RemoteJob> Send for RemoteCall<T> {}
// SAFETY: `ask`, the only method that takes `&self`, makes its callers exclude each other.
unsafe impl<T: RemoteJob> Sync for RemoteCall<T> {}

impl<T: RemoteJob> RemoteCall<T> {
    /// Makes the calls of `job`, without asking for any.
    pub(crate) fn new(job: Arc<T>) -> Result<Self, AllocError> {
        let calls = PerCpu::new(Opaque::zeroed)?;
        for (_, call) in calls.iter() {
            let data = Arc::as_ptr(&job).cast_mut().cast();
            // SAFETY: The call is allocated, and nothing else refers to it yet.
            unsafe { bindings::pmccount_remote_call_init(call.get(), Some(Self::run), data) };
        }
        Ok(Self { calls, _job: job })
    }

    /// Makes sure that a run of the job starts on `cpu` after this call. Returns false if that CPU is
    /// offline.
    pub(crate) fn ask(&self, cpu: CpuId) -> bool {
        // SAFETY: `new` initialised the call, and `drop` waits for it. The shim sends it under the
        // call's own lock.
        unsafe { bindings::pmccount_remote_call_ask(self.calls.of(cpu).get(), cpu.as_u32()) }
    }

    /// # Safety
    ///
    /// `job` points to a live `T`.
    unsafe extern "C" fn run(job: *mut c_void) {
        // SAFETY: The caller passes a live job.
        unsafe { (*job.cast::<T>()).run() };
    }
}

impl<T: RemoteJob> Drop for RemoteCall<T> {
    fn drop(&mut self) {
        // Within one IPI, a CPU serves the calls that are waited for before the others. So only a
        // second round shows that those others have queued their `irq_work`.
        for _ in 0..2 {
            rounds::run_on_each(&|_| ());
        }
        for (_, call) in self.calls.iter() {
            // SAFETY: `new` initialised the call, which is not freed until this returns.
            unsafe { bindings::irq_work_sync(&raw mut (*call.get()).work) };
        }
    }
}
