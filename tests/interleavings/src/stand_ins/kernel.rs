// SPDX-License-Identifier: GPL-2.0

//! As much of the `kernel` crate as the thread table uses.

pub(crate) mod cpu {
    pub(crate) type CpuId = ();
}

pub(crate) mod task {
    pub(crate) struct Task(pub(crate) usize);

    impl Task {
        pub(crate) fn as_ptr(&self) -> *mut u8 {
            self.0 as *mut u8
        }
    }
}

macro_rules! new_spinlock {
    ($value:expr) => {
        $crate::stand_ins::kernel::sync::SpinLock(loom::sync::Mutex::new($value))
    };
}
pub(crate) use new_spinlock;

pub(crate) mod prelude {
    pub(crate) use core::pin::Pin;

    pub(crate) type Result<T> = core::result::Result<T, ()>;
    pub(crate) const GFP_KERNEL: u32 = 0;
    pub(crate) const GFP_ATOMIC: u32 = 1;
    pub(crate) const __GFP_NOWARN: u32 = 2;

    pub(crate) type KBox<T> = Box<T>;

    pub(crate) trait PinInit<T> {
        fn pin_init(value: T, _: u32) -> Result<Pin<Box<T>>> {
            Ok(Box::pin(value))
        }
    }

    impl<T> PinInit<T> for Box<T> {}

    pub(crate) struct KVVec<T>(Vec<T>);

    impl<T> KVVec<T> {
        pub(crate) fn with_capacity(capacity: usize, _: u32) -> Result<Self> {
            Ok(Self(Vec::with_capacity(capacity)))
        }

        /// # Safety
        ///
        /// That many more elements are initialised.
        pub(crate) unsafe fn inc_len(&mut self, more: usize) {
            // SAFETY: By the function's requirements.
            unsafe { self.0.set_len(self.0.len() + more) };
        }
    }

    impl<T> core::ops::Deref for KVVec<T> {
        type Target = Vec<T>;

        fn deref(&self) -> &Vec<T> {
            &self.0
        }
    }

    impl<T> core::ops::DerefMut for KVVec<T> {
        fn deref_mut(&mut self) -> &mut Vec<T> {
            &mut self.0
        }
    }
}

pub(crate) mod sync {
    use super::prelude::Result;
    use std::{mem::ManuallyDrop, sync};

    pub(crate) mod rcu {
        pub(crate) fn read_lock() -> impl Sized {
            crate::stand_ins::RCU.read()
        }
    }

    pub(crate) struct SpinLock<T>(pub(crate) loom::sync::Mutex<T>);

    impl<T> SpinLock<T> {
        pub(crate) fn lock(&self) -> loom::sync::MutexGuard<'_, T> {
            self.0.lock().unwrap()
        }
    }

    /// Its memory outlasts its value, so that a late use is seen and does no harm.
    pub(crate) struct Arc<T>(sync::Arc<T>);

    impl<T> Arc<T> {
        pub(crate) fn new(value: T, _: u32) -> Result<Self> {
            let inner = sync::Arc::new(value);
            core::mem::forget(sync::Arc::downgrade(&inner));
            Ok(Self(inner))
        }

        pub(crate) fn into_raw(this: Self) -> *const T {
            sync::Arc::into_raw(this.0)
        }

        /// # Safety
        ///
        /// `pointer` is a reference from [`Self::into_raw`] that the caller owns.
        pub(crate) unsafe fn from_raw(pointer: *const T) -> Self {
            // SAFETY: By the function's requirements.
            Self(unsafe { sync::Arc::from_raw(pointer) })
        }
    }

    impl<T> Clone for Arc<T> {
        fn clone(&self) -> Self {
            Self(self.0.clone())
        }
    }

    impl<T> core::ops::Deref for Arc<T> {
        type Target = T;

        fn deref(&self) -> &T {
            &self.0
        }
    }

    pub(crate) struct ArcBorrow<T>(ManuallyDrop<Arc<T>>);

    impl<T> ArcBorrow<T> {
        /// # Safety
        ///
        /// `pointer` is a reference from [`Arc::into_raw`] that outlives the result.
        pub(crate) unsafe fn from_raw(pointer: *const T) -> Self {
            // SAFETY: By the function's requirements, and it is never dropped.
            Self(ManuallyDrop::new(unsafe { Arc::from_raw(pointer) }))
        }
    }

    impl<T> From<ArcBorrow<T>> for Arc<T> {
        fn from(borrowed: ArcBorrow<T>) -> Self {
            (*borrowed.0).clone()
        }
    }
}
