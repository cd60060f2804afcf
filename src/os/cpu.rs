// SPDX-License-Identifier: GPL-2.0

//! Running code on a given CPU, and per-CPU data.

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
            // SAFETY: The caller runs on `cpu`, so the number is below `nr_cpu_ids`.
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

    /// Borrows the token by value, so that it can be passed in a register and needs no stack slot.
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
        // SAFETY: A `Local` holds the number of a running CPU, which has a topology mask.
        unsafe { bindings::pmccount_has_sibling(self.number()) }
    }
}

/// A `&Local` that is passed as the CPU's number, so that a call that takes it can be a tail call.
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

/// Runs `action` on the current CPU, with interrupts off.
pub(crate) fn run_here<R>(action: impl FnOnce(&Local) -> R) -> R {
    let _off = release::local_interrupt_disable();
    // SAFETY: `_off` keeps interrupts off, and is dropped after the token.
    action(&unsafe { Local::here() })
}

/// Runs `action` on `cpu`, with an IPI if that is another CPU, and waits for the result. Returns
/// `None` if the CPU is offline.
///
/// The caller has interrupts on.
pub(crate) fn run_on<R: Send, F: FnOnce(&Local) -> R + Send>(cpu: CpuId, action: F) -> Option<R> {
    /// # Safety
    ///
    /// `call` points to a pair that nothing else uses, and interrupts are off.
    unsafe extern "C" fn enter<R, F: FnOnce(&Local) -> R>(call: *mut c_void) {
        // SAFETY: The caller passes the only pointer to the pair, and has interrupts off.
        let (call, local) = unsafe { (&mut *call.cast::<(Option<F>, Option<R>)>(), Local::here()) };
        call.1 = call.0.take().map(|action| action(&local));
    }

    let mut call = (Some(action), None::<R>);
    let pair = (&raw mut call).cast();
    // SAFETY: The kernel calls `enter` at most once, with interrupts off. It is told to wait, so
    // it has finished with `call` when it returns. `F` and `R` are `Send`.
    unsafe {
        bindings::smp_call_function_single(
            cpu.as_u32() as c_int,
            Some(enter::<R, F>),
            pair,
            // This tells it to wait. It was an `int` before Linux 7.3.
            #[allow(clippy::useless_conversion)]
            true.into(),
        )
    };
    call.1
}

/// Whether `cpu` is plugged in. A virtual machine often has room for hundreds that are not.
pub(crate) fn is_present(cpu: CpuId) -> bool {
    // SAFETY: A `CpuId` is a valid index of a mask.
    unsafe { bindings::pmccount_is_present(cpu.as_u32()) }
}

/// While this lives, no CPU comes online or goes offline.
pub(crate) struct HotplugLock(NotThreadSafe);

impl HotplugLock {
    /// Takes the hotplug lock for reading, which waits for a hotplug operation in progress.
    pub(crate) fn new() -> Self {
        // SAFETY: The guard is not `Send`, so the task that locks here also unlocks, in `drop`.
        unsafe { bindings::pmccount_hotplug_lock() };
        Self(NotThreadSafe)
    }
}

impl Drop for HotplugLock {
    fn drop(&mut self) {
        // SAFETY: This task took the lock in `new`, and only this `drop` releases it.
        unsafe { bindings::pmccount_hotplug_unlock() };
    }
}

/// Gives each CPU's value its own cache lines. x86 fetches 64-byte lines in pairs, hence 128.
#[repr(align(128))]
struct CacheAligned<T>(T);

/// One `T` for each CPU.
///
/// # Invariants
///
/// There are `nr_cpu_ids` elements.
pub(crate) struct PerCpu<T>(KVVec<CacheAligned<T>>);

impl<T> PerCpu<T> {
    /// Makes each CPU's value with `make`.
    pub(crate) fn new(make: impl Fn() -> T) -> Result<Self, AllocError> {
        Self::try_new(|_| Ok(make()))
    }

    /// Like [`Self::new`], for a `make` that needs the CPU's number or allocates memory.
    pub(crate) fn try_new(
        make: impl Fn(CpuId) -> Result<T, AllocError>,
    ) -> Result<Self, AllocError> {
        let count = kernel::cpu::nr_cpu_ids() as usize;
        let mut values = KVVec::with_capacity(count, GFP_KERNEL)?;
        for cpu in all() {
            // Unlike a push, this lets the value be made in its place and not on the stack.
            values.spare_capacity_mut()[0].write(CacheAligned(make(cpu)?));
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

    /// The value of `cpu`, mutably.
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
