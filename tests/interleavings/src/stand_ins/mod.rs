// SPDX-License-Identifier: GPL-2.0

//! What the module's files find in place of `core`, `kernel` and their neighbours in `os`.

use loom::sync::{atomic::AtomicUsize, RwLock};

loom::lazy_static! {
    static ref STEPS: AtomicUsize = AtomicUsize::new(0);
    /// Readers hold it, and a grace period waits for it.
    static ref RCU: RwLock<()> = RwLock::new(());
}

/// A point at which loom tries running the other thread.
pub(crate) fn step() {
    STEPS.fetch_add(1, core::sync::atomic::Ordering::SeqCst);
}

/// `core`, with loom's atomics.
pub(crate) mod weakly_ordered {
    pub(crate) use core::{array, ops};
    pub(crate) use loom::{hint, sync};
}

/// `core`, with a pointer that is still zero bytes when it is null, as the table needs. Loom decides
/// the order of its accesses, but each sees all that came before.
pub(crate) mod in_order {
    pub(crate) use core::{marker, ops, ptr};

    pub(crate) mod sync {
        pub(crate) mod atomic {
            use crate::stand_ins::step;
            pub(crate) use core::sync::atomic::Ordering;

            #[repr(transparent)]
            pub(crate) struct AtomicPtr<T>(core::sync::atomic::AtomicPtr<T>);

            /// What one holds once it has been freed.
            const POISON: usize = 0xdead;

            impl<T> AtomicPtr<T> {
                pub(crate) fn new(pointer: *mut T) -> Self {
                    Self(pointer.into())
                }

                fn access(&self) -> &core::sync::atomic::AtomicPtr<T> {
                    step();
                    assert_ne!(
                        self.0.load(Ordering::Relaxed) as usize,
                        POISON,
                        "used after it was freed"
                    );
                    &self.0
                }

                pub(crate) fn load(&self, order: Ordering) -> *mut T {
                    self.access().load(order)
                }

                pub(crate) fn store(&self, new: *mut T, order: Ordering) {
                    self.access().store(new, order);
                }

                pub(crate) fn swap(&self, new: *mut T, order: Ordering) -> *mut T {
                    self.access().swap(new, order)
                }

                pub(crate) fn compare_exchange(
                    &self,
                    old: *mut T,
                    new: *mut T,
                    order: Ordering,
                    other: Ordering,
                ) -> Result<*mut T, *mut T> {
                    self.access().compare_exchange(old, new, order, other)
                }

                pub(crate) fn get_mut(&mut self) -> &mut *mut T {
                    self.0.get_mut()
                }
            }

            impl<T> Default for AtomicPtr<T> {
                fn default() -> Self {
                    Self::new(core::ptr::null_mut())
                }
            }

            impl<T> Drop for AtomicPtr<T> {
                fn drop(&mut self) {
                    self.0.store(POISON as *mut T, Ordering::SeqCst);
                }
            }
        }
    }
}

/// A machine with one CPU that switches.
pub(crate) mod cpu {
    use super::kernel::{cpu::CpuId, prelude::Result};

    pub(crate) struct Local;

    pub(crate) struct PerCpu<T>(T);

    impl<T> PerCpu<T> {
        pub(crate) fn try_new(make: impl Fn(CpuId) -> Result<T>) -> Result<Self> {
            make(()).map(Self)
        }

        pub(crate) fn of(&self, _: CpuId) -> &T {
            &self.0
        }

        pub(crate) fn local(&self, _: &Local) -> &T {
            &self.0
        }

        pub(crate) fn iter(&self) -> impl Iterator<Item = (CpuId, &T)> {
            [((), &self.0)].into_iter()
        }
    }
}

pub(crate) mod release {
    pub(crate) fn synchronize_rcu() {
        drop(super::RCU.write());
    }
}

pub(crate) mod kernel;
