// SPDX-License-Identifier: GPL-2.0

//! Running on a given CPU, and data for each.

use super::{bindings, release};
use core::marker::PhantomData;
use kernel::{alloc::AllocError, cpu::CpuId, prelude::*, types::NotThreadSafe};

/// Proof that the code runs with interrupts off, and on which CPU.
///
/// Code that holds a reference to one cannot be preempted, and so is an RCU reader. Unlike the
/// `kernel` crate's token, making one costs no call.
pub(crate) struct Local {
    cpu: CpuId,
    _here: NotThreadSafe,
}

impl Local {
    /// # Safety
    ///
    /// The caller runs on CPU `cpu`, and interrupts stay off for as long as the value lives.
    #[inline(always)]
    pub(crate) unsafe fn on(cpu: u32) -> Self {
        Self {
            // SAFETY: A CPU that is running has a valid number.
            cpu: unsafe { CpuId::from_u32_unchecked(cpu) },
            _here: NotThreadSafe,
        }
    }

    /// # Safety
    ///
    /// Interrupts stay off for as long as the value lives.
    #[inline(always)]
    pub(crate) unsafe fn here() -> Self {
        Self {
            cpu: CpuId::current(),
            _here: NotThreadSafe,
        }
    }

    /// A borrow of it that needs no address.
    #[inline(always)]
    pub(crate) fn lend(&self) -> Lent<'_> {
        Lent(
            Self {
                cpu: self.cpu,
                _here: NotThreadSafe,
            },
            PhantomData,
        )
    }

    /// This CPU.
    #[inline(always)]
    pub(crate) fn cpu(&self) -> CpuId {
        self.cpu
    }

    /// This CPU's number.
    #[inline(always)]
    pub(crate) fn number(&self) -> u32 {
        self.cpu.as_u32()
    }

    /// Whether another hardware thread shares this CPU's core.
    #[cfg(any(CONFIG_ARM64, CONFIG_ARM))]
    pub(crate) fn has_sibling(&self) -> bool {
        // SAFETY: The number is valid.
        unsafe { bindings::pmccount_has_sibling(self.number()) }
    }
}

/// A `&Local` that is passed as the CPU's number, so that a call with it can be a jump.
pub(crate) struct Lent<'a>(Local, PhantomData<&'a Local>);

impl core::ops::Deref for Lent<'_> {
    type Target = Local;

    #[inline(always)]
    fn deref(&self) -> &Local {
        &self.0
    }
}

/// Every CPU that can ever be online.
pub(crate) fn all() -> impl Iterator<Item = CpuId> {
    (0..kernel::cpu::nr_cpu_ids()).filter_map(CpuId::from_u32)
}

/// Runs `action` here, with interrupts off.
pub(crate) fn run_here<R>(action: impl FnOnce(&Local) -> R) -> R {
    let _off = release::local_interrupt_disable();
    // SAFETY: `_off` outlives the token.
    action(&unsafe { Local::here() })
}

/// Runs `action` on `cpu` and waits for it; `None` if the CPU is offline.
///
/// The caller has interrupts on.
pub(crate) fn run_on<R: Send, F: FnOnce(&Local) -> R + Send>(cpu: CpuId, action: F) -> Option<R> {
    /// # Safety
    ///
    /// `call` points to a pair that nothing else uses, and interrupts are off.
    unsafe extern "C" fn enter<R, F: FnOnce(&Local) -> R>(call: *mut c_void) {
        // SAFETY: By the function's requirements.
        let (call, local) = unsafe { (&mut *call.cast::<(Option<F>, Option<R>)>(), Local::here()) };
        call.1 = call.0.take().map(|action| action(&local));
    }

    let mut call = (Some(action), None::<R>);
    let pair = (&raw mut call).cast();
    // SAFETY: The kernel calls `enter` at most once, with interrupts off, and as it is told to
    // wait, is done with `call` on return. `F` and `R` may move between CPUs.
    unsafe {
        bindings::smp_call_function_single(
            cpu.as_u32() as c_int,
            Some(enter::<R, F>),
            pair,
            release::WAIT,
        )
    };
    call.1
}

/// Runs `action` on each online CPU in turn.
pub(crate) fn run_on_each(action: impl Fn(&Local) + Sync) {
    for cpu in all() {
        run_on(cpu, &action);
    }
}

/// While this lives, no CPU comes online or goes offline.
pub(crate) struct HotplugLock(NotThreadSafe);

impl HotplugLock {
    /// Waits for any CPU that is on its way.
    pub(crate) fn new() -> Self {
        // SAFETY: The same task unlocks it, in `drop`.
        unsafe { bindings::pmccount_hotplug_lock() };
        Self(NotThreadSafe)
    }
}

impl Drop for HotplugLock {
    fn drop(&mut self) {
        // SAFETY: `new` locked it.
        unsafe { bindings::pmccount_hotplug_unlock() };
    }
}

/// Keeps neighbours off each other's cache lines, and off the pair that x86 fetches together.
#[repr(align(128))]
struct Apart<T>(T);

/// One `T` for each CPU.
///
/// # Invariants
///
/// There are `nr_cpu_ids` elements.
pub(crate) struct PerCpu<T>(KVVec<Apart<T>>);

impl<T> PerCpu<T> {
    /// Makes each CPU's value with `make`.
    pub(crate) fn new(make: impl Fn() -> T) -> Result<Self, AllocError> {
        Self::try_new(|_| Ok(make()))
    }

    /// The same, where `make` needs to know the CPU, or needs memory too.
    pub(crate) fn try_new(
        make: impl Fn(CpuId) -> Result<T, AllocError>,
    ) -> Result<Self, AllocError> {
        let count = kernel::cpu::nr_cpu_ids() as usize;
        let mut values = KVVec::with_capacity(count, GFP_KERNEL)?;
        for cpu in all() {
            // Unlike a push, this lets the value be made in its place and not on the stack.
            values.spare_capacity_mut()[0].write(Apart(make(cpu)?));
            // SAFETY: The first spare element has just been written.
            unsafe { values.inc_len(1) };
        }
        Ok(Self(values))
    }

    /// The value of `cpu`.
    #[inline(always)]
    pub(crate) fn of(&self, cpu: CpuId) -> &T {
        // SAFETY: A `CpuId` is below `nr_cpu_ids`, which is the length.
        &unsafe { self.0.get_unchecked(cpu.as_u32() as usize) }.0
    }

    /// The value of `cpu`, to change.
    pub(crate) fn of_mut(&mut self, cpu: CpuId) -> &mut T {
        &mut self.0[cpu.as_u32() as usize].0
    }

    /// This CPU's value.
    #[inline(always)]
    pub(crate) fn local(&self, local: &Local) -> &T {
        self.of(local.cpu())
    }

    /// Every CPU's value.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (CpuId, &T)> {
        all().map(|cpu| (cpu, self.of(cpu)))
    }
}
