// SPDX-License-Identifier: GPL-2.0

//! x86: the overflow NMI, and its entry in the local APIC.

use super::{
    bindings,
    cpu::Local,
    interrupt::{Handler, Installed},
};
use kernel::{error::to_result, prelude::*, sync::Arc, types::Opaque};

const NAME: &CStr = kernel::c_str!("pmccount");

/// The kind of exception-table entry that just resumes at another address.
pub(crate) const RESUME_AFTER_FAULT: u32 = bindings::EX_TYPE_DEFAULT;

/// A registered handler of local NMIs. Dropping it waits for calls in progress.
///
/// # Invariants
///
/// The action is registered, under `NAME`.
pub(crate) struct Nmi<H: Handler> {
    _action: Pin<KBox<Opaque<bindings::nmiaction>>>,
    _handler: Installed<H>,
}

// SAFETY: The kernel uses the action only under its own lock or RCU, and any thread may unregister
// it.
unsafe impl<H: Handler> Send for Nmi<H> {}
// SAFETY: The type has no method that takes `&self`.
unsafe impl<H: Handler> Sync for Nmi<H> {}

impl<H: Handler> Nmi<H> {
    /// Offers every local NMI to `handler`, before the kernel's other handlers. perf's is active
    /// while anyone records with Intel PT, and it acknowledges every overflow flag that it finds.
    pub(crate) fn new(handler: Arc<H>) -> Result<Self> {
        let handler = Installed::new(handler)?;
        let action = KBox::pin(Opaque::<bindings::nmiaction>::zeroed(), GFP_KERNEL)?;
        let raw = action.get();
        // SAFETY: The action is pinned and starts as an empty list, as the kernel requires. `drop`
        // unregisters it before the action or the handler is freed.
        to_result(unsafe {
            (*raw).list.next = &raw mut (*raw).list;
            (*raw).list.prev = &raw mut (*raw).list;
            (*raw).handler = Some(Self::call);
            (*raw).flags = bindings::NMI_FLAG_FIRST as c_ulong;
            (*raw).name = NAME.as_char_ptr();
            bindings::__register_nmi_handler(bindings::NMI_LOCAL, raw)
        })?;
        Ok(Self {
            _action: action,
            _handler: handler,
        })
    }

    /// # Safety
    ///
    /// Called in an NMI, while the action is registered.
    unsafe extern "C" fn call(_: c_uint, _: *mut bindings::pt_regs) -> c_int {
        // SAFETY: The handler is installed for as long as the action is registered, and an NMI runs
        // with interrupts off.
        match unsafe { Installed::<H>::call() } {
            true => bindings::NMI_HANDLED as c_int,
            false => bindings::NMI_DONE as c_int,
        }
    }
}

impl<H: Handler> Drop for Nmi<H> {
    fn drop(&mut self) {
        // SAFETY: `new` registered the action under this name. The call waits for running handlers,
        // so the action and the handler can be freed afterwards.
        unsafe { bindings::unregister_nmi_handler(bindings::NMI_LOCAL, NAME.as_char_ptr()) };
    }
}

/// The local APIC's entry for counter overflows.
pub(crate) fn lvtpc(_: &Local) -> u32 {
    // SAFETY: The register exists in every local APIC.
    unsafe { bindings::pmccount_apic_read(bindings::APIC_LVTPC) }
}

/// Sets the local APIC's entry for counter overflows.
pub(crate) fn set_lvtpc(_: &Local, value: u32) {
    // SAFETY: The register exists in every local APIC, and routes counter overflows only.
    unsafe { bindings::pmccount_apic_write(bindings::APIC_LVTPC, value) };
}
