// SPDX-License-Identifier: GPL-2.0

//! CPU hotplug callbacks.

use super::{
    bindings::{self, hlist_node},
    cpu::HotplugLock,
    rounds::CpuSet,
};
use core::{
    marker::PhantomData,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};
use kernel::{cpu::CpuId, error::to_result, prelude::*, sync::Arc, types::Opaque};

#[repr(C)]
struct Instance<T> {
    node: Opaque<hlist_node>,
    data: T,
}

/// A dynamic hotplug state with one instance, which carries a `T` to the state's callbacks.
///
/// # Invariants
///
/// `state` was returned by `cpuhp_setup_state_multi`, `instance` has been added to it, and only
/// this value's `drop` removes either.
struct HotplugState<T> {
    state: c_int,
    instance: Pin<KBox<Instance<T>>>,
}

// SAFETY: The kernel uses the node only under its own locks, any thread may remove it, and `T` is
// `Send`.
unsafe impl<T: Send + Sync> Send for HotplugState<T> {}
// SAFETY: A shared reference reaches only the `T`, which is `Sync`.
unsafe impl<T: Send + Sync> Sync for HotplugState<T> {}

impl<T: Send + Sync> HotplugState<T> {
    /// # Safety
    ///
    /// `set_up` returns an errno, or a new multi-instance state whose callbacks take their node to
    /// be the start of an `Instance<T>`.
    unsafe fn new(data: T, set_up: impl FnOnce() -> c_int) -> Result<Self> {
        let node = Opaque::zeroed();
        let instance = KBox::pin(Instance { node, data }, GFP_KERNEL)?;
        let state = set_up();
        to_result(state)?;
        let node = core::ptr::from_ref(&*instance).cast_mut().cast();
        // SAFETY: The node starts a pinned `Instance<T>`, and `drop` removes it before it is freed.
        if let Err(error) = to_result(unsafe { bindings::pmccount_hotplug_add(state, node) }) {
            // SAFETY: `set_up` has just made the state, and it has no instance.
            unsafe { bindings::pmccount_hotplug_release(state) };
            return Err(error);
        }
        Ok(Self { state, instance })
    }
}

impl<T> Drop for HotplugState<T> {
    fn drop(&mut self) {
        // SAFETY: `new` made the state and added this node, and nothing else removes them. The
        // removal takes the hotplug lock, so no callback is running once it returns.
        unsafe {
            bindings::pmccount_hotplug_remove(self.state, self.instance.node.get());
            bindings::pmccount_hotplug_release(self.state);
        }
    }
}

/// The callbacks of a [`Registration`]. Both can sleep, and the CPUs are online during both.
pub(crate) trait Hotplug: Send + Sync + 'static {
    /// `cpus` have come online, or were online at registration.
    fn online(&self, cpus: &CpuSet<'_>);

    /// `cpus` are about to go offline, or the registration is being dropped.
    fn offline(&self, cpus: &CpuSet<'_>);
}

struct Listener<T> {
    owner: Arc<T>,
    /// Nonzero while the owner is to be called. It changes only under the hotplug lock.
    enabled: AtomicU32,
}

impl<T: Hotplug> Listener<T> {
    fn notify(&self, cpus: &CpuSet<'_>, online: bool) {
        if online {
            self.owner.online(cpus);
        } else {
            self.owner.offline(cpus);
        }
    }

    /// Starts or stops the callbacks, and makes one for all the online CPUs.
    ///
    /// The kernel could make those calls, but it would use each CPU's hotplug thread, which has to
    /// wait for any real-time task on that CPU.
    fn set_enabled(&self, enabled: bool) {
        let _hotplug = HotplugLock::new();
        self.enabled.store(enabled.into(), Relaxed);
        self.notify(CpuSet::online(), enabled);
    }

    /// # Safety
    ///
    /// `node` starts a live `Instance<Self>`.
    unsafe extern "C" fn call<const ONLINE: bool>(cpu: c_uint, node: *mut hlist_node) -> c_int {
        // SAFETY: The caller passes the start of a live instance.
        let this = unsafe { &(*node.cast::<Instance<Self>>()).data };
        if this.enabled.load(Relaxed) != 0 {
            this.notify(&|each: CpuId| each.as_u32() == cpu, ONLINE);
        }
        // A counter is never a reason to keep a CPU from coming online or going offline.
        0
    }
}

/// Tells a [`Hotplug`] of each CPU that comes online or is about to go offline.
pub(crate) struct Registration<T: Hotplug>(HotplugState<Listener<T>>);

impl<T: Hotplug> Registration<T> {
    /// Calls `owner` for every CPU that is online now, and for each change from then on.
    pub(crate) fn new(owner: Arc<T>) -> Result<Self> {
        let enabled = AtomicU32::new(0);
        // SAFETY: The state's callbacks expect an instance of `Listener<T>`, which is what it gets.
        let state = unsafe {
            HotplugState::new(Listener { owner, enabled }, || {
                bindings::pmccount_hotplug_setup(
                    Some(Listener::<T>::call::<true>),
                    Some(Listener::<T>::call::<false>),
                )
            })
        }?;
        state.instance.data.set_enabled(true);
        Ok(Self(state))
    }
}

impl<T: Hotplug> Drop for Registration<T> {
    fn drop(&mut self) {
        self.0.instance.data.set_enabled(false);
    }
}

/// Proof that a CPU has stopped running, and can't come online again during `'a`. The holder may
/// therefore write data that otherwise only that CPU writes.
pub(crate) struct Dead<'a>(CpuId, PhantomData<&'a ()>);

impl Dead<'_> {
    /// The CPU that has stopped.
    pub(crate) fn cpu(&self) -> CpuId {
        self.0
    }
}

/// The callback of a [`DeathNotifier`].
pub(crate) trait AfterDeath: Send + Sync + 'static {
    /// A CPU has gone offline, or has failed to come online. This runs on another CPU, with the
    /// hotplug lock held for writing, and can sleep.
    fn cpu_died(&self, cpu: Dead<'_>);
}

/// Tells an [`AfterDeath`] of each CPU that goes offline. Dropping it waits for a call in progress.
pub(crate) struct DeathNotifier<T: AfterDeath> {
    _state: HotplugState<Arc<T>>,
}

impl<T: AfterDeath> DeathNotifier<T> {
    /// Calls `owner` from now on, but not for the CPUs that are offline already. Both this and the
    /// drop take the hotplug lock.
    pub(crate) fn new(owner: Arc<T>) -> Result<Self> {
        // SAFETY: The state's callback expects an instance of `Arc<T>`, which is what it gets.
        let state = unsafe {
            HotplugState::new(owner, || {
                bindings::pmccount_hotplug_setup_dead(Some(Self::call))
            })
        }?;
        Ok(Self { _state: state })
    }

    /// # Safety
    ///
    /// `node` starts a live `Instance<Arc<T>>`, and `cpu` does not run during the call.
    unsafe extern "C" fn call(cpu: c_uint, node: *mut hlist_node) -> c_int {
        // SAFETY: The caller passes the start of a live instance.
        let owner = unsafe { &(*node.cast::<Instance<Arc<T>>>()).data };
        if let Some(cpu) = CpuId::from_u32(cpu) {
            owner.cpu_died(Dead(cpu, PhantomData));
        }
        0
    }
}
