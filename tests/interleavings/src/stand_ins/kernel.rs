// SPDX-License-Identifier: GPL-2.0

//! As much of the `kernel` crate as the task table uses.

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

    pub(crate) type KBox<T> = Box<T>;
    pub(crate) type KVVec<T> = Vec<T>;

    pub(crate) trait PinInit<T> {
        fn pin_init(value: T, _: u32) -> Result<Pin<Box<T>>> {
            Ok(Box::pin(value))
        }
    }

    impl<T> PinInit<T> for Box<T> {}
}

pub(crate) mod sync {
    pub(crate) use crate::stand_ins::rcu;
    use std::{mem::ManuallyDrop, sync};

    pub(crate) struct SpinLock<T>(pub(crate) loom::sync::Mutex<T>);

    impl<T> SpinLock<T> {
        pub(crate) fn lock(&self) -> loom::sync::MutexGuard<'_, T> {
            self.0.lock().unwrap()
        }
    }

    /// An `Arc` that drops its value but never frees the memory, so that a test can detect a use
    /// after free without crashing.
    pub(crate) struct Arc<T>(sync::Arc<T>);

    impl<T> Arc<T> {
        pub(crate) fn new(value: T) -> Self {
            let inner = sync::Arc::new(value);
            core::mem::forget(sync::Arc::downgrade(&inner));
            Self(inner)
        }

        pub(crate) fn into_raw(this: Self) -> *const T {
            sync::Arc::into_raw(this.0)
        }

        /// # Safety
        ///
        /// `pointer` is a reference from [`Self::into_raw`] that the caller owns.
        pub(crate) unsafe fn from_raw(pointer: *const T) -> Self {
            // SAFETY: `into_raw` got the pointer from `sync::Arc::into_raw`, and the caller owns
            // it.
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
            // SAFETY: The pointer came from `into_raw`. This `Arc` is never dropped, so the
            // reference stays with its owner.
            Self(ManuallyDrop::new(unsafe { Arc::from_raw(pointer) }))
        }
    }

    impl<T> From<ArcBorrow<T>> for Arc<T> {
        fn from(borrowed: ArcBorrow<T>) -> Self {
            (*borrowed.0).clone()
        }
    }
}
