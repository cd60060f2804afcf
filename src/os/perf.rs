// SPDX-License-Identifier: GPL-2.0

//! perf's kernel counters, which shared mode reads.

use super::{bindings, cpu::Local};
use crate::abi::encoding::{Encoding, Kind};
use core::{
    mem::ManuallyDrop,
    ptr::{self, NonNull},
    sync::atomic::{
        AtomicPtr,
        Ordering::{AcqRel, Relaxed},
    },
};
use kernel::{alloc::AllocError, cpu::CpuId, error::from_err_ptr, prelude::*, types::Opaque};

/// A hardware event on one CPU. Dropping it releases the event, which can sleep.
///
/// # Invariants
///
/// The pointer came from `perf_event_create_kernel_counter`, and only this value releases it.
pub(crate) struct Counter(NonNull<bindings::perf_event>);

// SAFETY: Any thread may release a kernel counter.
unsafe impl Send for Counter {}

/// The attributes of a pinned counter of `event`.
fn attributes(event: Encoding) -> bindings::perf_event_attr {
    // SAFETY: `perf_event_attr` holds only integers, for which zero is a valid value.
    let mut attr: bindings::perf_event_attr = unsafe { core::mem::zeroed() };
    attr.size = size_of_val(&attr) as u32;
    (attr.type_, attr.config) = match event.kind {
        Kind::Named(named) => (bindings::PERF_TYPE_HARDWARE, named as u64),
        Kind::Cache(cache) => (bindings::PERF_TYPE_HW_CACHE, cache.config().into()),
        Kind::Raw(code) => (bindings::PERF_TYPE_RAW, code.config()),
    };
    attr.__bindgen_anon_3.config1 = event.kind.config1();
    attr.set_pinned(1);
    attr.set_exclude_user((!event.privilege.in_user()).into());
    attr.set_exclude_kernel((!event.privilege.in_kernel()).into());
    attr.set_exclude_hv((!event.privilege.in_kernel()).into());
    attr
}

impl Counter {
    /// Starts counting `event` on `cpu`. If no counter is free this succeeds all the same, and
    /// the event is not [`PerfEvent::is_active`].
    ///
    /// `config1` has the bits that are to be set there besides the event's own.
    pub(crate) fn start(
        cpu: CpuId,
        event: Encoding,
        config1: u64,
        excludes_guests: bool,
    ) -> Result<Self> {
        let mut attr = attributes(event);
        attr.__bindgen_anon_3.config1 = event.kind.config1() | config1;
        attr.set_exclude_guest(excludes_guests.into());
        Self::create_on_any_kind(cpu, &mut attr)
    }

    /// The same for an event that gets only a counter which no pinned event wants.
    pub(crate) fn start_unpinned(cpu: CpuId, event: Encoding) -> Result<Self> {
        let mut attr = attributes(event);
        attr.set_pinned(0);
        attr.set_exclude_guest(cfg!(CONFIG_X86).into());
        Self::create_on_any_kind(cpu, &mut attr)
    }

    fn create_on_any_kind(cpu: CpuId, attr: &mut bindings::perf_event_attr) -> Result<Self> {
        match Self::create(cpu, attr) {
            // On Intel's hybrid CPUs, `PERF_TYPE_RAW` means the big cores' PMU alone.
            Err(error) if error == ENOENT && attr.type_ == bindings::PERF_TYPE_RAW => {
                attr.type_ = Self::trial(cpu)?.pmu_type();
                Self::create(cpu, attr)
            }
            outcome => outcome,
        }
    }

    /// Asks whether perf could count cycles on `cpu`, without touching a register.
    pub(crate) fn trial(cpu: CpuId) -> Result<Self> {
        let mut attr = attributes(Encoding::CYCLES);
        attr.set_disabled(1);
        // An event that includes guests can keep KVM from creating one. Some Arm PMUs refuse this bit.
        attr.set_exclude_guest(cfg!(CONFIG_X86).into());
        Self::create(cpu, &mut attr)
    }

    /// The CPU that the event counts on.
    pub(crate) fn cpu(&self) -> CpuId {
        // SAFETY: This value keeps the event allocated. Its `cpu` is the `CpuId` that `create`
        // gave.
        unsafe { CpuId::from_i32_unchecked((*self.0.as_ptr()).cpu) }
    }

    /// The number of the event's counter, if it has got one.
    pub(crate) fn index(&self) -> Option<u32> {
        // SAFETY: This value keeps the event allocated, and `PerfEvent` is a transparent wrapper.
        let event = unsafe { &*self.0.as_ptr().cast::<PerfEvent>() };
        event.is_active().then(|| event.index())
    }

    fn pmu_type(&self) -> u32 {
        // SAFETY: This value keeps the event allocated, and a CPU's own PMU is never unregistered.
        unsafe { bindings::pmccount_perf_pmu_type(self.0.as_ptr()) as u32 }
    }

    /// The name under which sysfs lists the event's PMU, if it is short enough.
    #[cfg(any(CONFIG_ARM64, CONFIG_ARM))]
    pub(crate) fn pmu_name(&self) -> Option<crate::abi::core_name::CoreName> {
        // SAFETY: This value keeps the event allocated, a CPU's own PMU is never unregistered, and
        // the shim returns a C string.
        let name =
            unsafe { CStr::from_char_ptr(bindings::pmccount_perf_pmu_name(self.0.as_ptr())) };
        crate::abi::core_name::CoreName::new(name.to_bytes())
    }

    /// Creates an event, leaving out guests if perf insists. It does on Apple's cores, and while
    /// KVM lends the PMU to a guest.
    fn create(cpu: CpuId, attr: &mut bindings::perf_event_attr) -> Result<Self> {
        match Self::create_exactly(cpu, attr) {
            Err(error)
                if error.to_errno() == -(kernel::bindings::EOPNOTSUPP as c_int)
                    && attr.exclude_guest() == 0 =>
            {
                attr.set_exclude_guest(1);
                Self::create_exactly(cpu, attr)
            }
            outcome => outcome,
        }
    }

    fn create_exactly(cpu: CpuId, attr: &mut bindings::perf_event_attr) -> Result<Self> {
        let (cpu, nothing) = (cpu.as_u32() as c_int, ptr::null_mut());
        // SAFETY: perf copies `attr`, and accepts a null task, callback and context for an event
        // that is bound to a CPU.
        let event = from_err_ptr(unsafe {
            bindings::perf_event_create_kernel_counter(attr, cpu, nothing, None, nothing.cast())
        })?;
        NonNull::new(event).map(Self).ok_or(EINVAL)
    }
}

impl Drop for Counter {
    fn drop(&mut self) {
        // SAFETY: The pointer came from `perf_event_create_kernel_counter`, and this is the only
        // place that releases it.
        unsafe { bindings::perf_event_release_kernel(self.0.as_ptr()) };
    }
}

/// Whether perf might count on any CPU. Only three errors show that it can't: the counters are
/// reserved, no driver covers the CPU, or the CPU is offline.
pub(crate) fn is_able() -> Result<bool, AllocError> {
    for cpu in super::cpu::all() {
        match Counter::trial(cpu) {
            Err(error) if error == ENOMEM => return Err(AllocError),
            Err(error) if [EBUSY, ENOENT, ENODEV].contains(&error) => {}
            _ => return Ok(true),
        }
    }
    Ok(false)
}

/// Whether KVM gives the whole PMU to each guest while it runs. KVM then refuses to create a guest
/// while any perf event includes guests. `None` means that it may, once it is loaded. This can sleep.
pub(crate) fn is_lent_to_guests() -> Option<bool> {
    #[cfg(all(CONFIG_X86, CONFIG_PERF_GUEST_MEDIATED_PMU))]
    return [
        kernel::c_str!("module/kvm_intel/parameters/enable_mediated_pmu"),
        kernel::c_str!("module/kvm_amd/parameters/enable_mediated_pmu"),
    ]
    .into_iter()
    .filter_map(|path| super::settings::first_byte(kernel::c_str!("sysfs"), path))
    .map(|setting| setting == b'Y')
    .max();
    #[cfg(not(all(CONFIG_X86, CONFIG_PERF_GUEST_MEDIATED_PMU)))]
    Some(false)
}

/// Holds a [`Counter`] that code with interrupts off can read while another CPU replaces it.
///
/// # Invariants
///
/// The pointer is [`vacant`], or belongs to a [`Counter`] that this cell owns.
pub(crate) struct CounterCell(AtomicPtr<bindings::perf_event>);

/// The event in an empty cell, which spares a context switch the test for null. It is inactive and
/// has no counter, and nothing writes to it.
#[inline(always)]
fn vacant() -> *mut bindings::perf_event {
    static mut VACANT: bindings::perf_event = {
        // SAFETY: `perf_event` holds only integers, pointers and optional function pointers, for
        // all of which zero is a valid value.
        let mut event: bindings::perf_event = unsafe { core::mem::zeroed() };
        event.cpu = -1;
        event.hw.__bindgen_anon_1.__bindgen_anon_1.idx = -1;
        event
    };
    &raw mut VACANT
}

impl Default for CounterCell {
    fn default() -> Self {
        Self(AtomicPtr::new(vacant()))
    }
}

impl CounterCell {
    /// Stores `counter`, and returns the one that was here before.
    pub(crate) fn replace(&self, counter: Option<Counter>) -> Option<Counter> {
        let new = counter.map_or(vacant(), |counter| ManuallyDrop::new(counter).0.as_ptr());
        let old = NonNull::new(self.0.swap(new, AcqRel));
        old.filter(|old| old.as_ptr() != vacant()).map(Counter)
    }

    /// The event, if there is one and it counts on this CPU.
    #[inline(always)]
    pub(crate) fn get<'a>(&self, local: &'a Local) -> Option<LocalEvent<'a>> {
        let event = self.peek(local);
        (event.cpu() == local.number()).then_some(LocalEvent(event))
    }

    /// The event's fields, whichever CPU it counts on. An empty cell gives an inactive event.
    #[inline(always)]
    pub(crate) fn peek<'a>(&self, _: &'a Local) -> &'a PerfEvent {
        // SAFETY: `PerfEvent` is a transparent wrapper. perf frees an event an RCU grace period
        // after its release, and interrupts are off for `'a`, so an event that is in the cell now
        // outlives `'a`. The vacant event is a static.
        unsafe { &*self.0.load(Relaxed).cast::<PerfEvent>() }
    }
}

impl Drop for CounterCell {
    fn drop(&mut self) {
        self.replace(None);
    }
}

/// A `struct perf_event`, for reading its fields. On the event's own CPU with interrupts off, only
/// perf's NMI handler can change them.
#[repr(transparent)]
pub(crate) struct PerfEvent(Opaque<bindings::perf_event>);

/// Loads a field of a [`PerfEvent`], as the integer type that the caller expects.
macro_rules! field {
    ($event:expr, $($path:ident).+) => {
        // SAFETY: The reference keeps the event allocated. Each use of this macro names an integer
        // field or a `local64_t`, of the size that it is read as, so any bits are a valid value.
        unsafe { ptr::read_volatile((&raw const (*$event.0.get()).$($path).+).cast()) }
    };
}

impl PerfEvent {
    /// The CPU that the event is bound to.
    #[inline(always)]
    pub(crate) fn cpu(&self) -> u32 {
        field!(self, cpu)
    }

    /// Whether the event has a counter.
    pub(crate) fn is_active(&self) -> bool {
        let state: bindings::perf_event_state = field!(self, state);
        state == bindings::PERF_EVENT_STATE_ACTIVE
    }

    /// Whether the event has a counter, and perf is not in the middle of moving or reloading it.
    pub(crate) fn is_running(&self) -> bool {
        let state: u32 = field!(self, hw.state);
        self.is_active() && state & bindings::PERF_HES_STOPPED == 0
    }

    /// The events that perf has counted, up to the moment of [`Self::prev_count`].
    #[inline(always)]
    pub(crate) fn event_count(&self) -> u64 {
        field!(self, count)
    }

    /// The counter's value when perf last read or wrote it.
    #[inline(always)]
    pub(crate) fn prev_count(&self) -> u64 {
        field!(self, hw.prev_count)
    }

    /// The driver's number for the event's counter, or -1. It can change whenever interrupts are
    /// on.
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

    /// The value that perf's x86 driver has put in the selector.
    #[cfg(CONFIG_X86)]
    pub(crate) fn config(&self) -> u64 {
        field!(self, hw.__bindgen_anon_1.__bindgen_anon_1.config)
    }

    /// Whether perf's x86 driver programs a second register for the event, from `config1`.
    #[cfg(CONFIG_X86)]
    pub(crate) fn has_extra_register(&self) -> bool {
        let address: u32 = field!(self, hw.__bindgen_anon_1.__bindgen_anon_1.extra_reg.reg);
        address != 0
    }

    /// The `config1` that the event was created with.
    #[cfg(any(CONFIG_ARM64, CONFIG_ARM))]
    pub(crate) fn config1(&self) -> u64 {
        field!(self, attr.__bindgen_anon_3.config1)
    }

    /// The value that perf's Arm driver has put in the selector.
    #[cfg(any(CONFIG_ARM64, CONFIG_ARM))]
    pub(crate) fn config_base(&self) -> usize {
        field!(self, hw.__bindgen_anon_1.__bindgen_anon_1.config_base)
    }
}

/// An event on its own CPU, which is the only CPU that may call its driver.
///
/// # Invariants
///
/// The event belongs to a [`Counter`] that is bound to the current CPU, and interrupts are off for
/// `'a`. The value can't move to another thread, because `PerfEvent` is not `Sync`.
#[derive(Clone, Copy)]
pub(crate) struct LocalEvent<'a>(&'a PerfEvent);

impl core::ops::Deref for LocalEvent<'_> {
    type Target = PerfEvent;

    #[inline(always)]
    fn deref(&self) -> &PerfEvent {
        self.0
    }
}

impl LocalEvent<'_> {
    fn as_ptr(self) -> *mut bindings::perf_event {
        self.0 .0.get()
    }

    /// How many events this CPU has open on the event's PMU, with the event itself.
    pub(crate) fn events_on_its_pmu(self) -> usize {
        if !self.is_active() {
            return 0;
        }
        // SAFETY: The event is active, so it holds a reference to its context on this CPU.
        unsafe { bindings::pmccount_perf_events_beside(self.as_ptr()) as usize }
    }

    /// Whether perf's driver gets an interrupt when the counter overflows.
    pub(crate) fn has_overflow_interrupt(self) -> bool {
        // SAFETY: The event is active, so it still refers to its PMU.
        self.is_active() && unsafe { bindings::pmccount_perf_has_interrupt(self.as_ptr()) }
    }

    /// Has the driver stop the counter and update the event's count, or reprogram the counter and
    /// start it. It is not for an NMI handler, which may have interrupted perf.
    pub(crate) fn set_running(self, running: bool) {
        if self.is_active() && self.is_running() != running {
            // SAFETY: The event has a counter on this CPU, interrupts are off, and the event is
            // stopped for `start` and running for `stop`. perf changes a period with these calls.
            unsafe {
                match running {
                    true => bindings::pmccount_perf_resume(self.as_ptr()),
                    false => bindings::pmccount_perf_pause(self.as_ptr()),
                }
            }
        }
    }

    /// Brings the event's count up to date with the driver's `read` callback, and returns it.
    pub(crate) fn read_by_callback(self) -> u64 {
        if self.is_running() {
            // SAFETY: The event is running on this CPU and interrupts are off, which are the
            // conditions under which `perf_event_read_local` makes the same call.
            unsafe { bindings::pmccount_perf_read(self.as_ptr()) };
        }
        self.event_count()
    }
}
