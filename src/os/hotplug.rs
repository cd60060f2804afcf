// SPDX-License-Identifier: GPL-2.0

//! Following CPUs as they come and go.

use super::{
    bindings::{self, hlist_node},
    cpu::{self, HotplugLock},
};
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use kernel::{cpu::CpuId, error::to_result, prelude::*, sync::Arc, types::Opaque};

/// Something with work to do for each online CPU. Both calls can sleep, and the CPU is online.
pub(crate) trait Hotplug: Send + Sync + 'static {
    /// `cpu` has come online, or was online at registration.
    fn online(&self, cpu: CpuId);

    /// `cpu` is about to go offline, or the registration is being dropped.
    fn offline(&self, cpu: CpuId);
}

#[repr(C)]
struct Instance<T> {
    node: Opaque<hlist_node>,
    owner: Arc<T>,
    /// Not zero while the owner is to be called. It changes with hotplug held off.
    open: AtomicU32,
}

impl<T: Hotplug> Instance<T> {
    fn tell(&self, cpu: CpuId, online: bool) {
        match online {
            true => self.owner.online(cpu),
            false => self.owner.offline(cpu),
        }
    }

    /// Starts or stops the calls, and makes one for each online CPU.
    ///
    /// The kernel would make those in a thread on each CPU, and so wait for any real-time task.
    fn set_open(&self, open: bool) {
        let _hotplug = HotplugLock::new();
        self.open.store(open.into(), Relaxed);
        let online = cpu::all().filter(|&cpu| cpu::run_on(cpu, |_| ()).is_some());
        online.for_each(|cpu| self.tell(cpu, open));
    }
}

/// # Invariants
///
/// `state` is a hotplug state of this value's own, and `instance` is added to it.
pub(crate) struct Registration<T: Hotplug> {
    state: c_int,
    instance: Pin<KBox<Instance<T>>>,
}

// SAFETY: The kernel locks the node for itself, and any thread may remove it.
unsafe impl<T: Hotplug> Send for Registration<T> {}
// SAFETY: A shared reference gives access to nothing.
unsafe impl<T: Hotplug> Sync for Registration<T> {}

/// # Safety
///
/// `node` starts a live `Instance<T>`.
unsafe extern "C" fn call<T: Hotplug, const ONLINE: bool>(
    cpu: c_uint,
    node: *mut hlist_node,
) -> c_int {
    // SAFETY: By the function's requirements.
    let instance = unsafe { &*node.cast::<Instance<T>>() };
    if let Some(cpu) = CpuId::from_u32(cpu).filter(|_| instance.open.load(Relaxed) != 0) {
        instance.tell(cpu, ONLINE);
    }
    // A counter is never a reason to keep a CPU from coming or going.
    0
}

impl<T: Hotplug> Registration<T> {
    /// Calls `owner` for every CPU that is online now, and from then on.
    pub(crate) fn new(owner: Arc<T>) -> Result<Self> {
        let node = Opaque::zeroed();
        let instance = KBox::pin(
            Instance {
                node,
                owner,
                open: AtomicU32::new(0),
            },
            GFP_KERNEL,
        )?;
        // SAFETY: The callbacks get only the node that is added below, which starts an instance.
        let state = unsafe {
            bindings::pmccount_hotplug_setup(Some(call::<T, true>), Some(call::<T, false>))
        };
        to_result(state)?;
        let node = core::ptr::from_ref(&*instance).cast_mut().cast();
        // SAFETY: The node is pinned, and `drop` removes it before it is freed.
        if let Err(error) = to_result(unsafe { bindings::pmccount_hotplug_add(state, node) }) {
            // SAFETY: The state is ours and has no instance.
            unsafe { bindings::pmccount_hotplug_release(state) };
            return Err(error);
        }
        instance.set_open(true);
        Ok(Self { state, instance })
    }
}

impl<T: Hotplug> Drop for Registration<T> {
    fn drop(&mut self) {
        self.instance.set_open(false);
        // SAFETY: By the invariant. No callback runs once the instance is removed.
        unsafe {
            bindings::pmccount_hotplug_remove(self.state, self.instance.node.get());
            bindings::pmccount_hotplug_release(self.state);
        }
    }
}
