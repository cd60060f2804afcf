// SPDX-License-Identifier: GPL-2.0

//! Counters that perf holds for the kernel.

use super::{bindings, cpu::Local};
use crate::{
    abi::event::{Event, Kind},
    pmu::carry::{Carried, Reading},
};
use core::{
    mem::{ManuallyDrop, MaybeUninit},
    ptr::{self, NonNull},
    sync::atomic::{
        AtomicPtr,
        Ordering::{AcqRel, Relaxed},
    },
};
use kernel::{alloc::AllocError, cpu::CpuId, error::from_err_ptr, prelude::*, types::Opaque};

/// A pinned event on one CPU. Dropping it can sleep.
///
/// # Invariants
///
/// The pointer is a kernel counter that this value owns.
pub(crate) struct Counter(NonNull<bindings::perf_event>);

// SAFETY: Any thread may release a kernel counter.
unsafe impl Send for Counter {}

impl Counter {
    /// Starts counting `event` on `cpu`. If no counter is free this succeeds all the same, and
    /// the event is not [`View::is_active`].
    pub(crate) fn start(cpu: CpuId, event: Event) -> Result<Self> {
        Self::create(cpu, event, true)
    }

    /// Asks whether perf could count cycles on `cpu`, without touching a register.
    pub(crate) fn trial(cpu: CpuId) -> Result {
        Self::create(cpu, Event::CYCLES, false).map(drop)
    }

    fn create(cpu: CpuId, event: Event, enabled: bool) -> Result<Self> {
        // SAFETY: The structure is integers only.
        let mut attr: bindings::perf_event_attr = unsafe { core::mem::zeroed() };
        attr.size = size_of_val(&attr) as u32;
        (attr.type_, attr.config) = match event.kind {
            Kind::Named(named) => (bindings::PERF_TYPE_HARDWARE, named as u64),
            Kind::Raw(code) => (bindings::PERF_TYPE_RAW, code.get()),
        };
        attr.set_pinned(1);
        attr.set_disabled((!enabled).into());
        attr.set_exclude_user((!event.in_user()).into());
        attr.set_exclude_kernel((!event.in_kernel()).into());
        attr.set_exclude_hv((!event.in_kernel()).into());
        let (cpu, nothing) = (cpu.as_u32() as c_int, ptr::null_mut());
        // SAFETY: `attr` is copied, and an event of a CPU needs no task and no callback.
        let event = from_err_ptr(unsafe {
            bindings::perf_event_create_kernel_counter(
                &mut attr,
                cpu,
                nothing,
                None,
                nothing.cast(),
            )
        })?;
        NonNull::new(event).map(Self).ok_or(EINVAL)
    }
}

/// Whether perf could count on any CPU.
pub(crate) fn is_able() -> Result<bool, AllocError> {
    for cpu in super::cpu::all() {
        match Counter::trial(cpu) {
            Ok(()) => return Ok(true),
            Err(error) if error == ENOMEM => return Err(AllocError),
            Err(_) => {}
        }
    }
    Ok(false)
}

impl Drop for Counter {
    fn drop(&mut self) {
        // SAFETY: By the invariant.
        unsafe { bindings::perf_event_release_kernel(self.0.as_ptr()) };
    }
}

/// Where a CPU keeps a [`Counter`] of its own, to read it with interrupts off.
///
/// # Invariants
///
/// The pointer is [`vacant`], or a counter that this value owns.
pub(crate) struct Place(AtomicPtr<bindings::perf_event>);

/// An event of zeros, which nothing writes. It spares a context switch the test for null.
#[inline(always)]
fn vacant() -> *mut bindings::perf_event {
    static mut VACANT: MaybeUninit<bindings::perf_event> = MaybeUninit::zeroed();
    (&raw mut VACANT).cast()
}

impl Default for Place {
    fn default() -> Self {
        Self(AtomicPtr::new(vacant()))
    }
}

impl Place {
    /// Puts `counter` here, and returns what was here before.
    pub(crate) fn replace(&self, counter: Option<Counter>) -> Option<Counter> {
        let new = counter.map_or(vacant(), |counter| ManuallyDrop::new(counter).0.as_ptr());
        let old = NonNull::new(self.0.swap(new, AcqRel));
        old.filter(|old| old.as_ptr() != vacant()).map(Counter)
    }

    /// The counter. The caller is the CPU that it counts on.
    #[inline(always)]
    pub(crate) fn get<'a>(&self, local: &'a Local) -> Option<&'a View> {
        Some(self.occupant(local)).filter(|view| view.0.get() != vacant())
    }

    /// The same, for a caller that knows there is one. Otherwise it is an event that is not active.
    #[inline(always)]
    pub(crate) fn occupant<'a>(&self, _: &'a Local) -> &'a View {
        // SAFETY: `View` is transparent. perf frees an event an RCU grace period after its
        // release, so one that is here now outlives the `Local`. The vacant one is a static.
        unsafe { &*self.0.load(Relaxed).cast::<View>() }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.replace(None);
    }
}

/// An event, seen from its own CPU with interrupts off. Only perf's NMI can change it meanwhile.
#[repr(transparent)]
pub(crate) struct View(Opaque<bindings::perf_event>);

/// Reads a field of a [`View`]'s event afresh, as the type that is wanted.
macro_rules! field {
    ($view:expr, $($path:ident).+) => {
        // SAFETY: The event is live, and is a hardware one, which decides the unions in `hw`, or
        // else all zeros.
        // Each use names an integer field, or a `local64_t`, of the size that it is read as.
        unsafe { ptr::read_volatile((&raw const (*$view.0.get()).$($path).+).cast()) }
    };
}

impl View {
    /// Whether the event has a counter.
    pub(crate) fn is_active(&self) -> bool {
        let state: bindings::perf_event_state = field!(self, state);
        state == bindings::PERF_EVENT_STATE_ACTIVE
    }

    /// Whether it has a counter, and perf is not in the middle of moving or reloading it.
    pub(crate) fn is_running(&self) -> bool {
        let state: u32 = field!(self, hw.state);
        self.is_active() && state & bindings::PERF_HES_STOPPED == 0
    }

    /// The driver's number for the event's counter, which can change whenever interrupts are on.
    #[inline(always)]
    pub(crate) fn index(&self) -> u32 {
        field!(self, hw.__bindgen_anon_1.__bindgen_anon_1.idx)
    }

    /// The counter's number for `rdpmc`.
    #[cfg(CONFIG_X86)]
    #[inline(always)]
    pub(crate) fn rdpmc_index(&self) -> u32 {
        field!(self, hw.__bindgen_anon_1.__bindgen_anon_1.event_base_rdpmc)
    }

    /// On x86, what the driver put in the selector.
    #[cfg(CONFIG_X86)]
    pub(crate) fn config(&self) -> u64 {
        field!(self, hw.__bindgen_anon_1.__bindgen_anon_1.config)
    }

    /// On Arm, what the driver put in the selector.
    #[cfg(any(CONFIG_ARM64, CONFIG_ARM))]
    pub(crate) fn config_base(&self) -> usize {
        field!(self, hw.__bindgen_anon_1.__bindgen_anon_1.config_base)
    }

    /// Has the driver stop the counter and take in its events, or program it afresh and start it.
    /// The caller has not interrupted perf.
    #[cfg(CONFIG_X86)]
    pub(crate) fn set_running(&self, running: bool) {
        if self.is_active() && self.is_running() != running {
            // SAFETY: The event has a counter of this CPU, it is in the state that each call
            // expects, and interrupts are off. That is how perf changes an event's period.
            unsafe {
                match running {
                    true => bindings::pmccount_perf_resume(self.0.get()),
                    false => bindings::pmccount_perf_pause(self.0.get()),
                }
            }
        }
    }

    /// The events so far, from the driver's own `read` callback: the slow, sure way.
    pub(crate) fn read_by_callback(&self) -> u64 {
        if self.is_running() {
            // SAFETY: The event is running on this CPU and interrupts are off, which is how
            // `perf_event_read_local` makes the same call.
            unsafe { bindings::pmccount_perf_read(self.0.get()) };
        }
        self.count()
    }
}

impl Carried for View {
    #[inline(always)]
    fn count(&self) -> u64 {
        field!(self, count)
    }

    #[inline(always)]
    fn anchor(&self) -> Reading {
        Reading(field!(self, hw.prev_count))
    }
}
