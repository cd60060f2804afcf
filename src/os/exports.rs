// SPDX-License-Identifier: GPL-2.0

//! The C side of the in-kernel API. `include/pmccount.h` declares it and `shims.c` exports it.

use super::{cpu::Local, this_module};
use core::{
    mem::MaybeUninit,
    ptr,
    sync::atomic::{
        AtomicPtr,
        Ordering::{Acquire, Release},
    },
};
use kernel::{bindings, error::from_result, prelude::*, sync::Arc};

/// A set of events that another module has open.
pub(crate) trait Set: Send + Sync + Sized + 'static {
    /// What sets are opened from.
    type Source: Send + Sync;

    /// One of its events.
    type Event: Event;

    /// Opens one. This and dropping it can sleep.
    fn open(source: &Arc<Self::Source>, events: &[u8], flags: u32) -> Result<Self>;

    /// Its events, of which there is at least one.
    fn events(&self) -> &[Self::Event];

    /// Gives the counts of this CPU.
    fn read_cpu(&self, local: &Local, in_nmi: bool, counts: &mut [MaybeUninit<u64>]) -> Result;

    /// Gives the counts of the current task.
    fn read_task(&self, local: &Local, in_nmi: bool, counts: &mut [MaybeUninit<u64>]) -> Result;
}

/// One event of a [`Set`]. It is not read in an NMI.
pub(crate) trait Event: Sync {
    /// Gives this CPU's count, if that can be done with no call.
    fn read_quickly(&self, local: &Local) -> Option<u64>;

    /// Gives it in any case.
    fn read(&self, local: &Local) -> Result<u64>;
}

/// The source, for as long as an [`Offer`] holds a reference to it.
static SOURCE: AtomicPtr<()> = AtomicPtr::new(ptr::null_mut());

/// Lets other modules open sets. It is dropped only as the module unloads, when none can call.
pub(crate) struct Offer<S: Set>(Arc<S::Source>);

impl<S: Set> Offer<S> {
    /// Makes the one offer.
    pub(crate) fn new(source: Arc<S::Source>) -> Self {
        let this = Self(source);
        SOURCE.store(Arc::as_ptr(&this.0).cast_mut().cast(), Release);
        this
    }
}

impl<S: Set> Drop for Offer<S> {
    fn drop(&mut self) {
        SOURCE.store(ptr::null_mut(), Release);
    }
}

/// # Safety
///
/// `events` is a C string, and `S` is the type of the offer.
pub(crate) unsafe fn open<S: Set>(events: *const c_char, flags: u32) -> *mut S {
    let source = SOURCE.load(Acquire).cast::<S::Source>();
    if source.is_null() || events.is_null() {
        return EINVAL.to_ptr();
    }
    // SAFETY: The caller uses this module's symbols, so the module and its offer stay.
    let (source, events) = unsafe {
        (
            kernel::sync::ArcBorrow::from_raw(source),
            CStr::from_char_ptr(events),
        )
    };
    match S::open(&source.into(), events.to_bytes(), flags)
        .and_then(|set| Ok(KBox::new(set, GFP_KERNEL)?))
    {
        Ok(set) => {
            // SAFETY: The caller's use of the symbols is a reference already. This one also covers
            // a caller that forgets to close.
            unsafe { bindings::__module_get(this_module()) };
            KBox::into_raw(set)
        }
        Err(error) => error.to_ptr(),
    }
}

/// # Safety
///
/// `set` came from [`open`], and this is its last use.
pub(crate) unsafe fn close<S: Set>(set: *mut S) {
    // SAFETY: By the function's requirements.
    unsafe {
        drop(KBox::from_raw(set));
        bindings::module_put(this_module());
    }
}

/// # Safety
///
/// Interrupts are off on CPU `cpu`, and `counts` has room for the set's events.
#[inline(always)]
pub(crate) unsafe fn read_cpu<S: Set>(set: &S, counts: *mut u64, cpu: u32, nmi: bool) -> c_int {
    // SAFETY: By the function's requirements. A set has at least one event.
    unsafe {
        let count = match set.events() {
            [event] if !nmi => event.read_quickly(&Local::on(cpu)),
            _ => None,
        };
        let Some(count) = count else {
            return read::<S, false>(set, counts, cpu, nmi);
        };
        counts.write(count);
    }
    0
}

/// Reads the counts of the current task, or of this CPU.
///
/// # Safety
///
/// As for [`read_cpu`].
#[inline(never)]
pub(crate) unsafe extern "C" fn read<S: Set, const TASK: bool>(
    set: &S,
    counts: *mut u64,
    cpu: u32,
    nmi: bool,
) -> c_int {
    // SAFETY: By the function's requirements.
    let (local, counts) = unsafe {
        (
            Local::on(cpu),
            core::slice::from_raw_parts_mut(counts.cast(), set.events().len()),
        )
    };
    let read = if TASK { S::read_task } else { S::read_cpu };
    from_result(|| read(set, &local, nmi, counts).map(|()| 0))
}

/// Gives this CPU's count, or a negative errno. A count would take decades to reach the sign bit.
///
/// # Safety
///
/// Interrupts are off on CPU `cpu`.
#[inline(always)]
pub(crate) unsafe fn read_event<E: Event>(event: &E, cpu: u32) -> i64 {
    /// # Safety
    ///
    /// Interrupts are off.
    #[cold]
    #[inline(never)]
    unsafe extern "C" fn slowly<E: Event>(event: &E) -> i64 {
        // SAFETY: By the function's requirements.
        let count = event.read(&unsafe { Local::here() });
        count.map_or_else(|error| error.to_errno().into(), |count| count as i64)
    }

    // SAFETY: By the function's requirements.
    unsafe {
        match event.read_quickly(&Local::on(cpu)) {
            Some(count) => count as i64,
            None => slowly(event),
        }
    }
}

/// Defines the exported functions for the type that implements [`Set`].
macro_rules! export {
    ($set:ty) => {
        #[allow(unsafe_code)]
        const _: () = {
            use kernel::ffi::{c_char, c_int, c_uint};
            use $crate::os::exports::{self, Set};

            /// # Safety
            ///
            /// As `pmccount.h` says.
            #[no_mangle]
            unsafe extern "C" fn pmccount_open(events: *const c_char, flags: c_uint) -> *mut $set {
                // SAFETY: By the function's requirements.
                unsafe { exports::open(events, flags) }
            }

            /// # Safety
            ///
            /// As `pmccount.h` says.
            #[no_mangle]
            unsafe extern "C" fn pmccount_close(set: *mut $set) {
                // SAFETY: By the function's requirements.
                unsafe { exports::close(set) }
            }

            #[no_mangle]
            extern "C" fn pmccount_size(set: &$set) -> c_uint {
                set.events().len() as c_uint
            }

            #[no_mangle]
            extern "C" fn pmccount_event_of(
                set: &$set,
                index: c_uint,
            ) -> Option<&<$set as Set>::Event> {
                set.events().get(index as usize)
            }

            /// # Safety
            ///
            /// As `pmccount.h` says.
            #[no_mangle]
            unsafe extern "C" fn __pmccount_read_event(
                event: &<$set as Set>::Event,
                cpu: c_uint,
            ) -> i64 {
                // SAFETY: By the function's requirements.
                unsafe { exports::read_event(event, cpu) }
            }

            /// # Safety
            ///
            /// As `pmccount.h` says.
            #[no_mangle]
            unsafe extern "C" fn __pmccount_read_cpu(
                set: &$set,
                counts: *mut u64,
                cpu: c_uint,
                nmi: bool,
            ) -> c_int {
                // SAFETY: By the function's requirements.
                unsafe { exports::read_cpu(set, counts, cpu, nmi) }
            }

            /// # Safety
            ///
            /// As `pmccount.h` says.
            #[no_mangle]
            unsafe extern "C" fn __pmccount_read_task(
                set: &$set,
                counts: *mut u64,
                cpu: c_uint,
                nmi: bool,
            ) -> c_int {
                // SAFETY: By the function's requirements.
                unsafe { exports::read::<_, true>(set, counts, cpu, nmi) }
            }
        };
    };
}
pub(crate) use export;
