// SPDX-License-Identifier: GPL-2.0

//! The limits on what one unprivileged user can make the module hold.

use crate::abi::limits::Resource;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use kernel::{
    alloc::{AllocError, Allocator, Flags},
    prelude::*,
    sync::Arc,
};

/// Why memory could not be had.
#[derive(Clone, Copy)]
pub(crate) enum Shortage {
    /// The user has reached this limit on a resource.
    OverQuota(Resource, usize),
    NoMemory,
}

impl From<AllocError> for Shortage {
    fn from(_: AllocError) -> Self {
        Self::NoMemory
    }
}

impl From<Shortage> for Error {
    fn from(_: Shortage) -> Self {
        ENOMEM
    }
}

struct Limits {
    user: u32,
    max_threads: usize,
    used: [AtomicUsize; Resource::COUNT],
}

/// One user's limits, which all their targets and descriptors share. The default is root's, which
/// has none.
#[derive(Clone, Default)]
pub(crate) struct Quota(Option<Arc<Limits>>);

impl Quota {
    /// Makes the quota of the unprivileged `user`.
    pub(crate) fn new(user: u32, max_threads: usize, flags: Flags) -> Result<Self, AllocError> {
        let limits = Limits {
            user,
            max_threads,
            used: Default::default(),
        };
        Ok(Self(Some(Arc::new(limits, flags)?)))
    }

    /// The user's ID, unless this is root's quota.
    pub(crate) fn user(&self) -> Option<u32> {
        self.0.as_ref().map(|limits| limits.user)
    }

    /// Whether nothing is reserved.
    pub(crate) fn is_unused(&self) -> bool {
        self.0
            .iter()
            .flat_map(|limits| &limits.used)
            .all(|used| used.load(Relaxed) == 0)
    }

    /// A reservation of none of `resource`, which can grow.
    pub(crate) fn reserve_none(&self, resource: Resource) -> Reserved {
        Reserved {
            quota: self.clone(),
            resource,
            amount: 0,
        }
    }

    /// Reserves `amount` of `resource`, until the result is dropped.
    pub(crate) fn reserve(&self, resource: Resource, amount: usize) -> Result<Reserved, Shortage> {
        let mut reserved = self.reserve_none(resource);
        reserved.grow(amount)?;
        Ok(reserved)
    }
}

/// The most bytes that the kernel's allocators take for an object of `size` bytes.
pub(crate) const fn allocated(size: usize) -> usize {
    match size {
        0 => 0,
        1..=8192 => size.next_power_of_two(),
        _ => size.next_multiple_of(kernel::page::PAGE_SIZE),
    }
}

/// A part of a quota. Dropping it gives the part back.
pub(crate) struct Reserved {
    pub(super) quota: Quota,
    resource: Resource,
    amount: u32,
}

impl Reserved {
    /// Reserves `more`.
    pub(crate) fn grow(&mut self, more: usize) -> Result<(), Shortage> {
        let Some(limits) = &self.quota.0 else {
            return Ok(());
        };
        let limit = self.resource.limit().unwrap_or(limits.max_threads);
        let add = |used: usize| used.checked_add(more).filter(|&sum| sum <= limit);
        if limits.used[self.resource as usize]
            .fetch_update(Relaxed, Relaxed, add)
            .is_err()
        {
            return Err(Shortage::OverQuota(self.resource, limit));
        }
        self.amount += more as u32;
        Ok(())
    }

    fn shrink(&mut self, less: usize) {
        if let Some(limits) = &self.quota.0 {
            limits.used[self.resource as usize].fetch_sub(less, Relaxed);
            self.amount -= less as u32;
        }
    }

    /// Makes room in `vector` for `more` elements, and reserves the memory that this takes. All of
    /// the vector's memory must have come from here.
    pub(crate) fn make_room<T, A: Allocator>(
        &mut self,
        vector: &mut Vec<T, A>,
        more: usize,
        flags: Flags,
    ) -> Result<(), Shortage> {
        let (capacity, needed) = (vector.capacity(), vector.len() + more);
        if needed <= capacity {
            return Ok(());
        }
        // A vector at least doubles, and while it is being moved it has both allocations.
        let [old, new] =
            [capacity, needed.max(2 * capacity)].map(|count| allocated(count * size_of::<T>()));
        self.grow(new)?;
        let outcome = vector.reserve(more, flags);
        self.shrink(if outcome.is_ok() { old } else { new });
        Ok(outcome?)
    }
}

impl Drop for Reserved {
    fn drop(&mut self) {
        self.shrink(self.amount as usize);
    }
}
