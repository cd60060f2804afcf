// SPDX-License-Identifier: GPL-2.0

//! Attaching probes to the kernel's tracepoints, and taking them off safely.

use super::bindings;
use core::{marker::PhantomData, ptr};
use kernel::{error::to_result, prelude::*, sync::Arc, task::Task};

// The probes take references where the tracepoints pass pointers, and CFI would trap on that
// mismatch.
#[cfg(CONFIG_CFI)]
compile_error!("pmccount does not support kernels built with CONFIG_CFI");

/// Why a probe could not be attached.
pub(crate) enum ProbeError {
    NoSuchTracepoint(&'static str),
    NotRegistered(Error),
}

/// The type of a probe's parameter, where the tracepoint passes a `C`.
pub(super) trait Receives<C> {}

impl<C> Receives<C> for C {}
impl Receives<*mut bindings::task_struct> for &Task {}

/// A probe that takes a `&D`, and then the arguments of the tracepoint whose prototype is `P`.
pub(super) trait Matches<D, P> {
    fn address(self) -> *const ();
}

macro_rules! matches_with {
    ($($parameter:ident: $argument:ident),*) => {
        impl<'a, D, $($parameter: Receives<$argument>, $argument),*>
            Matches<D, unsafe extern "C" fn(*mut c_void, $($argument),*) -> c_int>
            for unsafe extern "C" fn(&'a D, $($parameter),*)
        {
            fn address(self) -> *const () {
                self as *const ()
            }
        }
    };
}

matches_with!(P1: A1);
matches_with!(P1: A1, P2: A2);
matches_with!(P1: A1, P2: A2, P3: A3);
matches_with!(P1: A1, P2: A2, P3: A3, P4: A4);
matches_with!(P1: A1, P2: A2, P3: A3, P4: A4, P5: A5);

/// A function that takes a `&D`, and the tracepoint that it is for.
pub(super) struct Callback<D> {
    pub(super) name: &'static str,
    function: *const (),
    _data: PhantomData<fn(&D)>,
}

impl<D> Callback<D> {
    /// Only the type of `_prototype` is used. It is never called, so the kernel need not export it.
    pub(super) fn new<P>(
        iterator: &'static str,
        _prototype: impl FnOnce() -> P,
        function: impl Matches<D, P>,
    ) -> Self {
        Self {
            name: &iterator["__traceiter_".len()..],
            function: function.address(),
            _data: PhantomData,
        }
    }
}

/// Makes the [`Callback`] of a function, which compiles only if that has the tracepoint's prototype.
///
/// The kernel declares that prototype as the function `__traceiter_NAME`. It is given here with a
/// `_` for each of the tracepoint's arguments.
macro_rules! callback {
    ($iterator:ident($($argument:tt),*), $function:expr) => {
        $crate::os::probe::Callback::new(
            stringify!($iterator),
            || $crate::os::bindings::$iterator as unsafe extern "C" fn(_, $($argument),*) -> _,
            $function as unsafe extern "C" fn(_, $($argument),*),
        )
    };
}
pub(super) use callback;

/// # Invariants
///
/// `function` is registered on `tracepoint` with `data`.
struct Probe {
    tracepoint: *mut bindings::tracepoint,
    function: *mut c_void,
    data: *mut c_void,
}

impl Probe {
    /// # Safety
    ///
    /// `function` must take `data` and then the tracepoint's arguments. `data` must stay valid
    /// until the probe has been dropped and the tracepoints synchronised.
    unsafe fn new<T>(
        name: &'static str,
        function: *const (),
        data: &T,
    ) -> Result<Self, ProbeError> {
        type Search = (&'static str, *mut bindings::tracepoint);

        /// # Safety
        ///
        /// `tracepoint` is one of the kernel's, and `search` points to a `Search`.
        unsafe extern "C" fn compare(tracepoint: *mut bindings::tracepoint, search: *mut c_void) {
            // SAFETY: The kernel's tracepoints and their names are static. `search` points to the
            // local variable in `new`, which nothing else uses during the walk.
            let (name, search) = unsafe {
                (
                    CStr::from_char_ptr((*tracepoint).name),
                    &mut *search.cast::<Search>(),
                )
            };
            if name.to_bytes() == search.0.as_bytes() {
                search.1 = tracepoint;
            }
        }

        // Most tracepoints are not exported, so they are found by name.
        let mut search: Search = (name, ptr::null_mut());
        // SAFETY: `compare` is passed a pointer to a `Search`, and is called only before this
        // returns.
        unsafe { bindings::for_each_kernel_tracepoint(Some(compare), (&raw mut search).cast()) };
        let tracepoint = search.1;
        if tracepoint.is_null() {
            return Err(ProbeError::NoSuchTracepoint(name));
        }
        let (function, data) = (
            function.cast_mut().cast(),
            ptr::from_ref(data).cast_mut().cast(),
        );
        // SAFETY: `tracepoint` is one of the kernel's. The caller guarantees that `function` has
        // its prototype, and that `data` outlives every call.
        to_result(unsafe { bindings::tracepoint_probe_register(tracepoint, function, data) })
            .map_err(ProbeError::NotRegistered)?;
        Ok(Self {
            tracepoint,
            function,
            data,
        })
    }
}

impl Drop for Probe {
    fn drop(&mut self) {
        // SAFETY: `new` registered this function and data on this tracepoint, and only this `drop`
        // unregisters them.
        unsafe { bindings::tracepoint_probe_unregister(self.tracepoint, self.function, self.data) };
    }
}

/// Some probes, and the data that they use. Dropping it waits for those that are running.
pub(crate) struct ProbeSet<T> {
    probes: KVec<Probe>,
    data: Arc<T>,
}

// SAFETY: Any thread may unregister a probe, and the bounds make the `Arc` field `Send`.
unsafe impl<T: Send + Sync> Send for ProbeSet<T> {}
// SAFETY: `ProbeSet` has no method that takes `&self`, so a shared reference gives access to nothing.
unsafe impl<T> Sync for ProbeSet<T> {}

impl<T: Send + Sync + 'static> ProbeSet<T> {
    pub(super) fn new(data: Arc<T>) -> Self {
        let probes = KVec::new();
        Self { probes, data }
    }

    /// Attaches `callback`. Its first argument is what `part` finds in the set's data.
    ///
    /// # Safety
    ///
    /// The tracepoint's arguments and context must meet the requirements of the callback's function.
    pub(super) unsafe fn add<D>(
        &mut self,
        callback: Callback<D>,
        part: fn(&T) -> &D,
    ) -> Result<(), ProbeError> {
        // SAFETY: `callback!` has checked the prototype. `self` keeps the data until its `drop` has
        // waited for every call, which covers a probe that is dropped below too.
        let probe = unsafe { Probe::new(callback.name, callback.function, part(&self.data)) }?;
        let pushed = self.probes.push(probe, GFP_KERNEL);
        pushed.map_err(|_| ProbeError::NotRegistered(ENOMEM))
    }
}

impl<T> ProbeSet<T> {
    /// Unregisters the probes, the last one first. Some may be running still, so dropping this value
    /// waits all the same.
    pub(crate) fn detach(&mut self) {
        while self.probes.pop().is_some() {}
    }
}

impl<T> Drop for ProbeSet<T> {
    fn drop(&mut self) {
        self.detach();
        // SAFETY: The shim takes no arguments, and only waits for grace periods.
        unsafe { bindings::pmccount_tracepoint_synchronize() };
    }
}
