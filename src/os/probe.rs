// SPDX-License-Identifier: GPL-2.0

//! Attaching probes to the kernel's tracepoints, and taking them off safely.

use super::bindings;
use core::ptr;
use kernel::{error::to_result, prelude::*, sync::Arc};

// The probes take references where the tracepoints pass pointers, and CFI would trap on that
// mismatch.
#[cfg(CONFIG_CFI)]
compile_error!("pmccount does not support kernels built with CONFIG_CFI");

/// Why a probe could not be attached.
pub(crate) enum ProbeError {
    NoSuchTracepoint(&'static str),
    NotRegistered(Error),
}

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

    /// Attaches `function` to the tracepoint `name`. Its first argument is what `part` finds in the
    /// set's data.
    ///
    /// # Safety
    ///
    /// `function` must take a `&P` and then the tracepoint's arguments.
    pub(super) unsafe fn add<P>(
        &mut self,
        name: &'static str,
        function: *const (),
        part: fn(&T) -> &P,
    ) -> Result<(), ProbeError> {
        // SAFETY: The caller guarantees the prototype. `self` keeps the data until its `drop` has
        // waited for every call, which covers a probe that is dropped below too.
        let probe = unsafe { Probe::new(name, function, part(&self.data)) }?;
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
