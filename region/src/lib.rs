// SPDX-License-Identifier: MIT

//! Marks regions of a program for `pmccount stat` and `pmccount bench` to count.
//!
//! ```
//! use pmccount_region::Region;
//!
//! let region = Region::begin("parse");
//! let number: u32 = "42".parse().unwrap();
//! drop(region);
//! ```
//!
//! Without pmccount, the first marker makes one system call that fails, and each later one is a test
//! and a branch. On a system that pmccount does not run on, markers do nothing.
//!
//! A benchmark harness can instead read its own thread's counts, with [`Counters`]. The feature
//! `criterion` adds `Event`, which has Criterion do so.

#![warn(missing_docs)]

mod counters;
#[cfg(feature = "criterion")]
mod criterion;
mod marker;

#[cfg(feature = "criterion")]
pub use crate::criterion::Event;
pub use counters::{Counters, Counts};

use marker::Name;
use std::marker::PhantomData;

/// A region that the current thread is in. It ends when this is dropped, also by a panic.
///
/// A region belongs to its thread, so this cannot be sent to another. It should not be held across
/// an `await`, where the thread runs other tasks.
#[must_use = "the region ends when this is dropped; bind it to a name such as `_region`"]
pub struct Region<'a> {
    name: Name,
    _borrow: PhantomData<&'a str>,
}

impl<'a> Region<'a> {
    /// Begins the region with this name, of up to 127 bytes.
    #[inline(always)]
    pub fn begin(name: &'a str) -> Self {
        Self {
            // SAFETY: The pointer and the length are those of a live `str`.
            name: unsafe { marker::mark::<{ marker::BEGIN }>((name.as_ptr(), name.len())) },
            _borrow: PhantomData,
        }
    }
}

impl Drop for Region<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: `mark` gave back the name that `begin` passed it, which is still borrowed.
        unsafe { marker::mark::<{ marker::END }>(self.name) };
    }
}
