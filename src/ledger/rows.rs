// SPDX-License-Identifier: GPL-2.0

//! A reader's copy of the rows of one grouping.

use crate::{
    abi::limits::Resource,
    os::quota::{allocated, Quota, Reserved, Shortage},
};
use kernel::prelude::*;

/// Adds each of `more` to the count in the same place of `sum`, modulo 2^64.
#[inline(always)]
pub(crate) fn add_counts(sum: &mut [u64], more: &[u64]) {
    for (sum, more) in sum.iter_mut().zip(more) {
        *sum = sum.wrapping_add(*more);
    }
}

/// Some rows, each of which is a label and its counts.
pub(crate) struct Rows<L> {
    pub(crate) labels: KVVec<L>,
    counts: KVVec<u64>,
    width: usize,
    _memory: Reserved,
}

impl<L> Rows<L> {
    /// Makes room for `capacity` rows of `width` counts, and for a list of them in another order.
    pub(crate) fn with_capacity(
        capacity: usize,
        width: usize,
        quota: &Quota,
    ) -> Result<Self, Shortage> {
        let sizes = [size_of::<L>(), width * size_of::<u64>(), size_of::<u32>()];
        let bytes = sizes.iter().map(|size| allocated(capacity * size)).sum();
        Ok(Self {
            _memory: quota.reserve(Resource::Replies, bytes)?,
            labels: KVVec::with_capacity(capacity, GFP_KERNEL_ACCOUNT)?,
            counts: KVVec::with_capacity(capacity * width, GFP_KERNEL_ACCOUNT)?,
            width,
        })
    }

    /// Adds a row that starts with `counts` and is zero after them, if there is room. This does not
    /// allocate.
    #[inline(always)]
    pub(crate) fn push(&mut self, label: L, counts: &[u64]) {
        if self.labels.push_within_capacity(label).is_ok() {
            let given = &counts[..counts.len().min(self.width)];
            // There is room for the counts of every label.
            _ = self.counts.extend_from_slice(given, GFP_NOWAIT);
            for _ in given.len()..self.width {
                _ = self.counts.push_within_capacity(0);
            }
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.labels.len()
    }

    pub(crate) fn counts(&self, index: usize) -> &[u64] {
        &self.counts[index * self.width..][..self.width]
    }

    pub(crate) fn counts_mut(&mut self, index: usize) -> &mut [u64] {
        &mut self.counts[index * self.width..][..self.width]
    }

    pub(crate) fn get(&self, index: usize) -> (&L, &[u64]) {
        (&self.labels[index], self.counts(index))
    }

    /// The rows in order. Each step is a preemption point on kernels that need one.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&L, &[u64])> {
        (0..self.len()).map(|index| {
            kernel::task::might_sleep();
            self.get(index)
        })
    }

    /// The rows in the order of what `key` gives for each.
    pub(crate) fn sorted_by<K: Ord>(
        &self,
        key: impl Fn(&L, &[u64]) -> K,
    ) -> Result<impl Iterator<Item = (&L, &[u64])>, Shortage> {
        let mut order = KVVec::with_capacity(self.len(), GFP_KERNEL_ACCOUNT)?;
        for index in 0..self.len() as u32 {
            _ = order.push_within_capacity(index);
        }
        order.sort_unstable_by_key(|&index| {
            key(&self.labels[index as usize], self.counts(index as usize))
        });
        Ok(order.into_iter().map(|index| self.get(index as usize)))
    }

    /// Adds the counts of the row `from` to those of the earlier row `to`.
    pub(crate) fn add_to_earlier(&mut self, from: usize, to: usize) {
        let (earlier, later) = self.counts.split_at_mut(from * self.width);
        add_counts(&mut earlier[to * self.width..][..self.width], later);
    }

    /// The sum of all the rows.
    pub(crate) fn sum(&self) -> Result<KVec<u64>, Shortage> {
        let mut sum = KVec::from_elem(0, self.width, GFP_KERNEL_ACCOUNT)?;
        for (_, counts) in self.iter() {
            add_counts(&mut sum, counts);
        }
        Ok(sum)
    }
}
