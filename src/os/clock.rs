// SPDX-License-Identifier: GPL-2.0

//! The time, and a tick on each CPU.

use super::{
    bindings,
    cpu::{self, Local},
};
use kernel::{
    cpu::CpuId,
    impl_has_hr_timer,
    prelude::*,
    sync::{Arc, ArcBorrow},
    time::{
        hrtimer::{
            ArcHrTimerHandle, HrTimer, HrTimerCallback, HrTimerCallbackContext, HrTimerPointer,
            HrTimerRestart, RelativePinnedHardMode,
        },
        Delta, Monotonic,
    },
};

/// The scheduler's clock, which ftrace uses too, in nanoseconds. It can be read anywhere, in an NMI too.
#[inline(always)]
pub(crate) fn now(_: &Local) -> u64 {
    // SAFETY: The call has no requirements.
    unsafe { bindings::sched_clock() }
}

/// Something to be done regularly, in a hard interrupt.
pub(crate) trait Tick: Send + Sync + 'static {
    /// The time from one call to the next.
    const INTERVAL: Delta;

    /// Does it.
    fn tick(&self, local: &Local);
}

#[pin_data]
struct Timer<T: Tick> {
    #[pin]
    timer: HrTimer<Self>,
    owner: Arc<T>,
}

impl_has_hr_timer! {
    impl{T: Tick} HasHrTimer<Self> for Timer<T> {
        mode: RelativePinnedHardMode<Monotonic>, field: self.timer
    }
}

impl<T: Tick> HrTimerCallback for Timer<T> {
    type Pointer<'a> = Arc<Self>;

    fn run(
        this: ArcBorrow<'_, Self>,
        mut timer: HrTimerCallbackContext<'_, Self>,
    ) -> HrTimerRestart {
        // SAFETY: A hard timer's callback runs with interrupts off.
        this.owner.tick(&unsafe { Local::here() });
        timer.forward_now(T::INTERVAL);
        HrTimerRestart::Restart
    }
}

/// A tick on one CPU. Dropping it waits for a call in progress.
pub(crate) struct Ticker<T: Tick> {
    _running: Option<ArcHrTimerHandle<Timer<T>>>,
}

impl<T: Tick> Ticker<T> {
    /// Starts calling `owner` on `cpu`, which is online.
    pub(crate) fn start(cpu: CpuId, owner: Arc<T>) -> Result<Self> {
        let timer = Arc::pin_init(
            pin_init!(Timer { timer <- HrTimer::new(), owner }),
            GFP_KERNEL,
        )?;
        Ok(Self {
            _running: cpu::run_on(cpu, |_| timer.start(T::INTERVAL)),
        })
    }
}
