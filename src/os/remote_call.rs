// SPDX-License-Identifier: GPL-2.0

//! An IPI that its sender does not wait for, so that it can be sent with interrupts off.

use super::{
    bindings,
    cpu::{self, Local, PerCpu},
    irq_work::IrqJob,
};
use kernel::{alloc::AllocError, cpu::CpuId, prelude::*, sync::Arc, types::Opaque};

/// Runs a job on any CPU that is asked to. Dropping it waits for the runs that have been asked for.
///
/// # Invariants
///
/// Each call is initialised with [`Self::run`] and a pointer to the job. The vector never moves them.
pub(crate) struct RemoteCall<T: IrqJob> {
    calls: PerCpu<Opaque<bindings::__call_single_data>>,
    _job: Arc<T>,
}

// SAFETY: Any thread may wait for the calls, and the job is `Send`.
unsafe impl<T: IrqJob> Send for RemoteCall<T> {}

impl<T: IrqJob> RemoteCall<T> {
    /// Makes the calls of `job`, without asking for any.
    pub(crate) fn new(job: Arc<T>) -> Result<Self, AllocError> {
        let calls = PerCpu::new(Opaque::zeroed)?;
        for (_, call) in calls.iter() {
            let data = Arc::as_ptr(&job).cast_mut().cast();
            // SAFETY: The call is allocated, and nothing else refers to it yet.
            unsafe { bindings::pmccount_call_init(call.get(), Some(Self::run), data) };
        }
        Ok(Self { calls, _job: job })
    }

    /// Makes sure that a run of the job starts on `cpu` after this call. Returns false if that CPU is
    /// offline. On the caller's own CPU, the job runs before this returns.
    pub(crate) fn ask(&mut self, cpu: CpuId) -> bool {
        let (number, call) = (cpu.as_u32() as c_int, self.calls.of(cpu).get());
        // SAFETY: `new` initialised the call, and `drop` waits for it. `&mut self` excludes other
        // senders, as the kernel requires. It refuses with `EBUSY` a call that has yet to start.
        let status = unsafe { bindings::smp_call_function_single_async(number, call) };
        status == 0 || status == EBUSY.to_errno()
    }

    /// # Safety
    ///
    /// `job` points to a live `T`, and interrupts are off.
    unsafe extern "C" fn run(job: *mut c_void) {
        // SAFETY: The caller passes a live job, and has interrupts off.
        unsafe { (*job.cast::<T>()).run(&Local::here()) };
    }
}

impl<T: IrqJob> Drop for RemoteCall<T> {
    fn drop(&mut self) {
        // Within one IPI, a CPU serves the calls that are waited for before the others. So only a
        // second round shows that those others have finished.
        for _ in 0..2 {
            cpu::run_on_each(|_| ());
        }
    }
}
