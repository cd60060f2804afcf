// SPDX-License-Identifier: GPL-2.0

//! The scheduler's clock, and a periodic timer for one CPU.

use super::{bindings, cpu::Local};
use kernel::{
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

/// The scheduler's clock in nanoseconds, which ftrace also uses. Any context can read it, even an
/// NMI.
#[inline(always)]
pub(crate) fn now(_: &Local) -> u64 {
    // SAFETY: `sched_clock` takes no arguments, and may be called in any context.
    unsafe { bindings::sched_clock() }
}

/// The callback of a [`Ticker`].
pub(crate) trait Tick: Send + Sync + 'static {
    /// The time from one call to the next.
    const INTERVAL: Delta;

    /// Runs in the timer's hard interrupt, and tells whether the timer is to go on.
    fn tick(&self, local: &Local) -> bool;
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
        if !this.owner.tick(&unsafe { Local::here() }) {
            return HrTimerRestart::NoRestart;
        }
        timer.forward_now(T::INTERVAL);
        HrTimerRestart::Restart
    }
}

/// A periodic timer that is pinned to the CPU which starts it. Dropping it cancels the timer, and
/// waits for a callback that is running.
pub(crate) struct Ticker<T: Tick> {
    timer: Arc<Timer<T>>,
    started: Option<ArcHrTimerHandle<Timer<T>>>,
}

impl<T: Tick> Ticker<T> {
    /// Makes a stopped timer that will call `owner`.
    pub(crate) fn new(owner: Arc<T>) -> Result<Self> {
        let timer = pin_init!(Timer { timer <- HrTimer::new(), owner });
        Ok(Self {
            timer: Arc::pin_init(timer, GFP_KERNEL)?,
            started: None,
        })
    }

    /// Starts the timer on this CPU. Like [`Self::stop`], it is not for [`Tick::tick`] to call.
    pub(crate) fn start(&mut self, _: &Local) {
        self.stop();
        self.started = Some(self.timer.clone().start(T::INTERVAL));
    }

    /// Cancels the timer. This waits for a running callback, so [`Tick::tick`] must not call it.
    pub(crate) fn stop(&mut self) {
        self.started = None;
    }
}
